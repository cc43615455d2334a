"""The thread that owns a store's connection, and the waits for it on the event loop."""

import asyncio
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import anyio

from .._loop import asyncio_loop
from ..errors import StoreError
from ._commits import Committer, store_error
from ._database import Access, Database
from ._transaction import Job

T = TypeVar("T")

# Bounds how long one commit keeps other processes, and the first of its waiters, waiting.
_JOBS_PER_COMMIT = 1000


class Pending(Generic[T]):
    """A queued job. Any number of tasks may await it, or none; the job runs either way."""

    __slots__ = ("done", "job")

    def __init__(self, job: Job, done: asyncio.Event | anyio.Event) -> None:
        self.job = job
        self.done = done

    def __await__(self) -> Generator[Any, None, T]:
        yield from self.done.wait().__await__()
        if self.job.error is not None:
            raise self.job.error
        result: T = self.job.result
        return result

    async def outlast(self) -> None:
        """Waits for the job's end, whatever its outcome. A cancellation has to wait too."""
        cancelled = None
        with anyio.CancelScope(shield=True):
            while not self.done.is_set():
                try:
                    await self.done.wait()
                except asyncio.CancelledError as error:
                    cancelled = error
        if cancelled is not None:
            raise cancelled


def _finish(batch: list[Pending[Any]]) -> None:
    for pending in batch:
        pending.done.set()


class Worker:
    """Starts the thread at once. Await `opened`, and always `close`."""

    def __init__(self, make: Callable[[], Database]) -> None:
        self.call_soon: Callable[..., object]
        self.event: Callable[[], asyncio.Event | anyio.Event]
        if loop := asyncio_loop():
            self.call_soon, self.event = loop.call_soon_threadsafe, asyncio.Event
        else:
            import trio

            self.call_soon = trio.lowlevel.current_trio_token().run_sync_soon
            self.event = anyio.Event
        self.home = threading.get_ident()
        self.closed = False
        self.queue: SimpleQueue[Pending[Any]] = SimpleQueue()
        self.opened: Pending[Database] = Pending(Job(bool, Access.READ), self.event())
        self.ended: Pending[None] = Pending(Job(bool, Access.READ), self.event())
        self.thread = threading.Thread(
            target=self._main, args=(make,), name="graphai-store", daemon=True
        )
        self.thread.start()

    def submit(self, job: Job) -> Pending[Any]:
        if threading.get_ident() != self.home and not self.closed:
            raise StoreError("A store works only on the event loop that opened it. Open another.")
        pending: Pending[Any] = Pending(job, self.event())
        if self.closed:
            job.error = StoreError(
                "The store is closed. Use it inside its `async with open_store(...)` block."
            )
            pending.done.set()
        else:
            self.queue.put(pending)
        return pending

    async def close(self) -> None:
        """Finishes what is queued, then ends the connection and the thread."""
        self.closed = True
        self.queue.put(self.ended)
        try:
            await self.ended.outlast()
        finally:
            # Announcing the end is the last thing that the thread does.
            if self.ended.done.is_set():
                self.thread.join()

    def _announce(self, batch: list[Pending[Any]]) -> None:
        with suppress(RuntimeError):  # The loop has been closed, so nobody waits.
            self.call_soon(_finish, batch)

    def _main(self, make: Callable[[], Database]) -> None:
        db = None
        try:
            self.opened.job.result = db = make()
            db.open()
        except Exception as error:
            self.opened.job.error = error if db is None else store_error(db, error)
        self._announce([self.opened])
        try:
            if db is not None:
                try:
                    self._serve(Committer(db))
                finally:
                    db.close()
        finally:
            self._announce([self.ended])

    def _serve(self, committer: Committer) -> None:
        queue = self.queue
        while True:
            batch = [queue.get()]
            while not queue.empty() and len(batch) < _JOBS_PER_COMMIT:
                batch.append(queue.get())
            last = batch[-1] is self.ended
            if last:
                batch.pop()
            committer.run([pending.job for pending in batch])
            self._announce(batch)
            if last:
                return
