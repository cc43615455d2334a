"""Keeps the scratch `state` in the journal.

Arms share that dict, so at any moment it may hold the half-done changes of calls that would run
again after a crash. It is therefore saved only when no call in progress has changed it, together
with the records of all the calls that have. Until then, those records are held back.
"""

from collections.abc import Awaitable, Generator
from types import coroutine
from typing import Any

import anyio

from .._journal import shadows


class Scratch:
    def __init__(self, owner: str, state: dict[str, Any]) -> None:
        self.owner = owner  # The prefix of the flow whose state this is.
        self.state = state
        self.saved = self._seen = shadows.shadow(state)
        self._taking: set[object] = set()  # The calls in progress that take it,
        self._changing: set[object] = set()  # and those of them that have changed it.
        self.held: list[Any] = []
        self._quiet = anyio.Event()

    @coroutine
    def follow(self, call: object, work: Awaitable[Any]) -> Generator[Any, Any, Any]:
        """Awaits `work`, and looks at the state on either side of each of its steps."""
        self._blame(self._taking)
        self._taking.add(call)
        steps = work.__await__()
        step: Any = steps.send
        given: Any = None
        while True:
            try:
                signal = step(given)
            except StopIteration as stop:
                return stop.value
            finally:
                self._blame({call})
            try:
                step, given = steps.send, (yield signal)
            except BaseException as thrown:
                step, given = steps.throw, thrown
            self._blame(self._taking)  # A thread or a task of one of them did it.

    def _blame(self, calls: set[object]) -> None:
        if not shadows.intact(self._seen):
            self._seen = shadows.shadow(self.state, self._seen)
            self._changing |= calls

    def leave(self, call: object) -> bool:
        """Notes that `call` is over. Returns whether it changed the state."""
        self._taking.discard(call)
        changed = call in self._changing
        self._changing.discard(call)
        if changed and not self._changing:
            self._quiet.set()
            self._quiet = anyio.Event()
        return changed

    def take_back(self, call: object) -> None:
        """Undoes the changes of a call that will start again, unless others' are among them."""
        if self.leave(call) and not self._changing and not self.held:
            shadows.undo(self.saved)
            self._seen = self.saved

    async def quiet(self, entry: object) -> None:
        """Waits until the state can be saved, or another call has saved it with `entry`."""
        while self._changing and entry in self.held:
            await self._quiet.wait()
