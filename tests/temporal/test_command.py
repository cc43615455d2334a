import json
import shlex
import subprocess
import sys

import pytest

APP = """
from graphai import Graph, node

@node(start=True, end=True)
async def greet(times: int, ctx):
    return {"text": times * f"{ctx.deps} {await ctx.ask('Who?')}!"}

@node(start=True, end=True)
async def scratch(state): ...

@node(start=True, end=True)
async def crash():
    raise ValueError("no")

broken = Graph().add_node(crash)
graph, local, deps = Graph().add_node(greet), Graph().add_node(scratch), "Hello"
"""


@pytest.fixture
def graphai(tmp_path):
    (tmp_path / "app.py").write_text(APP)

    def start(*arguments):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-m", "graphai.cli", *arguments]
        return subprocess.Popen(command, cwd=tmp_path, text=True, **pipes)

    return start


def test_a_worker_serves_a_run_that_pauses_and_is_answered(graphai, address, name):
    cluster = "--temporal", address, "--name", name
    worker = graphai("worker", "app:graph", "--deps", "app:deps", *cluster)
    try:
        run = graphai("run", "app:graph", "--input", "times=2", "--json", *cluster)
        paused = json.loads(run.communicate(timeout=120)[0])
        assert (run.returncode, paused["questions"][0]["question"]) == (3, "Who?")
        run = graphai(*shlex.split(paused["resume"])[1:], "--name", "other")
        assert "another name" in run.communicate(timeout=120)[1]
        assert run.returncode == 2
        run = graphai(*shlex.split(paused["resume"])[1:], "--answer", "you", "--json")
        assert json.loads(run.communicate(timeout=120)[0])["values"]["text"] == "Hello you!" * 2
    finally:
        worker.terminate()
        worker.communicate(timeout=60)
    assert (run.returncode, worker.returncode) == (0, 0)


@pytest.mark.parametrize("command", ["run", "worker"])
def test_a_graph_that_cannot_move_is_bad_input(graphai, address, command):
    process = graphai(command, "app:local", "--temporal", address)
    assert "'scratch'" in process.communicate(timeout=120)[1]
    assert process.returncode == 2


def test_a_run_that_fails_exits_with_1(graphai, address, name):
    cluster = "--temporal", address, "--name", name
    worker = graphai("worker", "app:broken", *cluster)
    try:
        run = graphai("run", "app:broken", "--json", *cluster)
        assert json.loads(run.communicate(timeout=120)[0])["error"] == "ValueError: no"
    finally:
        worker.terminate()
        worker.communicate(timeout=60)
    assert run.returncode == 1


@pytest.mark.parametrize(
    ("arguments", "namespace"),
    [
        ("resume nowhere --graph app:graph", "default"),
        ("run app:broken", "nowhere"),
        ("worker app:graph", "nowhere"),
    ],
)
def test_what_the_cluster_lacks_is_bad_input(graphai, address, monkeypatch, arguments, namespace):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", namespace)
    process = graphai(*arguments.split(), "--temporal", address)
    last = process.communicate(timeout=120)[1].splitlines()[-1]
    assert (process.returncode, last.startswith("error: "), "nowhere" in last) == (2, True, True)
