import asyncio

import anyio
import pytest

from graphai import Retry
from tests.helpers import Boom, fail, now, step, task, wire

on_asyncio = pytest.mark.asyncio_only  # Trio cancels every await in a cancelled scope.


def placed(place, work):
    """A graph that runs `work` in the given kind of task."""
    if place == "path":
        return wire("start -> work -> end", work=work)
    if place == "arm":
        return wire("start -> work, b => end", work=work, b=step(60))
    if place == "nested arm":
        return wire("start -> a, b; a -> work, c; work, b, c => end", work=work, b=step(60))
    if place == "item":
        return wire("start; work => end", work=work).add_map("start", "work", over="items")
    g = wire("start -> end", work=work, end=step(60 if place == "busy run's branch" else 0))
    return g.add_branch("start", "work", wait=place == "branch")


SPAWNED = ["arm", "nested arm", "item", "branch", "detached branch", "busy run's branch"]
everywhere = pytest.mark.parametrize("place", ["path", *SPAWNED])


def closing(closed, seconds=2):
    async def work():
        try:
            await anyio.sleep(60)
        finally:
            await anyio.sleep(seconds)
            closed.append(now())

    return work


@everywhere
async def test_cancelling_execute_cancels_its_nodes_and_leaves_no_task(place):
    g = placed(place, step(60))
    before = len(anyio.get_running_tasks())
    with anyio.move_on_after(1) as scope:
        await g.execute({"items": [0]})
    assert (scope.cancelled_caught, g.cancelled["work"], now()) == (True, [1], 1)
    assert (g.running.total(), len(anyio.get_running_tasks())) == (0, before)


@everywhere
async def test_execute_waits_for_shielded_cleanup(place):
    async def work():
        try:
            await anyio.sleep(60)
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(2)

    with anyio.move_on_after(1):
        await placed(place, work).execute({"items": [0]})
    assert now() == 3


@everywhere
async def test_cancellation_is_not_retried_replaced_or_recorded(place):
    rescued = []
    g = placed(place, task(step(60), retry=3, fallback=rescued.append))
    with anyio.move_on_after(1):
        await g.execute({"items": [0]})
    assert (g.calls("work"), rescued, g.branch_errors) == ([1], [], [])


async def test_cancellation_is_not_collected():
    g = wire("start; work => end", work=step(60))
    g.add_map("start", "work", over="items", on_error="settle", max_parallel=2)
    with anyio.move_on_after(1) as scope:
        await g.execute({"items": [0] * 5})
    assert (scope.cancelled_caught, g.calls("work", "end")) == (True, [2, 0])


async def test_cancellation_interrupts_a_backoff():
    g = placed("arm", task(fail(), retry=Retry(delay=30, jitter=False)))
    with anyio.move_on_after(1):
        await g.execute({})
    assert (g.calls("work"), now()) == ([1], 1)


async def test_a_graph_runs_again_after_a_cancelled_run():
    g = wire("start -> a, b => end", a=step(1, a=1), b=step(5, b=2))
    with anyio.move_on_after(2):
        await g.execute({})
    assert await g.execute({}) == {"a": 1, "b": 2}
    assert g.started["end"] == [7]


async def test_cancelling_the_background_block_cancels_its_branches():
    g = placed("detached branch", step(60))
    with anyio.move_on_after(1):
        async with g.background():
            await g.execute({})
    assert (g.cancelled["work"], now()) == ([1], 1)


async def test_a_failure_cancels_a_siblings_waited_branch():
    g = wire("start -> a, b => end", side=step(60), b=fail(1)).add_branch("a", "side")
    with pytest.raises(Boom):
        await g.execute({})
    assert (g.cancelled["side"], g.branch_errors) == ([1], [])


async def test_an_arm_that_swallows_its_cancellation_goes_no_further():
    async def stubborn():
        try:
            await anyio.sleep(60)
        except anyio.get_cancelled_exc_class():
            return {"x": 1}

    g = wire("start -> a, b; a -> a2; a2, b => end", a=stubborn, b=fail(1))
    with pytest.raises(Boom):
        await g.execute({})
    assert g.calls("a2", "end") == [0, 0]


@on_asyncio
async def test_on_asyncio_cleanup_completes_when_a_sibling_fails():
    closed = []
    with pytest.raises(Boom):
        await wire("start -> a, b => end", a=closing(closed), b=fail(1)).execute({})
    assert closed == [3]


@on_asyncio
async def test_on_asyncio_cleanup_completes_when_an_arm_loses_a_race():
    closed = []
    g = wire("start -> a, b; end", a=closing(closed), b=step(1))
    await g.add_join(["a", "b"], "end", need=1).execute({})
    assert closed == [3]


@on_asyncio
async def test_on_asyncio_cleanup_completes_after_a_timeout():
    closed = []
    with pytest.raises(TimeoutError):
        await placed("path", task(closing(closed), timeout=1)).execute({})
    assert closed == [3]


@on_asyncio
async def test_on_asyncio_an_arm_is_cancelled_once_for_two_reasons():
    closed = []
    g = wire("start -> a, b => end", a=closing(closed), b=fail(1))
    with pytest.raises((TimeoutError, Boom)):
        await asyncio.wait_for(g.execute({}), 2)
    assert closed == [3]


@on_asyncio
@everywhere
async def test_on_asyncio_cleanup_completes_when_the_callers_task_is_cancelled(place):
    closed = []
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(1):
            await placed(place, closing(closed)).execute({"items": [0]})
    assert (closed, now()) == ([3], 3)


@on_asyncio
@pytest.mark.parametrize("place", SPAWNED)
async def test_on_asyncio_cleanup_completes_under_an_anyio_scope(place):
    closed = []
    with anyio.move_on_after(1):
        await placed(place, closing(closed)).execute({"items": [0]})
    assert (closed, now()) == ([3], 3)


@on_asyncio
async def test_on_asyncio_a_node_that_raises_cancelled_error_does_not_pass_for_finished():
    g = wire("start -> a, b => end", a=fail(1, asyncio.CancelledError()), b=step(2))
    with anyio.move_on_after(60) as scope, pytest.raises((asyncio.CancelledError, Exception)):
        await g.execute({})
    assert (scope.cancel_called, g.calls("end")) == (False, [0])
