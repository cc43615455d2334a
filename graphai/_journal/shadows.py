"""Shadows: what a value held before a call, to tell afterwards what the call changed in place.

Parts are compared by identity, since `==` misses a 1 that became True, a key that moved and an item
swapped for its copy. To do that at the speed of C, a shadow keeps live views of every container
below it in one flat list, beside another of all that they held.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain, islice
from operator import is_
from typing import Any

from .._values.isolation import SCALARS
from .classes import is_model

Place = tuple[Any, ...]
"""The way to a part of a call's arguments: a name, then indexes and keys."""

_END = object()


class Shadow:
    """`parts` is a shallow copy of `source`, and `children` has the shadows of its containers."""

    __slots__ = ("children", "held", "inside", "looped", "own", "parts", "sizes", "source", "views")

    def __init__(self, source: Any) -> None:
        self.source = source
        self.parts: Any
        self.own: tuple[Any, ...]
        if type(source) is dict:
            self.parts, self.own = source.copy(), (source, source.values())
        elif isinstance(source, list | tuple | set):
            self.parts, self.own = list(source), (source,)
        else:
            self.parts, self.own = attributes(source), (_Attributes(source),)
        self.children: dict[Any, Shadow] = {}
        self.inside: set[int] = set()  # The id of every container below it.
        self.views: list[Any] = []
        self.sizes: list[int] = []
        self.held: list[Any] = []
        self.looped = False  # Whether it leads back to a container above it, and so needs that one.

    def adopt(self, key: Any, child: "Shadow") -> None:
        self.children[key] = child
        self.looped |= child.looped
        self.inside.add(id(child.source))
        self.inside |= child.inside
        self.views += child.own
        self.views += child.views
        self.sizes += map(len, child.own)
        self.sizes += child.sizes
        self.held += chain.from_iterable(child.own)
        self.held += child.held

    def inherit(self, earlier: "Shadow") -> None:
        self.children, self.views = earlier.children.copy(), earlier.views.copy()
        self.sizes, self.held = earlier.sizes.copy(), earlier.held.copy()
        self.inside = earlier.inside.copy()

    def leads(self, now: Any) -> bool:
        """Whether the list or dict `now` begins with these very parts."""
        old = self.parts
        if isinstance(old, dict) is not isinstance(now, dict) or len(now) < len(old):
            return False
        return all(map(is_, old, now)) and (
            type(old) is list or all(map(is_, old.values(), now.values()))
        )

    def same_parts(self) -> bool:
        now = attributes(self.source) if type(self.own[0]) is _Attributes else self.source
        return len(now) == len(self.parts) and self.leads(now)

    def same_below(self) -> bool:
        views = self.views
        return not views or (
            list(map(len, views)) == self.sizes
            and all(map(is_, chain.from_iterable(views), self.held))
        )

    def part(self, key: Any) -> Any:
        """The shadow of one part, or the part itself if it needs none."""
        return self.children.get(key) or self.parts[key]

    def steps(self) -> Iterator[tuple[int | str, "Shadow"]]:
        """The children, each with its step in a place."""
        if type(self.parts) is list:
            return iter(self.children.items())
        found = ((i, key) for i, key in enumerate(self.parts) if key in self.children)
        return ((step_to(i, key), self.children[key]) for i, key in found)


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


def shadow(value: Any, earlier: Any = None, above: tuple[int, ...] = ()) -> Any:
    """`earlier` is a shadow of something similar, from which all that still fits is reused."""
    kind: type = type(value)
    if kind in SCALARS or not _holds_others(kind):
        return value
    made, done = Shadow(value), 0
    parts, known = made.parts, {}
    if type(earlier) is Shadow and not earlier.looped:
        known = earlier.children
        if earlier.leads(parts) and earlier.same_below():
            done = len(earlier.parts)
            if earlier.source is value and done == len(parts):
                return earlier
            made.inherit(earlier)
    keyed = type(parts) is dict
    if kind is set or SCALARS.issuperset(map(type, parts.values() if keyed else parts[done:])):
        return made
    above = (*above, id(value))
    for key, each in islice(parts.items(), done, None) if keyed else enumerate(parts[done:], done):
        if id(each) in above:
            made.looped = True
        elif (child := shadow(each, known.get(key), above)) is not each:
            made.adopt(key, child)
    return made


@lru_cache(256)
def _holds_others(kind: type) -> bool:
    return kind in (list, dict, set) or issubclass(kind, tuple) or _has_attributes(kind)


def _has_attributes(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or is_model(kind)


def source_of(before: Any) -> Any:
    return before.source if type(before) is Shadow else before


def intact(before: Shadow) -> bool:
    return before.same_parts() and before.same_below()


def changed(before: Any, place: Place) -> Iterator[tuple[Place, Shadow]]:
    """The shadows, at any depth, whose own source no longer holds the same parts."""
    if type(before) is not Shadow:
        return
    if not before.same_parts():
        yield place, before
    if not before.same_below():
        for step, child in before.steps():
            yield from changed(child, (*place, step))


def places(before: Shadow, place: Place) -> Iterator[tuple[int, Place]]:
    """The id and place of every container in `before`."""
    yield id(before.source), place
    for step, child in before.steps():
        yield from places(child, (*place, step))


def undo(before: Shadow) -> None:
    for _, each in list(changed(before, ())):
        refill(each.source, each.parts)


def step_to(position: int, key: Any) -> int | str:
    return key if type(key) is str else position


def follow(arguments: Mapping[str, Any], place: Place) -> Any:
    value = arguments[place[0]]
    for step in place[1:]:
        if not isinstance(value, dict | list | tuple):
            value = attributes(value)
        if isinstance(value, dict) and isinstance(step, int):
            value = list(value.values())
        value = value[step]
    return value


def attributes(value: Any) -> dict[str, Any]:
    """All that a dataclass instance or pydantic model holds."""
    found = dict(getattr(value, "__dict__", ()))
    if is_model(type(value)):
        extra, private = value.__pydantic_extra__, value.__pydantic_private__
        unset = _one_of(frozenset(found.keys() - value.__pydantic_fields_set__))
        marks = {" extra": extra, " private": private, " unset": unset or None}
        return found | {key: mark for key, mark in marks.items() if mark is not None}
    names = (each.name for each in dataclasses.fields(value))
    return found | {name: getattr(value, name) for name in names if hasattr(value, name)}


@lru_cache(4096)
def _one_of(names: frozenset[str]) -> tuple[str, ...]:
    """The same object each time, or the model would seem to have changed."""
    return tuple(sorted(names))


def refill(target: Any, content: Any) -> None:
    """Makes `target` hold `content`, in place."""
    if isinstance(target, list):
        target[:] = content
    elif isinstance(target, dict | set):
        target.clear()
        target.update(content)
    else:
        content = dict(content)
        getattr(target, "__dict__", {}).clear()
        if is_model(type(target)):
            extra, private = content.pop(" extra", None), content.pop(" private", None)
            unset = content.pop(" unset", ())
            given = {*content, *(extra or ())}.difference(unset)
            content |= {"__pydantic_extra__": extra, "__pydantic_private__": private}
            content["__pydantic_fields_set__"] = given
        for name, value in content.items():
            object.__setattr__(target, name, value)
