"""What a fork's arms are given, and what they come to."""

from collections.abc import Sequence
from typing import Any

from .. import AllArmsFailedError, ArmResult
from ..errors import suggestion
from ._conditions import lookup
from ._errors import WorkflowFailed, failure
from ._outcome import Outcome, failed
from ._scope import FRAMES, GATES, VISITS, Scope, kept, public
from ._spec import Stage

MAX_ITEMS = 1_000

_ALL_FAILED = "Every one of its arms failed. The first:"


def items_of(fork: Stage, scope: Scope, dry_run: bool) -> tuple[list[Any], str]:
    """The items of a `for_each`, or none and the reason why."""
    items, source = lookup(scope.context, fork.for_each), f"for_each={fork.for_each!r}"
    if items is None and dry_run:
        return [{"name": "dry run"}], ""
    if items is None:
        hint = suggestion(fork.for_each.removeprefix("context."), public(scope.context))
        return [], f"{source} names a key that no node before it wrote.{hint}"
    if not isinstance(items, list | tuple):
        return [], f"{source} must be an array, but is a {type(items).__name__}."
    if len(items) > MAX_ITEMS:
        return [], f"{source} has {len(items):,} items, and the limit is {MAX_ITEMS:,}."
    return list(items), ""


def gathered(fork: Stage, arms: Sequence[ArmResult], scope: Scope) -> Outcome:
    """The fork's own outcome. Only visit counts and goal gates outlive an arm."""
    results, before, visits = [], scope.table(VISITS), scope.table(VISITS)
    gates: dict[str, str] = {}
    heads = list(fork.heads)
    for arm in arms:
        written = _written(arm)
        head = heads[0 if fork.for_each else arm.index]
        results.append({"id": head} | _result(fork, arm, written))
        for name, count in written.get(VISITS, {}).items():
            visits[name] = max(count, visits.get(name, 0))
        for name, problem in written.get(GATES, {}).items():
            if written.get(VISITS, {}).get(name) != before.get(name):
                gates[name] = gates.get(name) or problem
    statuses = {each["status"] for each in results}
    if statuses == {"failed"}:
        outcome = failed(f"{_ALL_FAILED} {reason_of(arms[0].error)}")
    else:
        outcome = Outcome("succeeded" if statuses <= {"succeeded"} else "partially_succeeded")
    outcome.updates = {"parallel.results": results, "parallel.branch_count": len(results)}
    outcome.updates |= {VISITS: visits, GATES: scope.table(GATES) | gates}
    return outcome


def all_failed(error: AllArmsFailedError) -> WorkflowFailed:
    first = error.failures[0]
    if isinstance(first.error, AllArmsFailedError):
        return all_failed(first.error)
    return failure(getattr(first.error, "fork", first.node), f"{_ALL_FAILED} {first.error}")


def reason_of(error: Exception | None) -> str:
    return str(all_failed(error) if isinstance(error, AllArmsFailedError) else error)


def _written(arm: ArmResult) -> dict[str, Any]:
    if arm.status == "succeeded":
        return dict(arm.output[FRAMES][-1]["updates"])
    return arm.error.updates if isinstance(arm.error, WorkflowFailed) else {}


def _result(fork: Stage, arm: ArmResult, written: dict[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {"index": arm.index}
    if fork.for_each:
        names = map(arm.item.get, ("name", "label")) if isinstance(arm.item, dict) else ()
        labels = (name for name in names if name and isinstance(name, str))
        result["item_label"] = next(labels, str(arm.index))
    result["status"] = written["outcome"] if arm.status == "succeeded" else "failed"
    result["context_updates"] = kept(written)
    if arm.error is not None:
        result["failure_reason"] = getattr(arm.error, "reason", reason_of(arm.error))
    return result
