"""Typed state: a dataclass, TypedDict or pydantic model as a view of a path's values."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, partial
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin, get_type_hints

from .._records import Reducer, reducer
from ..errors import ConflictError, GraphCompileError, GraphError, listing, suggestion
from .isolation import equal, isolate
from .writes import has_fields, is_model, unwrap


def is_state_class(cls: Any) -> bool:
    return isinstance(cls, type) and (has_fields(cls) or hasattr(cls, "__total__"))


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
        self.is_model = is_model(cls)
        self.hints: dict[str, Any] = {}
        self.defaults: dict[str, Callable[[], Any]] = {}
        self.reducers: dict[str, Reducer] = {}
        if self.is_model:
            for name, info in cls.model_fields.items():
                self._declare(name, Annotated[(info.annotation, None, *info.metadata)])
                self._note_default(name, info)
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
                self._note_default(each.name, each.default)

    def _note_default(self, name: str, default: Any) -> None:
        if not any(each.__module__ == "pydantic.fields" for each in type(default).__mro__):
            self.defaults[name] = lambda: default
        elif not default.is_required():  # A pydantic `Field`, which its dataclasses take too.
            self.defaults[name] = partial(default.get_default, call_default_factory=True)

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
        if not self.is_dict and issubclass(given_as, self.cls):
            return input
        if not self.is_model:
            input |= {key: make() for key, make in self.defaults.items() if key not in input}
            return self._initialised(input) if hasattr(self.cls, "__post_init__") else input
        fields = self.cls.model_fields
        input |= {
            k: make()
            for k, make in self.defaults.items()
            if k not in input and fields[k].is_required()
        }
        try:
            return dict(self.cls.model_validate(input, by_name=True))
        except ValueError as error:
            raise GraphError(f"The input is not a valid {self.cls.__name__}: {error}") from error

    def _initialised(self, input: dict[str, Any]) -> dict[str, Any]:
        names = [each.name for each in dataclasses.fields(self.cls) if each.init]
        if not input.keys() >= set(names):  # Nodes will write the rest.
            return input
        return fields_of(self.cls(**{name: isolate(input[name]) for name in names})) or {}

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

        # It passes for the class itself, which equality, `replace` and pickling go by.
        members = {
            method: assign,
            "__slots__": ("_assigned",),
            "__class__": property(lambda _: base),
        }
        return type(base.__name__, (base,), members)


class _Unreadable:
    def __init__(self, error: GraphError) -> None:
        self._error = error

    def __getattr__(self, name: str) -> Any:
        raise self._error

    __getitem__ = __getattr__
