"""Shadows: what a value held before a call, to tell afterwards what the call changed in place.

Python does not report such a change, so finding one takes a look at every part. Parts are compared
by identity, since `==` misses a 1 that became True, a key that moved and an item swapped for its
copy. To do that at the speed of C, a shadow keeps live views of every container below it in one
flat list, beside another of all that they held. A shadow never changes once it is made.
"""

from collections.abc import Iterator, Mapping
from itertools import chain, count, islice
from operator import is_
from typing import Any

from .._values.isolation import SCALARS
from .parts import Place, Step, attributes, contents, holds_others, leads, refill, step_to

Changes = list[tuple[Place, "Shadow"]]
"""The shadows whose source no longer holds the same parts, each before those inside it."""

_END = object()


class Shadow:
    """`parts` is a shallow copy of `source`, and `children` has the shadows of its containers."""

    __slots__ = (
        "_index", "children", "held", "inside", "looped", "own", "parts", "sizes", "source",
        "views",
    )  # fmt: skip

    def __init__(self, source: Any, parts: Any = None) -> None:
        self.source = source
        self.parts: Any = parts
        if type(source) is dict:
            self.own: tuple[Any, ...] = (source, source.values())
        else:
            self.own = (source if isinstance(source, list | tuple | set) else _Attributes(source),)
        if parts is None:
            self.parts = contents(source)
        self.children: dict[Step, Shadow] = {}
        self.inside: dict[int, Step] = {}  # The step towards each container below it, by its id.
        self.views: list[Any] = []
        self.sizes: list[int] = []
        self.held: list[Any] = []
        self.looped = False  # Whether it leads back to a container above it, and so needs that one.
        self._index: dict[int, Step] | None = None

    def adopt(self, step: Step, child: "Shadow") -> None:
        self.children[step] = child
        self.looped |= child.looped
        self.views += child.own
        self.held += child.parts
        if type(child.parts) is dict:
            self.held += child.parts.values()
        if type(child.own[0]) is _Attributes:
            self.held.append(_END)
            self.sizes.append(0)
        else:
            self.sizes += [len(child.parts)] * len(child.own)
        if child.children:
            self.inside.update(dict.fromkeys(child.inside, step))
            self.views += child.views
            self.sizes += child.sizes
            self.held += child.held
        self.inside[id(child.source)] = step

    def inherit(self, earlier: "Shadow") -> None:
        self.children, self.views = earlier.children.copy(), earlier.views.copy()
        self.sizes, self.held = earlier.sizes.copy(), earlier.held.copy()
        self.inside = earlier.inside.copy()

    def same_parts(self) -> bool:
        now = attributes(self.source) if type(self.own[0]) is _Attributes else self.source
        return len(now) == len(self.parts) and leads(self.parts, now)

    def same_below(self) -> bool:
        views = self.views
        return not views or (
            list(map(len, views)) == self.sizes
            and all(map(is_, chain.from_iterable(views), self.held))
        )

    def step_of(self, value: Any) -> Step | None:
        """The step to `value`, if it is one of the parts."""
        # A history of dicts or models needs no index to tell what is in it.
        if len(self.children) == len(self.parts):
            step = self.inside.get(id(value))
            if step is None or self.children[step].source is value:
                return step
        if self._index is None:
            parts, steps = self.parts, count()
            if type(parts) is dict:
                parts, steps = parts.values(), map(step_to, steps, parts)  # type: ignore[assignment]
            self._index = dict(zip(map(id, parts), steps, strict=False))
        return self._index.get(id(value))

    def find(self, number: int) -> tuple[Place, "Shadow"]:
        """The steps to the container with the id `number`, and its shadow."""
        steps, found = [], self
        while id(found.source) != number:
            steps.append(found.inside[number])
            found = found.children[steps[-1]]
        return tuple(steps), found


class _Attributes:
    """A live view of an object. It has no cheap length, so it marks its end instead."""

    __slots__ = ("source",)

    def __init__(self, source: Any) -> None:
        self.source = source

    def __len__(self) -> int:
        return 0

    def __iter__(self) -> Iterator[Any]:
        found = attributes(self.source)
        return iter((*found, *found.values(), _END))


def shadow(
    value: Any, earlier: Any = None, trusted: bool = False, above: tuple[int, ...] = ()
) -> Any:
    """`earlier` is a shadow of something similar, from which all that still fits is reused.

    If it is `trusted`, its children are taken to fit without a look.
    """
    kind: type = type(value)
    if kind in SCALARS or not holds_others(kind):
        return value
    made, done = Shadow(value), 0
    parts, known = made.parts, {}
    if type(earlier) is Shadow and not earlier.looped:
        known = earlier.children
        if leads(earlier.parts, parts) and (trusted or earlier.same_below()):
            done = len(earlier.parts)
            if earlier.source is value and done == len(parts):
                return earlier
            made.inherit(earlier)
    keyed = type(parts) is dict
    rest = list(islice(parts.values(), done, None)) if keyed else parts[done:]
    if kind is set or SCALARS.issuperset(map(type, rest)):
        return made
    above = (*above, id(value))
    steps = map(step_to, count(done), islice(parts, done, None)) if keyed else count(done)
    for step, each in zip(steps, rest, strict=False):
        if id(each) in above:
            made.looped = True
        elif (child := shadow(each, known.get(step), trusted, above)) is not each:
            made.adopt(step, child)
    return made


def patched(old: Shadow, newer: Mapping[int, Shadow]) -> Shadow:
    """`old`, with the shadows in `newer` for the containers that have those ids."""
    if id(old.source) in newer:
        return newer[id(old.source)]
    if old.inside.keys().isdisjoint(newer.keys()):
        return old
    made = Shadow(old.source, old.parts)
    made.looped = old.looped
    for step, child in old.children.items():
        made.adopt(step, patched(child, newer))
    return made


def renewed(found: Changes) -> dict[int, Shadow]:
    """New shadows of what has changed, by id, made without another look at what has not."""
    newer: dict[int, Shadow] = {}
    for _, old in reversed(found):
        if id(old.source) not in newer:
            newer[id(old.source)] = shadow(old.source, patched(old, newer), trusted=True)
    return newer


def changes(before: Mapping[str, Any]) -> Changes:
    """`before` holds a shadow of each argument."""
    found: Changes = []
    for key, each in before.items():
        if type(each) is Shadow:
            found += _changed(each, (key,))
    return found


def _changed(before: Shadow, place: Place) -> Iterator[tuple[Place, Shadow]]:
    if not before.same_parts():
        yield place, before
    if not before.same_below():
        for step, child in before.children.items():
            yield from _changed(child, (*place, step))


def undo(found: Changes) -> None:
    for _, each in found:
        refill(each.source, each.parts)


def source_of(before: Any) -> Any:
    return before.source if type(before) is Shadow else before
