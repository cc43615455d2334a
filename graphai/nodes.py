"""The `@node` and `@router` decorators."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from copy import copy
from inspect import formatannotation, isasyncgenfunction, isgeneratorfunction
from typing import Any, Generic, Self, TypedDict, TypeVar, Unpack, overload

from ._options import DEFAULT_FORK, ForkOptions, MaxParallel, OnError, Retry
from ._signature import Signature, innermost, is_async
from .errors import GraphCompileError, check_count

__all__ = ["Node", "node", "router"]

F = TypeVar("F", bound=Callable[..., Any], covariant=True)
G = TypeVar("G", bound=Callable[..., Any])


class NodeOptions(TypedDict, total=False):
    start: bool
    end: bool
    name: str | None
    stream: bool
    retry: Retry | int | None
    timeout: float | None
    fallback: Callable[[Exception], Any] | None
    limit: AbstractAsyncContextManager[Any] | None


class Node(Generic[F]):
    """A function with its options. It holds no run's data, so any number of graphs may share it."""

    def __init__(
        self,
        fn: F,
        *,
        start: bool = False,
        end: bool = False,
        name: str | None = None,
        stream: bool = False,
        retry: Retry | int | None = None,
        timeout: float | None = None,
        fallback: Callable[[Exception], Any] | None = None,
        limit: AbstractAsyncContextManager[Any] | None = None,
        fork: ForkOptions | None = None,
    ) -> None:
        if isinstance(fn, Node) or not callable(fn):
            raise GraphCompileError(
                f"@node and @router take a function, not {fn!r}. Options are given by keyword, as "
                "in @node(name='search'), and a node's own function is its .fn."
            )
        named = innermost(fn)
        self.name: str = name or getattr(named, "__name__", type(named).__name__)
        self.__name__ = self.name
        self.__doc__ = named.__doc__
        if isgeneratorfunction(named) or isasyncgenfunction(named):
            raise GraphCompileError(f"Node {self.name!r} yields. Return a dict of writes instead.")
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise GraphCompileError(
                f"timeout of {self.name!r} must be a number of seconds above 0, not {timeout!r}."
            )
        if fallback is not None and not callable(fallback):
            raise GraphCompileError(f"fallback of {self.name!r} must be a function of the error.")
        if limit is not None and not isinstance(limit, AbstractAsyncContextManager):
            raise GraphCompileError(
                f"limit of {self.name!r} must be an async context manager, such as "
                f"anyio.Semaphore(4), not {limit!r}."
            )
        if retry is not None and not isinstance(retry, Retry):
            check_count(f"retry of {self.name!r}", retry)
            retry = Retry(attempts=retry)
        self.fn = fn
        self.is_start = start
        self.is_end = end
        self.is_router = fork is not None
        self.stream = stream
        self.retry = retry
        self.timeout = timeout
        self.fallback = fallback
        self.limit = limit
        self.fork = (fork or DEFAULT_FORK).checked(self.name)
        self.is_async = is_async(fn)
        self.signature = Signature(self.name, fn)
        self.subgraph: Any = None

    def __call__(self, *args: object, **kwargs: object) -> Self:
        """Returns the node, so that `add_node(my_node())` works."""
        if args or kwargs:
            raise GraphCompileError(
                f"{self.name!r} is a node. To call it directly, use {self.name}.fn(...) or "
                f"await {self.name}.invoke({{...}})."
            )
        return self

    def __get__(self, instance: object, owner: type | None = None) -> "Node[Any]":
        """A decorated method is bound like any other, to the same node at each access."""
        bind = getattr(self.fn, "__get__", None)
        if instance is None or bind is None:
            return self
        return self.with_function(bind(instance, owner))

    def with_function(self, fn: Callable[..., Any]) -> "Node[Any]":
        """A node of the same name and options that calls `fn`."""
        other: Node[Any] = copy(self)
        other.fn, other.is_async, other.signature = fn, is_async(fn), Signature(self.name, fn)
        other.subgraph = None
        return other

    def same_as(self, other: "Node[Any]") -> bool:
        return vars(self) | {"signature": None} == vars(other) | {"signature": None}

    def __repr__(self) -> str:
        return f"<{'router' if self.is_router else 'node'} {self.name!r}>"

    def get_signature(self) -> str:
        """The parameters, one to a line."""
        return "\n".join(
            each.name
            + ("" if each.annotation is each.empty else f": {_shown(each.annotation)}")
            + ("" if each.default is each.empty else f" = {each.default!r}")
            for each in self.signature.parameters.values()
        )

    async def invoke(
        self, input: Mapping[str, Any], callback: Any = None, state: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """Runs this node alone, with its retries and timeout, and returns its output."""
        from ._alone import call_alone

        return await call_alone(self, input, callback, state)


def _shown(annotation: Any) -> str:
    return annotation if isinstance(annotation, str) else formatannotation(annotation)


@overload
def node(fn: G, /, **options: Unpack[NodeOptions]) -> Node[G]: ...
@overload
def node(**options: Unpack[NodeOptions]) -> Callable[[G], Node[G]]: ...
def node(fn: Any = None, /, **options: Any) -> Any:
    """Makes a node of a function that returns a dict of writes, or None.

    Parameters are filled by name from the run's values. A plain `def` runs in a worker thread.
    """
    return (lambda fn: Node(fn, **options)) if fn is None else Node(fn, **options)


@overload
def router(
    fn: G,
    /,
    *,
    max_parallel: MaxParallel = ...,
    on_error: OnError = "raise",
    **options: Unpack[NodeOptions],
) -> Node[G]: ...
@overload
def router(
    *, max_parallel: MaxParallel = ..., on_error: OnError = "raise", **options: Unpack[NodeOptions]
) -> Callable[[G], Node[G]]: ...
def router(
    fn: Any = None,
    /,
    *,
    max_parallel: MaxParallel = ...,
    on_error: OnError = "raise",
    **options: Any,
) -> Any:
    """Makes a node that says where the path goes next.

    It returns a name or `{"choice": name}`. A list of names and `Send`s, or `{"choices": [...]}`,
    opens a fork.
    """
    options["fork"] = ForkOptions(max_parallel, on_error)
    return node(fn, **options)
