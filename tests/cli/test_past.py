import os
import subprocess
import sys
from pathlib import Path

from tests.cli.helpers import as_json, graphai, refusal


def test_runs_are_listed_newest_first_and_filtered():
    assert as_json("runs") == []
    graphai("run", "graphs:flaky", "--run-id", "abc1", code=1)
    graphai("run", "graphs:gate", "--run-id", "abd2", code=3)
    rows = [line.split() for line in graphai("runs").stdout.splitlines()[1:]]
    assert [(row[0], row[1], row[-1]) for row in rows] == [
        ("abd2", "paused", "graphs:gate"),
        ("abc1", "failed", "graphs:flaky"),
    ]
    assert [each["run"] for each in as_json("runs", "--status", "failed")] == ["abc1"]
    assert "--limit" in graphai("runs", "--limit", "1").stderr
    assert "status must be" in refusal("runs", "--status", "pause")
    assert as_json("show", "abc")["error"] == "ValueError: not yet"
    assert "several ids" in refusal("show", "ab")
    assert "no run 'x'" in refusal("show", "x")
    assert "no run ''" in refusal("show", "")
    assert "approve asks: Ship?" in graphai("show").stdout


def test_show_nests_arms_subgraphs_and_branches():
    graphai("run", "graphs:mixed")
    rows = graphai("show").stdout.splitlines()[2:]
    starts = ["✓ begin", "◆ 2/2 arms", "├ ✓ [0]", "│ ├ ✓ fetch", "│ │ └ ✓ audit (branch)"]
    starts += ["│ ├ ◆ 3/3 arms", "│ │ ├ ✓ each [0] a", "│ │ │ ├ ✓ parse", "│ │ │ └ ✓ score"]
    starts += ["│ │ ├ ✗ each [1] b"]
    assert [row[: len(start)] for row, start in zip(rows, starts, strict=False)] == starts
    details = graphai("show", "--call", "fetch").stdout.splitlines()
    assert details[1:] == [
        "attempt 1: TimeoutError('try 1')",
        "attempt 2: TimeoutError('try 2')",
        'items: ["a", "b", "c"]',
    ]
    assert "Did you mean 'fetch'" in refusal("show", "--call", "fetc")


def test_looking_back_never_imports_the_target():
    graphai("run", "graphs:mixed", "--run-id", "a/b")
    Path("graphs.py").write_text("open('imported', 'w')")
    graphai("runs")
    graphai("show")
    assert graphai("view").stdout == "run-a_b.html\n"
    assert not Path("imported").exists()
    assert "overwrite the store" in refusal("view", "-o", ".graphai/runs.db")
    assert "overwrite the store" in refusal("view", "-o", ".graphai/runs.db-wal")


def test_an_arm_that_was_cancelled_halfway_is_not_shown_as_done():
    graphai("run", "graphs:cut_short", code=1)
    shown = graphai("show").stdout
    for words in "◆ 1/2 arms", "1 failed  1 unfinished", "├ ○ [0]", "└ ○ digest  unfinished":
        assert words in shown


def test_output_survives_an_ascii_stream():
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = graphai("run", "graphs:hello", "-i", "name=é", "--run-id", "é", env=env)
    assert r"hello \xe9" in done.stdout
    assert "greet" in graphai("show", env=env).stdout
    assert "finished" in graphai("runs", env=env).stdout


def test_a_reader_that_leaves_early_causes_no_traceback(background):
    graphai("run", "graphs:wide", "-i", "count=1000", "-q")
    process = background("show", "--json")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


def test_a_run_begun_in_python_is_shown_and_drawn_from_its_wiring(viewed, graphviz):
    script = """if True:
        import asyncio, graphai, graphs
        async def main():
            async with graphai.open_store("own.db") as store:
                await graphs.mixed().execute({}, store=store)
        asyncio.run(main())
    """
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "from Python" in refusal("resume", "last", "--store", "own.db")
    page = viewed("--store", "own.db")
    assert set(page.locator("[data-shape].mixed text").all_text_contents()) == {"each", "parse"}
