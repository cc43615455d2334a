"""The `graph.background()` blocks that are open."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from threading import get_ident

from .tasks import Tasks, open_tasks


class Background:
    def __init__(self) -> None:
        # A block can take tasks only from its own event loop, and so its own thread.
        self._blocks: list[tuple[int, Tasks]] = []

    def current(self) -> Tasks | None:
        return next((tasks for thread, tasks in self._blocks if thread == get_ident()), None)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        failure = None
        async with open_tasks() as tasks:
            block = get_ident(), tasks
            self._blocks.append(block)
            try:
                yield
            except Exception as error:  # The branches drain first. Only cancellation stops them.
                failure = error
            finally:
                self._blocks.remove(block)
        if failure is not None:
            raise failure
