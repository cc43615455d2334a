"""Opening a fork's arms, and reporting how they ended."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from .._plan.nesting import Kind, Nest
from .._plan.vertices import Join, Map, Step, Vertex
from .._records import ArmResult, Send
from .._values.isolation import SCALARS, isolate
from .._values.layers import Values
from .._values.outputs import output_of, unwrapped
from .._values.schema import fields_of
from .._values.writes import ABSENT, Rules
from ..errors import GraphError, listing, suggestion
from .joins import writes_of
from .tree import Fork, Path, is_direct, new_path


def items_of(vertex: Map, values: Values) -> Sequence[Any]:
    key = vertex.spec.over
    items = values.peek(key)
    if items is ABSENT:
        known = values.visible()
        raise GraphError(
            f"The map at {vertex.name!r} goes over {key!r}, which has no value."
            f"{suggestion(key, known)} Keys here: {listing(known)}."
        )
    if not isinstance(items, Sequence) or isinstance(items, (str, bytes, bytearray)):
        raise GraphError(
            f"The map at {vertex.name!r} needs a list under {key!r}, but that is a "
            f"{type(items).__name__}."
        )
    return items


def leaves_at_once(path: Path, vertex: Vertex, choice: Any) -> bool:
    """Whether a router's only choice is the way out of its loop, which needs no fork."""
    if not vertex.is_router or choice[1] is not None:
        return False
    return path.nest.arm(vertex, choice[0], Kind.CHOICE).left_at(choice[0])


def in_common(vertex: Map, path: Path) -> tuple[Rules, Nest, str]:
    """What all the arms of a map have: their rules, their nest and their item's name."""
    over, item = vertex.spec.over, vertex.spec.item
    nest = path.nest.arm(vertex, vertex.out[0], Kind.ITEM)
    return path.values.rules.mapping(over, item), nest, item


def unopened(fork: Fork) -> dict[int, int]:
    """How many of the arms that are still to open will start under each mask."""
    vertex = fork.vertex
    if type(vertex) is Step and fork.ways is vertex.onward and not (fork.opened or fork.returning):
        if vertex.opening is None:
            vertex.opening = _count(fork)
        return vertex.opening
    if type(vertex) is Map:
        left = fork.width - fork.opened
        return {fork.reach[vertex.out[0].id]: left} if left else {}
    return _count(fork)


def _count(fork: Fork) -> dict[int, int]:
    counts: dict[int, int] = {}
    for way, _ in fork.ways[fork.opened :]:
        mask = fork.reach[way.id]
        counts[mask] = counts.get(mask, 0) + 1
    return counts


def open_arm(fork: Fork) -> Path:
    """Makes the next arm, which is already counted under its first vertex's mask."""
    parent, index = fork.parent, fork.opened
    fork.opened = index + 1
    base = parent.values
    if fork.alike is not None:
        rules, nest, name = fork.alike
        item = fork.ways[index]
        values = Values(rules, base, {name: item, "index": index})
        if type(item) in SCALARS:  # With nothing to copy, there is nothing to put off.
            values[name] = item
        return new_path(values, nest, fork.reach, nest.first, fork, index)
    first, send = fork.ways[index]
    if send is None:
        values = Values(base.rules, base)
    else:
        values = Values(base.rules, base, fields_of(send.payload) or {}, sealed=True)
    nest = parent.nest
    if fork.dynamic:
        nest = nest.arm(fork.vertex, first, _kind(fork, first, send))
    return new_path(values, nest, fork.reach, first, fork, index)


def _kind(fork: Fork, first: Vertex, send: Send | None) -> Kind:
    if send is not None:
        return Kind.ITEM
    fork.repeated = fork.repeated or Counter(way for way, _ in fork.ways)
    return Kind.REPEATED if fork.repeated[first] > 1 else Kind.CHOICE


def _item_and_label(arm: Path) -> tuple[Any, str]:
    index, item = arm.place[-1], None
    if arm.fork is not None and arm.first is not None:
        item = arm.fork.ways[index]
        if not isinstance(arm.fork.vertex, Map):
            send = item[1]
            item = send and send.payload
            if send and send.label is not None:
                return item, send.label
    for key in ("name", "label"):
        label = item.get(key) if isinstance(item, Mapping) else getattr(item, key, None)
        if label is not None and not callable(label):
            return item, str(label)
    return item, str(index)


def whereabouts(path: Path) -> str:
    """Which item `path` is working on, for a message. An index gives no value away."""
    items = [each for each in path.lineage() if each.fork and each.fork.dynamic and each.first]
    return "".join(f", in arm {each.place[-1]}" for each in items[:1])


def result_of(arm: Path, output: dict[str, Any], ending: Path) -> ArmResult:
    first = arm.first
    while first is not None and isinstance(first, Map):
        first = first.out[0]
    name = (ending.previous or "") if first is None or type(first) is Join else first.name
    item, label = _item_and_label(arm)
    return ArmResult(name, arm.place[-1], isolate(item), label, ending.status, output, ending.error)


def arm_results(path: Path) -> list[ArmResult]:
    """The `arms` of the step that `path` is at."""
    if path.arrivals is None:
        return []
    if not path.arrivals:  # It passed straight through.
        output = isolate(unwrapped(path.output))
        return [ArmResult(path.previous or "", 0, None, "0", "succeeded", output, None)]
    fork, arrivals = path.arrivals
    groups: dict[Path, tuple[Values, list[Path]]] = {}
    for arrival in arrivals:
        arm, base = _reported_as(arrival, fork)
        if not is_direct(arm):
            groups.setdefault(arm, (base, []))[1].append(arrival)
    results = []
    for arm, (base, paths) in groups.items():
        succeeded = [each for each in paths if each.status == "succeeded"]
        output = isolate(output_of(writes_of(succeeded, base), base.rules))
        results.append(result_of(arm, output, (succeeded or paths)[0]))
    return results


def _reported_as(arrival: Path, fork: Fork) -> tuple[Path, Values]:
    """The arm that `arrival` stands for, and the values that its output is counted from.

    That is the innermost dynamic arm: an item that forks is still one arm. An arm that has left
    its router's loop only carries on the path that the router was on.
    """
    arm, base = arrival, None
    for path in arrival.lineage():
        own = path.fork
        if own is None:
            break
        if own.dynamic and path.first is not None:
            if not path.nest.left_at(arrival.at):
                return path, own.parent.values
            if path is not arm:
                base = path.values if base is None else base
            elif own is not fork:
                arm = own.parent
        if own is fork:
            break
    return arm, fork.parent.values if base is None else base
