"""Opening a fork's arms, and reporting how they ended."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from .._plan.nesting import Kind
from .._plan.vertices import Map
from .._records import ArmResult
from .._values.isolation import isolate
from .._values.layers import Values
from .._values.outputs import output_of
from .._values.schema import fields_of
from .._values.writes import ABSENT
from ..errors import GraphError, listing, suggestion
from .tree import Fork, Path, is_direct


def items_of(vertex: Map, values: Values) -> Sequence[Any]:
    key = vertex.spec.over
    items = values.peek(key)
    if items is ABSENT:
        known = values.visible()
        raise GraphError(
            f"The map at {vertex.name!r} goes over {key!r}, which has no value."
            f"{suggestion(key, known)} Keys here: {listing(known)}."
        )
    if not isinstance(items, Sequence) or isinstance(items, str | bytes | bytearray):
        raise GraphError(
            f"The map at {vertex.name!r} needs a list under {key!r}, but that is a "
            f"{type(items).__name__}."
        )
    return items


def unopened(fork: Fork) -> dict[int, int]:
    """How many of the arms that are still to open will start under each mask."""
    left = fork.width - fork.opened
    if type(fork.vertex) is Map:
        return {fork.reach[fork.vertex.out[0].id]: left} if left else {}
    counts: dict[int, int] = {}
    for way, _ in fork.ways[fork.opened :]:
        mask = fork.reach[way.id]
        counts[mask] = counts.get(mask, 0) + 1
    return counts


def open_arm(fork: Fork) -> Path:
    """Makes the next arm. It is already counted, under the mask of its first vertex."""
    parent, vertex, index = fork.parent, fork.vertex, fork.opened
    fork.opened += 1
    base, nest, item, label = parent.values, parent.nest, None, None
    if isinstance(vertex, Map):
        first, item, spec = vertex.out[0], fork.ways[index], vertex.spec
        values = Values(base.rules.sharing(spec.over), base, {spec.item: item, "index": index})
        nest = nest.arm(vertex, first, Kind.ITEM)
    else:
        first, send = fork.ways[index]
        if send is not None:
            item, label = send.payload, send.label
            values = Values(base.rules, base, fields_of(item) or {}, sealed=True)
            nest = nest.arm(vertex, first, Kind.ITEM)
        else:
            values = Values(base.rules, base)
            if fork.dynamic:
                fork.repeated = fork.repeated or Counter(way for way, _ in fork.ways)
                kind = Kind.REPEATED if fork.repeated[first] > 1 else Kind.CHOICE
                nest = nest.arm(vertex, first, kind)
    arm = Path(values, nest, fork.reach, fork, (*parent.place, parent.steps, index))
    arm.at = arm.first = first
    arm.item, arm.label, arm.mask = item, label, fork.reach[first.id]
    fork.members[arm] = None
    return arm


def label_of(arm: Path) -> str:
    if arm.label is not None:
        return arm.label
    for key in ("name", "label"):
        item = arm.item
        label = item.get(key) if isinstance(item, Mapping) else getattr(item, key, None)
        if label is not None and not callable(label):
            return str(label)
    return str(arm.place[-1])


def whereabouts(path: Path) -> str:
    """Which item `path` is working on, for a message. An index gives no value away."""
    items = [each for each in path.lineage() if each.fork and each.fork.dynamic and each.first]
    return "".join(f", in arm {each.place[-1]}" for each in items[:1])


def result_of(arm: Path, output: dict[str, Any], ending: Path) -> ArmResult:
    first = arm.first
    while first is not None and isinstance(first, Map):
        first = first.out[0]
    name = first.name if first else ending.previous or ""
    return ArmResult(
        name, arm.place[-1], arm.item, label_of(arm), ending.status, output, ending.error
    )


def arm_results(path: Path) -> list[ArmResult]:
    """The `arms` of the step that `path` is at."""
    if path.arrivals is None:
        return []
    if not path.arrivals:  # It passed straight through.
        return [ArmResult(path.previous or "", 0, None, "0", "succeeded", dict(path.output), None)]
    fork, arrivals = path.arrivals
    base = fork.parent.values
    groups: dict[Path, list[Path]] = {}
    for arrival in arrivals:
        arm = _reported_as(arrival, fork)
        if arm is not arrival or not is_direct(arrival):
            groups.setdefault(arm, []).append(arrival)
    results = []
    for arm, paths in groups.items():
        succeeded = [each for each in paths if each.status == "succeeded"]
        writes = [write for each in succeeded for write in each.values.route(base)]
        output = output_of(writes, base.rules)
        results.append(result_of(arm, output, (succeeded or paths)[0]))
    # Until the fork closes, other paths can see the same objects.
    if path is not fork.parent:
        for result in results:
            result.output.update(isolate(result.output))
    return results


def _reported_as(arrival: Path, fork: Fork) -> Path:
    """The innermost dynamic arm that holds `arrival`: an item that forks is still one arm."""
    for path in arrival.lineage():
        if path.fork is not None and path.fork.dynamic and path.first is not None:
            return path
        if path.fork is fork:
            break
    return arrival
