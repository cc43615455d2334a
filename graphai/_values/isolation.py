"""Copies of dicts, lists and sets that share every other object."""

from collections.abc import Iterable
from copy import copy
from typing import Any, TypeVar

T = TypeVar("T")

SCALARS = frozenset({str, int, float, bool, bytes, complex, type(None)})
CONTAINERS = (dict, list, set)
_NESTING = (*CONTAINERS, tuple)


def isolate(value: T) -> T:
    """A copy that no change in place can get past, at any depth and through cycles."""
    if not isinstance(value, _NESTING):
        return value
    copies: dict[object, Any] = {}
    unfinished: list[Any] = []
    result: T = _shallow(value, copies, unfinished)
    for fresh in unfinished:
        pairs: Iterable[Any] = enumerate(fresh) if isinstance(fresh, list) else fresh.items()
        if type(fresh) not in CONTAINERS:
            # A subclass may make its own children, whose ids must not be used again meanwhile.
            pairs = copies[id(fresh), "children"] = list(pairs)
        for key, child in pairs:
            if (kind := type(child)) in SCALARS:
                continue
            if (kind is dict or kind is list) and len(child) < 16 and id(child) not in copies:
                # For something as small as a message, `_shallow` costs more than it saves.
                fresh[key] = copies[id(child)] = own = child.copy()
                unfinished.append(own)
            elif isinstance(child, _NESTING):
                fresh[key] = _shallow(child, copies, unfinished)
    return result


def _shallow(value: Any, copies: dict[object, Any], unfinished: list[Any]) -> Any:
    kind = type(value)
    if isinstance(value, tuple):
        if not any(isinstance(child, _NESTING) for child in value):
            return value
        children = [
            _shallow(child, copies, unfinished) if isinstance(child, _NESTING) else child
            for child in value
        ]
        return tuple.__new__(kind, children)
    fresh = copies.get(id(value))
    if fresh is None:
        fresh = copies[id(value)] = value.copy() if kind in CONTAINERS else copy(value)
        children = value.values() if isinstance(value, dict) else value  # type: ignore[assignment]
        if not isinstance(value, set) and not SCALARS.issuperset(map(type, children)):
            unfinished.append(fresh)
    return fresh


def equal(a: Any, b: Any) -> bool:
    try:
        return a is b or bool(a == b)
    except Exception:  # Arrays and data frames refuse to be one truth value.
        return False


def unchanged(a: Any, b: Any) -> bool:
    return type(a) is type(b) and equal(a, b) and (not isinstance(a, dict) or list(a) == list(b))
