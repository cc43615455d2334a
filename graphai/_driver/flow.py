"""Drives one scheduler: of a run's main path, a branch pipeline or a subgraph.

The first path runs in the caller's task. Every other has a task only while it runs nodes, and
calls the scheduler directly.
"""

from collections.abc import Mapping
from contextvars import copy_context
from functools import cache
from importlib import import_module
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from .._plan.plan import Plan
from .._plan.vertices import Step
from .._records import ArmResult, Question
from .._scheduler.arms import result_of
from .._scheduler.joins import in_arm_order
from .._scheduler.scheduler import Scheduler
from .._scheduler.tree import UNLIMITED, Path
from .._values.layers import NOTHING, Values
from ..errors import StoreError, add_note
from .pause import Pause
from .run import Run
from .tasks import Tasks, as_failure, open_tasks

if TYPE_CHECKING:
    from .._wiring import BranchSpec
    from .calls import Call
    from .scratch import Scratch


@cache
def _later(module: str) -> Any:
    """A module that plain nodes do without. With the events, they are a third of the import."""
    return import_module(f"{__package__}.{module}")


class Flow:
    tasks: Tasks
    # What a main path never sets.
    prefix = ""  # Of its call ids.
    depth = 0  # How many pipelines and subgraphs it is inside.
    owner: Tasks | None = None  # The group that it is detached in.
    cause: Exception | None = None  # The failure that a branch was started for.
    on_side = False  # Whether it is in a branch pipeline.
    caller: "Call | None" = None  # The call of the subgraph that it is in.
    scratch: "Scratch | None" = None
    paused: Mapping[Path, list[Question]] = NOTHING  # type: ignore[assignment]
    supplied: Mapping[str, Any] = NOTHING  # Injected arguments that a test has chosen.

    within: list[Any] | None = None  # Its subgraphs' failures, each after its place.

    def __init__(self, run: Run, plan: Plan, values: Values, state: dict[str, Any]) -> None:
        self.run = run
        self.scheduler = Scheduler(plan, values)
        self.state = state
        if run.watched:
            self.scheduler.observer = _later("announcer").Announcer(self)

    # What another host replaces.

    open_tasks = staticmethod(open_tasks)

    def call(self, path: Path, step: Step) -> "Call":
        call: Call = _later("calls").Call(self, path, step)
        return call

    async def decide(self, spec: "BranchSpec") -> bool:
        return bool(await _later("branches").decide(self, spec))

    def inner(self, plan: Plan, values: Values, at: Path, prefix: str) -> "Flow":
        flow = type(self)(self.run, plan, values, self.state)
        flow.prefix, flow.depth, flow.owner = prefix, self.depth + 1, self.owner
        flow.on_side, flow.scratch = self.on_side or not plan.main, self.scratch
        flow.scheduler.root.basis = at.basis
        return flow

    async def drive(self) -> None:
        """Runs to the end, or raises `Pause`. A failure is left in `scheduler.error`."""
        scheduler = self.scheduler
        root = scheduler.root
        await self._walk(root)
        while not scheduler.done:
            if self.paused:
                raise Pause(self._questions())
            async with self.open_tasks() as self.tasks:
                try:
                    while not (scheduler.done or self.paused):
                        root.context = copy_context()
                        self.dispatch(root)
                        await self.tasks.park(root)
                        await self._walk(root)
                    if scheduler.orders:
                        self.dispatch(root)
                except BaseException:
                    scheduler.abort()
                    raise
            if self.paused:
                # The other arms have gone as far as they can, and may have made a pause needless.
                self.paused = {path: asked for path, asked in self.paused.items() if path.running}
                if root not in self.paused:
                    await self._walk(root)
        if self.depth and (replay := self.run.replay):
            replay.stirred = True

    async def _walk(self, path: Path) -> None:
        scheduler, watched = self.scheduler, self.run.watched
        try:
            try:
                while path.running:
                    step: Step = path.at
                    try:
                        if step.bare and not watched:
                            bind = step.bind
                            try:
                                work = bind(step.fn, path.values)
                            except KeyError as missing:
                                raise step.missing(missing.args[0], path.values) from None
                            output = await work
                        else:
                            output = await self.call(path, step).make()
                        if not path.running:
                            break
                        route = scheduler.record(path, output)
                    except BaseException as raised:
                        await self._failed(path, step, as_failure(raised, step.name))
                        break
                    if step.branches or watched:
                        await self._finished(path, step)
                        if not path.running:
                            break
                    scheduler.advance(path, route)
                    if scheduler.changed or scheduler.freed:
                        scheduler.settle()
                    if scheduler.orders and path.running:
                        self.dispatch(path)
            except Pause as pause:
                self._pause(path, pause.questions)
            if path.fork is None:
                return
            path.hosted = False
            if not path.gathered:
                path.context = copy_context()
            if scheduler.orders:
                self.dispatch(path)
        except BaseException as error:
            if path.fork is None:
                raise
            return self.tasks.ended(path, error)
        self.tasks.ended(path, None)

    async def _finished(self, path: Path, step: Step) -> None:
        if replay := self.run.replay:
            await replay.written(path)
        if step.branches:
            branches = _later("branches")
            await branches.start(self, path, branches.prepare(self, path, step, None))

    def _questions(self) -> list[Question]:
        return [
            each for path in sorted(self.paused, key=in_arm_order) for each in self.paused[path]
        ]

    def _pause(self, path: Path, questions: list[Question]) -> None:
        if path.running:
            if not self.paused:
                self.paused = {}
            self.paused[path] = questions  # type: ignore[index]
            self.scheduler.rest(path)
            self.scheduler.orders.append(self.scheduler.root)

    async def _failed(self, path: Path, step: Step, error: Exception) -> None:
        scheduler = self.scheduler
        if not path.running:
            if scheduler.error is not None and scheduler.error is not error:
                add_note(scheduler.error, f"Node {step.name!r} also failed: {error!r}")
            self.run.log("info", "cancelled arm failed", step.name, error)
            return
        journal = self.run.journal
        if journal and not (
            journal.causes(error) or step.node.subgraph or isinstance(error, StoreError)
        ):
            journal.blame(error, path.basis)  # Its output was recorded, and then refused.
        if not step.branches:
            return scheduler.fail(path, error)
        branches = _later("branches")
        ready = branches.prepare(self, path, step, error)  # Now, as failing drops an arm's values.
        # A join waits for the branches of a collected arm. But whatever the failure cancels goes
        # first, so that none of it can cancel these branches by failing too.
        if scheduler.fails_alone(path):
            await branches.start(self, path, ready)
            if path.running:
                scheduler.fail(path, error)
            return
        scheduler.fail(path, error)
        self.dispatch(path)
        await branches.start(self, path, ready)

    def dispatch(self, current: Path) -> None:
        """Carries out the scheduler's orders, from the task of `current`."""
        orders, walk = self.scheduler.orders, self._walk
        for path in orders:
            if path.running and not path.hosted and (fork := path.fork) is not None:
                path.hosted = True
                context = fork.parent.context if path.context is None else path.context
                if context is None:  # An arm that begins with a map has had no task.
                    context = _nearest_context(path)
                self.tasks.start_bare(walk, path, context.copy())
            elif path.running or path.fork is None:
                if path is not current:
                    self.tasks.wake(path)
            else:
                if path.hosted and path is not current:
                    self.tasks.cancel(path)
                if path.error is not None and path.first is not None:
                    arm = path.place[-1]
                    self.run.log("info", "arm failed", path.first.name, path.error, arm=arm)
        orders.clear()

    async def rest(self, path: Path, wait: Any) -> Any:
        """Awaits `wait` without holding a slot of `max_parallel`."""
        self.scheduler.rest(path)
        self.dispatch(path)
        result = await wait
        if path.running and not self.scheduler.acquire(path):
            await self.tasks.park(path)
        return result

    def failures(self) -> list[ArmResult]:
        """In arm order, each after those inside it."""
        own = [
            ((*arm.place, UNLIMITED), result_of(arm, {}, arm)) for arm in self.scheduler.failures
        ]
        return [arm for _, arm in sorted([*own, *(self.within or ())], key=itemgetter(0))]


def _nearest_context(path: Path) -> Any:
    return next(each.context for each in path.lineage() if each.context is not None)
