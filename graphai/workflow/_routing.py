"""From a node's outcome to what it writes and where its path goes. There is no I/O here."""

from dataclasses import replace
from math import inf
from typing import Any

from . import _edges
from ._errors import WorkflowFailed, failure
from ._outcome import TRANSIENT, Outcome
from ._scope import CLEARED, EDGE, GATES, HISTORY, UNHANDLED, VISITS, Scope, public
from ._spec import Edge, Stage, Workflow

_HISTORY_LENGTH = 50


def enter(workflow: Workflow, stage: Stage, scope: Scope) -> dict[str, Any]:
    """The updates that count a visit. Raises if it is one too many."""
    visits = scope.table(VISITS)
    count = visits[stage.id] = visits.get(stage.id, 0) + 1
    # A dry run makes for the exit from a node's second visit, so each node adds at most one lap.
    limit = 10 + len(workflow.stages) if workflow.settings.dry_run else stage.max_visits
    if limit and count > limit:
        raise failure(
            stage.id,
            f"It was reached again after its limit of {limit} visits. If its loop should run "
            "longer, raise max_visits.",
        )
    return {VISITS: visits, "internal.node_visit_count": count}


def check_exit(scope: Scope) -> None:
    for name, reason in scope.table(UNHANDLED).items():
        raise failure(name, reason)
    for name in _unmet(scope.context):
        raise failure(name, scope.context[GATES][name])


def gate_retry(workflow: Workflow, context: dict[str, Any]) -> str:
    """Where the first unmet goal gate sends a run that is at the exit, if anywhere."""
    return workflow.gate_retries.get(next(iter(_unmet(context)), ""), "")


def _unmet(context: dict[str, Any]) -> list[str]:
    return [name for name, problem in (context.get(GATES) or {}).items() if problem]


class Conclusion:
    """`updates` and `target`, which is None where an arm ends. Raises if the path fails here."""

    def __init__(self, workflow: Workflow, stage: Stage, scope: Scope, outcome: Outcome) -> None:
        self.workflow, self.stage, self.scope = workflow, stage, scope
        self.outcome = outcome = _forgiven(stage, outcome)
        self.updates = outcome.updates | self._bookkeeping()
        self.context = scope.context | self.updates
        self.edge: Edge | None = None
        self.retrying = False
        target = self._target()
        self._note_failure()
        if self.edge is not None:
            self._cross(self.edge)
        self.target = self._in_arm(target) if scope.fork else self._past_gates(target)

    def _bookkeeping(self) -> dict[str, Any]:
        stage, outcome, context = self.stage, self.outcome, self.scope.context
        updates: dict[str, Any] = {
            "outcome": outcome.status,
            "preferred_label": outcome.label,
            "failure_class": outcome.failure_class,
            "failure_reason": outcome.reason,
            "current_node": stage.id,
            EDGE: {},
        }
        if stage.kind not in ("start", "conditional") or stage.python:
            entry = [stage.id, outcome.status, outcome.reason[:300]]
            updates[HISTORY] = [*context.get(HISTORY, ()), entry][-_HISTORY_LENGTH:]
        if stage.goal_gate:
            met = outcome.status in ("succeeded", "partially_succeeded")
            problem = f"It is a goal gate, and its outcome was {outcome.status}. {outcome.reason}"
            gates = outcome.updates.get(GATES, self.scope.table(GATES))
            updates[GATES] = gates | {stage.id: "" if met else problem.strip()}
        return updates

    def _target(self) -> str:
        workflow, stage, outcome = self.workflow, self.stage, self.outcome
        if outcome.jump and not outcome.failed:
            return outcome.jump
        if workflow.settings.dry_run and stage.edges and self.context[VISITS][stage.id] > 1:
            self.edge = min(stage.edges, key=lambda e: workflow.distance.get(e.target, inf))
        else:
            self.edge = _edges.select(stage, outcome, self.context)
        if self.edge is not None:
            if outcome.no_server and not self._expects_no_server(self.edge):
                raise self._failure()
            return self.edge.target
        if not outcome.failed:
            return workflow.exit
        if (target := workflow.retry_target(stage)) is None or (
            outcome.no_server and outcome.failure_class != TRANSIENT
        ):
            raise self._failure()
        self.retrying = True
        return target

    def _expects_no_server(self, edge: Edge) -> bool:
        """Going on would only fail every later model node, and leave nothing to resume."""
        decides = self._tests_failure() or self.workflow.stages[edge.target].kind == "conditional"
        return bool(edge.condition) or (self.outcome.failure_class == TRANSIENT and decides)

    def _tests_failure(self) -> bool:
        return any(each.tests_outcome for each in self.stage.conditions)

    def _note_failure(self) -> None:
        stage, outcome, before = self.stage, self.outcome, self.scope.table(UNHANDLED)
        origin, evidence = stage.id, {*outcome.updates, "preferred_label"}
        passed_on = stage.kind == "conditional" and not stage.python
        if passed_on and (history := self.context.get(HISTORY)):
            origin = history[-1][0]
            evidence |= {"command.output", "command.stderr", "last_response", f"response.{origin}"}
        taken = self.edge and self.edge.condition
        dealt_with = self.retrying or self._tests_failure() or (taken and taken.keys & evidence)
        unhandled = dict(before)
        if not outcome.failed or dealt_with or stage.goal_gate:
            unhandled.pop(origin, None)
        elif not passed_on:
            unhandled[origin] = outcome.reason
        if unhandled != before:
            self.updates[UNHANDLED] = self.context[UNHANDLED] = unhandled

    def _cross(self, edge: Edge) -> None:
        self.updates[EDGE] = {"fidelity": edge.fidelity, "thread": edge.thread}
        if not edge.restarts:
            return
        if self.outcome.failed and self.outcome.failure_class != TRANSIENT:
            raise self._failure()
        threads = [key for key in self.context if key.startswith("internal.thread.")]
        cleared = [*public(self.context), *threads]
        self.updates |= dict.fromkeys(cleared) | {HISTORY: []}
        self.updates[CLEARED] = list(dict.fromkeys([*self.context.get(CLEARED, ()), *cleared]))

    def _in_arm(self, target: str) -> str | None:
        if target in self.workflow.stages[self.scope.fork].arms:
            return target
        # The fork collects these, and a resume can run them again.
        if self.outcome.failed:
            raise self._failure()
        for name, reason in self.context[UNHANDLED].items():
            raise self._failure_of(name, reason)
        return None

    def _past_gates(self, target: str) -> str:
        workflow, stage = self.workflow, self.stage
        if target != workflow.exit:
            return target
        if retry := gate_retry(workflow, self.context):
            return workflow.detour or retry
        if self.outcome.failed and stage.id in (*_unmet(self.context), *self.context[UNHANDLED]):
            raise self._failure()
        return target

    def _failure(self) -> WorkflowFailed:
        error = self._failure_of(self.stage.id, self.outcome.reason)
        error.no_server, error.failure_class = self.outcome.no_server, self.outcome.failure_class
        error.__cause__ = self.outcome.cause
        return error

    def _failure_of(self, node: str, reason: str) -> WorkflowFailed:
        return failure(node, reason, updates=self.scope.written(self.updates), fork=self.scope.fork)


def _forgiven(stage: Stage, outcome: Outcome) -> Outcome:
    if outcome.failed and stage.allow_partial and outcome.retryable and not outcome.timed_out:
        status = "partially_succeeded"
    elif outcome.failed and stage.on_failure == "succeed":
        status = "succeeded"
    else:
        return outcome
    return replace(outcome, status=status, failure_class="", no_server=False)
