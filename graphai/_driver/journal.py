"""Records each call of a durable run, and gives the records back when the run is resumed.

A path's `basis` is the step of the last record that it depends on. A record counts only if it is
newer than that, so when a call runs again, all that followed from it does too.
"""

import json
from collections.abc import Awaitable, Collection
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from itertools import accumulate
from time import time
from typing import TYPE_CHECKING, Any

from .._journal import outcomes
from .._journal.decoder import Decoder
from .._journal.encoder import Encoder, dumps
from .._journal.known import Known
from .._journal.watch import Watch
from .._records import Question
from .._scheduler.arms import arm_results
from .._scheduler.tree import Path
from .._values.layers import Values
from .._values.writes import ABSENT
from ..errors import RESUME_A_COPY, GraphError, NodeTimeoutError, StoreError
from ..store import Hold, Record
from .entries import Entry, Work, survives
from .replay import Replay
from .scratch import Scratch
from .tasks import open_tasks
from .turns import Turn

if TYPE_CHECKING:
    from .calls import Call
    from .flow import Flow


class Journal:
    def __init__(self, hold: Hold, known: Known) -> None:
        self.hold = hold
        self.known = known
        self.classes = known.classes
        self.users = 1  # The run, and each of its branches in a `background()` block.
        self.unended = 0  # How many of those branches are going, or were cut short.
        self.finishing = False  # Whether they are all that is left of the run.
        self.broken: StoreError | None = None
        self.replaying: Replay | None = None
        self.rewiring: str | None = None  # A changed wiring, to go before the next record.
        self.calls: dict[str, Record] = {}
        self.named: dict[tuple[str, str], Record] = {}  # Questions, answers and `once` results.
        self.states: dict[str, list[Record]] = {}
        self.watch = Watch(known.trusting)
        self.unabsorbed: set[int] = set()  # Failures that no fork, branch or retry has taken.
        self._step = hold.records[-1].step if hold.records else 0
        self._blamed: dict[int, tuple[Exception, int]] = {}
        self._last: Turn | None = None
        self._scratches: dict[str, Scratch] = {}  # By owner.
        self._passing: list[Flow] = []  # The subgraphs whose state ends with them,
        self._sweep_at = 0  # and how many make it worth looking for those that have ended.
        self._restoring: list[Scratch] = []
        self._dropped: dict[str, int] = {}  # The steps of the failures that `retry_failed` took.
        self._retried = 0  # The last of those whose call the replay has come to,
        self._replayed = 0  # and the last record that it has used.

    def record(self, kind: str, call_id: str, node: str, body: str, started: float = 0) -> Record:
        """The next record. It must be passed to `commit` before anything is awaited."""
        if (wiring := self.rewiring) is not None:
            self.rewiring = None
            self.hold.append([self.record("wiring", "", "", wiring)])
        self._step += 1
        now = time()
        if kind == "failure":
            self.unabsorbed.add(self._step)
        return Record(self._step, kind, call_id, node, started or now, now, body)

    async def commit(self, records: list[Record], **change: Any) -> None:
        await self.wait(self.hold.append(records, **change), None)

    def take_turn(self, flow: "Flow", record: Record) -> Turn:
        """A place in line for the call whose record has just been made."""
        self._last = Turn(flow, self._last, self.known.racing or record.kind == "failure")
        return self._last

    async def wait(self, written: Awaitable[None], turn: Turn | None) -> None:
        try:
            await written
        except StoreError as error:
            self.broken = error
            raise
        if turn is not None:
            await turn.wait()

    async def release(self) -> None:
        self.users -= 1
        if not self.users:
            if self.finishing and not self.unended and self.broken is None:
                self.hold.append([], status="finished")
            await self.hold.release()

    # Calls.

    async def recall(self, call_id: str, path: Path, flow: "Flow") -> Record | None:
        record, replay = self.calls.pop(call_id, None), self.replaying
        if record is not None and record.step <= path.basis:
            record = None
        if record is None and self._dropped.get(call_id, 0) > path.basis:
            self._retried = max(self._retried, self._dropped[call_id])
        if replay is not None and not replay.over.is_set():
            await replay.turn(path, record, flow)
        if replay is not None and record is None:
            await replay.admit(flow, path)
        return record

    def drop(self, retried: Collection[int], fatal: Collection[int] = ()) -> None:
        """Forgets records. What a failure that ended the run led to, in its branches, stands."""
        self._dropped |= {k: r.step for k, r in self.calls.items() if r.step in retried}
        gone = {*retried, *fatal}
        self.calls = {k: r for k, r in self.calls.items() if r.step not in gone}
        for states in self.states.values():
            states[:] = [each for each in states if each.step not in gone]

    def replay(self, record: Record, path: Path, flow: "Flow") -> Any:
        body = json.loads(record.body)
        path.basis = self._replayed = record.step
        scratch = flow.scratch
        saved, later = body.get("saves", (record.step, 0))
        try:
            lent = {} if scratch is None else scratch.reach(saved)
            for spoiled in body.get("spoiled", ()):
                self._redo(flow, path, spoiled, saved, lent, keep=not body.get("copies"))
            output = self._redo(flow, path, body, saved, lent, keep=True)
            if scratch is not None and not later:
                scratch.restore(until=record.step)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise StoreError(
                f"Step {record.step}, a call of {record.node!r}, does not fit the values that the "
                f"steps before it now give ({error!r}). Has a reducer changed? Resume on the code "
                f"that the run began with{RESUME_A_COPY.format(saved - 1)}."
            ) from error
        if record.kind == "failure":
            raise self.hear(Decoder(self.classes).value(body["error"]), record.step, flow, path)
        return output

    def _redo(
        self,
        flow: "Flow",
        path: Path,
        attempt: dict[str, Any],
        saved: int,
        lent: dict[int, Any],
        keep: bool,
    ) -> Any:
        """Takes what one attempt took, changes it as that did, and gives its output."""
        own = path.values
        arguments: dict[str, Any] = {"state": flow.state} if flow.scratch else {}
        values = Values(own.rules, own) if attempt.get("copies") or not keep else own
        for key in attempt.get("took", ()):
            if key == "arms" and values.peek(key) is ABSENT:
                arguments[key] = [arm.output for arm in arm_results(path)]
                flow.run.shown |= set().union(*arguments[key])
            else:
                arguments[key] = values[key]
        mirrors = [
            self._scratches[owner].read(changes, after=saved)
            for owner, changes in attempt.get("mirrors", {}).items()
            if owner in self._scratches
        ]
        # A call that was saved with it, and came first, may have had the same new objects.
        common = {
            pointer["v"]: lent[number]
            for number, pointer in attempt.get("lends", ())
            if number in lent and pointer["$"] == "again"
        }
        decoder = Decoder(self.classes, arguments, common)
        output = outcomes.output_of(decoder, attempt)
        if "lends" in attempt:
            lent |= decoder.fields(attempt["lends"])
        for each in *mirrors, decoder:  # Where the two are one object, the call's own parts stay.
            each.apply()
        if keep and values is not own:
            own.adopt(values)
        return output

    def entry(self, flow: "Flow", path: Path, call_id: str, node: str) -> "Entry":
        if self.broken is not None:
            raise self.broken
        return Entry(self, flow, path, call_id, node)

    async def memo(
        self, flow: "Flow", path: Path, call_id: str, node: str, work: Work, state: bool = False
    ) -> Any:
        """Records user code that is no node, such as a branch's condition."""
        if record := await self.recall(call_id, path, flow):
            return self.replay(record, path, flow)
        entry = self.entry(flow, path, call_id, node)
        return await entry.record(entry.following(work) if state else work)

    async def setback(self, call: "Call", attempt: int) -> tuple[Exception, float | None] | None:
        """How an attempt of a subgraph failed, if that is recorded."""
        name, path = f"{call.id}#{attempt}", call.path
        if name not in self.calls or self.calls[name].step <= (basis := path.basis):
            return None
        # Its calls are replayed for their branches and changes in place, until its end is due.
        async with open_tasks() as tasks:
            if call.run.replay:
                tasks.start(partial(_relive, call), attempt, copy_context())
            record = await self.recall(name, path, call.flow)
            tasks.cancel(attempt)
        assert record is not None
        path.basis = basis
        body = json.loads(record.body)
        error = Decoder(self.classes).value(body["error"])
        self.hear(error, record.step, call.flow, call.path, absorbed=body["side"])
        return error, 0 if body["again"] else None

    async def note_setback(
        self, call: "Call", attempt: int, error: Exception, wait: float | None
    ) -> None:
        node, again = call.step.node, wait is not None
        if call.entry is not None:
            return call.entry.setback(error, final=not again and node.fallback is None)
        absorbed = again or node.fallback is not None
        # Any other failure of a subgraph follows from its own records, and is retried from there.
        if absorbed or (isinstance(error, NodeTimeoutError) and not self.causes(error)):
            body = {"error": Encoder(self.classes).error(error), "again": again}
            body["side"] = absorbed or call.flow.on_side
            record = self.record("failure", f"{call.id}#{attempt}", node.name, dumps(body))
            turn = self.take_turn(call.flow, record)
            try:
                await self.wait(self.hold.append([record]), turn)
            finally:
                turn.end()
            self.hear(error, record.step, call.flow, call.path, absorbed)
        return None

    # What depends on what.

    def blame(self, error: Exception, step: int) -> Exception:
        """Notes the record that must be dropped for the call that raised `error` to run again."""
        self._blamed[id(error)] = error, step
        return error

    def hear(
        self, error: Exception, step: int, flow: "Flow", path: Path, absorbed: bool = False
    ) -> Exception:
        """Notes that the failure recorded at `step` is about to be raised on `path`."""
        if absorbed or (path.running and survives(flow, path)):
            self.unabsorbed.discard(step)
        return self.blame(error, step)

    def causes(self, error: Exception | None) -> list[int]:
        own = [self._blamed[id(error)][1]] if id(error) in self._blamed else []
        arms = getattr(error, "failures", ()) if isinstance(error, GraphError) else ()
        return own + [step for arm in arms for step in self.causes(arm.error)]

    def joined(self, path: Path) -> None:
        for arrival in path.arrivals[1] if path.arrivals else ():
            if arrival.status != "cancelled":
                steps = self.causes(arrival.error) if arrival.error else [arrival.basis]
                path.basis = max([path.basis, *steps])

    # Questions, answers and `once`.

    def text(self, node: str, key: str, value: Any) -> str:
        return dumps(Encoder(self.classes).field(f"Node {node!r}", key, value))

    def value(self, record: Record) -> Any:
        return Decoder(self.classes).value(json.loads(record.body))

    def kept(self, name: str) -> Any:
        record = self.named.get(("answer", name)) or self.named.get(("once", name))
        return ABSENT if record is None else self.value(record)

    def name(self, kind: str, name: str, node: str, text: str) -> Record:
        record = self.named[kind, name] = self.record(kind, name, node, text)
        return record

    async def keep(self, kind: str, name: str, node: str, value: Any) -> None:
        await self.commit([self.name(kind, name, node, self.text(node, kind, value))])

    async def note_question(self, question: Question, text: str) -> None:
        if ("question", question.id) not in self.named:
            await self.commit([self.name("question", question.id, question.node, text)])

    # Scratch state.

    def scratch(self, flow: "Flow") -> Scratch | None:
        """What keeps the state of a main path or subgraph."""
        plan, root = flow.scheduler.plan, flow.scheduler.root
        if plan.schema is not None:
            return None
        past = [each for each in self.states.pop(flow.prefix, ()) if each.step > root.basis]
        scratch = self._scratches[flow.prefix] = Scratch(self, flow.prefix, flow.state, past)
        if past:
            self._restoring.append(scratch)
        if not flow.depth and self.replaying is None:
            scratch.before()
        if len(self._passing) > self._sweep_at:
            self._sweep()
        if flow.depth and not plan.detaches:
            self._passing.append(flow)
        return scratch

    def _sweep(self) -> None:
        """Stops watching the states of ended subgraphs, as a change to a common part visits all."""
        flows, self._passing = self._passing, []
        for flow in flows:
            assert flow.scratch is not None
            if flow.scheduler.done and flow.scratch.close():
                self._scratches.pop(flow.prefix, None)
            else:
                self._passing.append(flow)
        self._sweep_at = 2 * len(self._passing)

    def scratches_around(self, flow: "Flow") -> list[Scratch]:
        """Those of the main path, and of each subgraph that `flow` is in."""
        owners = accumulate((f"{part}/" for part in flow.prefix.split("/")[:-1]), initial="")
        return [scratch for scratch in map(self._scratches.get, owners) if scratch is not None]

    def replayed(self, flow: "Flow") -> None:
        """Restores the rest of the state, but for what followed from a call that runs again."""
        for scratch in self._restoring:
            stale = [r for r in scratch.past if r.step > max(self._retried, self._replayed)]
            if self._retried and stale and stale[0].node:
                scratch.restore(until=stale[0].step)
                scratch.past.clear()
                body = dumps({"retry": [each.step for each in stale]})
                self.hold.append([self.record("retry", "", "", body)])
            scratch.restore()
        if flow.scratch is not None:
            flow.scratch.before()


async def _relive(call: "Call", attempt: int) -> None:
    with suppress(Exception):
        await call._subgraph(attempt)
