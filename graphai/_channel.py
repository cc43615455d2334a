"""A queue that can be filled without awaiting, and made before any event loop runs."""

import asyncio
from collections import deque
from typing import Generic, Self, TypeVar

import anyio
from anyio.lowlevel import checkpoint

from ._loop import asyncio_loop

T = TypeVar("T")


class Channel(Generic[T]):
    """`put` never blocks. A writer that can wait keeps the queue short by awaiting `room`."""

    def __init__(self, limit: float = float("inf")) -> None:
        self.items: deque[T] = deque()
        self.limit = limit
        self.closed = False
        self.loop: asyncio.AbstractEventLoop | None = None  # Its readers', if that is known.
        self._reader: asyncio.Future[None] | None = None
        self._filled: anyio.Event | None = None
        self._drained: anyio.Event | None = None

    def put(self, item: T) -> None:
        if self.closed:
            return self.refuse()
        self.items.append(item)
        if self._reader is not None or self._filled is not None:
            self._wake_readers()

    def refuse(self) -> None:
        """Called in place of a `put` after `close`, whose item is dropped."""

    def _wake_readers(self) -> None:
        if self._reader is not None and not self._reader.done():
            self._reader.set_result(None)
        if self._filled is not None:
            self._filled.set()
        self._reader = self._filled = None

    async def room(self) -> None:
        while len(self.items) >= self.limit and not self.closed:
            self._drained = self._drained or anyio.Event()
            await self._drained.wait()
        if self.closed:  # Or a writer that waits for nothing else could never be cancelled.
            await checkpoint()

    def close(self) -> None:
        """Readers still get what was put before."""
        self.closed = True
        self._wake_readers()
        if self._drained is not None:
            self._drained.set()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while not self.items:
            if self.closed:
                raise StopAsyncIteration
            if self._drained is not None:
                self._drained.set()
                self._drained = None
            # A reader that keeps up with a model waits once for every token, and an anyio event
            # would add half again to the cost of each. So on asyncio the first takes a bare future.
            first = self._reader is None or self._reader.done()
            if first and (loop := self.loop or asyncio_loop()):
                self._reader = loop.create_future()
                await self._reader
            else:
                self._filled = self._filled or anyio.Event()
                await self._filled.wait()
        return self.items.popleft()
