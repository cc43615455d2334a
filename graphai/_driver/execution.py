"""A run from its first event to its result."""

from contextlib import suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

import anyio

from .._plan.plan import Plan
from .._result import Result
from .._values.layers import Values
from ..errors import PASS_ON_ASK, GraphError, Paused, StoreError, listing
from .flow import Flow
from .pause import Pause
from .run import Run
from .tasks import open_tasks

if TYPE_CHECKING:
    from ..events import Event
    from .durable import Durable


async def execute(
    run: Run, plan: Plan, input: dict[str, Any], state: dict[str, Any], durable: "Durable | None"
) -> None:
    """Fills in the run's result, or raises its error."""
    result, values = run.result, Values.starting(plan.rules, input, plan.taken)
    result._scratch = state
    flow = Flow(run, plan, values, state)
    if run.listeners:
        from ..events import RunFinished, RunStarted

        run.emit(RunStarted(run.id, "", ""))
    try:
        if plan.detaches or durable is not None:
            await _drive_with_company(run, flow, durable)
        else:
            try:
                await flow.drive()
            except Pause as pause:
                run.questions = [*pause.questions]
        if flow.scheduler.failures or flow.within:
            run.failures += flow.failures()
        if flow.scheduler.error is not None:
            raise flow.scheduler.error
        if run.questions:
            raise _paused(run)
        fill(result, run, plan, values)
        if durable is not None:
            await durable.end(flow, result, None)
    except BaseException as error:
        try:
            if durable is not None:
                # The run's own error matters more, and a resume comes to it again.
                with suppress(StoreError):
                    await durable.end(flow, result, error)
        finally:
            if run.listeners:
                run.emit(_last_event(run, error))
        raise
    if run.listeners:
        run.emit(RunFinished(run.id, "", "", result))


async def _drive_with_company(run: Run, flow: Flow, durable: "Durable | None") -> None:
    async with open_tasks() as run.detached:
        if durable is not None:
            flow.scratch = durable.journal.scratch(flow)
            if durable.journal.replaying is not None:
                run.detached.start(durable.replay, flow, copy_context())
        try:
            await flow.drive()
        except Pause as pause:
            run.questions = [*pause.questions, *run.questions]


def _paused(run: Run) -> GraphError:
    nodes = listing(dict.fromkeys(question.node for question in run.questions))
    if run.journal is None:
        return GraphError(f"{nodes} asked a question, but nothing can answer it. {PASS_ON_ASK}")
    return Paused(
        f"Run {run.id!r} waits for an answer to {nodes}. Go on with "
        f"resume({run.id!r}, store=store, answers={{question.id: answer}}).",
        run_id=run.id,
        questions=list(run.questions),
    )


def _last_event(run: Run, error: BaseException) -> "Event":
    from ..events import RunCancelled, RunFailed, RunPaused

    if isinstance(error, Paused) and error.run_id == run.id:
        return RunPaused(run.id, "", "", error.questions)
    if isinstance(error, Exception):
        return RunFailed(run.id, "", "", error)
    return RunCancelled(run.id, "", "")


def fill(result: Result, run: Run, plan: Plan, values: Values) -> None:
    if values.unsettled:
        result._conflicts = values.settle()
        for key, writes in result._conflicts.items():
            if key not in plan.named and key not in run.shown:
                message = "arms wrote different values to a key that nothing took"
                run.log("warning", message, writes[-1].node, key=key)
    result.update(values)
    if plan.schema is not None:
        result._schema = plan.schema.cls


async def close(run: Run, callback: Any) -> None:
    with anyio.CancelScope(shield=True):
        try:
            if run.journal is not None:
                await run.journal.release()
        finally:
            if callback is not None:
                await callback.close()
