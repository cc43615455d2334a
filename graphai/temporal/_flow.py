"""The local driver's flow, hosted in a workflow: on plain asyncio, with user code sent away.

Only the scheduler and the reducers run here. Nothing uses anyio, whose cancellation and sets do
not replay.
"""

import asyncio
from collections.abc import Mapping
from contextvars import Context
from math import prod
from typing import Any

from temporalio import workflow

from .._driver.arguments import prepare
from .._driver.calls import Again, Call
from .._driver.flow import Flow
from .._driver.questions import Pause
from .._driver.run import Run
from .._driver.tasks import AsyncioTasks, Job, Tasks
from .._journal import outcomes
from .._records import Question
from .._scheduler.arms import arm_results
from .._wiring import BranchSpec
from ._batches import Batches
from ._program import Program, conflicts_out, pack

LONG_HISTORY = 4_000, 10_000_000
"""Events and bytes, past which a run goes on as a new workflow at the next chance."""


class RemoteRun(Run):
    watched = True

    def __init__(self, program: Program, batches: Batches) -> None:
        super().__init__(None, None)
        self.id = workflow.info().workflow_id
        self.program = program
        self.batches = batches
        self.asked: dict[str, Question] = {}
        self.answers: dict[str, Any] = {}
        self.sleeping = 0
        self.arms: Any = None  # For the first call after a new workflow has taken over.

    def log(self, *args: Any, **fields: Any) -> None:
        if not workflow.unsafe.is_replaying():
            super().log(*args, **fields)

    async def send(self, node: str, request: dict[str, Any], width: int = 1) -> Any:
        payload = pack(f"The input of node {node!r}", request | {"node": node})
        reply = await self.batches.call(node, payload, width)
        if "error" in reply:
            raise self.program.decode_error(reply["error"])
        return reply


class WorkflowTasks(AsyncioTasks):
    def start(self, job: Job, key: Any, context: Context) -> None:
        if not self.closing:
            self.live[key] = self.loop.create_task(self._host(job, key), context=context)

    async def _wait(self, tasks: list[asyncio.Task[None]]) -> None:
        await workflow.wait(tasks)


class RemoteCall(Call):
    run: RemoteRun
    given: dict[str, Any]  # Its injected arguments.

    async def make(self) -> Any:
        info, run = workflow.info(), self.run
        alone = self.path.fork is None and not self.flow.depth
        if alone and (
            info.get_current_history_length() > LONG_HISTORY[0]
            or info.get_current_history_size() > LONG_HISTORY[1]
        ):
            run.arms = arm_results(self.path)
            raise Pause([])
        return await super().make()

    async def _attempt(self, attempt: int) -> Any:
        step, values, run = self.step, self.path.values, self.run
        if step.node.subgraph is not None:
            run.arms = None
            return await super()._attempt(attempt)
        work: Any = prepare(self, values, None)[0]
        more = {key: work.keywords[key] for key in ("arms", "upstream") if key in work.keywords}
        if run.arms is not None:
            more, run.arms = more | {"arms": run.arms}, None
        self.given = more if attempt == 1 else self.given
        taken = {key: values[key] for key in step.took(values)}
        while True:
            reply = await self._send(taken, self.given | {"remembered": self.remembered}, attempt)
            if "remembered" not in reply:
                return outcomes.output_of(run.program.classes, reply, values)
            self.remembered = run.program.decode(reply["remembered"])
            if "again" in reply:
                return Again(reply["again"])
            await self._answered(list(run.program.decode(reply["questions"]).values()))

    async def _send(self, values: Mapping[str, Any], more: Mapping[str, Any], attempt: int) -> Any:
        program, who = self.run.program, f"Node {self.step.name!r}"
        request = {
            "plan": program.plans.index(self.flow.scheduler.plan),
            "vertex": self.step.id,
            "id": self.id,
            "attempt": attempt,
            "previous": self.path.previous,
            "values": program.encode(who, values),
            "more": program.encode(who, more),
        }
        return await self.run.send(self.step.name, request, _width(self))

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
        self.remembered |= {q.id: run.answers.pop(q.id) for q in questions if q.id in run.answers}

    async def _sleep(self, seconds: float) -> None:
        self.run.sleeping += 1
        try:
            if seconds:
                await workflow.sleep(seconds)
        finally:
            self.run.sleeping -= 1

    async def _fall_back(self, error: Exception) -> Any:
        reply = await self._send({}, {"error": error}, 0)
        return outcomes.output_of(self.run.program.classes, reply, {})


def _width(call: Call) -> int:
    forks = [path.fork.width for path in call.path.lineage() if path.fork and path.fork.dynamic]
    return prod(forks) * (_width(call.flow.caller) if call.flow.caller else 1)


class RemoteFlow(Flow):
    run: RemoteRun
    call = RemoteCall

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
        return bool((await self.run.send(f"{source}.condition", request))["value"])
