"""Starts a run on the cluster, and waits for its result or its questions."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from .._driver.tasks import invoke
from .._records import Question
from .._result import Result
from ..errors import GraphError, Paused, listing
from ..graph import Graph
from ._program import Program, conflicts_in, pack, unpack
from ._workflow import WORKFLOW, branch_errors

OnAsk = Callable[[Question], Any]
Handle = WorkflowHandle[Any, bytes]


async def execute(
    client: Client,
    graph: Graph,
    input: Any,
    *,
    name: str = "graphai",
    run_id: str | None = None,
    on_ask: OnAsk | None = None,
    heartbeat: float = 30,
    batching: bool = True,
) -> Result:
    """Runs `graph` on the workers of the same `name` and wiring. Cancelling this cancels the run.

    A call whose worker is silent for `heartbeat` seconds is made again on another. `batching` lets
    quick calls, and those of very wide forks, share an activity.
    """
    program = Program(graph, name)
    start = {
        "values": program.encode("The input", graph._input(input)),
        "more": [],
        "options": {"heartbeat": heartbeat, "batching": batching},
    }
    payload, run_id = pack("The input", start), run_id or os.urandom(16).hex()
    try:
        await client.start_workflow(
            WORKFLOW,
            payload,
            id=run_id,
            task_queue=program.queue,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
        )
        return await _outcome(program, _handle(client, run_id), on_ask)
    except WorkflowAlreadyStartedError:
        raise GraphError(f"The cluster already has a run {run_id!r}. Use another id.") from None
    except asyncio.CancelledError:
        with suppress(RPCError):
            await asyncio.shield(_handle(client, run_id).cancel(rpc_timeout=timedelta(seconds=5)))
        raise


async def resume(
    client: Client,
    graph: Graph,
    run_id: str,
    *,
    name: str = "graphai",
    answers: Mapping[str, Any] | None = None,
    on_ask: OnAsk | None = None,
) -> Result:
    """Gives a run `answers`, and waits for it again. Cancelling this leaves the run going."""
    program, handle = await _attach(client, graph, name, run_id)
    if answers:
        asked, _ = await _questions(program, handle)
        if unknown := [each for each in answers if each not in asked]:
            raise GraphError(
                f"Run {run_id!r} waits for {listing(asked)}, not for {listing(unknown)}."
            )
        await _answer(program, handle, answers)
    return await _outcome(program, handle, on_ask)


async def questions(
    client: Client, graph: Graph, run_id: str, *, name: str = "graphai"
) -> list[Question]:
    """The questions that a run waits on now."""
    asked, _ = await _questions(*await _attach(client, graph, name, run_id))
    return list(asked.values())


def check(graph: Graph) -> None:
    """Raises `GraphCompileError` for whatever in `graph` cannot work on a cluster."""
    Program(graph, "")


async def _attach(client: Client, graph: Graph, name: str, run_id: str) -> tuple[Program, Handle]:
    program, handle = Program(graph, name), _handle(client, run_id)
    try:
        queue = (await handle.describe()).task_queue
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        raise GraphError(f"The cluster has no run {run_id!r}.") from None
    if queue != program.queue:
        raise GraphError(f"Run {run_id!r} began under another name, or with other wiring.")
    return program, handle


def _handle(client: Client, run_id: str) -> Handle:
    return client.get_workflow_handle(run_id, result_type=bytes)


async def _questions(program: Program, handle: Handle) -> tuple[dict[str, Question], bool]:
    reply = unpack(await handle.query("questions", result_type=bytes))
    return program.decode(reply["values"]), reply["paused"]


async def _answer(program: Program, handle: Handle, answers: Mapping[str, Any]) -> None:
    fields = program.encode("The answers", answers)
    await handle.signal("answers", pack("The answers", {"values": fields}))


async def _outcome(program: Program, handle: Handle, on_ask: OnAsk | None) -> Result:
    may_ask = any("ctx" in s.node.signature.injected for p in program.plans for s in p.steps)
    ending = asyncio.ensure_future(handle.result())
    try:
        wait = 0.05
        while may_ask and not (await asyncio.wait([ending], timeout=wait))[0]:
            wait = min(wait * 1.5, 2)
            with suppress(RPCError):  # A query needs a worker, and the run outlasts their absence.
                asked, paused = await _questions(program, handle)
                if asked and on_ask is not None:
                    question = next(iter(asked.values()))
                    await _answer(program, handle, {question.id: await invoke(on_ask, question)})
                    wait = 0.05
                elif asked and paused and not ending.done():
                    message = f"Run {handle.id!r} waits for answers. Give them to temporal.resume."
                    raise Paused(message, run_id=handle.id, questions=list(asked.values()))
        return _result(program, handle.id, await ending)
    except WorkflowFailureError as failure:
        cause = failure.cause
        if isinstance(cause, ApplicationError) and cause.details:
            raise program.decode_error(unpack(cause.details[0])["error"]) from None
        raise GraphError(f"Run {handle.id!r} was stopped on the cluster: {cause!r}") from failure
    finally:
        ending.cancel()


def _result(program: Program, run_id: str, payload: bytes) -> Result:
    message = unpack(payload)
    result, more = Result(program.decode(message["values"])), program.decode(message["more"])
    result.run_id, result._scratch = run_id, program.graph._fresh_state()
    result.failures, result.branch_errors = more["failures"], branch_errors(more)
    result._conflicts = conflicts_in(more["conflicts"])
    result._schema = program.plan.schema and program.plan.schema.cls
    return result
