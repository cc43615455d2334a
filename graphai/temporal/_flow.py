"""The local driver's flow, hosted in a workflow: on plain asyncio, with user code sent away.

Only the scheduler and the reducers run here. Nothing uses anyio, whose cancellation and sets do
not replay.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextvars import Context
from functools import partial
from math import prod
from typing import Any

from temporalio import workflow

from .._driver.announcer import Announcer
from .._driver.arguments import prepare
from .._driver.calls import Again, Call
from .._driver.flow import Flow
from .._driver.pause import Pause
from .._driver.run import Run
from .._driver.tasks import AsyncioTasks, Job, Tasks
from .._plan.plan import Plan
from .._plan.vertices import Step
from .._records import Question
from .._scheduler.arms import arm_results
from .._scheduler.tree import Fork, Path
from .._values.layers import Values
from .._wiring import BranchSpec
from ._batches import Batches
from ._program import Program, conflicts_out, pack

LONG_HISTORY = 4_000, 10_000_000
"""Events and bytes, past which a run goes on as a new workflow at the next chance."""

MOST_ARMS = 2_000
"""Running at once in a fork, since starting them all must fit in one workflow task."""

FOREVER = 10**9
"""Seconds, past which a timeout gets no timer."""


class RemoteRun(Run):
    watched = True

    def __init__(self, program: Program, batches: Batches) -> None:
        super().__init__(None, None)
        self.id = workflow.info().workflow_id
        self.program = program
        self.batches = batches
        self.asked: dict[str, Question] = {}
        self.answers: dict[str, Any] = {}  # Encoded, so that a bad one fails only its call.
        self.sleeping = 0
        self.arms: Any = None  # For the first call after a new workflow has taken over.

    def log(self, *args: Any, **fields: Any) -> None:
        if not workflow.unsafe.is_replaying():
            super().log(*args, **fields)

    async def send(self, node: str, request: Callable[[], dict[str, Any]], width: int = 1) -> Any:
        def build() -> bytes:
            return pack(f"The input of node {node!r}", request() | {"node": node})

        reply = await self.batches.call(node, build, width)
        if "error" in reply:
            raise self.program.decode_error(reply["error"])
        return reply


class WorkflowTasks(AsyncioTasks):
    def start_bare(self, job: Job, key: Any, context: Context) -> None:
        if not self.closing:
            self.live[key] = self.loop.create_task(job(key), context=context)

    async def _wait(self, tasks: list[asyncio.Task[None]]) -> None:
        await workflow.wait(tasks)

    async def __aexit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        # A worker that stops leaves its workflows to the garbage collector, where nothing can wait.
        if kind is not GeneratorExit:
            await super().__aexit__(kind, error, trace)


class RemoteCall(Call):
    run: RemoteRun
    given: dict[str, Any] | None = None  # Its injected arguments.
    arms: Any = None  # What an earlier workflow gathered for it.

    async def make(self) -> Any:
        info, run = workflow.info(), self.run
        if self.path.fork is None and not self.flow.depth:
            self.arms, run.arms = run.arms, None
            events, size = LONG_HISTORY
            if info.get_current_history_length() > events or info.get_current_history_size() > size:
                run.arms = arm_results(self.path) if self.arms is None else self.arms
                raise Pause([])
        return await super().make()

    async def _attempt(self, attempt: int) -> Any:
        values, run = self.path.values, self.run
        if self.step.node.subgraph is not None:
            return await super()._attempt(attempt)
        while True:
            reply = await run.send(self.step.name, partial(self._arguments, attempt), _width(self))
            if "remembered" not in reply:
                return run.program.output(reply, values)
            self.remembered = run.program.decode(reply["remembered"])
            if "again" in reply:
                return Again(reply["again"])
            await self._answered(list(run.program.decode(reply["questions"]).values()))

    def _arguments(self, attempt: int) -> dict[str, Any]:
        values = self.path.values
        if self.given is None:
            work: Any = prepare(self, values, None)[0]
            self.given = {
                key: work.keywords[key] for key in ("arms", "upstream") if key in work.keywords
            }
            if self.arms is not None:
                self.given["arms"] = self.arms
        taken = {key: values[key] for key in self.step.took(values)}
        return self._request(taken, self.given | {"remembered": self.remembered}, attempt)

    def _request(
        self, values: Mapping[str, Any], more: Mapping[str, Any], attempt: int
    ) -> dict[str, Any]:
        program, who = self.run.program, f"Node {self.step.name!r}"
        return {
            "plan": program.plans.index(self.flow.scheduler.plan),
            "vertex": self.step.id,
            "id": self.id,
            "attempt": attempt,
            "previous": self.path.previous,
            "values": program.encode(who, values),
            "more": program.encode(who, more),
        }

    async def _answered(self, questions: list[Question]) -> None:
        run = self.run
        run.asked |= {each.id: each for each in questions}
        try:
            with self.timers_stopped():
                wait = workflow.wait_condition(lambda: any(q.id in run.answers for q in questions))
                await self.flow.rest(self.path, wait)
        finally:
            for each in questions:
                del run.asked[each.id]
        for each in questions:
            if each.id in run.answers:
                self.remembered |= run.program.decode(run.answers.pop(each.id))

    def _timed(self, work: Callable[[], Awaitable[Any]]) -> Awaitable[Any]:
        async def confined() -> Any:
            # The garbage collector may unwind this call in the thread of another workflow, which
            # must not get its timer.
            assert self.timer is not None
            loop, move = asyncio.get_running_loop(), self.timer._move
            self.timer._move = lambda due: (
                move(due) if asyncio._get_running_loop() is loop else None
            )
            return await work()

        timeout = self.step.node.timeout
        return work() if timeout is None or timeout > FOREVER else super()._timed(confined)

    async def _sleep(self, seconds: float) -> None:
        self.run.sleeping += 1
        try:
            if seconds:
                await workflow.sleep(seconds)
        finally:
            self.run.sleeping -= 1

    async def _fall_back(self, error: Exception) -> Any:
        reply = await self.run.send(self.step.name, partial(self._request, {}, {"error": error}, 0))
        return self.run.program.output(reply, {})


def _width(call: Call) -> int:
    forks = [path.fork.width for path in call.path.lineage() if path.fork and path.fork.dynamic]
    return prod(forks) * (_width(call.flow.caller) if call.flow.caller else 1)


class Pacer(Announcer):
    def forked(self, fork: Fork) -> None:
        fork.free = min(fork.free, MOST_ARMS)

    def patient(self) -> bool:
        return workflow.patched("patient")


class RemoteFlow(Flow):
    run: RemoteRun

    def call(self, path: Path, step: Step) -> Call:
        return RemoteCall(self, path, step)

    def __init__(self, run: Run, plan: Plan, values: Values, state: dict[str, Any]) -> None:
        super().__init__(run, plan, values, state)
        self.scheduler.observer = Pacer(self)

    @staticmethod
    def open_tasks() -> Tasks:
        return WorkflowTasks(asyncio.get_running_loop())

    async def decide(self, spec: BranchSpec) -> bool:
        program, root, plan = self.run.program, self.scheduler.root, self.scheduler.plan
        source, branch = next(
            (step.name, (number, step.id, position))
            for number, each in enumerate(program.plans)
            for step in each.steps
            for position, (known, _) in enumerate(step.branches)
            if known is spec
        )
        more = {"output": dict(root.output), "conflicts": conflicts_out(root.values.settle())}
        who = f"The condition of the branch from {source!r}"
        request = {
            "plan": program.plans.index(plan),
            "branch": branch,
            "id": self.prefix,
            "values": program.encode(who, root.values if plan.schema else {}),
            "more": program.encode(who, more),
        }
        return bool((await self.run.send(f"{source}.condition", lambda: request))["value"])
