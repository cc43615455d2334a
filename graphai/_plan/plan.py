"""Turns wiring into vertices: one `Plan` for the main path, and one for each branch pipeline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .._options import DEFAULT_FORK
from .._signature import annotation
from .._values.schema import Schema, is_state_class
from .._values.writes import Rules
from .._wiring import JoinSpec, MapSpec, SelectSpec, Way, Wiring, destinations
from ..nodes import Node
from .nesting import Geometry, Kind, Nest
from .reach import Reach
from .topology import reachable
from .vertices import Choice, Join, Map, Step, Vertex


@dataclass(frozen=True)
class Settings:
    rules: Rules
    schema: Schema | None
    max_steps: int | None
    types: tuple[type, ...] = ()


class Plan:
    # Attributes that share a dict with a `cached_property` are slow to read.
    __slots__ = (
        "__dict__", "entry", "geometry", "main", "masks", "max_steps", "nest", "reach", "rules",
        "schema",
    )  # fmt: skip

    def __init__(self, planner: "Planner", vertices: list[Vertex], main: bool) -> None:
        self.vertices = vertices
        self.entry = vertices[0]
        self.steps = [vertex for vertex in vertices if isinstance(vertex, Step)]
        self.main = main
        self.rules = planner.settings.rules
        self.schema = planner.settings.schema
        self.types = planner.settings.types
        self.stored: Any = None  # What durable runs have worked out about it.
        self.max_steps = planner.settings.max_steps or len(planner.wiring.nodes) + 100
        self.reach = Reach(vertices)
        self.masks = self.reach.table(0)
        self.geometry = Geometry(self.reach)
        self.nest = Nest(self.geometry, None, self.entry, self.entry, Kind.STATIC)

    def family(self) -> Iterator["Plan"]:
        """This plan and every pipeline that it may start."""
        return reachable([self], lambda p: [plan for s in p.steps for _, plan in s.branches])

    def everything(self) -> Iterator["Plan"]:
        """The family, with those of all subgraphs."""

        def inside(plan: Plan) -> list[Plan]:
            nodes = [step.node for step in plan.steps]
            return [*plan.family(), *(node.subgraph.plan for node in nodes if node.subgraph)]

        return reachable([self], inside)

    @cached_property
    def _all_steps(self) -> list[Step]:
        return [step for plan in self.family() for step in plan.steps]

    @cached_property
    def named(self) -> frozenset[str]:
        """The keys that some node here takes by name."""
        keys: set[str] = set()
        for step in self._all_steps:
            keys.update(step.node.signature.parameters)
            if step.state_schema is not None:
                keys.update(step.state_schema.hints)
            if step.node.subgraph is not None:
                keys.update(step.node.subgraph.plan.named)
        return frozenset(keys)

    @cached_property
    def shows_upstream(self) -> bool:
        return "upstream" in self.named

    @cached_property
    def taken(self) -> frozenset[str] | None:
        """The keys that this plan needs its own copy of, or None for all."""
        keys = {*self.named, *self.rules.reducers}
        for step in self._all_steps:
            inner = step.node.subgraph and step.node.subgraph.plan
            if inner.taken is None if inner else step.node.signature.takes_all:
                return None
            keys.update(inner.taken if inner else ())
            if self.schema is not None and any(spec.condition for spec, _ in step.branches):
                keys.update(self.schema.hints)
        return frozenset(keys)

    @cached_property
    def read(self) -> list[str] | None:
        """`taken`, with the lists that maps go over."""
        keys = {v.spec.over for plan in self.family() for v in plan.vertices if isinstance(v, Map)}
        for step in self._all_steps:
            if step.node.subgraph is not None:
                keys.update(step.node.subgraph.plan.read or ())
        return None if self.taken is None else sorted(keys | self.taken)

    @cached_property
    def detaches(self) -> bool:
        return any(
            any(not spec.wait for spec, _ in step.branches)
            or (step.node.subgraph is not None and step.node.subgraph.plan.detaches)
            for step in self._all_steps
        )


class Planner:
    def __init__(self, wiring: Wiring, settings: Settings) -> None:
        self.wiring = wiring
        self.settings = settings
        self.ways = {
            name: [] if name in wiring._ends else list(ways.values())
            for name, ways in wiring._ways.items()
        }
        self._allow_routers()
        self._schemas: dict[Any, Schema] = {}

    def plan(self, start: str) -> Plan:
        main = self._plan(start, main=True)
        pipelines: dict[str, Plan] = {}
        plans = [main]
        for plan in plans:
            for step in plan.steps:
                for spec in self.wiring._branches.get(step.name, ()):
                    if spec.destination not in pipelines:
                        pipelines[spec.destination] = self._plan(spec.destination, main=False)
                        plans.append(pipelines[spec.destination])
                    step.branches.append((spec, pipelines[spec.destination]))
                    step.bare = False
        return main

    def _following(self, name: str) -> list[str]:
        return [each for way in self.ways[name] for each in destinations(way)]

    def _allow_routers(self) -> None:
        """Gives main-path routers the edges that go without saying."""
        wiring = self.wiring
        if wiring.start_node is None:
            return
        side = [spec.destination for specs in wiring._branches.values() for spec in specs]
        entered = {wiring.start_node.name, *side}
        entered.update(each for name in wiring.nodes for each in self._following(name))
        loose = [name for name in wiring.nodes if name not in entered]
        routers = []
        # The search is lazy, so it follows the edges that are added on the way.
        for name in reachable([wiring.start_node.name], self._following):
            if wiring.nodes[name].is_router and name not in wiring._ends:
                routers.append(name)
                self.ways[name] = self.ways[name] or list(dict.fromkeys([*loose, *wiring._ends]))
        leading: dict[str, list[str]] = {name: [] for name in wiring.nodes}
        for name in wiring.nodes if routers else ():
            for each in self._following(name):
                leading[each].append(name)
        can_end = set(reachable(wiring._ends, leading.__getitem__))
        for name in routers:
            if name not in can_end:
                self.ways[name] += wiring._ends

    def _plan(self, entry: str, main: bool) -> Plan:
        made: dict[Any, Vertex] = {}
        unwired: list[tuple[Vertex, Sequence[Way]]] = []

        def vertex(source: str, way: Way) -> Vertex:
            key = way if isinstance(way, str | JoinSpec) else (source, way)
            if key not in made:
                made[key] = self._vertex(source, way)
                made[key].id = len(unwired)
                onward = self.ways[way] if isinstance(way, str) else destinations(way)
                unwired.append((made[key], onward))
            return made[key]

        vertex(entry, entry)
        for source, ways in unwired:
            source.out = [vertex(source.name, way) for way in ways]
            for way, target in zip(ways, source.out, strict=True):
                target.into.append(source)
                if isinstance(source, Step):
                    source.choices.setdefault(destinations(way)[0], target)
            if isinstance(source, Step):
                arms: list[Choice] = [(way, None) for way in source.out]
                source.onward = arms if len(arms) > 1 else next(iter(source.out), None)
                source.on_side = not main
                source.trusting = main and not (
                    source.is_router or source.selects or source.schema or source.node.subgraph
                )
        claimed = {each.fork for each in made.values() if isinstance(each, Join)}
        for each in made.values():
            each.claimed = each.name in claimed and (each.is_router or isinstance(each, Map))
        return Plan(self, list(made.values()), main)

    def _vertex(self, source: str, way: Way) -> Vertex:
        if isinstance(way, JoinSpec):
            return Join(way.destination, way)
        if isinstance(way, MapSpec):
            return Map(source, way)
        schema = self.settings.schema
        if isinstance(way, SelectSpec):
            step = Step(way.select, way.options, schema)
            step.selects = True
        else:
            node = self.wiring.nodes[way]
            step = Step(node, node.fork.with_(self.wiring._forks.get(way, DEFAULT_FORK)), schema)
            step.is_end = way in self.wiring._ends
        node = step.node
        step.ordinary = not (step.is_router or step.is_end)
        if schema is not None and "state" in node.signature.injected:
            step.state_schema = self._state_schema(node, schema)
            step.takes = step.takes and dict.fromkeys(step.state_schema.hints, False) | step.takes
        extras = node.retry, node.timeout, node.fallback, node.limit, node.subgraph
        step.bare = (
            node.is_async
            and not (node.signature.injected or node.signature.takes_all or node.stream)
            and all(extra is None for extra in extras)
        )
        return step

    def _state_schema(self, node: Node[Any], schema: Schema) -> Schema:
        cls = annotation(node.fn, node.signature.parameters["state"])
        if cls is schema.cls or not is_state_class(cls):
            return schema
        if cls not in self._schemas:
            self._schemas[cls] = Schema(cls)
        return self._schemas[cls]
