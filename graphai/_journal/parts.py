"""The parts of a value that can change in place: how to read, find and replace them."""

import dataclasses
from collections.abc import Mapping
from functools import lru_cache
from operator import is_
from typing import Any

from .._values.writes import has_fields, is_model

Step = int | str
"""An index, a key that is text, or the position of any other key."""

Place = tuple[Any, ...]
"""The way to a part of a call's arguments: a name, then steps."""


@lru_cache(256)
def holds_others(kind: type) -> bool:
    return kind in (list, dict, set) or issubclass(kind, tuple) or has_fields(kind)


def contents(value: Any) -> Any:
    """A shallow copy, as a list or a dict."""
    if type(value) is dict:
        return value.copy()
    return list(value) if isinstance(value, (list, tuple, set)) else attributes(value)


def leads(old: Any, now: Any) -> bool:
    """Whether `now` begins with the very parts of the list or dict `old`."""
    if isinstance(old, dict) is not isinstance(now, dict) or len(now) < len(old):
        return False
    return all(map(is_, old, now)) and (
        type(old) is list or all(map(is_, old.values(), now.values()))
    )


def values_of(parts: Any) -> Any:
    return parts.values() if type(parts) is dict else parts


def step_to(position: int, key: Any) -> Step:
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
    kind: type = type(value)
    found = dict(getattr(value, "__dict__", ()))
    if (names := _field_names(kind)) is not None:
        for name in names:
            if hasattr(value, name):
                found[name] = getattr(value, name)
        return found
    given = value.__pydantic_fields_set__
    unset = () if given.issuperset(found) else _one_of(frozenset(found.keys() - given))
    if (extra := value.__pydantic_extra__) is not None:
        found[" extra"] = extra
    if (private := value.__pydantic_private__) is not None:
        found[" private"] = private
    if unset:
        found[" unset"] = unset
    return found


@lru_cache(256)
def _field_names(kind: type) -> tuple[str, ...] | None:
    """Those of a dataclass. A model has None."""
    return None if is_model(kind) else tuple(each.name for each in dataclasses.fields(kind))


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
