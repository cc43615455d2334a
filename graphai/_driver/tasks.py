"""Task groups, timeouts and threads, on asyncio and on trio.

On asyncio these are asyncio's own tasks. They cost a quarter of anyio's, and are cancelled once,
so that `finally: await conn.close()` completes.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import Context
from functools import partial
from inspect import isawaitable
from math import inf
from typing import Any, Protocol, Self

import anyio

from .._loop import asyncio_loop
from .._signature import is_async
from ..errors import GraphError

Job = Callable[[Any], Coroutine[Any, Any, None]]


class Tasks(Protocol):
    """Leaving the block waits for every task. Leaving it with an exception cancels them first."""

    def start(self, job: Job, key: Any, context: Context) -> None:
        """Runs `job(key)` in a new task. It may be called from any task."""

    def start_bare(self, job: Job, key: Any, context: Context) -> None:
        """`start`, a coroutine cheaper, for a job that reports to `ended` however it ends."""

    def ended(self, key: Any, error: BaseException | None) -> None: ...

    def cancel(self, key: Any) -> None: ...

    def park(self, key: Any) -> Awaitable[object]:
        """Waits for `wake(key)`."""

    def wake(self, key: Any) -> None: ...

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, kind: Any, error: BaseException | None, trace: Any) -> None: ...


def open_tasks() -> Tasks:
    loop = asyncio_loop()
    return _AnyioTasks() if loop is None else AsyncioTasks(loop)


async def invoke(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls user code. A plain function gets a thread, which is abandoned if this is cancelled."""
    if is_async(fn):
        return await fn(*args, **kwargs)
    # A limiter of its own, because the shared one would hold a wide fork to 40 threads.
    # The list gets a wrapper's coroutine past trio, which takes that for a mistake.
    [result] = await anyio.to_thread.run_sync(
        lambda: [fn(*args, **kwargs)], abandon_on_cancel=True, limiter=anyio.CapacityLimiter(inf)
    )
    return await result if isawaitable(result) else result


def as_failure(raised: BaseException, node: str) -> Exception:
    """What user code raised, as its failure. Anything that is no failure is raised again."""
    if isinstance(raised, Exception):
        return raised
    task = asyncio.current_task() if asyncio_loop() else None
    if not isinstance(raised, asyncio.CancelledError) or task is None or task.cancelling():
        raise raised
    error = GraphError(f"Node {node!r} awaited a task or future that something else cancelled.")
    error.__cause__ = raised
    return error


class Timer:
    """A timeout whose clock can be stopped."""

    def __init__(self, seconds: float, late: Callable[[], Exception]) -> None:
        self._left = seconds
        self._late = late
        self._stops = 0
        self._due = 0.0
        self._now: Callable[[], float] = anyio.current_time
        self._move: Callable[[float], None] = lambda deadline: None

    async def run(self, work: Callable[[], Awaitable[Any]]) -> Any:
        """Awaits `work()`, or raises `late()`. A `TimeoutError` of its own passes unchanged."""
        if (loop := asyncio_loop()) is None:
            with anyio.move_on_after(self._left) as scope:
                self._due, self._move = scope.deadline, partial(setattr, scope, "deadline")
                return await work()
            raise self._late()
        self._now, self._due = loop.time, loop.time() + self._left
        try:
            async with asyncio.timeout_at(self._due) as limit:
                self._move = partial(_reschedule, limit)
                return await work()
        except TimeoutError as error:
            if not limit.expired():
                raise
            raise self._late() from error.__cause__
        finally:
            self._move = lambda deadline: None

    @contextmanager
    def stopped(self) -> Iterator[None]:
        if not self._stops:
            self._left = self._due - self._now()
            self._move(inf)
        self._stops += 1
        try:
            yield
        finally:
            self._stops -= 1
            if not self._stops:
                self._due = self._now() + self._left
                self._move(self._due)


