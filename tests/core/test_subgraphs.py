import operator

import anyio
import pytest

from graphai import ConflictError
from tests.helpers import Boom, Traced, fail, nap, now, raises, step, wire


def around(inner, outer=None):
    g = (outer or Traced()).wire("start, end").add_node(inner.as_node("inner"))
    return g.add_edge("start", "inner").add_edge("inner", "end")


async def test_a_subgraph_takes_the_values_and_runs_its_own_fork():
    inner = wire("start -> a, b => end", a=lambda x: {"a": x + 1}, b=step(2, b=2))
    g = around(inner)
    assert await g.execute({"x": 1}) == {"x": 1, "a": 2, "b": 2}
    assert g.started["end"] == [2]


async def test_a_subgraph_passes_up_only_what_it_wrote():
    g = wire("start -> other; end", other=step(x="new"), end=lambda arms: None)
    g.add_edge("start", wire("start -> end", end=step(y=1)).as_node("inner"))
    g.add_join(["other", "inner"], "end")
    assert await g.execute({"x": "old"}) == {"x": "new", "y": 1}
    assert g.took("end", "arms")[0][1].output == {"y": 1}


@pytest.mark.parametrize(
    ("given", "part", "total"), [(["in"], ["x"], ["in", "x", "x"]), (10, 1, 12)]
)
async def test_a_key_that_both_graphs_reduce_counts_each_write_once(given, part, total):
    reducers = {"log": operator.add}
    inner = Traced(reducers=reducers).wire("start -> end", start=step(log=part), end=step(log=part))
    assert await around(inner, Traced(reducers=reducers)).execute({"log": given}) == {"log": total}


async def test_a_key_that_only_the_subgraph_reduces_comes_up_whole():
    inner = Traced(reducers={"log": operator.add}).wire("start -> end", end=step(log=["inner"]))
    assert await around(inner).execute({"log": ["input"]}) == {"log": ["input", "inner"]}


async def test_a_subgraph_can_be_a_maps_worker():
    inner = wire("start -> a, b => end", a=nap)
    g = Traced(reducers={"out": operator.add}).wire("start, end")
    g.add_map("start", inner.as_node("inner"), over="items").add_join(["inner"], "end")
    assert await g.execute({"items": [2, 1]}) == {"items": [2, 1], "out": [2, 1]}
    assert now() == 2


async def test_subgraphs_nest_and_pass_deps_down():
    innermost = wire("start -> end", end=lambda ctx: {"got": ctx.deps})
    assert await around(around(innermost)).execute({}, deps="client") == {"got": "client"}


async def test_a_subgraph_is_one_step_of_its_parent():
    inner = wire("start -> a -> b -> c -> end", end=step(x=1))
    assert await around(inner, Traced(max_steps=3)).execute({}) == {"x": 1}


async def test_a_failure_in_a_subgraph_is_raised_as_it_is():
    error = Boom()
    with raises("fragile", "inner", kind=Boom) as caught:
        await around(wire("start -> fragile -> end", fragile=fail(0, error))).execute({})
    assert caught.value is error


async def test_a_subgraphs_branch_errors_reach_the_caller():
    inner = wire("start -> end", side=fail()).add_branch("start", "side")
    assert [type(e.error) for e in (await around(inner).execute({})).branch_errors] == [Boom]


async def test_a_subgraphs_collected_failures_reach_the_caller():
    inner = wire("start; a, b => end", a=fail()).add_parallel(
        "start", ["a", "b"], on_error="collect"
    )
    assert [type(f.error) for f in (await around(inner).execute({})).failures] == [Boom]


async def test_a_conflict_in_a_subgraph_stays_a_conflict_that_costs_nothing_until_read():
    inner = wire("start -> a, b => end", a=step(x=1), b=step(x=2), end=step(y=3))
    result = await around(inner).execute({"x": 0})
    assert result["y"] == 3
    with pytest.raises(ConflictError):
        result["x"]


async def test_a_subgraph_is_not_troubled_by_a_conflict_it_does_not_take():
    g = wire("start -> a, b; end", a=step(x=1), b=step(x=2))
    g.add_join(["a", "b"], wire("start -> end", end=step(y=3)).as_node("inner"))
    assert (await g.add_edge("inner", "end").execute({}))["y"] == 3


async def test_cancelling_the_parent_cancels_the_subgraph():
    inner = wire("start -> a, b => end", a=step(60), b=step(60))
    with anyio.move_on_after(1):
        await around(inner).execute({})
    assert (inner.cancelled["a"], inner.cancelled["b"]) == ([1], [1])
