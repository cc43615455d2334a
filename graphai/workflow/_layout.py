"""The faults and facts that show in a workflow's whole shape: joins, arms and reach."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from .._plan.topology import components, reachable
from ..errors import listing
from ._errors import Notes
from ._joins import MAX_FORK_DEPTH, distances, joins_of
from ._spec import Stage, Workflow

_FEW_TARGETS = 8
"""Up to this many of the goal gates' retry targets get an edge from each way to the exit."""

Position = tuple[str, tuple[str, ...]]
"""A node, and the forks that are open there."""


def lay_out(workflow: Workflow, notes: Notes, release: str = "") -> None:
    """`release` names an earlier one, to lay the file out as the runs that it stored have it.

    Up to 0.2.0 there was no detour. In 0.1.0, an edge for a fork's failure started an arm, and an
    edge back into an arm could move the join.
    """
    stages, former = workflow.stages, release == "0.1.0"
    if not release and len(workflow.gate_targets) > _FEW_TARGETS:
        workflow.detour = f"{workflow.exit}.leave"
    forks = [stage for stage in stages.values() if stage.kind == "parallel"]
    for fork in forks:
        edges = {e.target: e for e in reversed(fork.edges) if former or not e.for_failure}
        fork.heads = {name: edges[name] for name in fork.targets if name in edges}
    for fork, join in zip(forks, joins_of(workflow, forks, former), strict=True):
        _check_heads(workflow, fork, notes)
        if not join:
            raise fork.place.error(
                f"The arms of {fork.id!r} never meet. Lead {listing(fork.heads)} to one node with "
                "shape=tripleoctagon."
            )
        fork.join = join
        fork.arms = _arms_of(workflow, fork)
        _check_arms(workflow, fork, notes)
    reached = {name for name, _ in positions(workflow)}
    if workflow.exit not in reached:
        raise stages[workflow.exit].place.error(
            f"No edges lead from {workflow.start!r} to {workflow.exit!r}, so no run could finish."
        )
    for name in stages:
        if name not in reached:
            notes.add(stages[name].place, f"Nothing leads to {name!r}, so it never runs.")
    workflow.reached = [name for name in stages if name in reached]
    before = defaultdict(list)
    for stage in stages.values():
        for target in [stage.join] if stage.join else stage.targets or [workflow.exit]:
            before[target].append(stage.id)
    workflow.distance = distances([workflow.exit], before.__getitem__)
    if workflow.gates:
        _note_gates(workflow, notes)


def laid_out(workflow: Workflow, release: str) -> Workflow:
    """A copy of `workflow` and its children, as an earlier release had them."""
    stages = {
        name: replace(stage, child=stage.child and laid_out(stage.child, release))
        for name, stage in workflow.stages.items()
    }
    former = replace(workflow, stages=stages, gate_retries={}, detour="")
    lay_out(former, Notes(), release)
    return former


def _note_gates(workflow: Workflow, notes: Notes) -> None:
    onward = {
        name: stage.targets + stage.retry_targets + workflow.retry_targets
        for name, stage in workflow.stages.items()
    }
    loop = {name: members[0] for members in components(onward) for name in members}
    for gate in workflow.gates:
        target = workflow.retry_target(gate)
        if target and loop[target] == loop[gate.id]:
            workflow.gate_retries[gate.id] = target
            continue
        # Going round without passing the gate would never end.
        cause = (
            f"retries at {target!r}, which never leads back" if target else "has no retry_target"
        )
        notes.add(gate.place, f"The goal gate {gate.id!r} {cause}, so its failure fails the run.")


def ways_on(workflow: Workflow, stage: Stage, fork: Stage | None) -> list[str | None]:
    """Every node that may follow `stage`, in an arm of `fork` or in none. None ends the arm."""
    if stage.id == workflow.exit:
        return [each for each in workflow.gate_targets if workflow.detour and each != stage.id]
    targets = [*stage.targets] or [workflow.exit]
    if stage.join:
        targets = [stage.join, *(edge.target for edge in stage.edges if edge.condition)]
    stuck = not stage.edges or stage.on_failure == "exit" or stage.kind in ("human", "parallel")
    if stuck and (target := workflow.retry_target(stage)):
        targets.append(target)
    if fork is not None:
        return list(dict.fromkeys(each if each in fork.arms else None for each in targets))
    if workflow.exit in targets and not workflow.detour:
        targets += workflow.gate_targets
    return list(dict.fromkeys(targets))


def positions(workflow: Workflow) -> list[Position]:
    """Everywhere that a path can be."""
    stages = workflow.stages

    def onward(position: Position) -> Iterator[Position]:
        name, forks = position
        stage = stages[name]
        if stage.join:
            if len(forks) == MAX_FORK_DEPTH or name in forks:
                raise stage.place.error(
                    f"Forks may nest at most {MAX_FORK_DEPTH} deep, and never in their own arms."
                )
            if stage.for_each and any(stages[each].for_each for each in forks):
                raise stage.place.error(f"{name!r} is inside another for_each, which cannot nest.")
            yield from ((head, (*forks, name)) for head in stage.heads)
        ways = ways_on(workflow, stage, stages[forks[-1]] if forks else None)
        yield from ((way, forks) for way in ways if way is not None)

    start: Position = workflow.start, ()
    return list(reachable([start], onward))


def _check_heads(workflow: Workflow, fork: Stage, notes: Notes) -> None:
    edges = list(fork.heads.values())
    if fork.for_each and len(edges) > 1:
        raise edges[1].place.error(f"{fork.id!r} has for_each, so it takes one edge out.")
    for edge in edges:
        if edge.condition:
            notes.add(edge.place, f"The arm to {edge.target!r} runs whatever its condition says.")
        head = workflow.stages[edge.target]
        if head is fork or head.kind in ("exit", "parallel.fan_in"):
            raise edge.place.error(f"The arm from {fork.id!r} to {head.id!r} has no node to run.")
        if fork.for_each and not (head.ask or head.python):
            raise edge.place.error(
                f"for_each needs an agent, prompt or Python node, and {head.id!r} is a "
                f"{head.kind} node."
            )


def _arms_of(workflow: Workflow, fork: Stage) -> set[str]:
    """The nodes on the way from the fork to its join."""
    stops, before = {fork.id, fork.join, workflow.exit}, defaultdict(list)

    def onward(name: str) -> list[str]:
        stage = workflow.stages[name]
        targets = [] if name in stops else stage.targets + stage.retry_targets
        for target in targets:
            before[target].append(name)
        return targets

    distances(fork.heads, onward)
    return set(reachable([fork.join], before.__getitem__)) - stops


def _check_arms(workflow: Workflow, fork: Stage, notes: Notes) -> None:
    for name in sorted(fork.arms):
        for edge in workflow.stages[name].edges:
            if edge.target not in fork.arms and edge.target != fork.join:
                notes.add(
                    edge.place,
                    f"An arm of {fork.id!r} cannot leave for {edge.target!r}, so this edge ends "
                    f"the arm at {fork.join!r}.",
                )
