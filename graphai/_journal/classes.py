"""The classes that stored data may name. Nothing outside this table is ever built from it."""

import builtins
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any, get_args, get_origin, get_type_hints

from .. import errors
from .._plan.plan import Plan
from .._plan.topology import reachable
from .._records import ArmOnly, ArmResult, Overwrite, Question, Send
from .._signature import annotation
from .._values.writes import has_fields, is_model
from ..errors import GraphCompileError, StoreError

STANDARD_ERRORS: dict[str, type[Exception]] = {
    cls.__name__: cls
    for cls in (*vars(builtins).values(), *vars(errors).values())
    if isinstance(cls, type) and issubclass(cls, Exception) and cls is not ExceptionGroup
}


def storable(cls: Any) -> bool:
    return isinstance(cls, type) and (
        issubclass(cls, Enum | Exception)
        or has_fields(cls)
        or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
    )


class Classes:
    def __init__(self, hints: Iterable[Any]) -> None:
        found = [ArmOnly, ArmResult, Overwrite, Question, Send]
        found += [cls for cls in _classes_in(hints) if storable(cls) and cls not in found]
        # A module's name is left out where it can be: it differs between a script and an import.
        uses = Counter(cls.__qualname__ for cls in found)
        self.names: dict[type, str] = {}
        self._by_name: dict[str, type] = {}
        for cls in found:
            full = f"{cls.__module__}:{cls.__qualname__}"
            if self._by_name.setdefault(full, cls) is not cls:
                raise GraphCompileError(f"Two classes are called {full}, so neither can be stored.")
            if uses[cls.__qualname__] == 1 or cls.__module__ == Send.__module__:
                self._by_name[cls.__qualname__] = cls
            self.names[cls] = (
                cls.__qualname__ if self._by_name.get(cls.__qualname__) is cls else full
            )

    def named(self, name: str) -> Any:
        if name not in self._by_name:
            raise StoreError(
                f"The run holds a {name}, which this graph does not know. Use that class in an "
                "annotation, or list it in Graph(types=[...])."
            )
        return self._by_name[name]

    def knows(self, name: str) -> bool:
        return name in self._by_name


def hints_of(main: Plan) -> Iterator[Any]:
    """Every annotation and listed type of a graph and its subgraphs."""
    for plan in main.everything():
        yield from plan.types
        if plan.schema is not None:
            yield plan.schema.cls
        for step in plan.steps:
            signature = step.node.signature
            for parameter in *signature.parameters.values(), signature.returns:
                yield annotation(step.fn, parameter)


def _classes_in(hints: Iterable[Any]) -> Iterator[type]:
    return reachable([cls for hint in hints for cls in _mentioned(hint)], _field_classes)


def _mentioned(hint: Any) -> Iterator[type]:
    if isinstance(hint, Enum):  # In a Literal.
        hint = type(hint)
    for each in hint, get_origin(hint):
        if isinstance(each, type) and get_origin(each) is None:
            yield each
    for argument in get_args(hint):
        yield from _mentioned(argument)


def _field_classes(cls: Any) -> list[type]:
    hints: Iterable[Any] = ()
    if is_model(cls):
        if not cls.__pydantic_complete__:
            cls.model_rebuild(raise_errors=False)
        hints = [field.annotation for field in cls.model_fields.values()]
    elif storable(cls) or hasattr(cls, "__total__"):
        try:
            hints = get_type_hints(cls).values()
        except NameError:  # Whatever this hides is named when a value of it is written.
            hints = getattr(cls, "__annotations__", {}).values()
    return [each for hint in hints for each in _mentioned(hint)]
