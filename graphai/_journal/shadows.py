"""Shadows: what a value held before a call, to tell afterwards what the call changed in place.

Python does not report such a change, so finding one takes a look at every part. Parts are compared
by identity, since `==` misses a 1 that became True, a key that moved and an item swapped for its
copy. To do that at the speed of C, a shadow keeps live views of every container below it in one
flat list, beside another of all that they held. A shadow never changes once it is made.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, count, islice
from operator import is_
from typing import Any

from .._values.isolation import SCALARS
from .parts import Place, Step, attributes, contents, holds_others, leads, refill, step_to

Changes = list[tuple[Place, "Shadow"]]
"""The shadows whose source no longer holds the same parts, each before those inside it."""

Recorded = Callable[[int], Any]
"""Gives by id the parts that a container must be shown with, whatever it holds now, or None."""

_END = object()
_NO_STEPS: dict[Any, Any] = {}
_NO_PARTS: list[Any] = []


class Shadow:
    """`parts` is a shallow copy of `source`, and `children` has the shadows of its containers."""

    # Most hold only scalars, and share these until `branch` gives them their own.
    children: dict[Step, "Shadow"] = _NO_STEPS
    inside: dict[int, Step] = _NO_STEPS  # The step towards each container below it, by its id.
    views: list[Any] = _NO_PARTS
    sizes: list[int] = _NO_PARTS
    held: list[Any] = _NO_PARTS
    looped = False  # Whether it leads back to a container above it, and so needs that one.
    _index: dict[int, Step] | None = None

    def __init__(self, source: Any, parts: Any) -> None:
        self.source = source
        self.parts = parts

    def branch(self, like: "Shadow") -> None:
        """Readies it to `adopt`, beginning with the children of `like`."""
        self.children, self.inside = like.children.copy(), like.inside.copy()
        self.views, self.sizes, self.held = like.views.copy(), like.sizes.copy(), like.held.copy()

    def adopt(self, step: Step, child: "Shadow") -> None:
        self.children[step] = child
        source, parts = child.source, child.parts
        if type(source) is dict:
            self.views += source, source.values()
            self.sizes += len(parts), len(parts)
            self.held += *parts, *parts.values()
        elif type(parts) is list:
            self.views.append(source)
            self.sizes.append(len(parts))
            self.held += parts
        else:
            self.views.append(_Attributes(source))
            self.sizes.append(0)
            self.held += *parts, *parts.values(), _END
        self.looped |= child.looped
        if child.children:
            self.inside.update(dict.fromkeys(child.inside, step))
            self.views += child.views
            self.sizes += child.sizes
            self.held += child.held
        self.inside[id(source)] = step

    def same_parts(self) -> bool:
        plain = type(self.source) is dict or type(self.parts) is list
        now = self.source if plain else attributes(self.source)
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


_LEAF = Shadow([], [])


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
    value: Any,
    earlier: Any = None,
    trusted: bool = False,
    recorded: Recorded | None = None,
    above: tuple[int, ...] = (),
) -> Any:
    """`earlier` is a shadow of something similar, from which all that still fits is reused.

    If it is `trusted`, its children are taken to fit without a look.
    """
    kind: type = type(value)
    if kind in SCALARS or not holds_others(kind):
        return value
    if recorded is None or (parts := recorded(id(value))) is None:
        parts = contents(value)
    made, keyed = Shadow(value, parts), type(parts) is dict
    if type(earlier) is not Shadow or earlier.looped:
        earlier = _LEAF
    like, done = _LEAF, 0
    if earlier.children and leads(earlier.parts, parts) and (trusted or earlier.same_below()):
        like, done = earlier, len(earlier.parts)
        if earlier.source is value and done == len(parts):
            return earlier
    elif kind is set or SCALARS.issuperset(map(type, parts.values() if keyed else parts)):
        return made
    made.branch(like)
    known, rest = earlier.children, islice(parts.values() if keyed else parts, done, None)
    above = (*above, id(value))
    steps = map(step_to, count(done), islice(parts, done, None)) if keyed else count(done)
    for step, each in zip(steps, rest, strict=False):
        if id(each) in above:
            made.looped = True
        elif (child := shadow(each, known.get(step), trusted, recorded, above)) is not each:
            made.adopt(step, child)
    return made


def patched(old: Shadow, newer: Mapping[int, Shadow]) -> Shadow:
    """`old`, with the shadows in `newer` for the containers that have those ids."""
    if id(old.source) in newer:
        return newer[id(old.source)]
    if old.inside.keys().isdisjoint(newer.keys()):
        return old
    made = Shadow(old.source, old.parts)
    made.branch(_LEAF)
    made.looped = old.looped
    for step, child in old.children.items():
        made.adopt(step, patched(child, newer))
    return made


def renewed(found: Changes, recorded: Recorded) -> dict[int, Shadow]:
    """New shadows of what has changed, by id, made without another look at what has not."""
    newer: dict[int, Shadow] = {}
    changed = {id(each.source) for _, each in found}

    def others(number: int) -> Any:
        return None if number in changed else recorded(number)

    for _, old in reversed(found):
        if id(old.source) not in newer:
            newer[id(old.source)] = shadow(old.source, patched(old, newer), True, others)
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
