"""A run from its first event to its result."""

from typing import Any

import anyio

from .._plan.plan import Plan
from .._result import Result
from .._values.layers import Values
from ..events import RunCancelled, RunFailed, RunFinished, RunStarted
from .flow import Flow
from .run import Run
from .tasks import open_tasks


async def execute(run: Run, plan: Plan, input: dict[str, Any], result: Result) -> None:
    """Fills in `result`, or raises the run's error."""
    values = Values.starting(plan.rules, input, plan.taken)
    flow = Flow(run, plan, values, result._scratch)
    if run.listeners:
        run.emit(RunStarted(run.id, "", ""))
    try:
        if plan.detaches:
            async with open_tasks() as run.detached:
                await flow.drive()
        else:
            await flow.drive()
        if flow.scheduler.failures:
            run.failures[:0] = flow.failures()
        if flow.scheduler.error is not None:
            raise flow.scheduler.error
        if values.unsettled:
            result._conflicts = values.settle()
            _warn_of_conflicts(run, plan, result)
        result.update(values)
        if plan.schema is not None:
            result._schema = plan.schema.cls
    except BaseException as error:
        if run.listeners:
            failed = isinstance(error, Exception) and RunFailed(run.id, "", "", error)
            run.emit(failed or RunCancelled(run.id, "", ""))
        raise
    if run.listeners:
        run.emit(RunFinished(run.id, "", "", result))


def _warn_of_conflicts(run: Run, plan: Plan, result: Result) -> None:
    for key, writes in result._conflicts.items():
        if key not in plan.named and key not in run.shown:
            message = "arms wrote different values to a key that nothing took"
            run.log("warning", message, writes[-1].node, key=key)


async def close(callback: Any) -> None:
    with anyio.CancelScope(shield=True):
        await callback.close()
