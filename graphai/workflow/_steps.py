"""The functions behind a graph's nodes. Each takes the run's values and returns its writes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .. import ArmResult, Context
from . import _forks, _routing
from ._errors import WorkflowFailed
from ._outcome import TRANSIENT, Outcome, failed
from ._preflight import check_ready
from ._scope import CHILD_FAILURE, FRAMES, GATES, ITEMS, UNHANDLED, VISITS, Scope, kept
from ._spec import Stage, Workflow
from ._visit import Visit
from ._work import attempt


class Steps:
    """Those of one stage. `chooses` is whether its last graph node is a router."""

    def __init__(self, workflow: Workflow, stage: Stage, chooses: bool) -> None:
        self.workflow, self.stage, self.chooses = workflow, stage, chooses

    async def start(self, /, ctx: Context, **values: Any) -> Any:
        workflow, scope = self.workflow, Scope(values)
        check_ready(workflow)
        updates: dict[str, Any] = {f"graph.{k}": v for k, v in workflow.attributes.items()}
        updates["internal.run_id"] = ctx.run_id
        updates["internal.work_dir"] = str(workflow.settings.workdir)
        updates |= {key: {} for key in (VISITS, GATES, UNHANDLED)}  # Not those of an outer graph.
        scope.context |= updates
        return self._finish(scope, Outcome(), updates | self._enter(scope))

    async def exit(self, /, **values: Any) -> Any:
        scope = Scope(values)
        _routing.check_exit(scope)
        return scope.output({"outcome": "succeeded", "current_node": self.stage.id})

    async def detour(self, /, **values: Any) -> str:
        return self.workflow.entry(_routing.gate_retry(self.workflow, Scope(values).context))

    async def work(self, /, ctx: Context, **values: Any) -> Any:
        return await self._work(Scope(values), ctx, None)

    async def work_with_state(self, /, ctx: Context, state: Any, **values: Any) -> Any:
        return await self._work(Scope(values), ctx, state)

    async def _work(self, scope: Scope, ctx: Context, state: Any) -> Any:
        counted = self._enter(scope)
        outcome = await attempt(Visit(self.workflow, self.stage, scope, ctx, state))
        return self._finish(scope, outcome, counted)

    # A fork is this node, its arms, and "ID.join".

    async def fork(self, /, **values: Any) -> Any:
        workflow, stage, scope = self.workflow, self.stage, Scope(values)
        updates = self._enter(scope) | {"outcome": "succeeded", "current_node": stage.id}
        frame: dict[str, Any] = {"fork": stage.id, "updates": {UNHANDLED: {}}}
        if not stage.for_each:
            heads = list(map(workflow.entry, stage.heads))
            return scope.output(updates, frame) | {"choices": heads}
        frame["source"] = stage.for_each.removeprefix("context.")
        items, frame["problem"] = _forks.items_of(stage, scope, workflow.settings.dry_run)
        if frame["problem"]:
            self._finish(scope, failed(frame["problem"]), {})  # Raises if it has no way on.
            updates["outcome"] = "failed"
        return scope.output(updates, frame) | {ITEMS: items}

    async def join(self, /, arms: list[ArmResult], **values: Any) -> Any:
        *frames, frame = values[FRAMES]
        scope = Scope(values, frames)
        if problem := frame.get("problem"):
            outcome = failed(problem)
        else:
            outcome = _forks.gathered(self.stage, arms, scope)
        output = self._finish(scope, replace(outcome, jump=self.stage.join), {})
        return output | ({ITEMS: []} if self.stage.for_each else {})

    # A child workflow is "ID.enter", its own graph as this node, and "ID.leave".

    async def enter(self, /, **values: Any) -> Any:
        scope = Scope(values)
        updates = self._enter(scope) | {"outcome": "succeeded"}
        return scope.output(updates, {"fork": "", "updates": {}}) | {CHILD_FAILURE: None}

    async def child_failed(self, error: Exception) -> Any:
        workflow, stage = self.workflow, self.stage
        kind = TRANSIENT if isinstance(error, TimeoutError) else "deterministic"
        if isinstance(error, WorkflowFailed):
            kind = error.failure_class or kind
            diamond = any(workflow.stages[name].kind == "conditional" for name in stage.targets)
            decides = stage.conditions or diamond or workflow.retry_target(stage)
            if error.no_server and not decides and stage.on_failure != "succeed":
                raise error
        return {"outcome": "failed", CHILD_FAILURE: [_forks.reason_of(error), kind]}

    async def leave(self, /, **values: Any) -> Any:
        *frames, frame = values[FRAMES]
        if problem := values[CHILD_FAILURE]:
            outcome = failed(*problem)
        else:
            outcome = Outcome(updates=kept(frame["updates"]))
        return self._finish(Scope(values, frames), outcome, {}) | {CHILD_FAILURE: None}

    def _enter(self, scope: Scope) -> dict[str, Any]:
        return _routing.enter(self.workflow, self.stage, scope)

    def _finish(self, scope: Scope, outcome: Outcome, counted: Mapping[str, Any]) -> Any:
        outcome.updates |= counted
        end = _routing.Conclusion(self.workflow, self.stage, scope, outcome)
        output = scope.output(end.updates)
        if not self.chooses:
            return output
        if end.target is None:
            return output | {"choice": f"{scope.fork}.join"}
        return output | {"choice": self.workflow.entry(end.target)}
