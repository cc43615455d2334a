"""The record of a call in progress."""

from collections.abc import Awaitable, Callable, Iterable
from time import time
from typing import TYPE_CHECKING, Any

from .._journal import outcomes, shadows
from .._journal.encoder import Encoder, dumps
from .._plan.vertices import Step
from .._scheduler.tree import Path
from .._values.layers import Values
from ..errors import GraphError
from ..store import Record
from .questions import Pause

if TYPE_CHECKING:
    from .flow import Flow
    from .journal import Journal

Work = Callable[[], Awaitable[Any]]


class Entry:
    def __init__(
        self, journal: "Journal", flow: "Flow", path: Path, call_id: str, node: str
    ) -> None:
        self.journal = journal
        self.flow = flow
        self.path = path
        self.call_id = call_id
        self.node = node
        self.started = time()
        self.before: dict[str, Any] = {}
        self.body: dict[str, Any] = {}
        self.kind = "call"
        self.step = 0

    def watch(self, step: Step, values: Values, work: Work) -> Work:
        """Takes note of the arguments of an attempt."""
        signature, known = step.node.signature, self.journal.shadows
        names: Iterable[str] = values if signature.takes_all else signature.parameters
        if step.state_schema is not None:
            names = [*names, *step.state_schema.hints]
        try:
            self.before = {k: shadows.shadow(values[k], known.get(k)) for k in names if k in values}
        except RecursionError:
            raise GraphError(
                f"Node {self.node!r} takes a value nested too deeply to store."
            ) from None
        known.update(self.before)
        if values is not self.path.values:
            self.body["copies"] = True
        return self.following(work) if "state" in signature.injected else work

    def following(self, work: Work) -> Work:
        scratch = self.flow.scratch
        return work if scratch is None else lambda: _awaited(scratch.follow(self, work()))

    def setback(self, error: Exception, final: bool) -> None:
        if self.journal.broken is not None:
            raise self.journal.broken
        self.before = {}
        if not final:
            self.body.setdefault("attempts", []).append([time(), repr(error)])

    async def record(self, work: Work) -> Any:
        journal, scratch = self.journal, self.flow.scratch
        try:
            try:
                output = await work()
                self.body |= outcomes.of_output(journal.classes, self.node, self.before, output)
            except Exception as error:
                if self.path.running:
                    self.body |= {"error": Encoder(journal.classes).error(error)}
                    self.body["side"] = self.flow.on_side
                    # A call that ends the run will run again, so its changes are best left out.
                    survived = self.flow.depth or self.flow.scheduler.collects(self.path)
                    await self._commit("failure", bool(survived))
                    journal.blame(error, self.step)
                raise
            if self.path.running:
                await self._commit("call", True)
            return output
        except Pause:
            if scratch is not None:
                scratch.take_back(self)
            raise
        finally:
            if scratch is not None:
                scratch.leave(self)

    async def _commit(self, kind: str, with_state: bool) -> None:
        journal, scratch = self.journal, self.flow.scratch
        self.kind = kind
        if scratch is not None and scratch.leave(self) and with_state:
            scratch.held.append(self)
            try:
                await scratch.quiet(self)
                records = []
                if self in scratch.held:
                    records = journal.save(scratch, self.node) + [e._make() for e in scratch.held]
                    scratch.held.clear()
            finally:
                if self in scratch.held:
                    scratch.held.remove(self)
        else:
            records = [self._make()]
        await journal.commit(records)
        self.path.basis = self.step

    def _make(self) -> Record:
        body = dumps(self.body)
        record = self.journal.record(self.kind, self.call_id, self.node, body, self.started)
        self.step = record.step
        return record


async def _awaited(work: Awaitable[Any]) -> Any:
    return await work
