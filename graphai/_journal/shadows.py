"""Shadows: what a value held before a call, to tell afterwards what the call changed in place.

A shadow equals its source for as long as nothing in it changes, and Python compares the two at the
speed of C. It also keeps the source's `parts`, so that output which reuses them can point at them.
"""

import dataclasses
from collections.abc import Iterator
from operator import is_
from typing import Any

from .._values.isolation import SCALARS, equal
from .classes import is_model

Place = tuple[Any, ...]
"""The way to a part of a call's arguments: a name, then indexes and keys."""


class ListShadow(list[Any]):
    __slots__ = ("parts", "source")
    parts: list[Any]
    source: Any

    def matches(self, other: object) -> bool:
        return list.__eq__(self, list(other) if isinstance(other, tuple) else other) is True


class TupleShadow(ListShadow):
    __slots__ = ()
    __eq__ = ListShadow.matches


class DictShadow(dict[Any, Any]):
    __slots__ = ("parts", "source")
    parts: dict[Any, Any]
    source: Any


class ObjectShadow(DictShadow):
    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self.source) and dict.__eq__(self, attributes(other)) is True


class SetShadow(set[Any]):
    __slots__ = ("source",)
    source: Any


SHADOWS = (ListShadow, DictShadow, SetShadow)


def has_attributes(value: Any) -> bool:
    return dataclasses.is_dataclass(type(value)) or is_model(type(value))


def attributes(value: Any) -> dict[str, Any]:
    """All that a dataclass instance or pydantic model holds."""
    found = dict(getattr(value, "__dict__", ()))
    if is_model(type(value)):
        extra, private = value.__pydantic_extra__, value.__pydantic_private__
        unset = sorted(found.keys() - value.__pydantic_fields_set__)
        marks = {" extra": extra, " private": private, " unset": unset or None}
        return found | {key: mark for key, mark in marks.items() if mark is not None}
    return found | {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}


def refill(target: Any, content: Any) -> None:
    """Makes `target` hold `content`, in place."""
    if isinstance(target, list):
        target[:] = content
    elif isinstance(target, dict | set):
        target.clear()
        target.update(content)
    else:
        content = dict(content)
        if is_model(type(target)):
            extra, private = content.pop(" extra", None), content.pop(" private", None)
            unset = content.pop(" unset", ())
            given = {*content, *(extra or ())}.difference(unset)
            content |= {"__pydantic_extra__": extra, "__pydantic_private__": private}
            content["__pydantic_fields_set__"] = given
        for name, value in content.items():
            object.__setattr__(target, name, value)


def shadow(value: Any, earlier: Any = None) -> Any:
    """`earlier` is a shadow of something similar, from which all that still fits is reused."""
    kind = type(value)
    if kind in SCALARS:
        return value
    if isinstance(earlier, SHADOWS) and earlier.source is value and equal(earlier, value):
        return earlier
    made: Any
    if kind is list or isinstance(value, tuple):
        made = ListShadow() if kind is list else TupleShadow()
        made.parts = parts = list(value)
        if type(earlier) is ListShadow and all(map(is_, earlier.parts, parts)):
            made += earlier if equal(earlier, parts[: len(earlier)]) else ()
        made += [shadow(each) for each in parts[len(made) :]]
    elif kind is dict or has_attributes(value):
        made = DictShadow() if kind is dict else ObjectShadow()
        made.parts = dict(value) if kind is dict else attributes(value)
        before = earlier if isinstance(earlier, DictShadow) else {}
        made.update({key: shadow(each, before.get(key)) for key, each in made.parts.items()})
    elif kind is set:
        made = SetShadow(value)
    else:
        return value
    made.source = value
    return made


def source_of(before: Any) -> Any:
    return before.source if isinstance(before, SHADOWS) else before


def changed(before: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    """The shadows, at any depth, whose own source no longer holds the same parts."""
    if not isinstance(before, SHADOWS) or equal(before, before.source):
        return
    if isinstance(before, SetShadow):
        yield place, before
        return
    now: Any = attributes(before.source) if type(before) is ObjectShadow else before.source
    if isinstance(before, ListShadow):
        same = len(now) == len(before) and all(map(is_, now, before.parts))
        # Most changes are at the end, and one comparison clears all that comes before.
        settled = list.__eq__(before, list(now[: len(before)]))
        children: Any = () if settled is True else enumerate(before)
    else:
        same = now.keys() == before.keys() and all(now[k] is v for k, v in before.parts.items())
        children = ((step_to(i, key), each) for i, (key, each) in enumerate(before.items()))
    if not same:
        yield place, before
    for step, child in children:
        yield from changed(child, (*place, step))


def step_to(position: int, key: Any) -> int | str:
    return key if type(key) is str else position


def follow(value: Any, place: Place) -> Any:
    for step in place:
        if has_attributes(value):
            value = attributes(value)
        if isinstance(value, dict) and isinstance(step, int):
            value = list(value.values())
        value = value[step]
    return value


def undo(before: Any) -> None:
    for _, each in list(changed(before, ())):
        refill(each.source, each if isinstance(each, SetShadow) else each.parts)
