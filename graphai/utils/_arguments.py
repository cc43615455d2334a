"""The parameters of a function that a model may fill, as a pydantic validator.

The schema that a model is shown and the check of what it sends both come from that validator, so
they cannot disagree.
"""

import inspect
import json
from collections.abc import Callable
from enum import Enum
from functools import partial
from types import UnionType
from typing import Annotated, Any, Literal, Union, cast, get_args, get_origin

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError

from .._signature import INJECTED, annotation, innermost
from ..errors import GraphCompileError
from ..nodes import Node


class Terse(GenerateJsonSchema):
    """Leaves out titles that repeat a field's name, and defaults that JSON cannot hold."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        encoded = super().encode_default(dft)
        try:
            json.dumps(encoded, allow_nan=False)
        except ValueError as error:
            raise PydanticSerializationError(str(error)) from error
        return encoded

    def generate(self, schema: Any, mode: Any = "validation") -> dict[str, Any]:
        generated = super().generate(schema, mode)
        _give_tuples_items(generated)
        return generated


def _give_tuples_items(schema: Any) -> None:
    """OpenAI refuses a whole request for one array without `items`. Its length bounds a tuple."""
    if isinstance(schema, dict):
        if schema.get("type") == "array" and "maxItems" in schema and "items" not in schema:
            kinds = list({repr(each): each for each in schema.get("prefixItems", [{}])}.values())
            schema["items"] = kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
        schema = list(schema.values())
    for each in schema if isinstance(schema, list) else ():
        _give_tuples_items(each)


class Arguments:
    def __init__(self, function: Callable[..., Any]) -> None:
        is_node = isinstance(function, Node)
        fn = function.fn if isinstance(function, Node) else function
        named = function if is_node else innermost(fn)
        self.name: str = getattr(named, "__name__", type(named).__name__)
        self.doc = named.__doc__ or inspect.getdoc(innermost(fn))
        signature = inspect.signature(fn)
        self.returns = signature.return_annotation
        bound = fn.keywords if isinstance(fn, partial) else ()
        self.parameters: list[inspect.Parameter] = []
        self.injected: list[inspect.Parameter] = []
        for each in signature.parameters.values():
            if each.name in bound or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                continue
            hint = Any if each.annotation is each.empty else annotation(fn, each)
            injected = each.name in INJECTED and (is_node or not is_scalar(hint))
            (self.injected if injected else self.parameters).append(each.replace(annotation=hint))
        try:
            self.validator, self.json_schema = _adapt(self.parameters)
        except (PydanticUserError, NameError) as error:
            raise self._unfit(error) from error

    def _unfit(self, error: Exception) -> GraphCompileError:
        for each in self.parameters:
            try:
                _adapt([each])
            except (PydanticUserError, NameError):
                return GraphCompileError(
                    f"Parameter {each.name!r} of {self.name!r} has the type "
                    f"{inspect.formatannotation(each.annotation)}, which has no JSON Schema. Use "
                    "a JSON type, enum, dataclass or pydantic model that is defined or imported "
                    "at the top level of its module. If a model should not fill it, bind it with "
                    "functools.partial or take it from ctx.deps."
                )
        return GraphCompileError(f"The parameters of {self.name!r} have no JSON Schema: {error}")


def is_scalar(hint: Any) -> bool:
    """Whether `hint` rules out everything that graphai injects, as in `state: str`."""
    origin = get_origin(hint)
    if origin is Annotated:
        return is_scalar(get_args(hint)[0])
    if origin in (Union, UnionType):
        return all(each is type(None) or is_scalar(each) for each in get_args(hint))
    return origin is Literal or (
        isinstance(hint, type) and issubclass(hint, str | int | float | Enum)
    )


def _adapt(parameters: list[inspect.Parameter]) -> tuple[TypeAdapter[Any], dict[str, Any]]:
    # A function rather than a model, whose fields could not be called `_id` or `model_config`.
    def arguments(**given: Any) -> dict[str, Any]:
        return given

    by_name = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    vars(arguments)["__signature__"] = inspect.Signature(by_name)
    arguments.__annotations__ = {each.name: each.annotation for each in parameters}
    for each in parameters:
        if isinstance(each.annotation, str):  # pydantic would look for the name in this module.
            raise NameError(each.annotation)
    validator: TypeAdapter[Any] = TypeAdapter(cast(Any, arguments))
    schema = validator.json_schema(schema_generator=Terse)
    schema.pop("additionalProperties", None)  # Some providers refuse the keyword.
    return validator, schema
