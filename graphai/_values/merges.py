"""Gathering the writes of the paths that arrive at a join."""

from collections.abc import Iterable, Mapping
from itertools import chain, islice
from operator import is_
from typing import Any

from .layers import Values
from .writes import Echo, Write, agree, by_key, conflict, standing


def writes_in(layers: Iterable[Values], base: Values) -> list[Write]:
    """What was logged on the way from `base` to each of `layers`, in order and each once."""
    return list(dict.fromkeys(chain.from_iterable(each.log for each in _between(base, layers))))


def _between(base: Values, layers: Iterable[Values]) -> Iterable[Values]:
    found: dict[int, Values] = {}
    layer: Values | None
    for layer in layers:
        line = []
        while layer is not base and layer is not None and id(layer) not in found:
            line.append(layer)
            layer = layer.parent
        for each in reversed(line):
            found[id(each)] = each
    return found.values()


class Merge(Values):
    """The frozen layer of a join that leaves its fork open.

    Where joins overlap, each has all that was written since the fork opened. So it starts from an
    earlier merge if it can, groups only the new writes, and reduces a key when it is taken.
    """

    __slots__ = ()
    log: Any  # A dict with the writes as its keys.

    def __init__(self, base: Values, layers: Iterable[Values]) -> None:
        super().__init__(base.rules, base)
        log: dict[Write, None] = {}
        groups, grouped = self.heads, 0
        for layer in _between(base, layers):
            if type(layer) is not Merge:
                log |= {write: None for write in layer.log if type(write) is not Echo}
            elif layer.parent is base and _continues(layer.log, log):
                log, groups, grouped = layer.log.copy(), layer.heads, len(layer.log)
            else:
                log |= layer.log
        self.log, self.handed = log, {}
        self.heads = self.unsettled = groups.copy()  # type: ignore[assignment]
        self._group([*islice(reversed(log), len(log) - grouped)][::-1])

    def _group(self, writes: list[Write]) -> None:
        for key, new in by_key(writes).items():
            group = [*self.heads.get(key, ()), *new]
            self.heads[key] = group if key in self.rules.reducers else standing(group)

    def __missing__(self, key: str) -> Any:
        # Not kept in the dict itself, where the order of its keys would depend on timing.
        if key not in self.handed:
            writes = self.unsettled[key]
            if key in self.rules.reducers:
                self.handed[key] = self._reduced(key, writes)
            elif agree(writes, self.rules):
                self.handed[key] = writes[-1].value
            else:
                raise conflict(key, writes)
        return self.handed[key]

    def write(self, node: str, output: Mapping[str, Any], takes: Any = None) -> None:
        """For a run that is resumed with other values."""
        above = Values(self.rules, self)
        above.write(node, output)
        self.log |= dict.fromkeys(above.log)
        self._group(above.log)
        self.handed.clear()


def _continues(longer: dict[Write, None], start: dict[Write, None]) -> bool:
    return len(longer) > len(start) and all(map(is_, start, longer))
