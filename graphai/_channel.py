"""A queue that can be filled without awaiting, and made before any event loop runs."""

from collections import deque
from typing import Generic, Self, TypeVar

import anyio

T = TypeVar("T")


class Channel(Generic[T]):
    """`put` never blocks. A writer that can wait keeps the queue short by awaiting `room`."""

    def __init__(self, limit: float = float("inf")) -> None:
        self.items: deque[T] = deque()
        self.limit = limit
        self.closed = False
        self._filled: anyio.Event | None = None
        self._drained: anyio.Event | None = None

    def put(self, item: T) -> None:
        if not self.closed:
            self.items.append(item)
            if self._filled is not None:
                self._filled.set()
                self._filled = None

    async def room(self) -> None:
        while len(self.items) >= self.limit and not self.closed:
            self._drained = self._drained or anyio.Event()
            await self._drained.wait()

    def close(self) -> None:
        """Readers still get what was put before."""
        self.closed = True
        for event in self._filled, self._drained:
            if event is not None:
                event.set()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        while not self.items:
            if self.closed:
                raise StopAsyncIteration
            if self._drained is not None:
                self._drained.set()
                self._drained = None
            self._filled = self._filled or anyio.Event()
            await self._filled.wait()
        return self.items.popleft()
