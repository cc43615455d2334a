"""Starts a run on the cluster, and waits for its result or its questions."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from math import inf
from typing import Any, NoReturn

from temporalio.client import (
    Client,
    WorkflowFailureError,
    WorkflowHandle,
    WorkflowQueryRejectedError,
)
from temporalio.common import QueryRejectCondition, WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from .._driver.tasks import invoke
from .._records import Question
from .._result import Result
from ..errors import GraphError, Paused, add_note, listing
from ..graph import Graph
from ._program import Program, conflicts_in, pack, unpack
from ._workflow import LONGEST_TASK, WORKFLOW, branch_errors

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
    if not 2 <= heartbeat < inf:
        raise GraphError(f"heartbeat must be a number of seconds, at least 2, not {heartbeat!r}.")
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
            # A worker that takes a run over must replay its history in this time.
            task_timeout=timedelta(seconds=min(max(heartbeat, 10), LONGEST_TASK)),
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
    """What a run asks, and whether it can do nothing more until it is answered."""
    try:
        payload = await handle.query(
            "questions", result_type=bytes, reject_condition=QueryRejectCondition.NOT_OPEN
        )
    except WorkflowQueryRejectedError:
        return {}, False
    reply = unpack(payload)
    return {key: program.decode(fields)[key] for key, fields in reply["values"]}, reply["paused"]


async def _answer(program: Program, handle: Handle, answers: Mapping[str, Any]) -> None:
    pairs = list(program.encode_apart("An answer", answers))
    await handle.signal("answers", pack("The answers", {"values": pairs}))


async def _attend(program: Program, handle: Handle, on_ask: OnAsk | None) -> NoReturn:
    """Passes a run's questions to `on_ask`, or else raises `Paused` once it only waits for them."""
    unsent: dict[str, Any] = {}
    wait = 0.05
    while True:
        await asyncio.sleep(wait)
        wait = min(wait * 1.5, 2)
        try:
            if unsent:
                await _answer(program, handle, unsent)
                unsent.clear()
            asked, paused = await _questions(program, handle)
        except RPCError:  # A query needs a worker, and the run outlasts their absence.
            continue
        if asked and on_ask is not None:
            question = next(iter(asked.values()))
            unsent[question.id], wait = await invoke(on_ask, question), 0.01
        elif asked and paused:
            message = f"Run {handle.id!r} waits for answers. Give them to temporal.resume."
            raise Paused(message, run_id=handle.id, questions=list(asked.values()))


async def _outcome(program: Program, handle: Handle, on_ask: OnAsk | None) -> Result:
    ending = asyncio.create_task(_ending(program, handle))
    tasks: list[asyncio.Task[Any]] = [ending]
    if any("ctx" in step.node.signature.injected for plan in program.plans for step in plan.steps):
        tasks.append(asyncio.create_task(_attend(program, handle, on_ask)))
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if ending.done() or (error := tasks[1].exception()) is None:
            return ending.result()
        if not isinstance(error, Paused):
            add_note(error, f"Run {handle.id!r} still waits. Go on with temporal.resume.")
        raise error
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _ending(program: Program, handle: Handle) -> Result:
    try:
        return _result(program, handle.id, await handle.result())
    except WorkflowFailureError as failure:
        cause = failure.cause
        if isinstance(cause, ApplicationError) and cause.details:
            raise program.decode_error(unpack(cause.details[0])["error"]) from None
        raise GraphError(f"Run {handle.id!r} was stopped on the cluster: {cause!r}") from failure


def _result(program: Program, run_id: str, payload: bytes) -> Result:
    message = unpack(payload)
    result, more = Result(program.decode(message["values"])), program.decode(message["more"])
    result.run_id, result._scratch = run_id, program.graph._fresh_state()
    result.failures, result.branch_errors = more["failures"], branch_errors(more)
    result._conflicts = conflicts_in(more["conflicts"])
    result._schema = program.plan.schema and program.plan.schema.cls
    return result
