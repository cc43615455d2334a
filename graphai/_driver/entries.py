"""The record of a call in progress."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import time
from typing import TYPE_CHECKING, Any

from anyio.lowlevel import cancel_shielded_checkpoint

from .._journal import outcomes
from .._journal.encoder import Encoder, dumps
from .._journal.watch import Arguments
from .._plan.vertices import Step
from .._scheduler.tree import Path
from .._values.layers import Values
from .._values.writes import ABSENT
from ..errors import GraphError
from ..store import Record
from .pause import Pause
from .turns import Turn

if TYPE_CHECKING:
    from .flow import Flow
    from .journal import Journal
    from .scratch import Scratch

Work = Callable[[], Awaitable[Any]]


class Entry:
    step = 0
    ended = 0  # By the clock of the watch, if it has waited for company.
    turn: Turn | None = None
    scratch: "Scratch | None" = None  # If it takes `state`, or an object that is in it.
    takes_state = False
    _mutable = False  # Whether any attempt has taken something that can change in place.
    written: Awaitable[None]

    def __init__(
        self, journal: "Journal", flow: "Flow", path: Path, call_id: str, node: str
    ) -> None:
        self.journal = journal
        self.flow = flow
        self.path = path
        self.call_id = call_id
        self.node = node
        self.started = time()
        self.arguments: Arguments = {}  # Of the attempt in progress.
        self.body: dict[str, Any] = {}
        self.kind = "call"
        self._output: Any = ABSENT
        self._spoiled: list[Arguments] = []  # Of the failed attempts that may have changed them.
        self._encoded: list[tuple[dict[str, Any], Encoder]] = []  # Each attempt, its outcome last.

    def watch(self, step: Step, values: Values, work: Any) -> Work:
        """Takes note of the arguments of an attempt. `work` is a partial that holds them."""
        arguments = {key: values[key] for key in step.took(values)}
        # So that output which reuses what the arms wrote can point at it.
        if "arms" in step.node.signature.injected and work.keywords["arms"]:
            arguments["arms"] = [arm.output for arm in work.keywords["arms"]]
        self._mutable |= self.journal.watch.begin(arguments)
        self.arguments = arguments
        if values is not self.path.values:
            self.body["copies"] = True
        takes_state, scratch = "state" in step.node.signature.injected, self.flow.scratch
        if takes_state or (self._mutable and scratch is not None and scratch.shares(arguments)):
            work = self.following(work, not step.node.is_async, takes_state)
        watched: Work = work
        return watched

    def following(self, work: Work, threaded: bool = False, takes_state: bool = True) -> Work:
        self.takes_state = takes_state
        scratch = self.scratch = self.flow.scratch
        return work if scratch is None else lambda: _awaited(scratch.follow(self, work(), threaded))

    async def rest(self, path: Path, wait: Awaitable[Any]) -> Any:
        """As `Flow.rest`, unless calls that would take its slot might then wait for it to end."""
        if self.scratch is None:
            return await self.flow.rest(path, wait)
        with self.scratch.resting(self):
            return await (wait if self in self.scratch.changing else self.flow.rest(path, wait))

    def setback(self, error: Exception, final: bool) -> None:
        if self.journal.broken is not None:
            raise self.journal.broken
        # A failed attempt's changes last in objects that are never copied, such as dataclasses.
        # It may also have put one of those in the state.
        if self.scratch is not None or self.journal.watch.end_unless_changed(self.arguments):
            self._spoiled.append(self.arguments)
        self.arguments = {}
        if not final:
            self.body.setdefault("attempts", []).append([time(), repr(error)])

    def settle(self, ended: int = 0) -> None:
        """Encodes what it did. That follows on from the last record, so its own must be next."""
        while self._spoiled:
            with suppress(GraphError):
                self._encode({}, self._spoiled.pop(0), None)
        if self._output is not ABSENT:
            arguments, self.arguments = self.arguments, {}
            output, self._output = self._output, ABSENT
            self._encode(self.body, arguments, output, ended)

    def _encode(
        self, body: dict[str, Any], arguments: Arguments, output: Any, ended: int = 0
    ) -> None:
        watch, encoder, changed = self.journal.watch, self._encoder(arguments), []
        if self._mutable:
            changed = watch.changes(arguments, ended)
            watch.end(arguments)
        outcome = outcomes.of_output(encoder, self.node, changed, output)
        if arguments:
            body["took"] = list(arguments)
        body |= outcome
        if changed:
            for scratch in self.journal.scratches_around(self.flow):
                if mirror := scratch.mirror(self.node, changed):
                    body.setdefault("mirrors", {})[scratch.owner] = mirror
            watch.recorded(changed)
        self._encoded.append((body, encoder))

    def lend(self, state: Encoder) -> None:
        """Notes which objects in the record of the `state` are also its own."""
        for body, encoder in self._encoded:
            if lends := encoder.lends(state):
                body["lends"] = lends

    def _encoder(self, arguments: Arguments) -> Encoder:
        before = self.journal.watch.before(arguments) if self._mutable else arguments
        if self.takes_state and self.scratch is not None:
            before = {**before, **self.scratch.before()}
        return Encoder(self.journal.classes, before)

    def _in_company(self) -> bool:
        """Whether to let the calls that end now catch up, so that one look serves them all."""
        if self.scratch is not None:
            return self.scratch.crowded()
        return (
            self._mutable
            and self.path.fork is not None
            and self.journal.watch.large(self.arguments)
        )

    def _succeeded(self, output: Any) -> None:
        watch, scratch = self.journal.watch, self.scratch
        if scratch is not None and scratch.keeps_waiting(self):
            # Its record may have to wait, but what cannot be stored must fail it here.
            ended = self.ended or watch.now()
            changed = watch.changes(self.arguments, ended)
            untried = [each for each in changed if scratch.tried.get(id(each[1]), 0) < ended]
            outcomes.of_output(trial := self._encoder(self.arguments), self.node, untried, output)
            scratch.note_use(self, trial)
            scratch.tried |= {id(source): watch.now() for _, source, _ in untried}
            self._output = output
        else:
            self._output = output
            self.settle(self.ended)

    async def record(self, work: Work) -> Any:
        journal, paused = self.journal, False
        try:
            try:
                output = await work()
                if self._in_company():
                    self.ended = journal.watch.now()
                    await cancel_shielded_checkpoint()
                if self.path.running:
                    self._succeeded(output)
            except Exception as error:
                if self.path.running:
                    self.kind = "failure"
                    self.body |= {"error": Encoder(journal.classes).error(error)}
                    self.body["side"] = self.flow.on_side
                    # A call that ends the run will run again, so its changes are best left out.
                    await self._commit(with_state=survives(self.flow, self.path))
                    journal.hear(error, self.step, self.flow, self.path)
                raise
            if self.path.running:
                await self._commit(with_state=True)
            return output
        except Pause:
            paused = True
            raise
        finally:
            # A later call records what a cancelled one changed, so that stays watched.
            if self.arguments or self._spoiled:
                end = journal.watch.take_back if paused else journal.watch.end_unless_changed
                for arguments in *self._spoiled, self.arguments:
                    end(arguments)
            if self.scratch is not None:
                self.scratch.leave(self, paused)
            if self.turn is not None:
                self.turn.end()

    async def _commit(self, with_state: bool) -> None:
        journal, scratch = self.journal, self.scratch if with_state else None
        due = scratch is not None and scratch.is_due(self)
        if scratch is not None:
            scratch.leave(self)
        if scratch is not None and due:
            await scratch.commit(self)
            if self.turn is None:  # It was cancelled while it was held back.
                return
        else:
            self.settle()
            self.written = journal.hold.append([self.make()])
        await journal.wait(self.written, self.turn)
        self.path.basis = self.step

    def make(self) -> Record:
        journal = self.journal
        for attempt, _ in self._encoded:
            if attempt is not self.body and ("changed" in attempt or "lends" in attempt):
                self.body.setdefault("spoiled", []).append(attempt)
        record = journal.record(self.kind, self.call_id, self.node, dumps(self.body), self.started)
        self.step, self.turn = record.step, journal.take_turn(self.flow, record)
        # Or the garbage collector would go through them all while a wide map waits for its commit.
        self._encoded.clear()
        self.body.clear()
        return record


def survives(flow: "Flow", path: Path) -> bool:
    """Whether the run would go on if `path` failed now."""
    while not (flow.on_side or flow.scheduler.collects(path)):
        if (caller := flow.caller) is None:
            return False
        if caller.step.node.retry is not None or caller.step.node.fallback is not None:
            return True
        flow, path = caller.flow, caller.path
    return True


async def _awaited(work: Awaitable[Any]) -> Any:
    return await work
