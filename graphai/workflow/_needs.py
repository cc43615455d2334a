"""Which of a run's values a stage reads.

A node that took them all would cost time in proportion to the whole context, at every step of every
arm, and a stored run would list every key in every record.
"""

from collections.abc import Callable
from functools import partial
from inspect import Parameter, Signature, signature
from typing import Any

from .._signature import INJECTED
from ._scope import (
    CHILD_FAILURE,
    CLEARED,
    EDGE,
    ENGINE,
    FRAMES,
    GATES,
    HISTORY,
    ITEM,
    UNHANDLED,
    VISITS,
    as_values,
)
from ._spec import Stage, Workflow

_ALWAYS = (*ENGINE, CHILD_FAILURE, CLEARED, EDGE, FRAMES, GATES, HISTORY, ITEM, UNHANDLED, VISITS)


def needs(workflow: Workflow, stage: Stage) -> list[str] | None:
    """The keys of the values, or None if it may read any."""
    keys = [key for each in stage.conditions for key in sorted(each.keys)]
    keys += [stage.stdin] if stage.stdin else []
    keys += ["parallel.results"] if stage.kind == "parallel.fan_in" else []
    if any(edge.restarts for edge in stage.edges):
        return None
    if stage.python is not None:
        takes = stage.python.signature
        if takes.takes_all or "context" in takes.parameters:
            return None
        keys += *takes.required, *takes.optional
    elif stage.ask is not None and not workflow.settings.dry_run:
        if workflow.fidelities(stage) != {"truncate"}:
            return None
        keys += filter(None, (workflow.stages[name].for_each for name in stage.targets))
    elif stage.kind == "human":
        return None
    names = [key.removeprefix("context.") for key in keys]
    found = as_values(dict.fromkeys([*_ALWAYS, *names, *(f"context.{each}" for each in names)]))
    return list(found) if found.keys().isdisjoint(INJECTED) else None


class _Key(Parameter):
    """An optional parameter whose name need not be an identifier."""

    def __init__(self, key: str) -> None:
        super().__init__("key", Parameter.KEYWORD_ONLY, default=None)
        self._key = key

    @property
    def name(self) -> str:
        return self._key


def taking(keys: list[str] | None, step: Callable[..., Any]) -> Callable[..., Any]:
    """`step`, which takes `**values`, as a function that takes only `keys` of them."""
    narrowed = partial(step)
    if keys is not None:
        *injected, _ = signature(step).parameters.values()
        vars(narrowed)["__signature__"] = Signature([*injected, *map(_Key, keys)])
    return narrowed
