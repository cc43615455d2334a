"""`Toolbox`: from a model's tool calls to arms, and from those arms back to messages."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from .._records import ArmResult, Send
from .._values.schema import fields_of
from ..errors import GraphCompileError, GraphError, check_option, listing, suggestion
from ..graph import Graph
from ..nodes import Node
from ..utils._schema import in_format
from ._shapes import Answer, Api, Call, calls_in, messages_for
from ._tool import CALL, Tool, ToolError, as_text

_UNKNOWN = "<unknown>"  # No tool can have this name.


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


async def _refuse(_tool_call: Call, _tool_names: list[str]) -> None:
    name = _tool_call["name"]
    raise ToolError(
        f"There is no tool {name!r}.{suggestion(name, _tool_names)} "
        f"The tools are {listing(_tool_names)}."
    )


class Toolbox:
    """The functions and nodes that a model may call. It holds no run's data.

    `describe_error` gives the text that a model reads of a tool's exception, other than a
    `ToolError`. By default that is the exception's type and message.
    """

    def __init__(
        self,
        tools: Iterable[Callable[..., Any]],
        *,
        describe_error: Callable[[Exception], str] = _describe,
    ) -> None:
        if not isinstance(tools, Iterable):
            raise GraphCompileError("A Toolbox takes a list of tools: Toolbox([search, fetch]).")
        self._tools: dict[str, Tool] = {}
        for tool in map(Tool, tools):
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise GraphCompileError(
                    f"Two tools are called {tool.name!r}. Rename one with node(function, name=...)."
                )
        self._describe_error = describe_error
        self._schemas: dict[str, str] = {}  # As JSON, which is the fastest way to a fresh copy.
        self._agents: dict[str, bool] = {}  # By router name: whether `state` is the values there.

    def schemas(self, api: Api = "completions") -> list[Any]:
        """A request's `tools`, for "completions", "responses" or "anthropic"."""
        check_option("api", api, ("completions", "responses", "anthropic"))
        if api not in self._schemas:
            tools = self._tools.values()
            self._schemas[api] = json.dumps([in_format(tool.schema, api) for tool in tools])
        copy: list[Any] = json.loads(self._schemas[api])
        return copy

    def wire(self, graph: Graph, agent: Node[Any] | str) -> Graph:
        """Adds a node "AGENT.TOOL" for each tool, with edges from the router `agent` and back.

        The router's fork gets `on_error="settle"` and keeps its `max_parallel`. Returns the graph.
        """
        graph.add_router([], agent, [])
        router = graph.nodes[agent if isinstance(agent, str) else agent.name]
        nodes = [_node_in(graph, router, tool) for tool in self._tools.values()]
        nodes.append(Node(_refuse, name=f"{router.name}.{_UNKNOWN}"))
        graph.add_parallel(router, nodes, max_parallel=router.fork.max_parallel, on_error="settle")
        # Arms that come back by plain edges all join at the router, whoever else wired some.
        # A join of this toolbox's own would fire apart from theirs.
        graph.add_router(nodes, router, [])
        self._agents[router.name] = self._agents.get(router.name, True) and bool(graph._schema)
        return graph

    def sends(self, reply: Any, *, agent: str | None = None, values: Any = None) -> list[Send]:
        """One `Send` for each tool call in `reply`, valid or not. With no calls, an empty list.

        `agent` is the calling router's name, needed once the toolbox is wired to several. Under a
        schema, `values` (a dict or an instance) is what a tool's `state` is made of.
        """
        agent = self._agent(agent)
        if values is None and self._agents.get(agent):
            self._check_stateless()
        given = {} if values is None else fields_of(values)
        if given is None:
            raise GraphError(
                f"values= takes a dict or an instance of a schema, not a {type(values).__name__}."
            )
        sends = []
        for call in calls_in(reply):
            name, payload = call["name"], {**given, CALL: call}
            if name not in self._tools:
                name, payload = _UNKNOWN, {CALL: call, "_tool_names": list(self._tools)}
            sends.append(Send(f"{agent}.{name}", payload, label=call["id"]))
        return sends

    def messages(self, arms: Iterable[ArmResult]) -> list[Any]:
        """The answers to a round's calls, in their order and in the shape of the API that asked.

        Arms that are not tool calls are passed over, so the first round gives an empty list.
        """
        calls = (arm for arm in arms if isinstance(arm.item, dict) and CALL in arm.item)
        return messages_for(map(self._answer, calls))

    def _answer(self, arm: ArmResult) -> Answer:
        failed = arm.status != "succeeded"
        if not failed:
            text = as_text(arm.output.get("result"))
        elif arm.error is None:
            text = "Error: The call was cancelled."
        else:
            describe = str if isinstance(arm.error, ToolError) else self._describe_error
            text = f"Error: {describe(arm.error)}"
        # A file name may hold lone surrogates, which no client can send.
        return Answer(arm.item[CALL], text.encode(errors="backslashreplace").decode(), failed)

    def _check_stateless(self) -> None:
        # A Send's arm sees only its payload, so the tool would silently get the schema's defaults.
        for tool in self._tools.values():
            if "state" in tool.source.signature.injected:
                raise GraphError(
                    f"Tool {tool.name!r} takes `state`, which under schema= is the values that its "
                    "arm is sent. Pass them with sends(reply, values=state)."
                )

    def _agent(self, name: str | None) -> str:
        if name is not None:
            return name
        if len(self._agents) == 1:
            return next(iter(self._agents))
        if not self._agents:
            raise GraphError("This toolbox is in no graph. Call toolbox.wire(graph, agent) first.")
        raise GraphError(
            f"This toolbox is wired to the routers {listing(self._agents)}. Say which one is "
            "calling, with sends(reply, agent=ctx.node)."
        )


def _node_in(graph: Graph, router: Node[Any], tool: Tool) -> Node[Any]:
    """The tool's node, which toolboxes that offer the same tool to one router share."""
    name = f"{router.name}.{tool.name}"
    known = graph.nodes.get(name)
    if known is None:
        return tool.node(name)
    source = getattr(known.fn, "tool", None)
    if source is None or not tool.source.same_as(source):
        raise GraphCompileError(
            f"The graph already has another node {name!r}. Rename the tool with "
            "node(function, name=...)."
        )
    return known
