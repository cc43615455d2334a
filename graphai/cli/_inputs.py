"""`KEY=TEXT` and `KEY:=JSON` on the command line, and the values that they stand for."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .._signature import annotation
from ..errors import listing, suggestion
from ..graph import Graph
from ._exits import BadInput
from ._streams import say


def pair(option: str, text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or key in ("", ":"):
        raise BadInput(f"{option} takes KEY=TEXT or KEY:=JSON, not {text!r}.")
    if not key.endswith(":"):
        return key, value
    try:
        return key[:-1], json.loads(value)
    except (ValueError, RecursionError) as error:
        raise BadInput(
            f"{option} {key}= needs JSON, but got {value[:60]!r} ({error}). For text, write "
            f"{key[:-1]}= with no colon."
        ) from None


def for_graph(graph: Graph, given: Mapping[str, Any]) -> dict[str, Any]:
    """Gives each input the type of the schema field or node parameter of its name."""
    start, hints = graph.start_node, _hints(graph)
    input = {key: _typed(key, value, hints.get(key)) for key, value in given.items()}
    complete = graph._input(dict(input))
    if start and (missing := [key for key in start.signature.required if key not in complete]):
        raise BadInput(
            f"Node {start.name!r} needs {listing(missing)}. Pass --input {missing[0]}=VALUE."
        )
    if not any(node.signature.takes_all for node in graph.nodes.values()):
        for key in sorted(given.keys() - hints.keys()):
            if hint := suggestion(key, hints):
                say(f"warning: No node takes the input {key!r}.{hint}")
    return input


def _hints(graph: Graph) -> dict[str, Any]:
    """By key, the first annotation that it has anywhere, or None."""
    hints = {} if graph._schema is None else dict(graph._schema.hints)
    for node in filter(None, [graph.start_node, *graph.nodes.values()]):
        for key, parameter in node.signature.parameters.items():
            if hints.get(key) is None and key not in node.signature.injected:
                hints[key] = None
                if parameter.annotation is not parameter.empty:
                    hints[key] = annotation(node.fn, parameter)
                elif type(parameter.default) in (int, float, bool):
                    hints[key] = type(parameter.default)
    return hints


def _typed(key: str, value: Any, hint: Any) -> Any:
    if hint is None or isinstance(hint, str):
        return value
    from pydantic import PydanticUserError, TypeAdapter, ValidationError

    try:
        adapter = TypeAdapter(hint)
        try:
            return adapter.validate_python(value)
        except ValidationError:
            if isinstance(value, str):
                with suppress(ValidationError):
                    return adapter.validate_json(value)
            raise
    except PydanticUserError:  # A class that pydantic cannot build.
        return value
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{step!r}]" for step in fault["loc"])
        raise BadInput(
            f"The input {key}{place} does not fit its annotation. {fault['msg']}, and got "
            f"{str(fault['input'])[:60]!r}."
        ) from None
