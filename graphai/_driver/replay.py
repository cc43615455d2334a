"""Hands a resumed run its records in the order they were written.

Order decides which arms win a `need` join and which failure comes first. A call with no record
waits until the replay is over, so that no node runs against a half-restored run.

Nothing that is replayed waits for a `limit`, which would upset the order. A subgraph enters its
own when it comes to its first call with no record.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack
from contextvars import copy_context
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import anyio
from anyio.lowlevel import checkpoint

from .._scheduler.tree import Path
from ..store import Record
from .pause import Pause
from .tasks import open_tasks

if TYPE_CHECKING:
    from .calls import Call
    from .flow import Flow

_TURNS = 50
"""Between two signs of life a replay takes a few turns of the event loop, and never a timer."""


class Replay:
    def __init__(self, records: Iterable[Record], racing: bool) -> None:
        self.records = sorted(records, key=lambda record: record.step)
        self.racing = racing
        self.over = anyio.Event()
        self.stirred = True
        self.waiting: dict[Path, Flow | None] = {}
        # Of the branches that a path waits for.
        self.sources: WeakKeyDictionary[Flow, tuple[Flow, Path]] = WeakKeyDictionary()
        self._unseated: set[Path] = set()
        self._queues: dict[Path, anyio.Lock] = defaultdict(partial(anyio.Lock, fast_acquire=True))
        self._seating = 0
        # For each subgraph that began without its `limit`: whether that is wanted, and entered.
        self._gates: dict[Path, tuple[anyio.Event, anyio.Event]] = {}
        self._asked: dict[int, anyio.Event] = {}
        self._next = 0
        # Changed values come between a call and the edges out of it, since a map may go over them.
        self._before_values = {a.step: b for a, b in pairwise(self.records) if b.kind == "values"}

    async def turn(self, path: Path, record: Record | None, flow: "Flow | None" = None) -> None:
        """Waits for `record` to be next, or without one for the end."""
        if record is None:
            event = self.over
        elif record.step >= self._next:
            event = self._asked[record.step] = anyio.Event()
        else:
            return
        self.stirred, self.waiting[path] = True, flow
        try:
            await event.wait()
        finally:
            self.stirred = True
            del self.waiting[path]
            if record is not None:
                del self._asked[record.step]
        if self._unseated:
            for owner, seat in reversed(list(self._seats(flow, path))):
                if seat in self._unseated:
                    await self._seat(owner, seat)

    def _seats(self, flow: "Flow | None", path: Path) -> Iterator[tuple["Flow", Path]]:
        """`path`, and each that waits for the subgraph or branch that it is in."""
        while flow is not None:
            yield flow, path
            if (caller := flow.caller) is not None:
                flow, path = caller.flow, caller.path
            else:
                flow, path = self.sources.get(flow, (None, path))

    async def _seat(self, flow: "Flow", path: Path) -> None:
        self._seating += 1
        try:
            async with self._queues[path]:  # Every call of a subgraph needs the same seat.
                if path.running and not flow.scheduler.acquire(path):
                    await flow.tasks.park(path)
                self._unseated.discard(path)
        finally:
            self._seating -= 1
            self.stirred = True

    async def limited(self, call: "Call", work: Callable[[], Awaitable[Any]]) -> Any:
        """Does an attempt of a subgraph with a `limit`."""
        limit = call.step.node.limit
        assert limit is not None
        if self.over.is_set():
            await self.admit(call.flow, call.path)
            async with limit:
                return await work()
        wanted, entered = self._gates[call.path] = anyio.Event(), anyio.Event()
        ended = anyio.Event()
        outcome: list[tuple[Any, BaseException | None]] = []

        # The attempt gets the new task, as a limit may have to be left in the one that entered it.
        async def attempt(_: object) -> None:
            try:
                outcome.append((await work(), None))
            except (Exception, Pause) as error:
                outcome.append((None, error))
            finally:
                wanted.set()
                ended.set()

        async def result() -> Any:
            await ended.wait()
            [(output, error)] = outcome
            if error is not None:
                raise error
            return output

        try:
            async with open_tasks() as tasks:
                tasks.start(attempt, None, copy_context())
                await wanted.wait()
                if ended.is_set():
                    return await result()
                async with limit:
                    entered.set()
                    return await result()
        finally:
            del self._gates[call.path]

    async def admit(self, flow: "Flow", path: Path) -> None:
        """Waits until the subgraphs around `path` have entered their limits, outermost first."""
        seats = list(self._seats(flow, path)) if self._gates else []
        while seats:
            if gate := self._gates.get(seats.pop()[1]):
                wanted, entered = gate
                wanted.set()
                with ExitStack() as untimed:  # No timeout within a limit starts before it.
                    for inner, _ in seats:
                        if inner.caller is not None and inner.caller.timer is not None:
                            untimed.enter_context(inner.caller.timer.stopped())
                    await entered.wait()

    async def written(self, path: Path) -> None:
        if values := self._before_values.pop(path.basis, None):
            await self.turn(path, values)

    async def run(self, set_values: Callable[[Record], None]) -> None:
        stuck = False
        for record in self.records:
            # Some records are never asked for: they lie beyond a call that is to run again.
            await self._settle(until=record.step)
            while not stuck and record.step not in self._asked and self._make_room():
                await self._settle(until=record.step)
            stuck = record.step not in self._asked
            self._next = record.step + 1
            if record.kind == "values":
                set_values(record)
            if not stuck:
                self._asked[record.step].set()
                while record.step in self._asked:  # Trio may come back here before it wakes that.
                    await checkpoint()
                # What follows from a record must happen before the next, or it may lose a race.
                if self.racing or _is_slow(record):
                    await self._settle()
                while self._seating and self._make_room():
                    await self._settle()
                if record.kind == "values":  # Again, over what a join has merged since.
                    set_values(record)
        self.over.set()

    def _make_room(self) -> bool:
        """Frees the slots of waiting calls, as one that backed off or asked a question had done."""
        freed = False
        for waiting, inner in list(self.waiting.items()):
            for flow, path in self._seats(inner, waiting):
                if path not in self._unseated and path.running and _crowded(path):
                    self._unseated.add(path)
                    flow.scheduler.rest(path)
                    flow.dispatch(path)
                    self.stirred = freed = True
        return freed

    async def _settle(self, until: int = -1) -> None:
        idle = 0 if self.stirred else _TURNS
        while idle < _TURNS and until not in self._asked:
            self.stirred = False
            await checkpoint()
            idle = 0 if self.stirred else idle + 1
        self.stirred = idle < _TURNS


def _crowded(path: Path) -> bool:
    return any(each.fork and each.fork.free <= 0 for each in path.lineage())


def _is_slow(record: Record) -> bool:
    """Whether the effects of `record` take more than one turn, as a subgraph's failure's do."""
    return record.kind == "values" or (record.kind == "failure" and "#" in record.call_id)
