"""Forks as 0.1.0 laid them out, for the runs that it stored.

There, an edge for a fork's failure started an arm, and an edge back into an arm could move the
join. A run that has reached such a fork can only go on as it began.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from .._journal.wiring import describe, differences
from .._plan.plan import Plan
from ..store import Record
from ._errors import Notes, WorkflowError
from ._layout import lay_out
from ._spec import Workflow


def former_layout(workflow: Workflow) -> Workflow | None:
    """None if it was the same, or did not load."""
    with suppress(WorkflowError):
        return None if (former := _former(workflow)) == workflow else former
    return None


def _former(workflow: Workflow) -> Workflow:
    stages = {
        name: replace(stage, child=stage.child and _former(stage.child))
        for name, stage in workflow.stages.items()
    }
    former = replace(workflow, stages=stages, gate_retries={})
    lay_out(former, Notes(), former=True)
    return former


def nearest(plans: Sequence[Plan], records: Sequence[Record]) -> Plan:
    """The first of those that differ least from the wiring of the calls in `records`."""
    wirings = [json.loads(each.body) for each in records if each.kind == "wiring"]
    stored = wirings[-1] if wirings else json.loads(records[0].body)["wiring"]
    ran = {each.node for each in records if each.kind in ("call", "failure")}
    return min(plans, key=lambda plan: len(differences(stored, describe(plan), ran)))
