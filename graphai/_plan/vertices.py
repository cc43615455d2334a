"""The places that a path can be. Steps call user code; maps and joins only steer."""

from collections.abc import Container, Mapping
from functools import cached_property
from typing import Any

from .._options import DEFAULT_FORK, ForkOptions
from .._records import ArmOnly, Send
from .._values.layers import NOTHING, Values
from .._values.outputs import displayed
from .._values.schema import Schema, fields_of
from .._wiring import BranchSpec, JoinSpec, MapSpec
from ..errors import GraphError, MissingInputError, listing, suggestion, unprovided
from ..nodes import Node


class Vertex:
    id: int

    def __init__(self, name: str, options: ForkOptions = DEFAULT_FORK) -> None:
        self.name = name
        self.options = options
        self.out: list[Vertex] = []
        self.into: list[Vertex] = []
        self.is_router = False
        self.ordinary = False  # Whether it is a step that is neither a router nor an end.
        self.claimed = False  # Whether a join names this fork in `fork=`.

    @cached_property
    def joins(self) -> list["Join"]:
        return [way for way in self.out if isinstance(way, Join)]

    @property
    def may_fork(self) -> bool:
        return self.is_router or len(self.out) > 1


class Map(Vertex):
    def __init__(self, source: str, spec: MapSpec) -> None:
        super().__init__(source, spec.options)
        self.spec = spec

    @property
    def may_fork(self) -> bool:
        return True


class Join(Vertex):
    """Named after its destination. Without a spec, it is the end or the way back to a router."""

    def __init__(self, name: str, spec: JoinSpec | None = None) -> None:
        super().__init__(name)
        self.need = spec.need if spec else None
        self.fork = spec.fork if spec else None
        self.single = spec is not None and len(spec.sources) == 1
        self.returns = False  # Whether this is the way back to a router.
        self.bit = 0
        self.awaits = 0  # The bits of the paths that it waits for.
        self.waiting = 0  # Where a reach table has the mask of a path that waits here.
        self.earlier = 0  # The joins that this one is later than.
        # For `need`: the bit of paths that may yet fork on their way here, and where a path has
        # somewhere else to go.
        self.widens = 0
        self.escapes: Container[Vertex] = ()


Choice = tuple[Vertex, Send | None]
Route = Vertex | list[Choice] | None
"""Where a call sends its path: one way, into a fork, or nowhere."""


def spelled_out(output: Any) -> dict[str, Any]:
    """A router's output as a dict, whichever way it was returned."""
    if isinstance(output, Mapping):
        return dict(output)
    return {"choices" if isinstance(output, list | tuple) else "choice": output}


