"""The builder half of `Graph`: it records what users wire, and refuses what is wrong at once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from ._options import DEFAULT_FORK, ForkOptions, MaxParallel, OnError
from ._signature import INJECTED, on_the_loop
from .errors import GraphCompileError, check_count, check_option, listing, suggestion
from .nodes import Node

Ref = Node[Any] | str
Refs = Ref | Iterable[Ref]


class Edge(NamedTuple):
    source: Node[Any]
    destination: Node[Any]


@dataclass(eq=False)
class JoinSpec:
    sources: tuple[str, ...]
    destination: str
    need: int | None
    fork: str | None


@dataclass(frozen=True)
class MapSpec:
    worker: str
    over: str
    item: str
    options: ForkOptions


@dataclass(frozen=True)
class SelectSpec:
    destinations: tuple[str, ...]
    select: Node[Any]
    options: ForkOptions


@dataclass(frozen=True)
class BranchSpec:
    destination: str
    condition: Callable[[dict[str, Any], Any], Any] | None
    wait: bool
    on: str


Way = str | JoinSpec | MapSpec | SelectSpec
"""A way out of a node. A name is a plain edge."""


def destinations(way: Way) -> tuple[str, ...]:
    match way:
        case str():
            return (way,)
        case JoinSpec():
            return (way.destination,)
        case MapSpec():
            return (way.worker,)
    return way.destinations


class Wiring:
    def __init__(self) -> None:
        self.nodes: dict[str, Node[Any]] = {}
        self.start_node: Node[Any] | None = None
        self._ends: dict[str, Node[Any]] = {}
        # Keyed so that a repeat is found at once, in the order of first mention.
        self._ways: dict[str, dict[Any, Way]] = {}
        self._pairs: dict[tuple[str, str], None] = {}
        self._joins: dict[tuple[frozenset[str], str], JoinSpec] = {}
        self._forks: dict[str, ForkOptions] = {}
        self._branches: dict[str, list[BranchSpec]] = {}
        self._plan: Any = None

    @property
    def end_nodes(self) -> list[Node[Any]]:
        return list(self._ends.values())

    @property
    def end_node(self) -> Node[Any] | None:
        """The first end node."""
        return next(iter(self._ends.values()), None)

    @property
    def edges(self) -> list[Edge]:
        """Each pair of nodes that an edge, join or map connects. Branches are not edges."""
        return [Edge(self.nodes[source], self.nodes[name]) for source, name in self._pairs]

    def add_node(self, node: Node[Any]) -> Self:
        self._name(node)
        return self

    def set_start_node(self, node: Ref) -> Self:
        """Makes `node` the start, in place of any other."""
        if isinstance(node, Node) and node.is_start:
            self.start_node = None
        self.start_node = self.nodes[self._name(node)]
        return self

    def set_end_node(self, node: Ref) -> Self:
        """Makes `node` an end, beside any others."""
        name = self._name(node)
        self._ends[name] = self.nodes[name]
        return self

    def add_edge(self, source: Ref, destination: Ref) -> Self:
        """Runs `destination` after `source`. A second way out of a plain node makes a fork."""
        source, name = self._name(source), self._name(destination)
        self._connect(source, name, self._ways[source].get(name, name))
        return self

    def add_router(self, sources: Refs, router: Ref, destinations: Refs) -> Self:
        """Adds an edge from each source to `router`, and from it to each destination."""
        sources, name = self._names(sources), self._name(router)
        if not self.nodes[name].is_router:
            raise GraphCompileError(f"Node {name!r} is not a router. Decorate it with @router.")
        for source in sources:
            self.add_edge(source, name)
        return self.add_parallel(name, destinations)

    def add_parallel(
        self,
        source: Ref,
        destinations: Refs,
        select: Callable[..., Any] | None = None,
        *,
        max_parallel: MaxParallel = ...,
        on_error: OnError = "raise",
    ) -> Self:
        """Forks. `select` takes parameters as a node does, and returns the names to run."""
        name, arms = self._name(source), self._names(destinations)
        options = ForkOptions(max_parallel, on_error).checked(name)
        if select is not None:
            if self.nodes[name].is_router:
                raise GraphCompileError(f"Router {name!r} makes its own choices. Remove select=.")
            spec = SelectSpec(arms, Node(on_the_loop(select), name=f"{name}.select"), options)
            self._connect(name, (arms, select), spec)
            return self
        if options != DEFAULT_FORK and self._forks.setdefault(name, options) != options:
            raise GraphCompileError(f"The fork at {name!r} already has other options.")
        for arm in arms:
            self.add_edge(name, arm)
        return self

    def add_map(
        self,
        source: Ref,
        worker: Ref,
        over: str,
        item: str = "item",
        *,
        max_parallel: MaxParallel = ...,
        on_error: OnError = "raise",
    ) -> Self:
        """Forks one arm for each element of the list under `over`. A join must gather them."""
        name = self._name(source)
        if item in (*INJECTED, "index"):
            raise GraphCompileError(f"The map at {name!r} cannot call its item {item!r}.")
        options = ForkOptions(max_parallel, on_error).checked(name)
        spec = MapSpec(self._name(worker), over, item, options)
        self._connect(name, (spec.worker, over, item), spec)
        return self

    def add_join(
        self, sources: Refs, destination: Ref, need: int | None = None, fork: Ref | None = None
    ) -> Self:
        """Runs `destination` once, when whatever can still reach it through `sources` has.

        With `need`, it runs once that many arms have arrived. `fork` names the map or router whose
        arms it gathers, where the wiring leaves a doubt.
        """
        names, name = self._names(sources), self._name(destination)
        if not names:
            raise GraphCompileError(f"The join into {name!r} has no sources.")
        if need is not None:
            check_count(f"need of the join into {name!r}", need)
        spec = JoinSpec(names, name, need, None if fork is None else self._name(fork))
        known = self._joins.get((frozenset(names), name))
        if known is not None:
            if (known.need, known.fork) != (spec.need, spec.fork):
                raise GraphCompileError(f"The join into {name!r} already has other options.")
            return self
        self._joins[frozenset(names), name] = spec
        for source in names:
            # The join takes the place of a plain edge, but not of another join.
            taken = isinstance(self._ways[source].get(name), JoinSpec)
            self._connect(source, spec if taken else name, spec)
        return self

    def add_branch(
        self,
        source: Ref,
        destination: Ref,
        *,
        condition: Callable[[dict[str, Any], Any], Any] | None = None,
        wait: bool = True,
        on: Literal["success", "error", "always"] = "success",
    ) -> Self:
        """Starts a side pipeline at `destination` each time `source` finishes.

        Nothing it returns reaches the main path, and its failure is recorded in `branch_errors`.
        """
        name = self._name(source)
        check_option(f"on= of the branch from {name!r}", on, ("success", "error", "always"))
        if condition is not None and not callable(condition):
            raise GraphCompileError(
                f"condition= of the branch from {name!r} must be a function of output and state."
            )
        spec = BranchSpec(self._name(destination), condition, wait, on)
        if spec not in self._branches.setdefault(name, []):
            self._branches[name].append(spec)
        return self

    def _connect(self, source: str, key: Any, way: Way) -> None:
        self._ways[source][key] = way
        self._pairs.update({(source, name): None for name in destinations(way)})

    def _names(self, refs: Refs) -> tuple[str, ...]:
        several = refs if isinstance(refs, Iterable) and not isinstance(refs, str) else [refs]
        return tuple(dict.fromkeys(map(self._name, several)))

    def _name(self, ref: Ref) -> str:
        """Adds a node on first mention. Every builder comes through here."""
        self._plan = None
        if isinstance(ref, str):
            if ref not in self.nodes:
                raise GraphCompileError(
                    f"The graph has no node {ref!r}.{suggestion(ref, self.nodes)} Add it with "
                    f"add_node, or pass the node itself. Nodes so far: {listing(self.nodes)}."
                )
            return ref
        if not isinstance(ref, Node):
            raise GraphCompileError(
                f"{getattr(ref, '__name__', ref)!r} is not a node. Decorate it with @node."
            )
        known = self.nodes.get(ref.name)
        if known is None:
            self._add(ref)
        elif known is not ref and not known.same_as(ref):
            raise GraphCompileError(
                f"Two nodes are called {ref.name!r}. Rename one with @node(name=...)."
            )
        return ref.name

    def _add(self, node: Node[Any]) -> None:
        if node.is_start:
            if self.start_node is not None:
                raise GraphCompileError(
                    f"Both {self.start_node.name!r} and {node.name!r} are start nodes. Keep "
                    "start=True on one, and fork from it with add_parallel to run both."
                )
            self.start_node = node
        if node.is_end:
            self._ends[node.name] = node
        self.nodes[node.name] = node
        self._ways[node.name] = {}
