"""What a function takes, and how its arguments are drawn from a run's values."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache, partial, wraps
from typing import Any

from .errors import GraphCompileError

INJECTED = ("state", "callback", "arms", "upstream", "ctx")

_RESULT = inspect.Parameter("result", inspect.Parameter.KEYWORD_ONLY)

Binder = Callable[[Callable[..., Any], Mapping[str, Any]], Any]


def innermost(fn: Any) -> Any:
    """The function or callable object behind any partials."""
    while isinstance(fn, partial):
        fn = fn.func
    return fn


def is_async(fn: Callable[..., Any]) -> bool:
    fn = innermost(fn)
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


def on_the_loop(fn: Callable[..., Any]) -> Callable[..., Any]:
    """`fn` as an async function, for a decision too small to be worth a thread."""

    @wraps(fn)
    async def decide(**arguments: Any) -> Any:
        answer = fn(**arguments)
        return await answer if inspect.isawaitable(answer) else answer

    return decide if callable(fn) and not is_async(fn) else fn


def annotation(fn: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """A parameter's annotation, evaluated. It stays text if the module lacks a name."""
    from typing import get_type_hints

    target = inspect.unwrap(innermost(fn))
    scope = getattr(target, "__globals__", None) or getattr(target.__call__, "__globals__", {})
    # One at a time, so that a name imported only for type checkers spoils no other parameter.
    holder = type("Holder", (), {"__annotations__": {"hint": parameter.annotation}})
    try:
        return get_type_hints(holder, {}, scope, include_extras=True)["hint"]
    except (NameError, AttributeError, SyntaxError, TypeError):
        return parameter.annotation


class Signature:
    def __init__(self, name: str, fn: Callable[..., Any]) -> None:
        signature = inspect.signature(fn)
        everything = signature.parameters.values()
        self.returns = _RESULT.replace(annotation=signature.return_annotation)
        for each in everything:
            if each.kind is each.POSITIONAL_ONLY and each.default is each.empty:
                raise GraphCompileError(
                    f"Node {name!r} has the positional-only parameter {each.name!r}, but "
                    "parameters are filled by name. Remove the '/' from its signature."
                )
        # What a partial has bound is settled: a value of the same name must not replace it.
        self.bound = frozenset(fn.keywords if isinstance(fn, partial) else ())
        self.parameters = {
            each.name: each
            for each in everything
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
            and each.name not in self.bound
        }
        plain = [each for each in self.parameters.values() if each.name not in INJECTED]
        self.required = tuple(each.name for each in plain if each.default is each.empty)
        self.optional = tuple(each.name for each in plain if each.default is not each.empty)
        self.injected = tuple(each for each in INJECTED if each in self.parameters)
        self.takes_all = any(each.kind is each.VAR_KEYWORD for each in everything)
        self.bind = _binder(self.required, self.optional)


@cache
def _binder(required: tuple[str, ...], optional: tuple[str, ...]) -> Binder:
    """`bind(fn, values)` calls `fn` with the arguments that are not injected.

    It is compiled, as a dataclass's `__init__` is, because building a dict and unpacking it costs
    a third of a step. Parameter names are identifiers, so they are safe as source.
    """
    arguments = [f"{name}=values[{name!r}]" for name in required]
    if optional:
        arguments.append(f"**present(values, {optional!r})")
    bind: Binder = eval(f"lambda fn, values: fn({', '.join(arguments)})", {"present": _present})
    return bind


def _present(values: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    found = {}
    for name in names:
        try:  # noqa: SIM105  (suppress costs more than the rest of a step)
            found[name] = values[name]
        except KeyError:
            pass
    return found