def _reschedule(limit: asyncio.Timeout, deadline: float) -> None:
    if not limit.expired():
        limit.reschedule(None if deadline == inf else deadline)


class AsyncioTasks:
    __slots__ = ("cancelled", "closing", "crash", "live", "loop", "parked")

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.live: dict[Any, asyncio.Task[None]] = {}
        self.parked: dict[Any, asyncio.Future[None]] = {}
        self.cancelled: set[Any] = set()
        self.closing = False
        self.crash: BaseException | None = None

    def start(self, job: Job, key: Any, context: Context) -> None:
        self.start_bare(partial(self._host, job), key, context)

    def start_bare(self, job: Job, key: Any, context: Context) -> None:
        if not self.closing:
            # Not `create_task`: an eager task factory would run the job inside its caller.
            self.live[key] = asyncio.Task(job(key), loop=self.loop, name="graphai", context=context)

    async def _host(self, job: Job, key: Any) -> None:
        try:
            await job(key)
        except BaseException as error:
            return self.ended(key, error)
        self.ended(key, None)

    def ended(self, key: Any, error: BaseException | None) -> None:
        del self.live[key]
        if error is None or (key in self.cancelled and isinstance(error, asyncio.CancelledError)):
            return
        # The owner gets what no job should let out, such as a cancellation from elsewhere.
        self.crash = self.crash or error
        self._cancel_all()
        for future in self.parked.values():
            future.cancel()

    def cancel(self, key: Any) -> None:
        if key in self.live and key not in self.cancelled:
            self.cancelled.add(key)
            self.live[key].cancel()

    def _cancel_all(self) -> None:
        self.closing = True
        for key in self.live:
            self.cancel(key)

    def park(self, key: Any) -> Awaitable[object]:
        future = self.parked[key] = asyncio.Future(loop=self.loop)
        if self.closing:
            future.cancel()
        return future

    def wake(self, key: Any) -> None:
        future = self.parked.pop(key, None)
        if future is not None and not future.done():
            future.set_result(None)

    async def _wait(self, tasks: list[asyncio.Task[None]]) -> None:
        # An anyio scope cancels again at every turn of the loop, so the wait would spin.
        with anyio.CancelScope(shield=self.closing):
            await asyncio.wait(tasks)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        if error is not None:
            self._cancel_all()
        interrupted = None
        # A task that is cancelled before its first step never takes itself out of `live`.
        while self.live and (left := [task for task in self.live.values() if not task.done()]):
            try:
                await self._wait(left)
            except asyncio.CancelledError as cancellation:
                interrupted = cancellation
                self._cancel_all()
        if raised := interrupted or self.crash:
            raise raised


class _AnyioTasks:
    def __init__(self) -> None:
        self.group = anyio.create_task_group()
        self.live: dict[Any, anyio.CancelScope] = {}
        self.parked: dict[Any, anyio.Event] = {}

    def start(self, job: Job, key: Any, context: Context) -> None:
        self.live[key] = anyio.CancelScope()
        context.run(self.group.start_soon, self._host, job, key)

    start_bare = start

    def ended(self, key: Any, error: BaseException | None) -> None:
        if error is not None:
            raise error

    async def _host(self, job: Job, key: Any) -> None:
        try:
            with self.live[key]:
                await job(key)
        finally:
            del self.live[key]

    def cancel(self, key: Any) -> None:
        if key in self.live:
            self.live[key].cancel()

    def park(self, key: Any) -> Awaitable[object]:
        event = self.parked[key] = anyio.Event()
        return event.wait()

    def wake(self, key: Any) -> None:
        if key in self.parked:
            self.parked.pop(key).set()

    async def __aenter__(self) -> Self:
        await self.group.__aenter__()
        return self

    async def __aexit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        # The owner's exception stays outside the group, which would wrap it.
        if error is not None:
            self.group.cancel_scope.cancel()
        try:
            await self.group.__aexit__(None, None, None)
        except BaseExceptionGroup as group:
            raise group.exceptions[0] from None
