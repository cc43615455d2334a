"""`FunctionSchema`, and its form in each provider's API."""

import inspect
from collections.abc import Callable, Iterable
from copy import deepcopy
from enum import StrEnum
from typing import Any, Self

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined

from ..errors import check_option
from . import _docstrings
from ._arguments import Arguments, Terse

_JSON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}
_FORMATS = ("default", "openai", "ollama", "litellm", "completions", "responses", "anthropic")


class OpenAIAPI(StrEnum):
    COMPLETIONS = "completions"
    RESPONSES = "responses"


class Parameter(BaseModel):
    """One argument of a tool. `type` is Python's name for it, used if there is no `json_schema`."""

    name: str
    description: str | None = None
    type: str
    default: Any = inspect.Parameter.empty
    required: bool
    json_schema: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        """`{name: its JSON Schema}`."""
        schema: dict[str, Any] | None = deepcopy(self.json_schema)
        if schema is None:
            schema = {"type": _JSON_TYPES[self.type]} if self.type in _JSON_TYPES else {}
            if self.type == "list":  # OpenAI refuses an array without it.
                schema["items"] = {}
        if self.description:
            schema["description"] = self.description
        return {self.name: schema}


class FunctionSchema(BaseModel):
    """What a model is told about a tool. Changes to its fields show in every format."""

    name: str
    description: str
    signature: str
    output: str
    parameters: list[Parameter]
    keywords: dict[str, Any] = {}
    """The JSON Schema's other top-level keywords, such as `$defs`."""

    @classmethod
    def from_callable(cls, function: Callable[..., Any]) -> Self:
        """Describes a function, method, partial, callable object or node.

        Injected parameters, those that a partial binds, `*args` and `**kwargs` are left out.
        """
        if not callable(function):
            raise TypeError(f"from_callable takes a function or a node, not {function!r}.")
        if isinstance(function, type) and issubclass(function, BaseModel):
            return cls.from_pydantic(function)
        return cls._from_arguments(Arguments(function))

    @classmethod
    def _from_arguments(cls, found: Arguments) -> Self:
        return cls._of(found.name, found.doc, found.parameters, found.returns, found.json_schema)

    @classmethod
    def from_pydantic(cls, model: type[BaseModel]) -> Self:
        """Describes a tool that is named after `model` and takes its fields."""
        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            raise TypeError(f"from_pydantic takes a pydantic model class, not {model!r}.")
        schema = model.model_json_schema(schema_generator=Terse)
        if "$ref" in schema:  # A recursive model is only a reference, and providers want an object.
            schema |= schema["$defs"][schema.pop("$ref").rpartition("/")[2]]
        if schema.get("type") != "object":
            raise TypeError(f"A tool takes named arguments, but {model.__name__} has no fields.")
        fields = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                annotation=field.annotation,
                default=field,
            )
            for name, field in model.model_fields.items()
        ]
        return cls._of(model.__name__, model.__doc__, fields, dict, schema)

    @classmethod
    def _of(
        cls,
        name: str,
        docstring: str | None,
        declared: list[inspect.Parameter],
        returns: Any,
        schema: dict[str, Any],
    ) -> Self:
        description, described = _docstrings.parse(docstring)
        parameters, shown = [], []
        by_key = {each.name: each for each in declared} | {_key(each): each for each in declared}
        for key, fragment in schema.get("properties", {}).items():
            each = by_key.get(key) or inspect.Parameter("_", inspect.Parameter.KEYWORD_ONLY)
            default = _field(each).default
            default = each.empty if default is PydanticUndefined else default
            parameter = Parameter(
                name=key,
                description=fragment.get("description") or described.get(each.name) or None,
                type=_type_name(each.annotation),
                default=default,
                required=key in schema.get("required", ()),
                json_schema={k: v for k, v in fragment.items() if k != "description"},
            )
            parameters.append(parameter)
            shown.append(str(each.replace(default=default)))
        output = "" if returns is inspect.Signature.empty else _type_name(returns)
        own = ("type", "title", "description", "properties", "required")
        return cls(
            name=name,
            description=description,
            signature=f"({', '.join(shown)})" + (output and f" -> {output}"),
            output=output,
            parameters=parameters,
            keywords={key: value for key, value in schema.items() if key not in own},
        )

    def to_json_schema(self) -> dict[str, Any]:
        """The JSON Schema of the arguments alone."""
        return {
            "type": "object",
            "properties": {k: v for each in self.parameters for k, v in each.to_dict().items()},
            "required": [each.name for each in self.parameters if each.required],
            **deepcopy(self.keywords),
        }

    def to_dict(self) -> dict[str, Any]:
        """The Chat Completions form, which Ollama, LiteLLM and most local servers take too."""
        return self.to_openai()

    def to_openai(self, api: str = OpenAIAPI.COMPLETIONS) -> dict[str, Any]:
        """The form for `api`: `"completions"` or `"responses"`."""
        check_option("api", api, ("completions", "responses"))
        function = {
            "name": self.name,
            "description": self.description,
            "parameters": self.to_json_schema(),
        }
        if api == "completions":
            return {"type": "function", "function": function}
        # This API requires the key, and its strict mode has no optional arguments.
        return {"type": "function", **function, "strict": False}

    def to_anthropic(self) -> dict[str, Any]:
        """The form for Anthropic's Messages API."""
        return {
            "name": self.name,
            "description": self.description,
            "input_schema": self.to_json_schema(),
        }


def get_schemas(
    callables: Iterable[Callable[..., Any]], format: str = "default"
) -> list[dict[str, Any]]:
    """A request's `tools`. Every format but "responses" and "anthropic" is Chat Completions."""
    check_option("format", format, _FORMATS)
    return [in_format(FunctionSchema.from_callable(each), format) for each in callables]


def in_format(schema: FunctionSchema, format: str) -> dict[str, Any]:
    if format == "anthropic":
        return schema.to_anthropic()
    return schema.to_openai("responses" if format == "responses" else "completions")


def _field(parameter: inspect.Parameter) -> FieldInfo:
    if parameter.default is parameter.empty:
        return FieldInfo.from_annotation(parameter.annotation)
    return FieldInfo.from_annotated_attribute(parameter.annotation, parameter.default)


def _key(parameter: inspect.Parameter) -> str:
    """The name that a model uses, which a `Field` may alias."""
    field = _field(parameter)
    alias = field.validation_alias or field.alias
    names = (each for each in getattr(alias, "choices", [alias]) if isinstance(each, str))
    return next(names, parameter.name)


def _type_name(hint: Any) -> str:
    if isinstance(hint, str):
        return hint
    return hint.__name__ if isinstance(hint, type) else inspect.formatannotation(hint)
