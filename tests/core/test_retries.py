import anyio
import pytest

from graphai import NodeTimeoutError, Retry
from tests.helpers import Boom, choose, fail, now, raises, script, step, task, wire

THRICE = Retry(attempts=3, delay=1, factor=1, jitter=False)


def around(fn, **options):
    return wire("start -> work -> end", work=task(fn, **options))


async def attempt_times(retry, fn=None):
    g = around(fn or fail(), retry=retry)
    with pytest.raises(Boom):
        await g.execute({})
    return g.started["work"]


def test_retry_defaults():
    r = Retry()
    assert (r.attempts, r.delay, r.factor, r.max_delay, r.jitter) == (3, 0.5, 2, 60, True)
    assert r.on is Exception


async def test_a_node_is_tried_once_by_default():
    assert await attempt_times(None) == [0]


async def test_an_int_is_the_number_of_attempts():
    assert len(await attempt_times(4)) == 4


async def test_delays_grow_by_the_factor_up_to_the_cap():
    retry = Retry(attempts=5, delay=1, factor=3, max_delay=10, jitter=False)
    assert await attempt_times(retry) == [0, 1, 4, 13, 23]


async def test_a_long_run_of_attempts_stays_at_the_cap():
    retry = Retry(attempts=1100, delay=1.0, factor=2.0, max_delay=1, jitter=False)
    assert (await attempt_times(retry))[-1] == 1099


async def test_jitter_spreads_delays_within_the_cap():
    delays = set()
    for _ in range(20):
        first, second = await attempt_times(Retry(attempts=2, delay=8, max_delay=8))
        delays.add(round(second - first, 6))
    assert len(delays) > 10
    assert all(0 <= delay <= 8 for delay in delays)


async def test_delay_may_be_a_function_of_the_error():
    retry = Retry(delay=lambda error: error.args[0], jitter=False)
    assert await attempt_times(retry, script(Boom(7), Boom(2), Boom(0))) == [0, 7, 9]


@pytest.mark.parametrize(
    "on", [KeyError, (OSError, KeyError), lambda error: isinstance(error, KeyError)]
)
async def test_only_errors_that_match_on_are_retried(on):
    retry = Retry(attempts=5, delay=1, jitter=False, on=on)
    assert await attempt_times(retry, script(KeyError(), Boom())) == [0, 1]


async def test_retrying_stops_at_the_first_success():
    g = around(script(Boom(), {"x": 1}), retry=THRICE)
    assert await g.execute({}) == {"x": 1}
    assert now() == 1


async def test_the_last_error_is_raised_without_a_last_delay():
    errors = [Boom(n) for n in range(3)]
    with pytest.raises(Boom) as caught:
        await around(script(*errors), retry=THRICE).execute({})
    assert (caught.value, now()) == (errors[-1], 2)


async def test_attempts_are_numbered_under_one_call_id():
    seen = []

    def work(ctx):
        seen.append((ctx.attempt, ctx.call_id))
        raise Boom

    await attempt_times(THRICE, work)
    assert seen == [(attempt, seen[0][1]) for attempt in (1, 2, 3)]


async def test_each_attempt_starts_from_unchanged_arguments():
    def work(doc, ctx):
        doc["tags"].append(ctx.attempt)
        if ctx.attempt < 3:
            raise Boom
        return {"got": doc["tags"]}

    assert (await around(work, retry=THRICE).execute({"doc": {"tags": [0]}}))["got"] == [0, 3]


async def test_a_failed_attempt_writes_nothing_even_in_place():
    def work(tags):
        tags.append("half done")
        raise Boom

    g = around(work, fallback=lambda error: {})
    assert await g.execute({"tags": []}) == {"tags": []}


async def test_retry_covers_a_bad_return_value():
    assert await around(script("oops", {"x": 1}), retry=THRICE).execute({}) == {"x": 1}


async def test_retry_covers_a_bad_choice_and_drops_its_writes():
    g = wire("start -> pick -> end", pick=choose({"choice": "nope", "x": 1}, "end", retry=THRICE))
    assert await g.execute({}) == {}
    assert g.started["end"] == [1]


async def test_attempts_do_not_count_as_steps():
    g = around(script(*[Boom()] * 200, {"x": 1}), retry=Retry(attempts=201, delay=0))
    assert await g.execute({}) == {"x": 1}


async def test_a_timeout_cancels_the_node_and_names_it():
    g = around(step(60), timeout=5)
    with raises("work", "5", kind=NodeTimeoutError) as caught:
        await g.execute({})
    assert isinstance(caught.value, TimeoutError)
    assert g.cancelled["work"] == [5]


async def test_a_timeout_is_per_attempt():
    g = around(step(60), timeout=5, retry=THRICE)
    with pytest.raises(NodeTimeoutError):
        await g.execute({})
    assert (g.started["work"], now()) == ([0, 6, 12], 17)


async def test_a_timeout_ends_with_its_node():
    g = wire("start -> end", start=task(step(1), timeout=2), end=step(60, x=1))
    assert await g.execute({}) == {"x": 1}


async def test_a_nodes_own_timeout_error_is_left_alone():
    error = TimeoutError("the database's")
    with pytest.raises(TimeoutError) as caught:
        await around(fail(1, error), timeout=5).execute({})
    assert caught.value is error


async def test_fallback_supplies_the_writes_once_attempts_run_out():
    async def fallback(error):
        return {"why": error.args, "when": now()}

    g = around(script(Boom(1), Boom(2), Boom(3)), retry=THRICE, fallback=fallback)
    assert await g.execute({}) == {"why": (3,), "when": 2}


async def test_fallback_is_unused_after_a_success():
    assert await around(step(x=1), fallback=lambda error: {"x": 2}).execute({}) == {"x": 1}


async def test_fallback_covers_a_timeout():
    async def fallback(error):
        await anyio.sleep(4)
        return {"why": type(error)}

    g = around(step(60), timeout=5, fallback=fallback)
    assert await g.execute({}) == {"why": NodeTimeoutError}
    assert now() == 9


async def test_fallback_runs_under_the_same_timeout():
    async def fallback(error):
        await anyio.sleep(60)

    with pytest.raises(NodeTimeoutError):
        await around(fail(1), timeout=5, fallback=fallback).execute({})
    assert now() == 6


async def test_a_fallback_that_raises_fails_the_node():
    async def fallback(error):
        raise KeyError("no cache")

    with raises("work", "no cache", kind=KeyError):
        await around(fail(), fallback=fallback).execute({})


async def test_a_routers_fallback_chooses():
    async def fallback(error):
        return {"choice": "end_safe"}

    g = wire("start -> end, end_safe", start=choose(Boom(), fallback=fallback))
    await g.execute({})
    assert g.calls("end", "end_safe") == [0, 1]


async def test_limit_holds_across_runs_and_its_wait_is_outside_the_timeout():
    g = around(step(4), limit=anyio.Semaphore(1), timeout=5)
    await g.execute_many([{}, {}, {}])
    assert g.finished["work"] == [4, 8, 12]


async def test_limit_is_entered_for_each_attempt_and_left_during_backoff():
    held = []

    class Limit:
        async def __aenter__(self):
            self.since = now()

        async def __aexit__(self, *error):
            held.append((self.since, now()))

    with pytest.raises(Boom):
        await around(fail(2), retry=THRICE, limit=Limit()).execute({})
    assert held == [(0, 2), (3, 5), (6, 8)]


async def test_limit_is_released_when_the_run_is_cancelled():
    limit = anyio.Semaphore(1)
    with anyio.move_on_after(1):
        await around(step(60), limit=limit).execute({})
    assert limit.value == 1
