import os
from pathlib import Path

from tests.cli.helpers import (
    ROOT,
    as_json,
    eventually,
    graphai,
    recorded,
    refusal,
    workflow,
)

ASK = 'ask [shape=tab, prompt="Greet {{ inputs.who }}"]'
GATE = """
    gate [shape=hexagon, label="Ship?"]
    start -> gate
    gate -> ask [label="[A] Approve"]
    gate -> exit [label="[S] Stop"]
    ask -> exit
"""


def test_a_workflow_prints_its_replies_and_none_of_its_bookkeeping(model):
    file = workflow(f"{ASK}; start -> ask -> exit")
    done = graphai("run", file, "-i", "who=Ada", "--model", "m")
    assert done.stdout == "outcome: succeeded\nresponse.ask: Looks fine.\n"
    assert "2 tokens" in done.stderr
    assert "internal." not in graphai("resume", "last", "--json").stdout
    assert "internal." not in graphai("show", "--json").stdout


def test_resume_keeps_the_inputs_and_model_and_the_store_holds_no_key(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-this-test")
    done = graphai(
        "run", workflow(ASK + GATE), "-i", "who=Ada", "--model=m", "--allow=write", code=3
    )
    assert done.stderr.endswith(" --allow write --answer TEXT\n")
    graphai("resume", "last", "--answer", "a")
    [request] = model.requests
    assert (request["model"], "Greet Ada" in str(request["messages"])) == ("m", True)
    stored = b"".join(
        file.read_bytes() for file in Path(".graphai").glob("runs.db*") if file.is_file()
    )
    assert b"sk-for-this-test" not in stored


def test_permissions_must_be_given_again(model):
    file = workflow('ask [prompt="Write"]' + GATE)
    graphai("run", file, "--model=m", "--allow=write", code=3)
    model.call_tool("write_file", path="out.txt", content="x")
    graphai("resume", "last", "--answer", "a")
    assert (len(model.requests), Path("out.txt").exists()) == (2, False)


def test_a_missing_key_model_or_input_is_one_line_before_any_work(model):
    file = workflow(
        f'{ASK}; mark [shape=parallelogram, script="touch ran"]; start -> mark -> ask -> exit'
    )
    assert "--input who=VALUE" in refusal("run", file, "--model=m")
    assert "--model" in refusal("run", file, "-i", "who=a")
    # The test's own server, spelt so that it is not taken for one that needs no key.
    env = os.environ | {"OPENAI_BASE_URL": model.url.replace("127.0.0.1", "127.1")}
    assert "OPENAI_API_KEY" in refusal("run", file, "-i", "who=a", "--model=m", env=env)
    assert not Path("ran").exists()
    assert not Path(".graphai").exists()


def test_a_dry_run_calls_no_model_and_no_command(model):
    file = workflow(
        f'{ASK}; mark [shape=parallelogram, script="touch ran"]; start -> mark -> ask -> exit'
    )
    assert "finished  mark" in graphai("run", file, "-i", "who=a", "--dry-run").stderr
    assert "(dry run)" in graphai("runs").stdout
    assert (model.requests, Path("ran").exists()) == ([], False)


def test_python_nodes_and_the_working_directory_are_kept_for_resume():
    Path("mine.py").write_text("nodes = {'ask': lambda: {'said': 'hi'}}\n")
    Path("sub").mkdir()
    body = 'ask [shape=tab]; mark [shape=parallelogram, script="touch ran"]'
    file = workflow(body + GATE.replace("ask -> exit", "ask -> mark -> exit"))
    graphai("run", file, "--nodes", "mine:nodes", "--workdir", "sub", code=3)
    assert as_json("resume", "last", "--answer", "a")["values"]["said"] == "hi"
    assert Path("sub/ran").exists()


def test_a_failed_outcome_shows_as_failed_everywhere(viewed, graphviz):
    file = workflow("""
        test [shape=parallelogram, script="exit 4"]
        fix [shape=parallelogram, script="true"]
        start -> test
        test -> fix [condition="outcome=failed"]
        test -> exit
        fix -> exit
    """)
    assert "failed    test" in graphai("run", file).stderr
    assert "✗ test" in graphai("show").stdout
    assert viewed().locator("[data-shape].failed text").all_text_contents() == ["test"]


def test_a_failure_that_nothing_deals_with_exits_1():
    file = workflow('test [shape=parallelogram, script="exit 4"]; start -> test -> exit')
    assert "'test' failed" in as_json("run", file, code=1)["error"]


def test_the_example_review_is_killed_mid_batch_resumed_and_viewed(model, background, viewed):
    example = str(ROOT / "examples/parallel_review.fabro")
    model.prompt_replies = 3
    process = background("run", example, "--model=m", f"--workdir={ROOT}")
    eventually(lambda: len(model.requests) == 7)  # Three are done, and four hold the slots.
    process.kill()
    process.wait()
    assert "3/8 arms" in graphai("show").stdout
    model.released.set()
    assert as_json("resume", "last")["values"]["response.synthesis"] == "Looks fine."
    assert len(model.requests) == 7 + 5 + 1
    page = viewed()
    main, *arms = page.locator(".lane .name").all_text_contents()
    assert (main, len(arms)) == ("main", 8)
    assert all((ROOT / arm.partition(" ")[2]).is_file() for arm in arms)
    page.locator(".lane").nth(1).locator(".bar").click()
    assert "Looks fine." in page.inner_text("#details")


def test_a_fork_on_a_real_model_is_killed_and_resumed(real_model, background):
    file = workflow("""
        node [shape=tab, max_tokens=4, project_memory=false]
        fork [shape=component]; merge [shape=tripleoctagon]
        early [prompt="Say hello."]; late [prompt="Say goodbye."]
        hold [shape=parallelogram, script="touch held; for i in $(seq 3000); do [ -e go ] && break; sleep 0.1; done"]
        start -> fork -> {early hold}; hold -> late; {early late} -> merge -> exit
    """)  # noqa: E501
    process = background("run", file, "--model=smol")
    try:
        eventually(lambda: Path("held").exists() and recorded("early"))
        process.kill()
        process.wait()
    finally:
        Path("go").touch()
    [before] = recorded("early")
    assert as_json("resume", "last")["status"] == "finished"
    assert recorded("early") == [before]
    assert recorded("late")[0]["output"]["response.late"].strip()


def test_a_wrong_setting_is_refused_by_name():
    Path("mine.py").write_text("nodes = {'aks': print}\n")
    run = "run", workflow(f"{ASK} start -> ask -> exit")
    assert "--input who=VALUE" in refusal(*run)
    run += "-i", "who=a"
    assert "--model" in refusal(*run)
    assert "Did you mean 'ask'" in refusal(*run, "--nodes", "mine:nodes")
    assert "Did you mean 'shell'" in refusal(*run, "--allow", "write,shel")
    assert "nowhere does not exist" in refusal(*run, "--workdir", "nowhere")


def test_a_node_whose_id_has_a_dot_is_shown_like_any_other():
    file = workflow(
        '"lint.py" [script="exit 1"] start -> "lint.py" -> exit '
        '"lint.py" -> exit [condition="outcome=failed"]'
    )
    assert "failed    lint.py" in graphai("run", file).stderr
    assert [call["status"] for call in recorded("lint.py")] == ["failed"]
