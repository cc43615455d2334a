"""Files whose goal gates have so many retry targets that one node, `exit.leave`, leads to them.

`goal-gates.db` was written by 0.2.0, which had no such node, and is never replaced. It has a
finished run of each of `NAMES`.
"""

import shutil
from pathlib import Path

import pytest

from graphai import Graph, node, open_store

from .helpers import Trail, flow, write

NAMES = ["plain", "child", "embedded"]
TRAIL = ["g0", "g1", "g2", "g2", "g3", "g4", "g5", "g6", "g7", "g7", "g8"]


def gates(count):
    """A row of gates that retry at themselves. Two of them fail their first visit."""
    names = [f"g{n}" for n in range(count)]
    rows = [
        f'{name} [goal_gate=true, retry_target={name}] {name} -> exit [condition="outcome=failed"]'
        for name in names
    ]
    return f"""
        node [script="true"] start -> {" -> ".join(names)} -> exit {" ".join(rows)}
        g2 [script="grep -q failed", stdin_source=outcome]
        g7 [script="grep -q failed", stdin_source=outcome]
    """


def graph_of(name):
    if name == "child":
        write(gates(9), "child.fabro")
        return flow('c [shape=house, stack.child_workflow="child.fabro"] start -> c -> exit')
    if name == "plain":
        return flow(gates(9))
    graph = Graph().add_edge(flow(gates(9)).as_node("c"), node(lambda: None, name="z", end=True))
    return graph.set_start_node("c")


def gates_in(names):
    return [name for name in names if name.startswith("g")]


def test_edges_grow_with_the_file():
    assert len(flow(gates(200)).edges) == 200 * 4
    assert "exit.leave" in graph_of("embedded").to_dot()


def test_a_few_retry_targets_need_no_node_of_their_own():
    assert "exit.leave" not in flow(gates(8)).nodes


@pytest.mark.real_clock
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("stored_by", ["0.2.0", "this release"])
async def test_a_run_goes_on_from_any_step(name, stored_by):
    graph = graph_of(name)
    if stored_by == "0.2.0":
        shutil.copy(Path(__file__).with_name("goal-gates.db"), "runs.db")
    async with open_store("runs.db") as store:
        if stored_by != "0.2.0":
            await graph.execute({}, store=store, run_id=name)
        records = await store.history(name)
        for step in range(len(records)):
            await store.copy(name, f"cut {step}", step=step)
            result = await graph.resume(f"cut {step}", store=store, on_event=(trail := Trail()))
            done = [record.node for record in records[: step + 1]]
            assert gates_in([*done, *trail]) == TRAIL
            assert result["outcome"] == "succeeded"
            assert await graph.resume(f"cut {step}", store=store) == result
