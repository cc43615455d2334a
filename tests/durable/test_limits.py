"""A subgraph's `limit` holds up no replay, and holds for every call that runs."""

import operator

import anyio
import pytest

from graphai import Paused
from tests.durable.helpers import check_every_prefix, failing_once
from tests.helpers import Boom, Traced, step, wire


def mapped(inner, limit, **options):
    g = Traced(reducers={"out": operator.add}).wire("start; end")
    g.add_map("start", inner.as_node("work", limit=limit), "items", **options)
    return g.add_join(["work"], "end")


async def test_an_object_in_state_and_values_stays_one_beside_a_limit(sqlite):
    def build():
        g = wire("start; end", start=lambda state: {"doc": state.setdefault("doc", [])})
        inner = wire("start -> end").as_node("sub", limit=anyio.Semaphore(1))
        g.wire("edit", edit=lambda state: state["doc"].append(1))
        return g.add_edge("start", inner).add_edge("sub", "edit").add_edge("edit", "end")

    await build().execute({}, store=sqlite, run_id="r")
    result = await build().resume("r", store=sqlite)
    assert result["doc"] is result.state["doc"]
    assert result["doc"] == [1]


async def test_a_recorded_subgraph_does_not_wait_for_its_limit(sqlite):
    limit = anyio.Semaphore(1)
    inner = wire("start -> end", end=step(x=1)).as_node("sub", limit=limit)
    g = wire("start -> quick; end", quick=step(0.2, x=2)).add_edge("start", inner)
    g.add_join(["sub", "quick"], "end", need=1)
    whole = await g.execute({}, store=sqlite, run_id="r")
    async with limit:
        with anyio.fail_after(30):
            assert await g.resume("r", store=sqlite) == whole


@pytest.mark.parametrize("max_parallel", [1, 2, None])
@pytest.mark.parametrize("nested", [False, True])
async def test_the_calls_that_a_resume_makes_keep_to_the_limit(sqlite, max_parallel, nested):
    async def ask(item, ctx):
        await ctx.ask("?")
        await anyio.sleep(0.002)
        return {"out": [item]}

    inner = work = wire("start -> ask -> end", ask=ask)
    if nested:
        inner = wire("start; end").add_edge("start", work.as_node("in", limit=anyio.Semaphore(1)))
        inner.add_edge("in", "end")
    g = mapped(inner, anyio.CapacityLimiter(2 if nested else 1), max_parallel=max_parallel)
    with pytest.raises(Paused):
        await g.execute({"items": [*range(5)]}, store=sqlite, run_id="r")
    with anyio.fail_after(30):
        result = await g.resume("r", store=sqlite, on_ask=bool)
    assert (result["out"], work.peak["ask"]) == ([*range(5)], 1)


async def test_a_run_with_a_limit_resumes_from_any_step(sqlite):
    def build():
        inner = wire("start -> a, b => end; side", end=lambda item: {"out": [item]})
        return mapped(inner.add_branch("a", "side"), anyio.Lock(), max_parallel=2)

    with anyio.fail_after(60):
        await check_every_prefix(build, sqlite, {"items": [0, 1, 2]})


async def test_a_limit_entered_late_is_outside_the_timeout_and_sees_a_failure(sqlite):
    seen, waits = [], iter([0, 1.2, 0])

    class Limit:
        async def __aenter__(self):
            await anyio.sleep(next(waits))

        async def __aexit__(self, kind, error, trace):
            seen.append(kind)

    inner = wire("start -> a -> end", a=failing_once(), end=failing_once(x=1))
    g = wire("start; end").add_edge("start", inner.as_node("sub", limit=Limit(), timeout=1))
    g.add_edge("sub", "end")
    with pytest.raises(Boom):
        await g.execute({}, store=sqlite, run_id="r")
    with pytest.raises(Boom):
        await g.resume("r", store=sqlite)
    assert (await g.resume("r", store=sqlite), seen) == ({"x": 1}, [Boom, Boom, None])


async def test_the_wait_for_a_limit_is_outside_the_timeouts_within_it(sqlite):
    waits = iter([0, 1.2])

    class Limit:
        async def __aenter__(self):
            await anyio.sleep(next(waits))

        async def __aexit__(self, *_):
            pass

    timed = wire("start -> end", end=failing_once(x=1)).as_node("timed", timeout=1)
    inner = wire("start; end").add_edge("start", timed).add_edge("timed", "end")
    g = wire("start; end").add_edge("start", inner.as_node("sub", limit=Limit()))
    g.add_edge("sub", "end")
    with pytest.raises(Boom):
        await g.execute({}, store=sqlite, run_id="r")
    assert await g.resume("r", store=sqlite) == {"x": 1}
