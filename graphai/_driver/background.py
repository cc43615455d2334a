"""The `graph.background()` blocks that are open."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from threading import get_ident

from .tasks import Tasks, open_tasks

_inside: ContextVar[tuple[Tasks, ...]] = ContextVar("graphai background", default=())


class Background:
    def __init__(self) -> None:
        # A block can take tasks only from its own event loop, and so its own thread.
        self._blocks: list[tuple[int, Tasks]] = []
        # For each branch of a durable run: its block, and how it lets go of that run.
        self.owed: dict[object, tuple[Tasks, Callable[[], Awaitable[None]]]] = {}

    async def pay(self, branch: object) -> None:
        if branch in self.owed:
            await self.owed.pop(branch)[1]()

    def current(self) -> Tasks | None:
        """The block that the running task is inside, or else the oldest."""
        blocks = [tasks for thread, tasks in self._blocks if thread == get_ident()]
        return next((tasks for tasks in _inside.get() if tasks in blocks), next(iter(blocks), None))

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        tasks = open_tasks()
        try:
            async with self._serving(tasks):
                yield
        finally:
            # A branch that was cancelled before its first step could not do this itself.
            for branch in [each for each, (owner, _) in list(self.owed.items()) if owner is tasks]:
                await self.pay(branch)

    @asynccontextmanager
    async def _serving(self, tasks: Tasks) -> AsyncIterator[None]:
        failure = None
        async with tasks:
            block = get_ident(), tasks
            self._blocks.append(block)
            outer = _inside.get()
            _inside.set((tasks, *outer))
            try:
                yield
            except Exception as error:  # The branches drain first. Only cancellation stops them.
                failure = error
            finally:
                self._blocks.remove(block)
                _inside.set(outer)
        if failure is not None:
            raise failure
