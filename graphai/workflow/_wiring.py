"""From a `Workflow` to a `Graph`."""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from .. import AllArmsFailedError, Graph, Node, NodeTimeoutError, Result, Retry, node, router
from .._signature import annotation
from ._errors import WorkflowError, WorkflowFailed
from ._forks import all_failed
from ._layout import laid_out, positions, ways_on
from ._needs import needs, taking
from ._scope import FRAMES, HISTORY, ITEM, ITEMS, VISITS, as_values
from ._spec import Stage, Workflow
from ._steps import Steps
from ._work import retry_of


class WorkflowGraph(Graph):
    """A graph like any other, which remembers its file for `preflight`."""

    def __init__(self, workflow: Workflow) -> None:
        stages = workflow.stages.values()
        super().__init__(
            max_steps=sys.maxsize,  # A file has visit limits instead.
            on_conflict="last",  # Arms differ only in keys that their join replaces.
            types=[WorkflowFailed, *(hint for stage in stages for hint in _hints(stage))],
            # No step changes a value in place, and each arm would copy these long ones.
            shared=[FRAMES, HISTORY, ITEMS, VISITS, "parallel.results"]
            + [key for stage in stages for key in _list_keys(stage)],
        )
        self.workflow = workflow
        ways = _ways(workflow)
        for name in workflow.reached:
            _add_stage(self, workflow.stages[name], ways[name])
        _connect(self, ways)
        self._loaded = self._copy()

    async def execute(self, input: Any, *args: Any, **options: Any) -> Result:
        if isinstance(input, Mapping):  # It may be another run's result, with its history.
            if odd := [key for key in input if not isinstance(key, str)]:
                raise WorkflowError(f"The input's keys must be text, and {odd[0]!r} is not.")
            input = as_values({k: v for k, v in input.items() if not k.startswith("internal.")})
        try:
            return await super().execute(input, *args, **options)
        except AllArmsFailedError as error:
            raise all_failed(error) from error

    def _as_of(self, release: str) -> Graph:
        with suppress(WorkflowError):  # That release did not load the file.
            if (former := laid_out(self.workflow, release)) != self.workflow:
                return Graph._as_of(self._rewired(WorkflowGraph(former)), release)
        return super()._as_of(release)

    def _rewired(self, wired: "WorkflowGraph") -> Graph:
        """A copy with the file's nodes and ways from `wired`, and all that was changed since."""
        graph, loaded = self._copy(), self._loaded
        graph.nodes = wired.nodes | _changes(loaded.nodes, self.nodes)
        graph._ways = {
            name: wired._ways.get(name, {})
            | _changes(loaded._ways.get(name, {}), self._ways.get(name, {}))
            for name in graph.nodes
        }
        return graph


def _changes(old: dict[Any, Any], new: dict[Any, Any]) -> dict[Any, Any]:
    return {key: value for key, value in new.items() if value != old.get(key)}


def _hints(stage: Stage) -> list[Any]:
    if (python := stage.python) is None:
        return []
    parameters = *python.signature.parameters.values(), python.signature.returns
    return [annotation(python.fn, each) for each in parameters]


def _list_keys(stage: Stage) -> list[str]:
    return [stage.for_each, stage.for_each.removeprefix("context.")] if stage.for_each else []


def _ways(workflow: Workflow) -> dict[str, list[str]]:
    """For each stage, the graph nodes that may follow its last one."""
    stages = workflow.stages
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for name, forks in positions(workflow):
        fork = stages[forks[-1]] if forks else None
        for way in ways_on(workflow, stages[name], fork):
            found[name][f"{forks[-1]}.join" if way is None else workflow.entry(way)] = None
            if way == workflow.exit and workflow.detour:
                found[name][workflow.detour] = None
    return {name: list(found[name]) for name in workflow.reached}


def _add_stage(graph: WorkflowGraph, stage: Stage, ways: list[str]) -> None:
    workflow, name = graph.workflow, stage.id
    steps = Steps(workflow, stage, chooses=len(ways) > 1)
    last: Callable[..., Any] = router if steps.chooses else node
    lean = partial(taking, needs(workflow, stage))
    if name == workflow.start:
        graph.add_node(last(lean(steps.start), name=name, start=True))
    elif name == workflow.exit:
        graph.add_node(node(lean(steps.exit), name=name, end=True))
        if workflow.detour:
            graph.add_node(router(lean(steps.detour), name=workflow.detour))
    elif stage.join:
        graph.add_node(
            node(steps.fork, name=name)
            if stage.for_each
            else router(lean(steps.fork), name=name, **_fork_options(workflow, stage))
        )
        graph.add_node(last(lean(steps.join), name=f"{name}.join"))
    elif stage.child:
        child = _child(workflow, stage, steps, ways)
        graph.add_edge(node(lean(steps.enter), name=workflow.entry(name)), child)
        graph.add_edge(child, last(lean(steps.leave), name=f"{name}.leave"))
    else:
        stateful = stage.python is not None and "state" in stage.python.signature.parameters
        work = steps.work_with_state if stateful else steps.work
        graph.add_node(last(lean(work), name=name, retry=retry_of(stage.backoff)))


def _fork_options(workflow: Workflow, fork: Stage) -> dict[str, Any]:
    # Where nothing can follow the failure of every arm, the fork raises, so a resume retries them.
    goes_on = fork.conditions or workflow.retry_target(fork) or fork.on_failure == "succeed"
    return {"max_parallel": fork.max_parallel, "on_error": "settle" if goes_on else "collect"}


def _child(workflow: Workflow, stage: Stage, steps: Steps, ways: list[str]) -> Node[Any]:
    assert stage.child is not None
    backoff = stage.backoff
    # Where a failure can only end the run, it is left to rise, so a resume retries its cause.
    stops = stage.on_failure == "exit" and not workflow.retry_target(stage)
    onward = stage.conditions or (not stops and set(ways) - {workflow.exit})
    caught = onward or stage.timeout or stage.on_failure == "succeed"
    return WorkflowGraph(stage.child).as_node(
        stage.id,
        timeout=stage.timeout or None,
        retry=Retry(backoff.attempts, backoff.delay, backoff.factor, on=NodeTimeoutError),
        fallback=steps.child_failed if caught else None,
    )


def _connect(graph: WorkflowGraph, ways: dict[str, list[str]]) -> None:
    stages = [graph.workflow.stages[name] for name in ways]
    arriving: dict[str, list[str]] = {f"{stage.id}.join": [] for stage in stages if stage.join}
    for stage in stages:
        leaves = stage.child or stage.id == graph.workflow.exit
        last = stage.id + (".join" if stage.join else ".leave" if leaves else "")
        for way in ways[stage.id]:
            if way in arriving:
                arriving[way].append(last)
            else:
                graph.add_edge(last, way)
    for fork in filter(lambda stage: stage.join, stages):
        for head in map(graph.workflow.entry, fork.heads):
            if fork.for_each:
                graph.add_map(fork.id, head, ITEMS, ITEM, **_fork_options(graph.workflow, fork))
            else:
                graph.add_edge(fork.id, head)
        graph.add_join(arriving[f"{fork.id}.join"], f"{fork.id}.join", fork=fork.id)
