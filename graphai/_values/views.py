"""A typed `state` argument, and the writes that a call makes through it."""

from typing import Any

from .isolation import CONTAINERS, equal, unchanged
from .layers import Values
from .schema import Schema, fields_of
from .writes import ABSENT, starts_with


class StateView:
    """The `state` argument of one call, and what the call did to it."""

    def __init__(self, schema: Schema, source: Values, values: Values) -> None:
        """`source` is the path's `values`, or an attempt's layer over them."""
        self.values = values
        self.reducers = values.rules.reducers
        self.given = schema.read(source)
        self.before = {
            key: value.copy()
            for key, value in self.given.items()
            if isinstance(value, CONTAINERS)
            and (key in self.reducers or key not in values.rules.shared)
        }
        # Assigning the same value again matters to a join, and to a reducer.
        watch = values.parent is not None or any(key in self.given for key in self.reducers)
        self.state = schema.instance(self.given, schema.watching if watch else None)
        self.schema = schema

    def output(self, returned: Any) -> Any:
        """What the call returned, with the fields that it assigned or changed as writes."""
        if returned is self.state or (
            not self.schema.is_dict and isinstance(returned, self.schema.cls)
        ):
            return self._changes(returned)
        changes = self._changes(self.state)
        if self.schema.is_dict and isinstance(returned, dict) and len(self.given) > 1:
            returned = self._without_spread(returned)
        if not changes:
            return returned
        if returned is None or isinstance(returned, dict):
            return changes | (returned or {})
        return changes | {"choices" if isinstance(returned, list | tuple) else "choice": returned}

    def _changes(self, state: Any) -> dict[str, Any]:
        fields = fields_of(state) or {}
        if state is not self.state:
            return self._differences(fields)
        assigned = getattr(state, "model_fields_set" if self.schema.is_model else "_assigned", ())
        changes = {k: v for k, v in fields.items() if k in assigned or self._changed(k, v)}
        for key in changes.keys() & self.reducers.keys() & self.before.keys():
            value: Any = changes[key]
            before: Any = self.before[key]
            grown = type(value) is type(before) is list and len(value) > len(before)
            if grown and value is not self.given[key] and starts_with(value, before):
                changes[key] = value[len(before) :]  # As in `state.notes = state.notes + [note]`.
        # A misspelt field is a write too, so that it is refused.
        stray = getattr(state, "__dict__", {}).keys() - fields.keys()
        stray = {key for key in stray if key[0] != "_" and not hasattr(self.schema.cls, key)}
        return changes | {key: getattr(state, key) for key in sorted(stray)}

    def _without_spread(self, returned: dict[str, Any]) -> dict[str, Any]:
        """`{**state, "key": value}` writes one key."""
        if not returned.keys() >= self.given.keys():
            return returned
        kept = [key for key, value in self.given.items() if returned[key] is value]
        if not any(key not in self.reducers or key in self.before for key in kept):
            return returned
        return {k: v for k, v in returned.items() if k not in kept or self._changed(k, v)}

    def _differences(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Another instance may be a copy, in which only equality shows what was there before."""
        found: dict[str, Any] = {}
        for key, value in fields.items():
            given = self.before.get(key, self.given.get(key, ABSENT))
            if value is self.given.get(key, ABSENT):
                found |= {key: value} if self._changed(key, value) else {}
            elif not unchanged(value, given):
                grown = type(value) is type(given) is list and equal(value[: len(given)], given)
                found[key] = value[len(given) :] if grown and key in self.reducers else value
        return found

    def _changed(self, key: str, value: Any) -> bool:
        if value is not self.given.get(key, ABSENT):
            return key in self.reducers or not unchanged(value, self.given.get(key, ABSENT))
        if key not in self.before:
            return False
        if not unchanged(value, self.before[key]):
            return True
        # A change deeper down is already in this path's own copy. Only a join needs to hear of it,
        # and then the value that the arm began with is there to compare with.
        if key in self.reducers:
            return False
        heads = self.values.heads.get(key)
        known = heads[-1].value if heads else self.values.inherited(key)
        return known is not ABSENT and not equal(value, known)
