"""Files whose goal gates have so many retry targets that one node, `exit.leave`, leads to them.

`goal-gates.db` was written by 0.2.0, which had no such node, and is never replaced. It has a
finished run of each of `NAMES`.
"""

import shutil
from pathlib import Path

import pytest

from graphai import Graph, StoreError, node, open_store, testing
from graphai.workflow import WorkflowWarning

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


def stored_by_an_earlier_release():
    return open_store(shutil.copy(Path(__file__).with_name("goal-gates.db"), "runs.db"))


@pytest.mark.real_clock
async def test_a_run_on_its_former_wiring_keeps_what_was_added_after_loading():
    seen = []
    graph = testing.replace(graph_of("plain"), {"exit": lambda: {"replaced": True}})
    graph.add_edge(
        node(lambda: seen.append("a"), name="a"), node(lambda: seen.append("b"), name="b")
    )
    graph.add_branch("g8", "a")
    async with stored_by_an_earlier_release() as store:
        await store.copy("plain", "cut", step=8)
        result = await graph.resume("cut", store=store)
    assert (result["replaced"], seen) == (True, ["a", "b"])


@pytest.mark.real_clock
async def test_nor_does_it_get_what_was_added_after_as_node():
    seen, inner = [], flow(gates(9))
    graph = Graph().add_edge(inner.as_node("c"), node(lambda: None, name="z", end=True))
    inner.add_branch("start", node(lambda: seen.append("late"), name="late"))
    async with stored_by_an_earlier_release() as store:
        result = await graph.set_start_node("c").resume("embedded", store=store)
    assert (result["outcome"], seen) == ("succeeded", [])


@pytest.mark.real_clock
@pytest.mark.parametrize("edit", ["embeds itself", "breaks"])
async def test_an_edit_after_as_node_does_not_hide_why_a_run_does_not_fit(edit):
    middle = graph_of("embedded")
    embedded = middle.as_node("middle", start=True, end=True)
    graph = Graph().add_node(embedded)
    if edit == "breaks":
        middle.add_map("c", node(lambda: None, name="never gathered", end=True), "items")
    else:
        middle.add_branch("z", middle.as_node("again"))
    async with stored_by_an_earlier_release() as store:
        with pytest.raises(StoreError, match="no longer starts at 'start'"):
            await graph.resume("plain", store=store)


def test_a_gate_that_retries_at_the_exit_gives_the_detour_no_edge_to_itself():
    with pytest.warns(WorkflowWarning, match="never leads back"):
        graph = flow(gates(10) + "g0 [retry_target=exit]")
    assert [to.name for source, to in graph.edges if source.name == "exit.leave"] == [
        f"g{n}" for n in range(1, 10)
    ]


@pytest.mark.real_clock
async def test_a_fork_collects_a_failed_arm_when_another_arm_may_go_round_it():
    with pytest.warns(WorkflowWarning, match="cannot leave"):
        graph = flow("""
            f [shape=component] j [shape=tripleoctagon] node [script="true"]
            start -> p -> f -> {a b} -> j -> exit  a [script="false"]
            b -> p [condition="outcome=failed"]  p -> a [condition="outcome=failed"]
        """)
    result = await graph.execute({})
    assert [arm["status"] for arm in result["parallel.results"]] == ["failed", "succeeded"]
