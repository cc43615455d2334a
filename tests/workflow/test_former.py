"""Runs that 0.1.0 stored, of files whose forks it laid out otherwise.

`former.db` was written by 0.1.0 and is never replaced. It has a run for each of `FILES`, paused at
the gate `ask`.
"""

import shutil
from pathlib import Path

import pytest

from graphai import open_store

from .helpers import Trail, flow, write

pytestmark = pytest.mark.filterwarnings("ignore::graphai.workflow.WorkflowWarning")

SHAPES = """
    f [shape=component] j [shape=tripleoctagon] ask [shape=hexagon]
    node [shape=insulator, duration=0s]
"""
RESCUE = SHAPES + 'f -> a -> j f -> rescue [condition="outcome=failed"] rescue -> j '
FILES = {
    "before": RESCUE + "start -> ask -> f j -> exit",
    "inside": RESCUE + "start -> f -> ask -> j -> exit",
    "after": RESCUE + "start -> f j -> ask -> exit",
    "child": 'c [shape=house, stack.child_workflow="child.fabro"] start -> c -> exit',
    "back": SHAPES
    + """
    start -> f -> a -> a2 -> j -> ask -> exit
    f -> b -> b2 -> j
    ask -> {a2 b2} [condition="redo"]
    """,
}


async def go_on(asked):
    return asked.question["options"][0]["label"]


@pytest.mark.parametrize(
    ("name", "rest", "arms"),
    [
        ("before", "ask f a j", ["a"]),
        ("inside", "ask j", ["a", "rescue", "ask"]),
        ("after", "ask", ["a", "rescue"]),
        ("child", "c ask", ["a", "rescue"]),
        ("back", "ask", ["a", "b"]),
    ],
)
async def test_a_run_that_reached_a_fork_goes_on_as_it_began(name, rest, arms):
    shutil.copy(Path(__file__).with_name("former.db"), "runs.db")
    write(FILES["after"], "child.fabro")
    graph, trail = flow(FILES[name]), Trail()
    graph.listen(trail)
    async with open_store("runs.db") as store:
        result = await graph.resume(name, store=store, on_ask=go_on)
        assert await graph.resume(name, store=store) == result
    assert str(trail).startswith(rest)
    assert [arm["id"] for arm in result["parallel.results"]] == arms
