"""Keeps the scratch `state` in the journal.

Arms share that dict, so at any moment it may hold the half-done changes of calls that would run
again after a crash. It is therefore saved only when no call in progress has changed it, together
with the records of all the calls that have. Until then, those records are held back.

A `state` record can be read without those of its calls, which a retry may drop. It is the calls
that say which of its objects are also theirs. A replay cannot always tell that they are one, so a
call that changes such an object records that for the state too, as a mirror.
"""

import json
from collections import deque
from collections.abc import Awaitable, Collection, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from math import inf
from types import coroutine
from typing import TYPE_CHECKING, Any

import anyio

from .._journal import shadows
from .._journal.decoder import Decoder
from .._journal.encoder import Encoder, dumps
from .._journal.glance import Glance
from .._journal.watch import Arguments
from ..errors import StoreError, listing
from ..store import Record

if TYPE_CHECKING:
    from .entries import Entry
    from .journal import Journal

_CROWD = 8


class Scratch:
    def __init__(
        self, journal: "Journal", owner: str, state: dict[str, Any], past: Iterable[Record]
    ) -> None:
        self.journal = journal
        self.owner = owner  # The prefix of the flow whose state this is.
        self.state = state
        self.watch = journal.watch
        self.past = deque(past)  # The records that a replay has yet to reach.
        self._lent: dict[int, dict[int, Any]] = {}  # For each of those, its calls' objects.
        self.held: dict[Entry, None] = {}  # In the order they ended.
        self.tried: dict[int, int] = {}  # When one of those found a container storable, by its id.
        self.changing: set[Entry] = set()  # The calls in progress that have changed it,
        self._taking: set[Entry] = set()  # and all that take it or a part of it.
        self._resting: set[Entry] = set()
        self._paused: set[Entry] = set()  # Those whose changes are to be undone.
        self._suspects: dict[Any, set[frozenset[Entry]]] = {}  # For each unsaved change to a key.
        self._tangle: StoreError | None = None
        self._quiet: anyio.Event | None = None

    def reach(self, step: int) -> dict[int, Any]:
        """Restores the records before `step`. Returns the objects lent to that one so far."""
        self.restore(until=step)
        due = self.past and self.past[0].step == step
        return self._lent.setdefault(step, {}) if due else {}

    def restore(self, until: float = inf) -> None:
        while self.past and self.past[0].step < until:
            record = self.past.popleft()
            lent = self._lent.pop(record.step, None)
            decoder = Decoder(self.journal.classes, {"state": self.state}, lent)
            decoder.changes(json.loads(record.body))
            decoder.apply()

    def read(self, mirror: list[Any], after: int) -> Decoder:
        """Reads a mirror that follows the records before the step `after`, for `apply`."""
        self.restore(until=after)
        decoder = Decoder(self.journal.classes, {"state": self.state})
        decoder.changes(mirror)
        return decoder

    @cached_property
    def watched(self) -> dict[str, Any]:
        """The state as an argument. It is restored and watched from the first use of this on."""
        self.restore()
        self.watch.begin(arguments := {"state": self.state})
        return arguments

    def before(self) -> dict[str, Any]:
        return self.watch.before(self.watched)

    def close(self) -> bool:
        """Stops watching it, unless a call still has it. Returns whether it did."""
        if idle := not (self._taking or self.held):
            self.watch.end({"state": self.state})
        return idle

    def shares(self, arguments: Arguments) -> bool:
        """Whether a call with these arguments can change it without taking it."""
        return self.watch.overlap(self.state, arguments)

    def mirror(self, node: str, changed: shadows.Changes) -> list[Any]:
        """Those of a call's changes that are to its parts, as a `state` record would have them."""
        found = self.watch.within(self.state, "state", changed)
        return found and Encoder(self.journal.classes, self.before()).changes(
            f"Node {node!r}", found
        )

    def save(self, node: str, calls: Collection["Entry"] = ()) -> list[Record]:
        """The state's record if it has changed, and those of the `calls` that changed it."""
        journal = self.journal
        if self._tangle is not None:
            journal.broken = self._tangle
            raise self._tangle
        now = self.watch.now()
        for call in calls:
            call.settle(now)
        encoder, records = Encoder(journal.classes, self.before()), []
        if found := shadows.changes(encoder.before):
            body = dumps(encoder.changes(f"Node {node!r}", found))
            records.append(journal.record("state", self.owner, node, body))
            if len(calls) > 1:  # They may also share what was in it only for a while.
                encoder.number(self._glance.met.values())
            self.watch.recorded(found)
            for position, call in enumerate(calls, 1):
                call.body["saves"] = [records[0].step, len(calls) - position]
                call.lend(encoder)
        self._suspects.clear()
        self.tried.clear()
        if calls:
            self._glance.met.clear()
        return records + [call.make() for call in calls]

    # Who has changed it.

    @cached_property
    def _glance(self) -> Glance:
        return Glance(self.watched["state"])

    @coroutine
    def follow(
        self, call: "Entry", work: Awaitable[Any], threaded: bool
    ) -> Generator[Any, Any, Any]:
        """Awaits `work`. Unless it is alone, it looks on either side of each of its steps."""
        self._blame(self._taking)
        self._taking.add(call)
        steps = work.__await__()
        step: Any = steps.send
        given: Any = None
        try:
            while True:
                try:
                    signal = step(given)
                except StopIteration as stop:
                    return stop.value
                if len(self._taking) > 1 and not threaded:
                    self._blame([call])
                try:
                    step, given = steps.send, (yield signal)
                except BaseException as thrown:
                    step, given = steps.throw, thrown
                if len(self._taking) > 1:
                    self._blame(self._taking)  # A thread or a task of one of them did it.
        finally:
            self._blame(self._taking if threaded else [call])

    @contextmanager
    def resting(self, call: "Entry") -> Iterator[None]:
        """While `call` backs off or waits for an answer, no change is taken for its own."""
        self._blame([call])
        self._resting.add(call)
        try:
            yield
        finally:
            self._blame(self._taking)
            self._resting.discard(call)

    def _blame(self, calls: Collection["Entry"]) -> None:
        if not (keys := self._glance.changed()):
            return
        now, awake = self.watch.now(), set(calls) - self._resting
        if suspects := frozenset(
            call for call in awake if call.takes_state or self.watch.changes(call.arguments, now)
        ):
            self.changing |= suspects
            for key in keys:
                self._suspects.setdefault(key, set()).add(suspects)

    def is_due(self, call: "Entry") -> bool:
        """Whether the state must be saved with `call`, which is over."""
        if call in self.changing:
            return True
        # A glance misses some changes, and nobody has saved those of a call that was cancelled.
        looks = call in self._taking and not self.changing
        return looks and bool(self.watch.changes(self.watched, call.ended))

    def note_use(self, call: "Entry", encoder: Encoder) -> None:
        """A call that hands on an unsaved part must be saved with it, or the two would be apart."""
        if not self._glance.met.keys().isdisjoint(encoder.written.keys()):
            self.changing.add(call)

    def crowded(self) -> bool:
        """Whether so many calls take it that those which end together should be saved together."""
        return len(self._taking) >= _CROWD

    def keeps_waiting(self, call: "Entry") -> bool:
        """Whether the record of `call` may have to wait for others."""
        return bool(self.held) or len(self.changing) > (call in self.changing)

    def leave(self, call: "Entry", paused: bool = False) -> None:
        self._taking.discard(call)
        if call in self.changing:
            if paused:
                self._paused.add(call)
            self.changing.remove(call)
            if self._paused:
                self._blame(self._taking)
            if not self.changing:
                self._take_back()
                if self._quiet is not None:
                    self._quiet.set()
                    self._quiet = None

    def _take_back(self) -> None:
        """Undoes what paused calls did, since they will start again."""
        paused, self._paused = self._paused, set()
        for key, changes in list(self._suspects.items()) if paused else ():
            theirs = [suspects <= paused for suspects in changes]
            if all(theirs):
                self._undo(key)
            elif any(theirs):
                self._tangle = _tangled(key, set().union(*changes), paused)

    def _undo(self, key: Any) -> None:
        saved = self.before()["state"]
        if key in saved.parts:
            self.state[key] = saved.parts[key]
            shadows.undo(shadows.changes({key: shadows.shadow(self.state[key], saved.parts_of)}))
        else:
            self.state.pop(key, None)
        self._glance.changed()
        del self._suspects[key]

    async def commit(self, call: "Entry") -> None:
        """Holds `call` back until the state can be saved, by it or another, and records them."""
        self.held[call] = None
        try:
            while self.changing and call in self.held:
                self._quiet = self._quiet or anyio.Event()
                await self._quiet.wait()
                if call in self.held and not self.changing:
                    self._blame(self._taking)
            if call in self.held and call.path.running:
                calls = [each for each in self.held if each.path.running]
                written = self.journal.hold.append(self.save(call.node, calls))
                for each in calls:
                    each.written = written
                    del self.held[each]
        finally:
            self.held.pop(call, None)


def _tangled(key: Any, calls: set["Entry"], paused: set["Entry"]) -> StoreError:
    asking, others = (
        sorted({each.node for each in some}) for some in (calls & paused, calls - paused)
    )
    return StoreError(
        f"{listing(asking)} changed state[{key!r}] and then paused, and would change it again when "
        f"resumed. That cannot be undone, as a call of {listing(others)} changed it too. Change "
        "`state` after `ctx.ask`, and resume the run."
    )
