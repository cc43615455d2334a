"""The record of a call in progress."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import time
from typing import TYPE_CHECKING, Any

from .._journal import outcomes
from .._journal.encoder import Encoder, dumps
from .._plan.vertices import Step
from .._scheduler.tree import Path
from .._values.layers import Values
from ..errors import GraphError
from ..store import Record
from .pause import Pause
from .turns import Turn

if TYPE_CHECKING:
    from .flow import Flow
    from .journal import Journal

Work = Callable[[], Awaitable[Any]]


class Entry:
    step = 0
    turn: Turn | None = None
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
        self.arguments: dict[str, Any] = {}  # Of the attempt in progress.
        self.body: dict[str, Any] = {}
        self.kind = "call"

    def watch(self, step: Step, values: Values, work: Any) -> Work:
        """Takes note of the arguments of an attempt. `work` is a partial that holds them."""
        arguments = {key: values[key] for key in step.took(values)}
        # So that output which reuses what the arms wrote can point at it.
        if "arms" in step.node.signature.injected and work.keywords["arms"]:
            arguments["arms"] = [arm.output for arm in work.keywords["arms"]]
        try:
            self.journal.watch.begin(arguments)
        except RecursionError:
            raise GraphError(
                f"Node {self.node!r} takes a value nested too deeply to store."
            ) from None
        self.arguments = arguments
        if values is not self.path.values:
            self.body["copies"] = True
        watched: Work = self.following(work) if "state" in step.node.signature.injected else work
        return watched

    def following(self, work: Work) -> Work:
        scratch = self.flow.scratch
        return work if scratch is None else lambda: _awaited(scratch.follow(self, work()))

    def setback(self, error: Exception, final: bool) -> None:
        if self.journal.broken is not None:
            raise self.journal.broken
        # A failed attempt's changes last in objects that are never copied, such as dataclasses.
        with suppress(GraphError):
            if "changed" in (left := self._outcome(None)):
                self.body.setdefault("spoiled", []).append(left)
        if not final:
            self.body.setdefault("attempts", []).append([time(), repr(error)])

    def _outcome(self, output: Any) -> dict[str, Any]:
        journal, body = self.journal, {}
        arguments, self.arguments = self.arguments, {}
        try:
            before = journal.watch.before(arguments)
            body = outcomes.of_output(journal.classes, self.node, before, output)
            return body
        finally:
            journal.watch.end(arguments, "changed" in body)

    async def record(self, work: Work) -> Any:
        journal, scratch = self.journal, self.flow.scratch
        try:
            try:
                output = await work()
                if self.path.running:
                    self.body |= self._outcome(output)
            except Exception as error:
                if self.path.running:
                    self.body |= {"error": Encoder(journal.classes).error(error)}
                    self.body["side"] = self.flow.on_side
                    # A call that ends the run will run again, so its changes are best left out.
                    await self._commit("failure", survives(self.flow, self.path))
                    journal.hear(error, self.step, self.flow, self.path)
                raise
            if self.path.running:
                await self._commit("call", True)
            return output
        except Pause:
            if scratch is not None:
                scratch.take_back(self)
            raise
        finally:
            journal.watch.end(self.arguments)
            if scratch is not None:
                scratch.leave(self)
            if self.turn is not None:
                self.turn.end()

    async def _commit(self, kind: str, with_state: bool) -> None:
        journal, scratch = self.journal, self.flow.scratch
        self.kind = kind
        if with_state and scratch is not None and scratch.leave(self):
            scratch.held.append(self)
            try:
                await scratch.quiet(self)
                if self in scratch.held:
                    if not self.path.running:
                        return
                    held = [each for each in scratch.held if each.path.running]
                    records = journal.save(scratch, self.node) + [each._make() for each in held]
                    written = journal.hold.append(records)
                    for each in held:
                        each.written = written
                        scratch.held.remove(each)
            finally:
                if self in scratch.held:
                    scratch.held.remove(self)
        else:
            self.written = journal.hold.append([self._make()])
        await journal.wait(self.written, self.turn)
        self.path.basis = self.step

    def _make(self) -> Record:
        journal = self.journal
        record = journal.record(self.kind, self.call_id, self.node, dumps(self.body), self.started)
        self.step, self.turn = record.step, journal.take_turn(self.flow, record)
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
