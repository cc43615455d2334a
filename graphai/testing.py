"""Tools for testing nodes and graphs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from ._alone import call_alone
from ._records import ArmResult
from .errors import GraphError, listing, suggestion
from .events import Event, Listener, NodeStarted, Token
from .graph import Graph
from .nodes import Node

__all__ = ["Captured", "call", "capture", "replace"]

E = TypeVar("E", bound=Event)


async def call(
    node: Node[Any],
    input: Mapping[str, Any] | None = None,
    *,
    state: Any = None,
    deps: Any = None,
    arms: Sequence[ArmResult] = (),
    upstream: Mapping[str, Any] | None = None,
    callback: Any = None,
    on_event: Listener | None = None,
) -> dict[str, Any]:
    """Calls one node as a run would, with its retries and timeout, and returns its output.

    `state` is the scratch dict, or an instance of a schema.
    """
    if not isinstance(node, Node):
        raise GraphError(f"call takes a node, not a {type(node).__name__}. Wrap it: node(fn).")
    supplied: dict[str, Any] = {"arms": list(arms)}
    if upstream is not None:
        supplied["upstream"] = dict(upstream)
    listeners = [] if on_event is None else [on_event]
    return await call_alone(node, input or {}, callback, state, deps, listeners, supplied)


def replace(graph: Graph, functions: Mapping[Any, Callable[..., Any]]) -> Graph:
    """A copy of `graph` in which the given nodes call other functions, with the same options."""
    other = graph._copy()
    for ref, fn in functions.items():
        name = ref.name if isinstance(ref, Node) else ref
        if name not in graph.nodes:
            raise GraphError(
                f"The graph has no node {name!r} to replace.{suggestion(name, graph.nodes)} "
                f"Its nodes: {listing(graph.nodes)}."
            )
        if not callable(fn):
            raise GraphError(
                f"Node {name!r} must be replaced by a function, not a {type(fn).__name__}. "
                "For fixed writes, pass lambda: {...}."
            )
        old, function = graph.nodes[name], fn.fn if isinstance(fn, Node) else fn
        if hasattr(old.fn, "_stand_in"):  # A tool's node, of which only the tool is replaced.
            other.nodes[name] = old.fn._stand_in(function)
        else:
            other.nodes[name] = old.with_function(function)
            other.nodes[name].subgraph = fn.subgraph if isinstance(fn, Node) else None
    other._ends = {name: other.nodes[name] for name in graph._ends}
    other.start_node = graph.start_node and other.nodes[graph.start_node.name]
    return other


class Captured(list[Event]):
    """Events, in the order that they happened."""

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self if isinstance(event, kind)]

    @property
    def nodes(self) -> list[str]:
        """The nodes that started, in order."""
        return [event.node for event in self.of(NodeStarted)]

    @property
    def text(self) -> str:
        """All tokens, joined."""
        return "".join(event.text for event in self.of(Token))


@contextmanager
def capture(graph: Graph) -> Iterator[Captured]:
    """Collects the events of every run of `graph` that starts inside the block."""
    events = Captured()
    stop = graph.listen(events.append)
    try:
        yield events
    finally:
        stop()
