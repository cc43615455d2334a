"""Typed state: a dataclass, TypedDict or pydantic model as a view of a path's values."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, partial
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin, get_type_hints

from .._records import Reducer, reducer
from ..errors import ConflictError, GraphCompileError, GraphError, listing, suggestion
from .isolation import CONTAINERS, equal, unchanged
from .layers import Values
from .writes import ABSENT, unwrap


def is_state_class(cls: Any) -> bool:
    return isinstance(cls, type) and (
        dataclasses.is_dataclass(cls) or hasattr(cls, "model_fields") or hasattr(cls, "__total__")
    )


def fields_of(instance: Any) -> dict[str, Any] | None:
    """The fields of a mapping, dataclass instance or model, not copied. None for anything else."""
    if isinstance(instance, Mapping):
        return dict(instance)
    if not is_state_class(type(instance)):
        return None
    if dataclasses.is_dataclass(instance):
        return {each.name: getattr(instance, each.name) for each in dataclasses.fields(instance)}
    return dict(instance)


class Schema:
    def __init__(self, cls: Any) -> None:
        if not is_state_class(cls):
            raise GraphCompileError(
                f"schema= takes a dataclass, TypedDict or pydantic model, not {cls!r}."
            )
        self.cls = cls
        self.is_dict = issubclass(cls, dict)
        self.is_model = hasattr(cls, "model_fields")
        self.hints: dict[str, Any] = {}
        self.defaults: dict[str, Callable[[], Any]] = {}
        self.reducers: dict[str, Reducer] = {}
        if self.is_model:
            for name, info in cls.model_fields.items():
                self._declare(name, Annotated[(info.annotation, None, *info.metadata)])
                if not info.is_required():
                    self.defaults[name] = partial(info.get_default, call_default_factory=True)
            return
        try:
            hints = get_type_hints(cls, include_extras=True)
        except NameError as error:
            raise GraphCompileError(
                f"The annotations of {cls.__name__} cannot be read: {error}. Define or import that "
                "name at the top level of its module."
            ) from error
        if self.is_dict:
            for name, hint in hints.items():
                self._declare(name, hint)
            return
        for each in dataclasses.fields(cls):
            self._declare(each.name, hints[each.name])
            if each.default_factory is not dataclasses.MISSING:
                self.defaults[each.name] = each.default_factory
            elif each.default is not dataclasses.MISSING:
                self.defaults[each.name] = partial(getattr, each, "default")

    def _declare(self, name: str, hint: Any) -> None:
        while get_origin(hint) in (Annotated, Required, NotRequired):
            hint, *marks = get_args(hint)
            for mark in marks:
                if isinstance(mark, reducer) or (callable(mark) and not isinstance(mark, type)):
                    self.reducers[name] = unwrap(mark)
        self.hints[name] = hint

    def seed(self, keys: Collection[str]) -> None:
        """Starts each of `keys` that has no default as an empty list, dict or the like."""
        for key in keys:
            kind = get_origin(self.hints[key]) or self.hints[key]
            if kind in (list, dict, set, tuple, str):
                self.defaults.setdefault(key, kind)

    def check_keys(self, keys: Collection[str], who: str) -> None:
        for key in keys:
            if key not in self.hints:
                raise GraphError(
                    f"{who} has the key {key!r}, which {self.cls.__name__} lacks."
                    f"{suggestion(key, self.hints)} Its keys: {listing(self.hints)}."
                )

    def completed(self, input: dict[str, Any], given_as: type) -> dict[str, Any]:
        """A run's input with defaults, as a model would validate it."""
        self.check_keys(input, "The input")
        input |= {key: make() for key, make in self.defaults.items() if key not in input}
        if not self.is_model or issubclass(given_as, self.cls):
            return input
        try:
            return dict(self.cls.model_validate(input, by_name=True))
        except ValueError as error:
            raise GraphError(f"The input is not a valid {self.cls.__name__}: {error}") from error

    def defaulted(self, given: Any) -> list[str]:
        """The keys for which the input `given` has no value of its own."""
        if isinstance(given, Mapping):
            return [key for key in self.defaults if key not in given]
        return [key for key, make in self.defaults.items() if equal(getattr(given, key), make())]

    def read(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The fields' values. Raises `KeyError` for one that an instance cannot do without."""
        found = {}
        for key in self.hints:
            try:
                found[key] = values[key]
            except KeyError:
                if key in self.defaults:
                    found[key] = self.defaults[key]()
                elif not self.is_dict:
                    raise
        return found

    def instance(self, fields: dict[str, Any], cls: Any = None) -> Any:
        """An instance that holds these very objects, so neither validated nor initialised."""
        if self.is_model:
            return self.cls.model_construct(set(), **fields)
        if self.is_dict:
            return (cls or dict)(fields)
        instance = object.__new__(cls or self.cls)
        for key, value in fields.items():
            object.__setattr__(instance, key, value)
        return instance

    def view(self, values: Mapping[str, Any]) -> Any:
        """An instance for code that may not look at it, and so must not fail until it does."""
        try:
            return self.instance(self.read(values))
        except KeyError as missing:
            return _Unreadable(
                GraphError(f"{self.cls.__name__}'s field {missing} has no value here.")
            )
        except ConflictError as conflict:
            return _Unreadable(conflict)

    @cached_property
    def watching(self) -> Any:
        """A subclass that notes assignments: `state.count = 1` adds 1 even if it was 1 already."""
        base: Any = dict if self.is_dict else self.cls
        method = "__setitem__" if self.is_dict else "__setattr__"

        def assign(state: Any, key: str, value: Any) -> None:
            getattr(base, method)(state, key, value)
            object.__setattr__(state, "_assigned", {key, *getattr(state, "_assigned", ())})

        return type(base.__name__, (base,), {method: assign, "__slots__": ("_assigned",)})


class _Unreadable:
    def __init__(self, error: GraphError) -> None:
        self._error = error

    def __getattr__(self, name: str) -> Any:
        raise self._error

    __getitem__ = __getattr__


class StateView:
    """The `state` argument of one call, and what the call did to it."""

    def __init__(self, schema: Schema, source: Values, values: Values) -> None:
        """`source` is the path's `values`, or an attempt's layer over them."""
        self.values = values
        self.reducers = values.rules.reducers
        self.given = schema.read(source)
        self.before = {k: v.copy() for k, v in self.given.items() if isinstance(v, CONTAINERS)}
        watch = any(key in self.given and key not in self.before for key in self.reducers)
        self.state = schema.instance(self.given, schema.watching if watch else None)
        self.schema = schema

    def output(self, returned: Any) -> Any:
        """What the call returned, with the fields that it assigned or changed as writes."""
        if returned is self.state or (
            not self.schema.is_dict and isinstance(returned, self.schema.cls)
        ):
            return self._changes(returned)
        changes = self._changes(self.state)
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
        return {k: v for k, v in fields.items() if k in assigned or self._changed(k, v)}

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
        if not equal(value, self.before[key]):
            return True
        # A change deeper down is already in this path's own copy. Only a join needs to hear of it,
        # and then the value that the arm began with is there to compare with.
        if key in self.reducers:
            return False
        heads = self.values.heads.get(key)
        known = heads[-1].value if heads else self.values.inherited(key)
        return known is not ABSENT and not equal(value, known)
