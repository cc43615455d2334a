"""What there is to draw, read from a graph's wiring or from the plan that a subgraph keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._options import ForkOptions
from .._plan.plan import Plan, Planner, Settings
from .._plan.topology import reachable
from .._plan.vertices import Join, Map, Step, Vertex
from .._values.writes import Rules
from .._wiring import BranchSpec, JoinSpec, SelectSpec, Way, Wiring, destinations
from ..nodes import Node


@dataclass
class Outline:
    nodes: Mapping[str, Node[Any]]
    start: str | None
    ends: Sequence[str]
    ways: Mapping[str, Sequence[Way]]
    forks: Mapping[str, ForkOptions]
    branches: Mapping[str, Sequence[BranchSpec]]
    ignored: Mapping[str, Sequence[Way]] = field(default_factory=dict)  # Ways out of end nodes.

    def side_nodes(self) -> set[str]:
        """The nodes that only a branch leads to."""

        def following(name: str) -> list[str]:
            return [each for way in self.ways[name] for each in destinations(way)]

        main = set(reachable([] if self.start is None else [self.start], following))
        firsts = [spec.destination for specs in self.branches.values() for spec in specs]
        return set(reachable(firsts, following, main))


def of_wiring(wiring: Wiring) -> Outline:
    # No plan is made, since a miswired graph has none, and so the settings go unread.
    planner = Planner(wiring, Settings(Rules({}, frozenset(), False), None, None))
    return Outline(
        nodes=wiring.nodes,
        start=wiring.start_node.name if wiring.start_node else None,
        ends=list(wiring._ends),
        ways=planner.ways,
        forks={name: wiring._forks.get(name, node.fork) for name, node in wiring.nodes.items()},
        branches=wiring._branches,
        ignored={name: list(wiring._ways[name].values()) for name in wiring._ends},
    )


def of_plan(plan: Plan) -> Outline:
    steps: dict[str, Step] = {}
    for each in plan.family():
        for step in each.steps:
            if not step.selects:
                steps.setdefault(step.name, step)
    joins: dict[Join, JoinSpec] = {}

    def way(vertex: Vertex) -> Way:
        if isinstance(vertex, Map):
            return vertex.spec
        if isinstance(vertex, Join):
            sources = tuple(source.name for source in vertex.into)
            return joins.setdefault(
                vertex, JoinSpec(sources, vertex.name, vertex.need, vertex.fork)
            )
        if isinstance(vertex, Step) and vertex.selects:
            return SelectSpec(tuple(arm.name for arm in vertex.out), vertex.node, vertex.options)
        return vertex.name

    return Outline(
        nodes={name: step.node for name, step in steps.items()},
        start=plan.entry.name,
        ends=[name for name, step in steps.items() if step.is_end],
        ways={name: [way(vertex) for vertex in step.out] for name, step in steps.items()},
        forks={name: step.options for name, step in steps.items()},
        branches={name: [spec for spec, _ in step.branches] for name, step in steps.items()},
    )
