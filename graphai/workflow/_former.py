"""Workflows as earlier releases laid them out, for the runs that those stored.

Up to 0.2.0, each way to the exit had an edge to every goal gate's retry target, however many. In
0.1.0, an edge for a fork's failure also started an arm, and an edge back into an arm could move the
join. A run that has passed such a place can only go on as it began.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import get_args

from .._journal.known import known_of
from .._journal.wiring import differences
from .._plan.plan import Plan
from ..store import Record
from ._errors import WorkflowError
from ._layout import Release, laid_out
from ._spec import Workflow


def former_layouts(workflow: Workflow) -> Iterator[Workflow]:
    """Newest first, but for those that were the same or did not load."""
    for release in get_args(Release):
        with suppress(WorkflowError):
            if (former := laid_out(workflow, release)) != workflow:
                yield (workflow := former)


def nearest(plans: Iterable[Plan], records: Sequence[Record]) -> Plan:
    """The first of those that differ least from the wiring of the calls in `records`."""
    wirings = [json.loads(each.body) for each in records if each.kind == "wiring"]
    stored = wirings[-1] if wirings else json.loads(records[0].body)["wiring"]
    del stored[""]  # The graph's own facts are the same in all.
    ran = {each.node for each in records if each.kind in ("call", "failure")}
    changes: dict[Plan, int] = {}
    for plan in plans:
        changes[plan] = len(differences(stored, known_of(plan).wiring, ran))
        if not changes[plan]:
            break
    return min(changes, key=changes.__getitem__)
