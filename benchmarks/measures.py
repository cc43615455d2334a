"""The ways to take a sample.

A measure receives what a contender built and the row's case, and yields checked samples for as
long as it is asked. Inputs are made, and results checked, outside the measured region.
"""

import asyncio
import gc
import reprlib
import subprocess
import sys
import tracemalloc
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

from .cases import Case

Run = Callable[[dict], Awaitable[Mapping]]
Opened = Callable[[str], AbstractAsyncContextManager[Run]]  # Given the path of a SQLite file.

# Long enough to swamp the clock, short enough to fit between other processes' bursts.
BATCH_SECONDS = 0.01


class Outcome(NamedTuple):
    """A figure, or else the mark to show in its place and what went wrong."""

    value: float | None = None
    mark: str = ""
    problem: str = ""


class WrongResult(Exception):
    """A run finished without the values that its case expects."""


def check(result: Mapping, expected: dict) -> None:
    for key, value in expected.items():
        if key not in result or result[key] != value:
            found = reprlib.repr(result[key]) if key in result else "missing"
            raise WrongResult(f"{key!r} is {found}, expected {reprlib.repr(value)}")


async def _timed(run_all: Callable, case: Case, runs: int) -> float:
    inputs, expected = zip(*map(case, range(runs)), strict=True)
    gc.collect()
    began = perf_counter()
    results = await run_all(inputs)
    elapsed = perf_counter() - began
    for result, values in zip(results, expected, strict=True):
        check(result, values)
    return elapsed


async def in_turn(run: Run, case: Case) -> AsyncIterator[float]:
    """Seconds a run, over a batch of runs made one after another."""

    async def run_all(inputs):
        return [await run(values) for values in inputs]

    runs = 1
    await _timed(run_all, case, runs)  # warm up
    while True:
        each = await _timed(run_all, case, runs) / runs
        yield each
        runs = max(runs, int(BATCH_SECONDS / each))


async def at_once(run: Run, case: Case, *, runs: int) -> AsyncIterator[float]:
    """Seconds for `runs` concurrent runs of one graph, each with its own input."""

    def run_all(inputs):
        return asyncio.gather(*map(run, inputs))

    await _timed(run_all, case, 1)  # warm up
    while True:
        yield await _timed(run_all, case, runs)


async def _stored(opened: Opened, case: Case, seed: int) -> tuple[float, int]:
    """The seconds of one run in a new database, and the bytes that it leaves once closed."""
    with TemporaryDirectory() as folder:
        async with opened(str(Path(folder, "runs.db"))) as run:

            async def run_all(inputs):
                return [await run(values) for values in inputs]

            seconds = await _timed(run_all, lambda _: case(seed), 1)
        files = [file for file in Path(folder).rglob("*") if file.is_file()]
        return seconds, sum(file.stat().st_size for file in files)


async def stored_seconds(opened: Opened, case: Case) -> AsyncIterator[float]:
    for seed in count():
        yield (await _stored(opened, case, seed))[0]


async def stored_bytes(opened: Opened, case: Case) -> AsyncIterator[float]:
    for seed in count():
        yield (await _stored(opened, case, seed))[1]


async def bytes_per_item(run: Run, case: Case) -> AsyncIterator[float]:
    """A map's peak traced memory for each item, less its input and its list of results."""
    for seed in count():
        values, expected = case(seed)
        results = expected["results"]
        data = sys.getsizeof(results) + sum(map(sys.getsizeof, results))
        gc.collect()
        tracemalloc.start()
        try:
            result = await run(values)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        check(result, expected)
        yield (peak - data) / len(results)


async def fresh_import(statement: str, case: None) -> AsyncIterator[float]:
    """Seconds for `statement` in a new interpreter that has already imported asyncio."""
    script = (
        f"import asyncio, time; began = time.perf_counter(); {statement}; "
        "print(time.perf_counter() - began)"
    )
    while True:
        yield float(subprocess.check_output([sys.executable, "-I", "-c", script]))
