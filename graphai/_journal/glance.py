"""Tells which keys of a dict have changed, at any depth, since it was last asked.

It goes by `==`, which is several times as fast as a shadow and misses only what doing again cannot
harm: a 1 that became True, a key that moved, an item swapped for its copy.
"""

from itertools import compress, count, islice
from operator import ne
from typing import Any

from .._values.isolation import SCALARS, equal
from .._values.writes import has_fields
from .parts import attributes, holds_others, leads, values_of


class Glance:
    def __init__(self, source: dict[Any, Any]) -> None:
        self.source = source
        self._top: dict[Any, Any] = {}
        # For each key, every container under it, and a shallow copy of each.
        self._live: dict[Any, list[Any]] = {}
        self._copies: dict[Any, list[Any]] = {}
        self._ids: dict[Any, set[int]] = {}
        self.met: dict[int, Any] = {}  # By id, the containers that came in since it was cleared.
        self.changed()
        self.met.clear()

    def changed(self) -> list[Any]:
        keys = []
        if not equal(self.source, self._top):
            old, now = self._top, self.source.copy()
            if leads(old, now):
                keys = list(islice(now, len(old), None))
            else:
                keys = [key for key in old | now if old.get(key, old) is not now.get(key, now)]
            self._top = now
            for key in keys:
                self._start(key)
        if not equal(self._live, self._copies):
            for key in [k for k, live in self._live.items() if not equal(live, self._copies[k])]:
                keys.append(key)
                if not self._follow(key):
                    self._start(key)
        return keys

    def _start(self, key: Any) -> None:
        for each in self._live, self._copies, self._ids:
            each.pop(key, None)
        self._add(key, [self.source.get(key)])

    def _follow(self, key: Any) -> bool:
        """Catches up with a key whose containers have lost none of those inside them."""
        live, copies = self._live[key], self._copies[key]
        try:
            positions = list(compress(count(), map(ne, live, copies)))
        except Exception:  # Such as an array's, which the journal is about to refuse.
            return False
        for at in positions:
            old, now = copies[at], live[at].copy()
            copies[at] = now
            if type(now) is not set:
                kept = leads(old, now)
                if not (kept or SCALARS.issuperset(map(type, values_of(old)))):
                    return False
                self._add(key, list(islice(values_of(now), len(old) * kept, None)))
        return True

    def _add(self, key: Any, values: list[Any]) -> None:
        while values:
            value = values.pop()
            kind: type = type(value)
            if not holds_others(kind) or id(value) in self._ids.get(key, ()):
                continue
            self._ids.setdefault(key, set()).add(id(value))
            if not isinstance(value, tuple):
                self.met[id(value)] = value
                view = _Object(value) if has_fields(kind) else value
                self._live.setdefault(key, []).append(view)
                self._copies.setdefault(key, []).append(value := view.copy())
            if not SCALARS.issuperset(map(type, values_of(value))):
                values += values_of(value)


class _Object:
    """An object that is equal to the dict of its attributes."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, source: Any) -> None:
        self.source = source

    def __eq__(self, other: object) -> bool:
        return attributes(self.source) == other

    def copy(self) -> Any:
        return attributes(self.source)
