"""One tool, and the node that checks a model's arguments and calls it."""

import inspect
import re
from collections.abc import Awaitable, Callable
from copy import copy
from dataclasses import replace
from functools import partial
from types import GenericAlias
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from .._options import Retry
from .._records import ArmOnly
from .._signature import INJECTED, annotation, is_async
from ..errors import GraphCompileError, GraphError, listing
from ..nodes import Node
from ..utils._arguments import Arguments, is_scalar
from ..utils._schema import FunctionSchema
from ._shapes import Call

CALL = "_tool_call"
"""The payload's key. The model's arguments stay under it, apart from `ctx`, `state` and fields."""


class ToolError(GraphError):
    """A call is refused. The model reads this message, and there is no retry or fallback."""


class Tool:
    def __init__(self, source: Callable[..., Any]) -> None:
        if not callable(source):
            raise GraphCompileError(f"A Toolbox takes functions and nodes, not {source!r}.")
        self.source: Node[Any] = source if isinstance(source, Node) else Node(source)
        self.name = self.source.name
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise GraphCompileError(
                f"Providers refuse the tool name {self.name!r}. Give it up to 64 letters, digits, "
                "'_' and '-', with node(function, name=...)."
            )
        if self.source.subgraph is not None:
            raise GraphCompileError(
                f"Tool {self.name!r} is a graph, which has no parameters to show a model. Write a "
                "function that takes them and awaits graph.execute(..., deps=ctx.deps)."
            )
        self.arguments = Arguments(self.source)
        self.injected = self.arguments.injected
        self.unwanted: list[str] = []
        for each in self.injected:
            if is_scalar(each.annotation):
                raise GraphCompileError(
                    f"Tool {self.name!r} takes '{each}', but graphai fills {each.name!r} and a "
                    f"model cannot. Rename the parameter: {', '.join(INJECTED)} are reserved."
                )
        self.schema = FunctionSchema._from_arguments(self.arguments)

    def node(self, name: str) -> Node[Any]:
        source = self.source
        run = _answering(self._call, source.is_async)
        wanted = [inspect.Parameter(CALL, inspect.Parameter.KEYWORD_ONLY)]
        wanted += [each.replace(kind=each.KEYWORD_ONLY) for each in self.injected]
        # A store rebuilds only classes that a node's annotations name: here, what a call may hold.
        hints = [each.annotation for each in self.arguments.parameters]
        hints += [ToolError, annotation(source.fn, source.signature.returns)]
        held = GenericAlias(tuple, tuple(hints))
        signature = inspect.Signature(wanted, return_annotation=held)
        stand_in = partial(self._stand_in, name)
        vars(run).update(__signature__=signature, tool=source, _stand_in=stand_in)
        run.__doc__ = source.__doc__
        return Node(
            run,
            name=name,
            stream=source.stream,
            retry=source.retry and _sparing_refusals(source.retry),
            timeout=source.timeout,
            fallback=source.fallback and _fallback(source.fallback),
            limit=source.limit,
        )

    def _stand_in(self, name: str, fn: Callable[..., Any]) -> Node[Any]:
        """For `testing.replace`: calls are checked as before, and `fn` gets what it names."""
        other = copy(self)
        other.source = self.source.with_function(fn)
        takes = other.source.signature
        offered = [each.name for each in self.arguments.parameters]
        if unknown := [each for each in takes.required if each not in offered]:
            raise GraphError(
                f"The replacement for {name!r} needs {listing(unknown)}, but the tool's arguments "
                f"are {listing(offered)}."
            )
        other.injected = [takes.parameters[each] for each in takes.injected]
        other.unwanted = [] if takes.takes_all else list({*offered} - {*takes.parameters})
        return other.node(name)

    def _call(self, **injected: Any) -> Any:
        arguments = self._checked(injected.pop(CALL))
        for name in self.unwanted:
            arguments.pop(name, None)
        return self.source.fn(**arguments, **injected)

    def _checked(self, call: Call) -> dict[str, Any]:
        if call["cut"]:
            raise ToolError(
                f"The call to {self.name!r} was cut off or blocked, and did not run. If the reply "
                "was too long, call it again with shorter arguments, or with fewer calls at once."
            )
        text = call["arguments"].strip() or "{}"
        if not text.startswith("{"):
            raise ToolError(f"The arguments of {self.name!r} must be a JSON object.")
        try:
            arguments: dict[str, Any] = self.arguments.validator.validate_json(text)
        except ValidationError as error:
            faults = [
                f"{'.'.join(map(str, each['loc']))}: {_WORDING.get(each['type'], each['msg'])}"
                for each in error.errors()
            ]
            shown = "; ".join(each.removeprefix(": ") for each in faults[:10])
            raise ToolError(f"Invalid arguments for {self.name!r}. {shown}.") from None
        return arguments


_WORDING = {
    "missing_keyword_only_argument": "Required, but missing",
    "unexpected_keyword_argument": "No such parameter",
}


def _answering(fn: Callable[..., Any], awaits: bool) -> Callable[..., Any]:
    """`fn`, with its value as an arm's result. A plain function stays one, so it gets a thread."""

    async def finish(pending: Awaitable[Any]) -> dict[str, Any]:
        return {"result": ArmOnly(as_text(await pending))}

    def plain(*args: Any, **kwargs: Any) -> Any:
        value = fn(*args, **kwargs)
        return finish(value) if inspect.isawaitable(value) else {"result": ArmOnly(as_text(value))}

    async def awaiting(*args: Any, **kwargs: Any) -> dict[str, Any]:
        return await finish(fn(*args, **kwargs))

    return awaiting if awaits else plain


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return str.__str__(value)
    try:
        return to_json(value, fallback=str).decode()
    except ValueError:  # A cycle, or bytes that are not text. The tool itself has succeeded.
        return repr(value)


def _sparing_refusals(retry: Retry) -> Retry:
    def on(error: Exception) -> bool:
        if isinstance(error, ToolError):
            return False
        wanted = retry.on
        return isinstance(error, wanted) if isinstance(wanted, type | tuple) else wanted(error)

    return replace(retry, on=on)


def _fallback(fallback: Callable[[Exception], Any]) -> Callable[[Exception], Any]:
    def instead(error: Exception) -> Any:
        if isinstance(error, ToolError):
            raise error
        return fallback(error)

    return _answering(instead, is_async(fallback))
