"""A worker's side of a call: one attempt, made by the local driver on the values it was sent."""

import asyncio
from time import perf_counter
from typing import Any

from temporalio import activity

from .._driver.calls import Again, Call
from .._driver.flow import Flow
from .._driver.pause import Pause
from .._driver.run import Run
from .._journal import outcomes, shadows
from .._journal.encoder import Encoder
from .._plan.vertices import Step
from .._values.layers import Values
from ._program import PAYLOAD, Program, conflicts_in, pack, unpack

ACTIVITY = "graphai.calls"


class _Attempt(Call):
    """It stands in for its own journal entry, to learn what the node took."""

    def __init__(self, flow: Flow, step: Step) -> None:
        super().__init__(flow, flow.scheduler.root, step)
        self.entry = self  # type: ignore[assignment]
        self.before: dict[str, Any] = {}

    def watch(self, step: Step, values: Values, work: Any) -> Any:
        self.before = {key: shadows.shadow(values[key]) for key in step.took(values)}
        return work

    async def _recover(self, error: Exception, wait: float | None, attempt: int) -> Any:
        self.before = {}
        return await super()._recover(error, wait, attempt)


class Activities:
    def __init__(self, program: Program, deps: Any) -> None:
        self.program = program
        self.deps = deps

    @activity.defn(name=ACTIVITY)
    async def calls(self, batch: bytes) -> bytes:
        """Makes a batch of calls at once. A node's failure is a reply, never the activity's own."""
        beating = asyncio.create_task(_beat())
        began = perf_counter()
        try:
            replies = await asyncio.gather(*map(self._reply, batch.split(b"\n")))
        finally:
            beating.cancel()
        # Calls that only wait overlap, so a batch that took long is no proof that they are quick.
        seconds, room = perf_counter() - began, PAYLOAD
        for position, reply in enumerate(replies):
            if len(reply) > room:
                replies[position] = b'{"alone":true}'
            room -= len(replies[position])
        return b"\n".join([b"%f" % seconds, *replies])

    def _spell(self, question: Any) -> str:
        # Not its repr, which for a set differs from one worker to the next.
        return str(self.program.encode("A question", {"question": question}))

    async def _reply(self, line: bytes) -> bytes:
        request = unpack(line)
        run = Run(self.deps, None)
        run.id = activity.info().workflow_id or ""
        run.spell = self._spell
        reply: dict[str, Any] = {}
        try:
            await self._make(run, request, reply)
            return pack(f"The output of node {request['node']!r}", reply)
        except Exception as error:
            run.log("warning", "node failed", request["node"], error, call_id=request["id"])
            return self.program.pack_error(error)

    async def _make(self, run: Run, request: dict[str, Any], reply: dict[str, Any]) -> None:
        program = self.program
        plan, more = program.plans[request["plan"]], program.decode(request["more"])
        base = Values(plan.rules)
        base.update(program.decode(request["values"]))
        for key, writes in conflicts_in(more.pop("conflicts", {})).items():
            base.unsettle(key, writes)
        # A layer with a parent, as an arm has, so that changes deep in a typed state are seen.
        flow = Flow(run, plan, Values(plan.rules, base), program.graph._fresh_state())
        root = flow.scheduler.root
        if "branch" in request:
            source, vertex, position = request["branch"]
            spec, _ = program.plans[source].vertices[vertex].branches[position]
            root.output = more["output"]
            reply["value"] = await flow.decide(spec)
            return
        step = root.at = plan.vertices[request["vertex"]]
        assert isinstance(step, Step)
        call = _Attempt(flow, step)
        call.id, call.remembered = request["id"], more.pop("remembered", {})
        root.previous, flow.supplied = request["previous"], more
        try:
            if "error" in more:
                output = await call._fall_back(more["error"])
            else:
                output = await call._attempt(request["attempt"])
        except Pause as pause:
            reply["questions"] = program.encode("A question", dict(enumerate(pause.questions)))  # type: ignore[arg-type]
        else:
            if isinstance(output, Again):
                reply["again"] = output.wait
            else:
                encoder = Encoder(program.classes, call.before)
                changed = shadows.changes(call.before)
                reply |= outcomes.of_output(encoder, step.name, changed, output)
                return
        reply["remembered"] = program.encode(f"Node {step.name!r}", call.remembered)


async def _beat() -> None:
    """Shows that this worker lives, and is how it hears of a cancellation."""
    while True:
        await asyncio.sleep(0.5)
        activity.heartbeat()
