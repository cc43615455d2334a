"""Wiring faults, worded once for `compile` and for the run that meets them."""

from collections.abc import Iterator
from itertools import chain

from .._wiring import Wiring
from ..errors import listing
from .nesting import Kind, Nest
from .plan import Plan
from .topology import backward, forward, reachable
from .vertices import Join, Map, Step, Vertex

NO_START = "The graph has no start node. Mark one with @node(start=True) or set_start_node."
NO_END = "The graph has no end node. Mark one with @node(end=True) or set_end_node."


def dead_end(name: str) -> str:
    return (
        f"Node {name!r} is a dead end: it has no way out and is not an end node. Add an edge or a "
        "join, mark it end=True, or attach it with add_branch if it is a side effect."
    )


def ungathered(fork: Vertex) -> str:
    return (
        f"No join gathers the arms that {fork.name!r} opens, so an end node would run once for "
        f"each. Close them with add_join; if a join is meant to, give it fork={fork.name!r}."
    )


def nothing_to_gather(join: Join, earlier: Join) -> str:
    return (
        f"The join into {join.name!r} has nothing to gather, because the join into "
        f"{earlier.name!r} has closed the map or Sends before it. Give fork= to the one that "
        "should close them, and use add_edge where nothing needs joining."
    )


def too_few(join: Join, possible: int) -> str:
    return (
        f"The join into {join.name!r} has need={join.need}, but only {possible} "
        f"arm{'' if possible == 1 else 's'} can arrive."
    )


def no_way_on(fork: Vertex, gatherers: list[Join]) -> str | None:
    """Why `fork` cannot go straight to its join when it has no arms, if it cannot."""
    empty = f"{fork.name!r} has no arms to run: its list is empty,"
    if not gatherers:
        return f"{empty} and no join gathers it. Add one with add_join, or choose a node."
    if len(gatherers) > 1:
        return (
            f"{empty} and the joins into {listing(join.name for join in gatherers)} might each "
            f"gather it. Give fork={fork.name!r} to the one that does."
        )
    onward = reachable(gatherers[0].out, lambda v: [] if v.is_router else forward(v))
    if fork.is_router and fork in onward:
        return f"{empty} and its join leads straight back to it. Choose a node that ends the loop."
    return None


def fatal(main: Plan) -> Iterator[str]:
    """The faults that stop a run before its first node."""
    for vertex in main.vertices:
        if isinstance(vertex, Map) and not _can_close(main, vertex):
            yield ungathered(vertex)
    for plan in main.family():
        for step in plan.steps:
            if step.is_router and len(step.choices) < len(step.out):
                yield from _unchoosable(step)
    joins = [join for plan in main.family() for join in plan.reach.joins]
    claimed = {v.name for plan in main.family() for v in plan.vertices if v.claimed}
    for join in joins:
        if join.fork is not None and join.fork not in claimed:
            yield (
                f"The join into {join.name!r} has fork={join.fork!r}, which opens no dynamic fork "
                "on the way there. Name a map's source or a router."
            )
    if _joins_in_vain(main, blamed=main.reach.end):
        yield from _joins_in_vain(main)
    # Two arms can arrive through one source only after a dynamic fork, or meeting without a join.
    merges = (v for v in main.vertices if len(v.into) > 1 and not isinstance(v, Join))
    forks = (v for v in main.vertices if v.is_router or isinstance(v, Map))
    repeated = set(reachable([*merges, *forks], forward)) if main.reach.needy else set()
    for join in main.reach.needy:
        if repeated.isdisjoint(join.into) and (join.need or 0) > len(join.into):
            yield too_few(join, len(join.into))


def _unchoosable(router: Step) -> Iterator[str]:
    """A router chooses by name, so only the first of its ways to a node can be taken."""
    for way in router.out:
        name = way.out[0].name if isinstance(way, Map) else way.name
        first = router.choices[name]
        if first is not way and Map in (type(first), type(way)):
            yield (
                f"Router {router.name!r} has a map and another way to {name!r}, and a choice "
                "cannot tell them apart. Keep one, or put a node of its own before each."
            )


def _can_close(plan: Plan, vertex: Map) -> bool:
    # A join with fork= also gathers the forks inside the one it names.
    outer = (v for v in reachable(vertex.into, backward) if v.claimed)
    nests = chain([plan.nest], (plan.nest.arm(v, v.out[0], Kind.ITEM) for v in outer))
    return any(nest.arm(vertex, vertex.out[0], Kind.ITEM).is_gathered() for nest in nests)


def _joins_in_vain(plan: Plan, blamed: Join | None = None) -> list[str]:
    """Follows the paths that every run takes, which is as far as the first choice.

    Each is followed once for each join that may have closed a map on it, or with `blamed` standing
    for all of those, just once.
    """
    Place = tuple[Vertex, Nest, Join | None]
    found: dict[str, None] = {}

    def onward(place: Place) -> list[Place]:
        vertex, nest, closer = place
        if isinstance(vertex, Step) and (vertex.is_router or vertex.selects):
            return []
        if isinstance(vertex, Join):
            if closer is not None and closer is not vertex and nest.in_vain(vertex):
                found[nothing_to_gather(vertex, closer)] = None
            if nest.after[vertex] is not nest:
                nest, closer = nest.after[vertex], blamed or vertex
        return [(way, inner, closer) for way, inner in nest.onward(vertex, 0)]

    if any(isinstance(vertex, Map) for vertex in plan.vertices):
        start: Place = plan.entry, plan.nest, None
        for _ in reachable([start], onward):
            pass
    return list(found)


def _doubled(step: Step) -> Iterator[str]:
    """A plain edge to where a map or `select=` leads is more likely a slip than a wish."""
    ways = set(step.out)
    for way in step.out:
        if isinstance(way, Map) or (isinstance(way, Step) and way.selects):
            for target in way.out:
                if target in ways:
                    yield (
                        f"Node {step.name!r} reaches {target.name!r} by a plain edge as well as by "
                        "a map or select=, so it would run an extra time. Remove the edge."
                    )


def advisory(wiring: Wiring, main: Plan | None, strict: bool) -> Iterator[str]:
    """The faults that only `compile` looks for."""
    if not wiring.end_nodes:
        yield NO_END
    if main is None:
        return
    reached = {step.name for plan in main.family() for step in plan.steps}
    for name in wiring.nodes:
        if name not in reached:
            yield f"Node {name!r} is unreachable. Add an edge or a branch to it, or remove it."
    for step in main.steps:
        if not step.out and not step.is_end:
            yield dead_end(step.name)
        yield from _doubled(step)
    looping = [s.name for plan in main.family() for s in plan.steps if s in plan.reach.looping]
    if strict and looping:
        yield f"There is a cycle through {listing(looping)}, which strict=True forbids."
