"""One call of a node: its events, attempts, timeout, limit and fallback."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio

from .._plan.vertices import Step
from .._scheduler.tree import Path
from .._values.layers import Values
from .._values.outputs import passed_up, unwrapped
from .._values.writes import ABSENT
from ..errors import NodeTimeoutError, StoreError
from ..events import NodeCancelled, NodeFailed, NodeFinished, NodePaused, NodeStarted, Retrying
from .arguments import prepare
from .context import Context
from .pause import Pause
from .tasks import Timer, as_failure, invoke

if TYPE_CHECKING:
    from .entries import Entry
    from .flow import Flow


class Call:
    entry: "Entry | None" = None  # Its record in the making, in a durable run.
    timer: Timer | None = None
    _id = ""

    def __init__(self, flow: "Flow", path: Path, step: Step) -> None:
        self.flow = flow
        self.path = path
        self.step = step
        self.run = flow.run
        self.remembered: dict[str, Any] = {}  # Answers and `once` results, for later attempts.

    @property
    def id(self) -> str:
        # Not `cached_property`, whose lock costs more than the id before Python 3.12.
        if not self._id:
            self._id = self.flow.prefix + self.path.call_id
        return self._id

    @id.setter
    def id(self, given: str) -> None:
        self._id = given

    async def make(self) -> Any:
        """The call's output, from the journal if it is there."""
        run, step, journal = self.run, self.step, self.run.journal
        work: Callable[[], Awaitable[Any]] = self._attempts
        # A subgraph's own calls are recorded in its place.
        if journal is not None and step.node.subgraph is None:
            flow, path = self.flow, self.path
            if journal.replaying and (record := await journal.recall(self.id, path, flow)):
                return journal.replay(record, path, flow)
            self.entry = journal.entry(flow, path, self.id, step.name)
            work = partial(self.entry.record, work)
        if not run.listeners or step.selects:
            return await work()
        if run.channel is not None:
            await run.channel.room()
        about = run.id, step.name, self.id
        run.emit(NodeStarted(*about))
        try:
            output = await work()
            writes, _ = step.read(output)
        except Exception as error:
            run.emit(NodeFailed(*about, error))
            raise
        except BaseException as stop:
            run.emit(NodePaused(*about) if isinstance(stop, Pause) else NodeCancelled(*about))
            raise
        shown = unwrapped(step.shown(output, writes, self.path.values))
        run.emit(NodeFinished(*about, shown) if self.path.running else NodeCancelled(*about))
        return output

    async def _attempts(self) -> Any:
        node, run = self.step.node, self.run
        marks = node.stream and run.callback is not None
        if marks and not run.over:
            await run.callback.start_node(node_name=node.name)
        attempt = 1
        while isinstance(output := await self._attempt(attempt), Again):
            attempt += 1
            await (self.entry or self.flow).rest(self.path, self._sleep(output.wait))
        if marks and not (run.over or getattr(run.callback, "closed", False)):
            await run.callback.end_node(node_name=node.name)
        return output

    async def _attempt(self, attempt: int) -> Any:
        step, path, node, journal = self.step, self.path, self.step.node, self.run.journal
        # A call that gets a second chance works on copies, and the path keeps them if it succeeds.
        forgiving = node.retry is not None or node.fallback is not None
        values = Values(path.values.rules, path.values) if forgiving else path.values
        context = Context(self, attempt) if step.speaks else None
        work: Callable[[], Awaitable[Any]]
        if node.subgraph is not None:
            work, view = partial(self._subgraph, attempt), None
            if journal and journal.replaying and (past := await journal.setback(self, attempt)):
                return await self._recover(*past, attempt)
        else:
            # Outside the `try`, so that no retry or fallback hides a missing argument.
            work, view = prepare(self, values, context)
        if self.entry is not None:
            work = self.entry.watch(step, values, work)
        try:
            try:
                if node.limit is None:
                    output = await self._timed(work)
                elif node.subgraph is not None and journal and journal.replaying:
                    output = await journal.replaying.limited(self, partial(self._timed, work))
                else:
                    async with node.limit:
                        output = await self._timed(work)
            finally:
                if context is not None:
                    context._close()
            if view is not None:
                output = view.output(output)
            if forgiving or step.branches or journal is not None:
                step.read(output)
        except BaseException as raised:
            error = as_failure(raised, node.name)
            if not path.running or isinstance(error, StoreError):
                raise
            wait = node.retry.wait(error, attempt) if node.retry else None
            if journal is not None:
                await journal.note_setback(self, attempt, error, wait)
            return await self._recover(error, wait, attempt)
        if forgiving and path.running:
            path.values.adopt(values)
        return output

    async def _recover(self, error: Exception, wait: float | None, attempt: int) -> Any:
        node, run = self.step.node, self.run
        if wait is not None:
            run.log("info", "retrying", node.name, error, attempt=attempt, delay=wait)
            if run.listeners:
                run.emit(Retrying(run.id, node.name, self.id, attempt, error, wait))
            return Again(wait)
        if node.fallback is None:
            raise error
        run.log("info", "falling back", node.name, error, attempt=attempt)
        work = partial(self._timed, partial(self._fall_back, error))
        if run.journal is not None and node.subgraph is not None:
            return await run.journal.memo(self.flow, self.path, self.id, node.name, work)
        return await work()

    async def _sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def _fall_back(self, error: Exception) -> Any:
        assert self.step.node.fallback is not None
        return await invoke(self.step.node.fallback, error)

    @contextmanager
    def timers_stopped(self) -> Iterator[None]:
        """No timeout runs while a person thinks: not this call's, nor a subgraph's around it."""
        with ExitStack() as stopped:
            call: Call | None = self
            while call is not None:
                if call.timer is not None:
                    stopped.enter_context(call.timer.stopped())
                call = call.flow.caller
            yield

    def _timed(self, work: Callable[[], Awaitable[Any]]) -> Awaitable[Any]:
        name, seconds = self.step.name, self.step.node.timeout
        if seconds is None:
            return work()
        message = f"Node {name!r} timed out after {seconds:g} seconds."
        self.timer = Timer(seconds, partial(NodeTimeoutError, message, node=name, timeout=seconds))
        return self.timer.run(work)

    async def _subgraph(self, attempt: int) -> dict[str, Any]:
        flow, path, graph = self.flow, self.path, self.step.node.subgraph
        plan = graph.plan
        values = Values(path.values.rules.around(plan.rules), path.values)
        if plan.schema is not None:
            defaults = plan.schema.defaults.items()
            values.given = {k: make() for k, make in defaults if values.inherited(k) is ABSENT}
        inner = flow.inner(plan, values, path, f"{self.id}#{attempt}/")
        inner.caller, inner.state = self, graph.fresh_state()
        if self.run.journal is not None:
            inner.scratch = self.run.journal.scratch(inner)
        await inner.drive()
        if inner.scheduler.error is not None:
            raise inner.scheduler.error
        if failures := inner.failures():
            flow.within = flow.within or []
            flow.within += [((*path.place, path.steps), arm) for arm in failures]
        if self.run.journal is not None:
            self.run.journal.joined(inner.scheduler.root)
            path.basis = inner.scheduler.root.basis
        output = passed_up(values, path.values.rules)
        if plan.schema is None or self.step.schema is None:
            return output
        # The fields that only the subgraph's schema has are its own affair.
        return {key: value for key, value in output.items() if key in self.step.schema.hints}


class Again:
    """An attempt's outcome, when another is to follow in `wait` seconds."""

    def __init__(self, wait: float) -> None:
        self.wait = wait
