"""A write, and the rules that combine several to one key."""

import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from itertools import chain
from types import NoneType
from typing import Any

from .._records import Overwrite, Reducer, reducer
from ..errors import ConflictError, GraphError, listing
from .isolation import equal, isolate

ABSENT: Any = object()

_CONCATENATE = (operator.add, operator.concat, operator.iadd, operator.iconcat, list.__add__)
_value = operator.attrgetter("value")
_UNITE = (operator.or_, operator.ior, dict.__or__, set.__or__, set.union)


class Write:
    """One key's value from one call. Identity tells whether two routes carry the same write."""

    __slots__ = ("key", "node", "replaces", "value")

    def __init__(self, key: str, value: Any, node: str) -> None:
        self.key = key
        self.value = value
        self.node = node
        self.replaces: Sequence[Write] = ()


class Echo(Write):
    """Shows in the arm's output but never merges: an `ArmOnly`, or a key returned unchanged."""

    __slots__ = ()


class Several(list[Write]):
    """A subgraph's output for a key that has no single value: contributions, or a conflict."""


@dataclass(frozen=True, eq=False)
class Rules:
    reducers: Mapping[str, Reducer]
    shared: frozenset[str]
    last_wins: bool
    _wider: dict[object, "Rules"] = field(default_factory=dict)

    def mapping(self, over: str, item: str) -> "Rules":
        """The rules in the arms of a map."""
        if (over, item) not in self._wider:
            shared = (self.shared | {over}) - {item}
            self._wider[over, item] = replace(self, shared=shared, _wider={})
        return self._wider[over, item]

    def around(self, inner: "Rules") -> "Rules":
        """The rules inside a subgraph: its own, and these for the keys that it says nothing of."""
        if inner not in self._wider:
            reducers = {**self.reducers, **inner.reducers}
            self._wider[inner] = Rules(reducers, self.shared | inner.shared, inner.last_wins)
        return self._wider[inner]


def unwrap(fn: Reducer) -> Reducer:
    return fn.fn if isinstance(fn, reducer) else fn


def concatenates(fn: Reducer) -> bool:
    return fn in _CONCATENATE


def cannot_fail(fn: Reducer, writes: Iterable[Write]) -> bool:
    return fn in _CONCATENATE and {list}.issuperset(map(type, map(_value, writes)))


def fold(fn: Reducer, start: Any, writes: Sequence[Write]) -> Any:
    """`start`, which may be `ABSENT` and may be changed in place, with `writes` reduced into it."""
    parts = list(map(_value, writes))
    if Overwrite in map(type, parts):
        position = len(parts) - 1 - list(map(type, reversed(parts))).index(Overwrite)
        start, writes, parts = parts[position].value, writes[position + 1 :], parts[position + 1 :]
        if fn not in _CONCATENATE and writes:
            start = isolate(start)
    at_once = _at_once(fn, parts if start is ABSENT else [start, *parts])
    if at_once is not ABSENT:
        return at_once
    for write in writes:
        try:
            start = isolate(write.value) if start is ABSENT else fn(start, write.value)
        except Exception as error:
            raise GraphError(
                f"The reducer of {write.key!r} failed on the {type(write.value).__name__} that "
                f"node {write.node!r} returned: {error!r}"
            ) from error
    return start


def _at_once(fn: Reducer, parts: list[Any]) -> Any:
    """The standard reducers copy all they have at each step, which is quadratic over a map."""
    kind = type(parts[0])
    if len(set(map(type, parts))) > 1:
        return ABSENT
    if fn in _CONCATENATE and kind in (list, tuple):
        return kind(chain.from_iterable(parts))
    if fn in _CONCATENATE and kind is str:
        return "".join(parts)
    if fn in _UNITE and kind in (dict, set):
        united: Any = kind()
        for part in parts:
            united |= part
        return united
    return ABSENT


def unites(fn: Reducer) -> bool:
    return fn in _UNITE


def starts_with(longer: list[Any], start: list[Any]) -> bool:
    return len(longer) >= len(start) and all(map(operator.is_, longer, start))


def extends(returned: Any, held: Any) -> bool:
    """Whether `returned` is the list `held` with more on its end.

    Equal strings, tuples and the like are often one object, and so prove nothing.
    """
    return (
        type(returned) is type(held) is list
        and starts_with(returned, held)
        and all(map(_has_identity, set(map(type, held))))
    )


def added(now: Any, given: Any, inherited: Any) -> Any:
    """What a list, dict or set has gained. `inherited` shows changes deeper down in a dict."""
    if isinstance(now, set | Counter):
        return now - given
    if isinstance(now, list):
        known = set(map(id, given))
        return [each for each in now if id(each) not in known]
    old = inherited if isinstance(inherited, dict) else given
    return {
        key: value
        for key, value in now.items()
        if value is not given.get(key, ABSENT) or not equal(value, old.get(key, value))
    }


def is_model(cls: type) -> bool:
    """Whether `cls` is a pydantic model, without the cost of importing pydantic."""
    return hasattr(cls, "model_fields")


def has_fields(cls: type) -> bool:
    return is_dataclass(cls) or is_model(cls)


def _has_identity(kind: Any) -> bool:
    if has_fields(kind):
        return True
    return kind.__hash__ in (None, object.__hash__) and not issubclass(kind, type | NoneType)


def agree(writes: Sequence[Write], rules: Rules) -> bool:
    return rules.last_wins or all(equal(write.value, writes[-1].value) for write in writes)


def standing(writes: Sequence[Write]) -> list[Write]:
    """Those of `writes` that no other has replaced."""
    replaced = {earlier for write in writes for earlier in write.replaces}
    return [write for write in writes if write not in replaced]


def by_key(writes: Iterable[Write]) -> dict[str, list[Write]]:
    """Without the echoes."""
    groups: dict[str, list[Write]] = {}
    for write in writes:
        if type(write) is Echo:
            continue
        if write.key in groups:
            groups[write.key].append(write)
        else:
            groups[write.key] = [write]
    return groups


def conflict(key: str, writes: Sequence[Write]) -> ConflictError:
    nodes = [write.node for write in writes]
    return ConflictError(
        f"Parallel arms wrote different values to {key!r}, in {listing(dict.fromkeys(nodes))}. "
        f"Give it a reducer, as in Graph(reducers={{{key!r}: operator.add}}), write to separate "
        "keys, read each arm's value from `arms`, or pass on_conflict='last'.",
        key=key,
        nodes=nodes,
        values=[write.value for write in writes],
    )
