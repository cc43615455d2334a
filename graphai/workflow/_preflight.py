"""Finds what a run would lack, before it starts."""

from collections.abc import Iterator

from ._chat import server_problem
from ._errors import WorkflowError
from ._spec import Stage, Workflow


def check_ready(workflow: Workflow) -> None:
    if workflow.settings.dry_run or not (asking := list(_asking(workflow))):
        return
    if problem := server_problem():
        raise WorkflowError(problem)
    for stage in asking:
        if stage.ask and not stage.ask.model:
            raise stage.place.error(
                f"Node {stage.id!r} has no model. Pass --model (model= in Python), or name one in "
                "the file."
            )


def _asking(workflow: Workflow) -> Iterator[Stage]:
    for name in workflow.reached:
        stage = workflow.stages[name]
        if stage.ask:
            yield stage
        elif stage.child:
            yield from _asking(stage.child)
