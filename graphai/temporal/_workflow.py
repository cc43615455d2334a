"""The workflow: one run, or one stretch of a long one."""

import asyncio
from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from .._driver.execution import fill
from .._driver.pause import Pause
from .._journal.encoder import dumps
from .._result import Result
from .._values.layers import Values
from ..errors import BranchError
from ._batches import Batches
from ._flow import RemoteFlow, RemoteRun
from ._program import PAYLOAD, Program, conflicts_in, conflicts_out, pack, unpack

WORKFLOW = "graphai.run"
LONGEST_TASK = 120  # Seconds. The most that Temporal lets a workflow task take.
PROGRAMS: dict[str, Program] = {}
"""By task queue. A workflow class cannot be made for each graph, so each looks up its own."""


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    @workflow.init
    def __init__(self, start: bytes) -> None:
        self.start = unpack(start)
        self.program = PROGRAMS[workflow.info().task_queue]
        self.batches = Batches(**self.start["options"])
        self.remote = RemoteRun(self.program, self.batches)

    @workflow.query(name="questions")
    def questions(self) -> bytes:
        remote = self.remote
        asked = {name: each for name, each in remote.asked.items() if name not in remote.answers}
        paused = len(asked) == len(remote.asked) and self.batches.idle and not remote.sleeping
        listed: list[Any] = []
        size = 0
        for pair in self.program.encode_apart("A question", asked):
            size += len(dumps(pair).encode()) + 1
            if listed and size > PAYLOAD:  # The rest are listed once these have their answers.
                break
            listed.append(pair)
        return dumps({"values": listed, "paused": paused}).encode()

    @workflow.signal(name="answers")
    def answers(self, answers: bytes) -> None:
        self.remote.answers = dict(unpack(answers)["values"]) | self.remote.answers

    @workflow.run
    async def run(self, start: bytes) -> bytes:
        helpers = asyncio.create_task(self.batches.run()), asyncio.create_task(self.batches.watch())
        try:
            return await self._run()
        except Exception as error:  # Any other kind would fail only this task, again and again.
            text = str(error)[:1000].encode(errors="backslashreplace").decode()
            raise ApplicationError(
                text, self.program.pack_error(error), type=type(error).__name__, non_retryable=True
            ) from None
        finally:
            for helper in helpers:
                helper.cancel()

    async def _run(self) -> bytes:
        program, run, plan = self.program, self.remote, self.program.plan
        values = Values.starting(plan.rules, program.decode(self.start["values"]), ())
        flow = RemoteFlow(run, plan, values, {})
        root, more = flow.scheduler.root, program.decode(self.start["more"])
        if more:
            for key, writes in conflicts_in(more["conflicts"]).items():
                values.unsettle(key, writes)
            run.failures, run.branch_errors = more["failures"], branch_errors(more)
            vertex, root.steps, root.previous, root.output, run.arms = more["position"]
            root.at = plan.vertices[vertex]
        async with flow.open_tasks() as run.detached:
            with suppress(Pause):  # The history is long. Detached branches finish first.
                await flow.drive()
        if flow.scheduler.error is not None:
            raise flow.scheduler.error
        run.failures += flow.failures()
        if flow.scheduler.done:
            fill(Result(), run, plan, values)
        more = {
            "conflicts": conflicts_out(values.settle()),
            "failures": run.failures,
            "branch_errors": [
                [e.source, e.destination, e.error, e.node] for e in run.branch_errors
            ],
        }
        if not flow.scheduler.done:
            output = dict(root.output) if plan.shows_upstream else {}
            arms = run.arms if "arms" in root.at.node.signature.injected else None
            more["position"] = [root.at.id, root.steps, root.previous, output, arms]
        message = {
            "values": program.encode("The run", values),
            "more": program.encode("The run", more),
            "options": self.start["options"],
        }
        if flow.scheduler.done:
            return pack("The result", message)
        workflow.continue_as_new(pack("The run's values", message))


def branch_errors(more: dict[str, Any]) -> list[BranchError]:
    return [BranchError(*fields) for fields in more["branch_errors"]]
