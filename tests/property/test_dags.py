"""In any DAG whose merges are joins, each node runs once per pass, as soon as its parents are done.

The model unrolls the loop and the map into one larger DAG of calls, and reads everything off that.
"""

import operator
from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st

from graphai import Graph, node, router
from tests.property.harness import check_ids, examples, execute, settled, timings


@dataclass
class Dag:
    parents: dict[str, list[str]]  # In an order that puts parents first.
    writers: set[str]
    wiring_order: list[str]
    passes: int  # 0: no loop around it
    items: list[str]  # Empty: no map around it, or around its loop

    @property
    def last(self):
        return list(self.parents)[-1]


@st.composite
def dags(draw):
    parents = {"n0": []}
    for index in range(1, draw(st.integers(3, 9))):
        earlier = st.sampled_from(list(parents))
        parents[f"n{index}"] = draw(st.lists(earlier, min_size=1, max_size=3, unique=True))
    parents["sink"] = [name for name in parents if not any(name in p for p in parents.values())]
    return Dag(
        parents,
        writers={name for name in parents if draw(st.integers(0, 2)) == 2},
        wiring_order=draw(st.permutations(list(parents))),
        passes=draw(st.integers(0, 3)),
        items=["a", "b", "c"][: draw(st.integers(0, 3))],
    )


def unroll(dag):
    """Each call, as (node, item, pass), with the calls that it directly follows."""
    begin = ("begin", "", 0)
    calls, ends = {begin: []}, []
    for item in dag.items or [""]:
        previous = begin
        for turn in range(dag.passes or 1):
            for name, parents in dag.parents.items():
                calls[name, item, turn] = [(parent, item, turn) for parent in parents] or [previous]
            previous = (dag.last, item, turn)
            if dag.passes:
                calls["again", item, turn] = [previous]
                previous = ("again", item, turn)
        ends.append(previous)
    calls["finish", "", 0] = ends
    return calls


def ancestry(calls):
    before = {}
    for call, parents in calls.items():
        before[call] = set(parents).union(*(before[parent] for parent in parents))
    return before


def latest_writes(dag, before, call):
    """The writes to `x` before a call that no other write before it came after."""
    writes = {other for other in before[call] if other[0] in dag.writers}
    return {write for write in writes if not any(write in before[other] for other in writes)}


def build(dag, readers):
    graph = Graph(max_steps=1000, reducers={"log": operator.add})

    def add(name, decorator=node):
        async def reader(ctx, log, item="", turn=0, x=None):
            call = (name, item, 0 if name == "finish" else turn)
            await ctx.deps.work(ctx, call, given=(log, x))
            output = {"log": [call]} | ({"x": call} if name in dag.writers else {})
            if name == "again":
                output |= {"turn": turn + 1, "choice": "n0" if turn + 1 < dag.passes else "finish"}
            return output

        async def other(ctx, log, item="", turn=0):
            return await reader(ctx, log, item, turn)

        graph.add_node(decorator(name=name)(reader if name in readers else other))

    for name in ["begin", *dag.wiring_order, "finish"]:
        add(name)
    for name in dag.wiring_order:
        if len(parents := dag.parents[name]) > 1:
            graph.add_join(parents, name)
        elif parents:
            graph.add_edge(parents[0], name)
    last = dag.last
    if dag.passes:
        add("again", router)
        graph.add_edge(last, "again").add_edge("again", "n0")
        last = "again"
    if dag.items:
        graph.add_map("begin", "n0", over="items", item="item").add_join([last], "finish")
    else:
        graph.add_edge("begin", "n0").add_edge(last, "finish")
    return graph.set_start_node("begin").set_end_node("finish")


@examples(150)
@given(dags(), timings())
def test_each_node_runs_once_per_pass_after_its_parents(dag, timings):
    calls = unroll(dag)
    before = ancestry(calls)
    latest = {call: latest_writes(dag, before, call) for call in calls}
    readers = {call[0] for call in calls} - {call[0] for call in calls if len(latest[call]) > 1}
    graph = build(dag, readers)
    runs = [execute(graph, {"log": [], "items": dag.items}, timing) for timing in timings]

    ids = {}
    for run in runs:
        if run.error:
            raise run.error
        assert sorted(call.key for call in run.calls) == sorted(calls)
        ends = {call.key: call.end for call in run.calls}
        for call in run.calls:
            log, x = call.given
            assert call.start == max((ends[parent] for parent in calls[call.key]), default=0)
            assert sorted(log) == sorted(before[call.key])
            assert all(before[entry] <= set(log[:index]) for index, entry in enumerate(log))
            if call.key[0] in readers:
                assert {x} == (latest[call.key] or {None})

        final = latest["finish", "", 0]
        assert set(run.result.conflicts.get("x", [])) == (final if len(final) > 1 else set())
        items = [item for _, item, _ in run.result["log"] if item]
        assert items == sorted(items)
        assert observed(run) == observed(runs[0])
        check_ids(run, ids)


def observed(run):
    return settled(run.result), run.result.conflicts, {call.key: call.given for call in run.calls}
