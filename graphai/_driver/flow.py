"""Drives one scheduler: of a run's main path, a branch pipeline or a subgraph.

The first path runs in the caller's task. Every other has a task only while it runs nodes, and
calls the scheduler directly.
"""

from collections.abc import Mapping
from contextvars import copy_context
from typing import Any

from .._plan.plan import Plan
from .._plan.vertices import Join, Step
from .._records import ArmResult
from .._scheduler.arms import result_of
from .._scheduler.scheduler import Scheduler
from .._scheduler.tree import UNLIMITED, Fork, Path, is_direct, spelled
from .._values.layers import NOTHING, Values
from ..errors import add_note
from ..events import Forked, Joined
from . import branches, calls
from .run import Run
from .tasks import Tasks, open_tasks


class Flow:
    tasks: Tasks
    # What a main path never sets.
    prefix = ""  # Of its call ids.
    depth = 0  # How many pipelines and subgraphs it is inside.
    owner: Tasks | None = None  # The group that it is detached in.
    cause: Exception | None = None  # The failure that a branch was started for.
    supplied: Mapping[str, Any] = NOTHING  # Injected arguments that a test has chosen.

    def __init__(self, run: Run, plan: Plan, values: Values, state: dict[str, Any]) -> None:
        self.run = run
        self.scheduler = Scheduler(plan, values)
        self.state = state
        if run.listeners:
            self.scheduler.observer = self

    def inner(self, plan: Plan, values: Values, state: dict[str, Any], prefix: str) -> "Flow":
        flow = Flow(self.run, plan, values, state)
        flow.prefix, flow.depth, flow.owner = prefix, self.depth + 1, self.owner
        return flow

    async def drive(self) -> None:
        """Runs to the end. A failure is left in `scheduler.error`."""
        scheduler = self.scheduler
        root = scheduler.root
        await self._walk(root)
        if scheduler.done:
            return
        async with open_tasks() as self.tasks:
            try:
                while not scheduler.done:
                    root.context = copy_context()
                    self.dispatch(root)
                    await self.tasks.park(root)
                    await self._walk(root)
                self.dispatch(root)
            except BaseException:
                scheduler.abort()
                raise

    async def _walk(self, path: Path) -> None:
        scheduler, watched = self.scheduler, self.run.watched
        while path.running:
            step: Step = path.at
            try:
                if step.bare and not watched:
                    try:
                        work = step.bind(step.fn, path.values)
                    except KeyError as missing:
                        raise step.missing(missing.args[0], path.values) from None
                    output = await work
                else:
                    output = await calls.call(self, path, step)
                if not path.running:
                    break
                route = scheduler.record(path, output)
            except Exception as error:
                await self._failed(path, step, error)
                break
            if step.branches:
                await branches.start(self, path, step, None)
                if not path.running:
                    break
            scheduler.advance(path, route)
            if scheduler.orders and path.running:
                self.dispatch(path)
        if path is not scheduler.root:
            path.hosted = False
            path.context = copy_context()
            if scheduler.orders:
                self.dispatch(path)

    async def _failed(self, path: Path, step: Step, error: Exception) -> None:
        scheduler = self.scheduler
        if not path.running:
            if scheduler.error is not None and scheduler.error is not error:
                add_note(scheduler.error, f"Node {step.name!r} also failed: {error!r}")
            self.run.log("info", "cancelled arm failed", step.name, error)
            return
        # A join waits for the branches of a collected arm. The other arms of a run that is lost
        # are cancelled first, so that none of them can cancel these branches by failing too.
        if step.branches and scheduler.collects(path):
            await branches.start(self, path, step, error)
            if path.running:
                scheduler.fail(path, error)
            return
        scheduler.fail(path, error)
        if step.branches:
            self.dispatch(path)
            await branches.start(self, path, step, error)

    def dispatch(self, current: Path) -> None:
        """Carries out the scheduler's orders, from the task of `current`."""
        orders = self.scheduler.orders
        for path in orders:
            if path.error is not None and path.first is not None:
                self.run.log("info", "arm failed", path.first.name, path.error, arm=path.place[-1])
            if path is current:
                continue
            if path.fork is None or (path.running and path.hosted):
                self.tasks.wake(path)
            elif path.running:
                path.hosted = True
                context = path.fork.parent.context if path.context is None else path.context
                self.tasks.start(self._walk, path, context.copy())
            elif path.hosted:
                self.tasks.cancel(path)
        orders.clear()

    async def rest(self, path: Path, wait: Any) -> Any:
        """Awaits `wait` without holding a slot of `max_parallel`."""
        self.scheduler.rest(path)
        self.dispatch(path)
        result = await wait
        if path.running and not self.scheduler.acquire(path):
            await self.tasks.park(path)
        return result

    def forked(self, fork: Fork) -> None:
        path = fork.parent
        place, node = self.prefix + spelled(path.place), path.previous or ""
        # An arm that starts with a map or a select has run no node: the one before it forked.
        caller = next(
            each for each in path.lineage() if not each.place or each.place[-2] < path.steps
        )
        call_id = f"{self.prefix}{spelled(caller.place)}{path.steps - 1}:{node}"
        arms = fork.width - fork.direct
        self.run.emit(Forked(self.run.id, node, call_id, arms, f"{place}{path.steps}."))

    def joined(self, path: Path, join: Join) -> None:
        arms = sum(not is_direct(each) for each in path.arrivals[1]) if path.arrivals else 1
        call_id = f"{self.prefix}{spelled(path.place)}{path.steps}:{join.name}"
        self.run.emit(Joined(self.run.id, join.name, call_id, arms))

    def failures(self) -> list[ArmResult]:
        arms = sorted(
            self.scheduler.failures, key=lambda arm: (*arm.place, UNLIMITED)
        )  # Inner first.
        return [result_of(arm, {}, arm) for arm in arms]