class Step(Vertex):
    def __init__(self, node: Node[Any], options: ForkOptions, schema: Schema | None) -> None:
        super().__init__(node.name, options)
        self.node = node
        self.fn = node.fn
        self.bind = node.signature.bind
        self.speaks = "ctx" in node.signature.injected or "callback" in node.signature.injected
        self.schema = schema
        self.state_schema: Schema | None = None
        # The keys that its calls take, with whether by name. None stands for all.
        self.takes: dict[str, bool] | None = dict.fromkeys(node.signature.parameters, True)
        if node.signature.takes_all and node.subgraph is None:
            self.takes = None
        self.is_router = node.is_router
        self.is_end = False
        self.selects = False  # Whether this is an `add_parallel`'s `select`, not a node.
        self.choices: dict[str, Vertex] = {}
        self.way_back: Join | None = None
        self.branches: list[tuple[BranchSpec, Any]] = []
        self.onward: Route = None  # Where it leads, unless the call decides that.
        self.opening: dict[int, int] | None = None  # How many of its arms start under each mask.
        self.on_side = False  # Whether it is in a branch pipeline.
        self.trusting = False  # Whether any dict is a valid output, and all of it writes.
        self.bare = False  # Whether a call needs nothing but its plain arguments.

    def took(self, values: Values) -> list[str]:
        """The keys of the values that a call has just been given."""
        return list(values) if self.takes is None else [key for key in self.takes if key in values]

    def missing(self, key: str, values: Values) -> MissingInputError:
        hint = ""
        if key in values.rules.reducers:
            hint = " If nothing may have been added to it, give the parameter a default."
        elif values.sealed:
            hint = " An arm started by a Send sees only its payload."
        elif values.parent is not None:
            hint = " Arms do not see each other: if another writes it, use add_join before this."
        return MissingInputError(
            f"Node {self.name!r} {unprovided(key, values.visible(), hint)}", node=self.name, key=key
        )

    def read(self, output: Any) -> tuple[Mapping[str, Any], Route]:
        """Checks what a call returned, and parts the writes from the choice."""
        route = self.onward
        if self.is_router:
            if type(output) is not dict:
                output = spelled_out(output)
            choice = output.get("choice")
            route = self.choices.get(choice) if type(choice) is str else None
            if route is not None and len(output) == 1:
                return NOTHING, route
            output = output.copy()
            output.pop("choice", None)
            if route is None or "choices" in output:
                route = self._chosen(choice, output.pop("choices", None))
        elif self.selects:
            return NOTHING, self._selected(output)
        elif type(output) is not dict:
            output = self._writes(output)
        if self.schema is not None:
            keys = [key for key, value in output.items() if type(value) is not ArmOnly]
            keys = [key for key in keys if key != "success" or not self.on_side]
            self.schema.check_keys(keys, f"The output of node {self.name!r}")
        if self.on_side and output.get("success") is False:
            route = None
        return output, route

    def shown(self, output: Any, writes: Mapping[str, Any], values: Values) -> Mapping[str, Any]:
        """A call's output for branches, listeners and `upstream`."""
        if self.is_router:
            return output if type(output) is dict else spelled_out(output)
        return writes if self.node.subgraph is None else displayed(writes, values.rules)

    def _writes(self, output: Any) -> Mapping[str, Any]:
        if output is None or isinstance(output, Mapping):
            return output or NOTHING
        if self.schema and not self.schema.is_dict and isinstance(output, self.schema.cls):
            return fields_of(output) or NOTHING
        routes = isinstance(output, str | list | Send)
        raise GraphError(
            f"Node {self.name!r} returned a {type(output).__name__}. Return a dict of writes, such "
            f"as {{'result': value}}, or None.{' To choose a node, use @router.' if routes else ''}"
        )

    def _chosen(self, choice: Any, choices: Any) -> Route:
        if self.is_end or (not self.out and choice is None and not choices):
            return None
        if choices is not None:
            if choice is not None or not isinstance(choices, list | tuple):
                raise GraphError(
                    f"Router {self.name!r} must return a name as 'choice' or a list as 'choices'."
                )
            return [self._arm(each) for each in choices]
        if choice is None:
            raise GraphError(
                f"Router {self.name!r} made no choice. Return {{'choice': name}} or "
                f"{{'choices': [...]}}. It may choose {listing(self.choices)}."
            )
        return [self._arm(choice)] if isinstance(choice, Send) else self._way(choice)

    def _selected(self, output: Any) -> list[Choice]:
        if not isinstance(output, list | tuple | set | frozenset):
            raise GraphError(f"{self.name!r} must return a list of names, not {output!r}.")
        chosen = set(map(self._way, output))
        return [(way, None) for way in self.out if way in chosen]

    def _arm(self, choice: Any) -> Choice:
        if not isinstance(choice, Send):
            return self._way(choice), None
        way = self._way(choice.node)
        if type(choice.payload) is not dict and fields_of(choice.payload) is None:
            raise GraphError(
                f"Router {self.name!r} sent a {type(choice.payload).__name__} to {way.name!r}. A "
                "Send's payload is a dict of that node's arguments."
            )
        return (way if isinstance(way, Step) else way.out[0]), choice

    def _way(self, choice: Any) -> Vertex:
        name = choice.name if isinstance(choice, Node) else choice
        if isinstance(name, str) and name in self.choices:
            return self.choices[name]
        raise GraphError(
            f"{self.name!r} chose {name!r}, but has no edge to such a node."
            f"{suggestion(name, self.choices)} It may choose {listing(self.choices)}; "
            "add_edge allows more."
        )
