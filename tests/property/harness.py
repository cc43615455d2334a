"""Run a graph under a chosen timing, record its calls, and check what holds for every graph."""

import asyncio
import hashlib
import os
from collections import defaultdict
from dataclasses import dataclass, field

import anyio
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.conftest import virtual_clock

LONGEST_CALL = 1000
FOREVER = 10**6


def examples(default):
    asked = os.environ.get("GRAPHAI_EXAMPLES")
    return settings(
        max_examples=int(asked or default),
        derandomize=not asked,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
    )


def digest(*parts):
    """A number that looks random but is the same in every process."""
    return int.from_bytes(hashlib.blake2s(repr(parts).encode(), digest_size=4).digest())


@dataclass(frozen=True)
class Timing:
    backend: str
    longest: int
    seed: int

    def duration(self, key):
        return digest(self.seed, key) % (self.longest + 1)


@st.composite
def timings(draw):
    """On each backend, one timing with few ties and one full of them or with no waits at all."""
    seed = draw(st.integers(0, 999))
    first, second = draw(st.permutations(["asyncio", "trio"]))
    return [
        Timing(first, LONGEST_CALL, seed),
        Timing(second, LONGEST_CALL, seed + 1),
        Timing(first, 2, seed),
        Timing(second, 0, seed),
    ]


@dataclass
class Call:
    key: tuple
    id: tuple
    start: float
    given: object = None
    end: float | None = None


@dataclass
class Run:
    """One execution. Nodes reach it as `ctx.deps`, so one graph serves every timing."""

    timing: Timing
    calls: list[Call] = field(default_factory=list)
    result: object = None
    error: Exception | None = None
    cancelled: bool = False
    end: float = 0

    async def work(self, ctx, key, *, given=None, hang=False):
        """Record the call that `key` describes, and take as long as the timing says."""
        call = Call(key, (ctx.call_id, ctx.attempt), anyio.current_time(), given)
        self.calls.append(call)
        try:
            if duration := FOREVER if hang else self.timing.duration(key):
                await anyio.sleep(duration)
        finally:
            call.end = anyio.current_time()


def execute(graph, values, timing, *, cancel_at=None):
    """Run `graph`, and check that it ends, leaves nothing running and repeats no call id."""
    run = Run(timing)

    async def main():
        with anyio.move_on_after(FOREVER) as watchdog:
            try:
                await cancelling(graph.execute(values, deps=run))
            except Exception as error:
                run.error = error
        assert not watchdog.cancelled_caught, "the run hangs"
        run.end = anyio.current_time()
        assert [call for call in run.calls if call.end is None] == []
        if timing.backend == "asyncio":
            assert asyncio.all_tasks() == {asyncio.current_task()}
        count = len(run.calls)
        await anyio.sleep(FOREVER)
        assert run.calls[count:] == []

    async def cancelling(execution):
        # asyncio cancels a task once and anyio at every wait, so the two need different cleanup.
        if timing.backend == "asyncio" and timing.seed % 2:
            try:
                async with asyncio.timeout(cancel_at) as deadline:
                    run.result = await execution
            except TimeoutError:
                if not deadline.expired():
                    raise
                run.cancelled = True
        else:
            with anyio.move_on_after(cancel_at) as scope:
                run.result = await execution
            run.cancelled = scope.cancelled_caught

    anyio.run(main, backend=timing.backend, backend_options=virtual_clock(timing.backend))
    ids = [call.id for call in run.calls]
    assert len(ids) == len(set(ids)), "two calls share an id"
    return run


def check_ids(run, known, expected=None):
    """A call has the id it had in earlier runs, which `known` collects.

    Repeated choices make identical calls, whose ids are compared as a set. So if cancellation
    left fewer of them than `expected` counts, there is no telling which ones ran.
    """
    ids = defaultdict(set)
    for call in run.calls:
        ids[call.key].add(call.id)
    for key, found in ids.items():
        if expected is None or len(found) == expected[key]:
            assert known.setdefault(key, found) == found, key


def settled(result):
    """The values of a result that can be read without a `ConflictError`."""
    return {key: result[key] for key in result if key not in result.conflicts}


def distinct(values):
    return [value for index, value in enumerate(values) if value not in values[:index]]
