"""Many runs of one graph, a few at a time."""

from collections.abc import Awaitable, Callable, Iterable
from contextvars import copy_context
from inspect import isawaitable
from itertools import islice
from typing import Any

from ..errors import add_note
from .tasks import open_tasks


async def run_many(
    run: Callable[[Any], Awaitable[Any]],
    inputs: Iterable[Any],
    concurrency: int,
    return_exceptions: bool,
    on_progress: Callable[[int], object] | None,
) -> list[Any]:
    results: list[Any] = []
    waiting: dict[int, Any] = {}
    finished: list[int] = []
    failures: list[Exception] = []
    remaining = iter(inputs)

    async def one(index: int) -> None:
        try:
            results[index] = await run(waiting.pop(index))
        except Exception as error:
            results[index] = error
            if not return_exceptions:
                add_note(error, f"Raised for input {index}.")
                failures.append(error)
        finished.append(index)
        tasks.wake(None)

    async with open_tasks() as tasks:
        done = 0
        while True:
            for input in islice(remaining, concurrency - (len(results) - done)):
                waiting[len(results)] = input.copy() if type(input) is dict else input
                tasks.start(one, len(results), copy_context())
                results.append(None)
            if done == len(results):
                return results
            await tasks.park(None)
            for _ in finished:  # It may grow meanwhile.
                if failures:
                    raise failures[0]
                done += 1
                if on_progress is not None and isawaitable(shown := on_progress(done)):
                    await shown
            finished.clear()
