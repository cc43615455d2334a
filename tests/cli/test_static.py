from pathlib import Path

from tests.cli.helpers import as_json, calls, graphai, refusal, workflow


def test_check_passes_a_sound_graph_and_lists_the_faults_of_another():
    assert graphai("check", "graphs:batch").stdout == "graphs:batch: ok\n"
    assert "'end'" in graphai("check", "graphs:dead_end", code=2).stderr


def test_check_locates_a_fault_in_a_file():
    assert "flow.fabro:4:" in refusal("check", workflow("start -> -> exit"))


def test_a_warning_fails_only_a_strict_check():
    file = workflow('lost [shape=tab, prompt="Hi"]; start -> exit; lost -> exit')
    done = graphai("check", file)
    assert done.stdout == "flow.fabro: ok, 1 warning\n"
    assert done.stderr.startswith("warning: flow.fabro:4:")
    graphai("check", file, "--strict", code=2)


def test_a_dry_run_of_a_python_graph_calls_no_node():
    assert as_json("run", "graphs:flaky", "--dry-run")["nodes"] == ["begin", "first", "second"]
    assert calls() == []


def test_draw_prints_mermaid_or_dot():
    assert "flowchart" in graphai("draw", "graphs:batch").stdout
    assert graphai("draw", workflow("start -> exit"), "--dot").stdout.startswith("digraph")


def test_draw_saves_a_picture(graphviz):
    graphai("draw", "graphs:batch", "-o", "batch.svg")
    assert ">work</text>" in Path("batch.svg").read_text()


def test_draw_spares_the_file_that_it_draws():
    file = workflow("start -> exit", "flow.dot")
    assert "overwrite" in refusal("draw", file, "-o", f"./{file}")
