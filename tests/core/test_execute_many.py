import itertools

import anyio
import pytest

from tests.helpers import Boom, nap, now, raises, wire


def napper():
    return wire("start -> end", start=nap)


def inputs(*items):
    return ({"item": item} for item in items)


async def test_results_are_in_input_order():
    results = await napper().execute_many(inputs(3, 1, 2))
    assert ([result["out"] for result in results], now()) == ([[3], [1], [2]], 3)
    assert len({result.run_id for result in results}) == 3


async def test_no_inputs_give_no_results():
    assert await napper().execute_many([]) == []


async def test_five_run_at_once_by_default():
    g = napper()
    await g.execute_many(inputs(*[1] * 11))
    assert (g.peak["start"], now()) == (5, 3)


async def test_the_next_input_starts_as_soon_as_any_run_ends():
    g = napper()
    await g.execute_many(inputs(9, 1, 1, 1), concurrency=2)
    assert g.started["start"] == [0, 0, 1, 2]


async def test_inputs_are_drawn_only_as_they_are_needed():
    drawn = []

    def endless():
        for _ in itertools.count():
            drawn.append(now())
            yield {"item": 2}

    with anyio.move_on_after(3):
        await napper().execute_many(endless(), concurrency=2)
    assert drawn == [0, 0, 2, 2]


async def test_there_is_no_task_per_input():
    before = len(anyio.get_running_tasks())
    g = wire("start -> end", start=nap, end=lambda: {"tasks": len(anyio.get_running_tasks())})
    results = await g.execute_many(list(inputs(*[1] * 50)), concurrency=2)
    assert max(result["tasks"] for result in results) <= before + 3


async def test_the_first_failure_is_raised_as_it_is_and_stops_the_rest():
    g = napper()
    with pytest.raises(Boom):
        await g.execute_many(inputs(9, -1, 9, 9), concurrency=2)
    assert (g.calls("start"), g.cancelled["start"], now()) == ([2], [1], 1)


async def test_return_exceptions_puts_each_failure_in_its_place():
    first, second, third = await napper().execute_many(inputs(2, -1, 3), return_exceptions=True)
    assert (first["out"], type(second), third["out"]) == ([2], Boom, [3])


async def test_an_iterable_that_raises_is_not_taken_for_a_failed_run():
    def broken():
        yield {"item": 1}
        raise KeyError("bad row")

    with pytest.raises(KeyError, match="bad row"):
        await napper().execute_many(broken(), return_exceptions=True)


async def test_progress_counts_finished_runs_including_failed_ones():
    seen = []
    await napper().execute_many(
        inputs(3, -1, 2), return_exceptions=True, on_progress=lambda n: seen.append((n, now()))
    )
    assert seen == [(1, 1), (2, 2), (3, 3)]


async def test_deps_reach_every_run():
    g = wire("start -> end", end=lambda ctx: {"got": ctx.deps})
    assert await g.execute_many([{}, {}], deps="client") == [{"got": "client"}] * 2


async def test_concurrency_under_one_is_refused():
    with raises("concurrency"):
        await napper().execute_many(inputs(1), concurrency=0)
