"""The library's errors reach the command's user with commands and flags for advice."""

from pathlib import Path

from tests.cli.helpers import as_json, calls, eventually, graphai, refusal

GROWING = """
import operator
from graphai import Graph, node
from graphs import end

@node(start=True)
async def first():
    return {"log": [["a"], ["b"]]}

@node
async def second(log):
    return {"last": log[2]}

@node
async def crash():
    raise ValueError("no")

graph = Graph(reducers={"log": operator.add}).add_edge(first, second).add_edge(second, crash)
graph.add_edge(crash, end)
"""


def test_a_question_that_nothing_can_answer():
    assert "without --no-store" in as_json("run", "graphs:gate", "--no-store", code=1)["error"]


def test_a_value_that_cannot_be_stored():
    assert "pass --no-store" in as_json("run", "graphs:unstorable", code=1)["error"]


def test_a_run_that_is_going_can_be_neither_begun_nor_resumed(background):
    where = "--store", "my.db"
    background("run", "graphs:batch", "--run-id", "r", *where)
    eventually(calls)
    used = refusal("run", "graphs:batch", "--run-id", "r", *where)
    assert used.endswith("another --run-id, or go on with: graphai resume r --store my.db")
    assert refusal("resume", "r", *where).endswith("graphai show r --store my.db")


def test_a_journal_that_the_code_no_longer_fits():
    Path("growing.py").write_text(GROWING)
    graphai("run", "growing:graph", "-i", 'log:=[["z"]]', code=1)
    Path("growing.py").write_text(GROWING.replace("operator.add", "lambda old, new: []"))
    assert "or begin a new run." in as_json("resume", "last", code=1)["error"]
