"""A path's values, as a layer over those of the path that forked it.

A layer is frozen while it has arms, so an arm can copy a value as late as it first takes it. The
dict itself holds what this path owns, so taking that is a plain lookup. Everything else goes
through `__missing__`: inherited values, contributions not yet reduced, and conflicts.

A layer with a parent also logs its writes. A join hands the logs of its arms to `absorb`.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from .._records import ArmOnly, Overwrite
from ..errors import ConflictError
from .isolation import CONTAINERS, SCALARS, isolate, unchanged
from .writes import (
    ABSENT,
    Echo,
    Rules,
    Several,
    Write,
    added,
    agree,
    by_key,
    cannot_fail,
    conflict,
    extends,
    fold,
    standing,
    starts_with,
    unites,
)

NOTHING: Mapping[str, Any] = MappingProxyType({})
_UNUSED: Any = NOTHING  # In place of a dict until its first entry, as most never get one.
_MARKED = frozenset({ArmOnly, Overwrite, Several})


class Values(dict[str, Any]):
    __slots__ = ("given", "handed", "heads", "log", "parent", "rules", "sealed", "unsettled")

    def __init__(
        self,
        rules: Rules,
        parent: "Values | None" = None,
        given: Mapping[str, Any] = NOTHING,
        sealed: bool = False,
    ) -> None:
        self.rules = rules
        self.parent = parent
        self.given = given  # A map's item or a Send's payload.
        self.sealed = sealed  # Whether the parent's values are hidden.
        self.log: list[Write] = []
        # For a reducer key, what is still to be reduced. For a plain key, a conflict.
        self.unsettled: dict[str, list[Write]] = _UNUSED
        self.heads: dict[str, Sequence[Write]] = _UNUSED  # The last writes to each plain key.
        self.handed: dict[str, Any] = _UNUSED  # Each reducer key's container, as it was when taken.

    @classmethod
    def starting(
        cls, rules: Rules, input: Mapping[str, Any], taken: Collection[str] | None
    ) -> "Values":
        """A run's first layer, with its own copy of the keys in `taken`, or of all if None."""
        values = cls(rules)
        for key, value in input.items():
            if type(value) not in SCALARS and (taken is None or key in taken):
                value = value if key in rules.shared else isolate(value)
            if key in rules.reducers:
                values.unsettle(key, [Write(key, Overwrite(value), "the input")])
            else:
                values[key] = value
        return values

    def __missing__(self, key: str) -> Any:
        if key in self.unsettled:
            if key not in self.rules.reducers:
                raise conflict(key, self.unsettled[key])
            value = self._handed(key, self._reduced(key, self.unsettled[key]))
            del self.unsettled[key]
        elif type(value := self.inherited(key)) not in SCALARS:
            if value is ABSENT:
                raise KeyError(key)
            value = self._handed(key, value if key in self.rules.shared else isolate(value))
        self[key] = value
        return value

    def _handed(self, key: str, value: Any) -> Any:
        if key in self.rules.reducers and isinstance(value, CONTAINERS):
            if key in self.rules.shared:  # Or what an arm appends would be added again at the join.
                value = value.copy()
            self.handed = self.handed or {}
            self.handed[key] = value.copy()
        return value

    def _reduced(self, key: str, writes: Sequence[Write]) -> Any:
        start = ABSENT
        if type(writes[0].value) is not Overwrite:
            start = self.inherited(key)
            start = start if key in self.rules.shared else isolate(start)
        return fold(self.rules.reducers[key], start, writes)

    def inherited(self, key: str) -> Any:
        """The value that this layer began with, not copied, or `ABSENT`."""
        layer = self
        while layer.given is NOTHING or key not in layer.given:
            if layer.sealed or layer.parent is None:
                return ABSENT
            layer = layer.parent
            if key in layer or key in layer.unsettled:
                return layer[key]
        return layer.given[key]

    def peek(self, key: str) -> Any:
        """The current value, not copied, or `ABSENT`."""
        return self[key] if key in self or key in self.unsettled else self.inherited(key)

    def visible(self) -> list[str]:
        """Every key that has a value or a conflict."""
        layers = [self]
        while not layers[-1].sealed and layers[-1].parent is not None:
            layers.append(layers[-1].parent)
        keys: dict[str, Any] = {}
        for layer in reversed(layers):
            keys.update({**layer.given, **layer, **layer.unsettled})
        return list(keys)

    def write(
        self, node: str, output: Mapping[str, Any], takes: Mapping[str, bool] | None = None
    ) -> None:
        """`takes` has the keys that the node takes, with whether by name. None stands for all."""
        reducers = self.rules.reducers
        for key in output:
            value = output[key]
            if type(value) in _MARKED:
                if type(value) is Several:
                    self._take_up(value)
                    continue
                if type(value) is ArmOnly:
                    if self.parent is not None:
                        self.log.append(Echo(key, value.value, node))
                    continue
                if key not in reducers:
                    value = value.value
            if key in reducers:
                write = Write(key, value, node)
                if key not in self.handed or self._trim(write, takes is None or key in takes):
                    if self.parent is not None:
                        self.log.append(write)
                    self._defer(key, [write])
                continue
            if self.parent is not None:
                if key in self and (takes is None or takes.get(key)) and self._as_got(key, value):
                    self.log.append(Echo(key, value, node))
                else:
                    write = Write(key, value, node)
                    if self.heads or self.parent.parent is not None:
                        self._after_heads(write)
                    self.log.append(write)
                    self.heads = self.heads or {}
                    self.heads[key] = (write,)
            if self.unsettled:
                self.unsettled.pop(key, None)
            self[key] = value

    def _take_up(self, several: Several) -> None:
        self.absorb([self._after_heads(Write(w.key, w.value, w.node)) for w in several])

    def _as_got(self, key: str, value: Any) -> bool:
        return key not in self.heads and unchanged(value, self.inherited(key))

    def _after_heads(self, write: Write) -> Write:
        layer = self
        while layer.parent is not None:  # A first layer keeps no heads.
            if write.key in layer.heads:
                write.replaces = layer.heads[write.key]
                break
            layer = layer.parent
        return write

    def _trim(self, write: Write, taken: bool) -> bool:
        """Cuts a contribution down to what is new, and tells whether any is left to reduce."""
        key = write.key
        if taken or write.value is self[key]:
            held, given = self[key], self.handed[key]
            if write.value is held or extends(write.value, held):
                rest = write.value[len(held) :] if type(held) is list else None
                if type(held) is list and starts_with(held, given):
                    write.value, self[key] = write.value[len(given) :], given
                else:
                    # Edited in place: this path keeps it as edited, and a join gets what is new.
                    if self.parent is not None:
                        new = added(held, given, self.inherited(key))
                        self.log.append(Write(key, new, write.node))
                    self.handed[key] = held.copy()
                    if not rest:
                        return False
                    write.value = rest
            elif type(write.value) is type(given) is dict and unites(self.rules.reducers[key]):
                write.value = added(write.value, given, self.inherited(key))
        return True

    def _defer(self, key: str, writes: list[Write]) -> None:
        """Reduces nothing in an arm, or lists anywhere, until the key is taken."""
        if key in self:
            if self.handed:
                self.handed.pop(key, None)
            self.unsettle(key, [Write(key, Overwrite(self[key]), "an earlier node"), *writes])
        elif not self.unsettled:
            self.unsettled = {key: writes}
        elif key in self.unsettled:
            self.unsettled[key] += writes
        else:
            self.unsettled[key] = writes
        if self.parent is None and not cannot_fail(self.rules.reducers[key], writes):
            self[key]  # Any other reducer may raise, which should stop the run here.

    def absorb(self, writes: Sequence[Write]) -> None:
        """Merges the writes of arms, given in arm order."""
        logs, rules = self.parent is not None, self.rules
        for key, group in by_key(writes).items():
            if logs:
                self.log += group
            if key in rules.reducers:
                self._defer(key, group)
                continue
            agreed = len(group) == 1 or agree(group := standing(group), rules)
            if logs:
                self.heads = self.heads or {}
                self.heads[key] = group
            if agreed:
                if self.unsettled:
                    self.unsettled.pop(key, None)
                self[key] = group[-1].value
            else:
                self.unsettle(key, group)

    def unsettle(self, key: str, writes: list[Write]) -> None:
        self.pop(key, None)
        self.unsettled = self.unsettled or {}
        self.unsettled[key] = writes

    def close(self) -> None:
        """Forgets all but the log."""
        self.clear()
        self.given = NOTHING
        self.unsettled = self.heads = self.handed = _UNUSED

    def adopt(self, trial: "Values") -> None:
        """Keeps the copies that a successful attempt took, with its changes in place."""
        self.update(trial)
        if trial.handed:
            self.handed = {**self.handed, **trial.handed}

    def snapshot(self, keys: Iterable[str] | None) -> "Values":
        """A first layer for a branch, which later changes here cannot reach."""
        found, conflicts = {}, {}
        for key in self.visible() if keys is None else keys:
            try:
                if (value := self.peek(key)) is not ABSENT:
                    found[key] = value
            except ConflictError as error:
                pairs = zip(error.values, error.nodes, strict=True)
                conflicts[key] = [Write(key, value, node) for value, node in pairs]
        values = Values.starting(self.rules, found, None)
        for key, writes in conflicts.items():
            values.unsettle(key, writes)
        return values

    def settle(self) -> dict[str, list[Write]]:
        """Reduces all that is left, and returns the conflicts."""
        for key in [key for key in self.unsettled if key in self.rules.reducers]:
            self[key]
        return self.unsettled
