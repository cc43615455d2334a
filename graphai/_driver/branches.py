"""Side pipelines. Each is a flow of its own, on a snapshot of its source's values."""

from contextvars import copy_context
from inspect import isawaitable
from typing import TYPE_CHECKING

from .._plan.plan import Plan
from .._plan.vertices import Step
from .._records import Question
from .._scheduler.tree import Path, spelled
from .._values.isolation import isolate
from .._values.outputs import unwrapped
from .._wiring import BranchSpec
from ..errors import BranchError, MaxStepsError
from ..events import BranchFailed
from .pause import Pause
from .tasks import as_failure

if TYPE_CHECKING:
    from .flow import Flow


def prepare(flow: "Flow", path: Path, step: Step, error: Exception | None) -> list["_Branch"]:
    """The branches of a step that has finished or failed, with the values as they stand."""
    branches = []
    for position, (spec, plan) in enumerate(step.branches):
        if spec.on == ("error" if error is None else "success"):
            continue
        branch = _Branch(flow, path, step, spec, error)
        try:
            branch.prepare(path, plan, position, error)
        except Exception as problem:
            branch.failed(problem, spec.destination)
        else:
            branches.append(branch)
    return branches


async def start(flow: "Flow", path: Path, branches: list["_Branch"]) -> None:
    """Starts `branches`, and waits for those it should."""
    run, waited = flow.run, []
    for branch in branches:
        if branch.spec.wait:
            waited.append(branch)
            if run.journal is not None and run.journal.replaying is not None:
                run.journal.replaying.sources[branch.flow] = flow, path
        else:
            owner = flow.owner or (run.background and run.background.current()) or run.detached
            assert owner is not None
            branch.flow.owner = owner
            if run.journal is not None and run.background and owner is not run.detached:
                run.journal.users += 1
                run.journal.unended += 1
                run.background.owed[branch] = owner, run.journal.release
            owner.start(_Branch.run_detached, branch, copy_context())
    if waited:
        async with flow.open_tasks() as tasks:
            for branch in waited:
                tasks.start(_Branch.run, branch, copy_context())
        if questions := [question for branch in waited for question in branch.questions]:
            raise Pause(questions)


async def decide(flow: "Flow", spec: BranchSpec) -> bool:
    """Asks the condition of a pipeline that has yet to start."""
    assert spec.condition is not None
    root, schema = flow.scheduler.root, flow.scheduler.plan.schema
    state = flow.state if schema is None else schema.view(root.values)
    answer = spec.condition(dict(root.output), state)
    return bool(await answer if isawaitable(answer) else answer)


class _Branch:
    def __init__(
        self, flow: "Flow", path: Path, source: Step, spec: BranchSpec, error: Exception | None
    ) -> None:
        steps = path.steps - (error is None)  # A call that succeeded is already counted.
        self.call_id = f"{flow.prefix}{spelled(path.place)}{steps}:{source.name}"
        self.flow = flow
        self.source = source.name
        self.spec = spec
        self.questions: list[Question] = []

    def prepare(self, path: Path, plan: Plan, position: int, error: Exception | None) -> None:
        outer = self.flow
        if outer.depth >= max(plan.max_steps, 100):
            raise MaxStepsError(
                f"Branches have started branches {outer.depth} times over, past max_steps.",
                max_steps=plan.max_steps,
            )
        keys = plan.read
        if keys is not None and plan.schema is not None and self.spec.condition is not None:
            keys = [*keys, *plan.schema.hints]
        prefix = f"{self.call_id}>{position}/"
        self.flow = outer.inner(plan, path.values.snapshot(keys), path, prefix)
        root = self.flow.scheduler.root
        root.previous, self.flow.cause = self.source, error
        if error is None and (self.spec.condition is not None or plan.shows_upstream):
            root.output = isolate(unwrapped(path.output))

    async def run(self) -> None:
        flow, journal = self.flow, self.flow.run.journal
        root, source = flow.scheduler.root, self.source
        try:
            if self.spec.condition is not None:
                if journal is None:
                    wanted = await self._wanted()
                else:
                    name = f"{flow.prefix}?"
                    wanted = await journal.memo(flow, root, name, source, self._wanted, state=True)
                if not wanted:
                    return
        except BaseException as raised:
            return self.failed(as_failure(raised, source), self.spec.destination)
        try:
            await flow.drive()
        except Pause as pause:
            self.questions = pause.questions
        if flow.scheduler.error is not None:
            self.failed(flow.scheduler.error, flow.scheduler.failed_at)

    async def run_detached(self) -> None:
        run = self.flow.run
        try:
            await self.run()
            if run.journal is not None and run.background and self in run.background.owed:
                run.journal.unended -= 1
        finally:
            if run.background is not None:
                await run.background.pay(self)
        if self.questions:
            run.questions = [*run.questions, *self.questions]
            if run.over:
                run.log("warning", "branch waits for an answer", self.questions[0].node)

    async def _wanted(self) -> bool:
        return await self.flow.decide(self.spec)

    def failed(self, error: Exception, node: str) -> None:
        run, destination = self.flow.run, self.spec.destination
        run.branch_errors.append(BranchError(self.source, destination, error, node))
        if run.replay:
            return
        if run.listeners:
            run.emit(BranchFailed(run.id, self.source, self.call_id, run.branch_errors[-1]))
        run.log("error", "branch failed", node, error, source=self.source, destination=destination)
