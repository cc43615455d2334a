"""`Graph`: wire it once, and run it any number of times."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, overload

import anyio

from . import _log
from ._draw import Drawable
from ._driver import execution
from ._driver.background import Background
from ._driver.batch import run_many
from ._driver.options import MoreOptions, RunOptions, apply_options
from ._driver.run import Run
from ._loop import asyncio_loop
from ._plan import faults
from ._plan.plan import Plan, Planner, Settings
from ._records import Reducer
from ._result import Result
from ._values.isolation import isolate
from ._values.schema import Schema, fields_of
from ._values.writes import Rules, unwrap
from .errors import BranchError, GraphCompileError, GraphError, check_count, check_option
from .nodes import Node, NodeOptions

if TYPE_CHECKING:
    from ._driver.stream import Stream
    from .events import Listener

__all__ = ["Graph"]


class Graph(Drawable):
    """Nodes and the ways between them. Its runs share nothing, so any number may overlap.

    `max_steps` bounds the nodes along one path, and defaults to the node count plus 100. Nodes get
    their own copy of every dict, list and set but those under the keys in `shared`. `types` lists
    classes that a durable run may store, beyond those in the graph's annotations.
    """

    def __init__(
        self,
        max_steps: int | None = None,
        initial_state: dict[str, Any] | None = None,
        *,
        schema: type | None = None,
        reducers: Mapping[str, Reducer] | None = None,
        on_conflict: Literal["raise", "last"] = "raise",
        shared: Iterable[str] = (),
        types: Iterable[type] = (),
    ) -> None:
        super().__init__()
        check_option("on_conflict", on_conflict, ("raise", "last"))
        self.max_steps = max_steps
        self._schema = None if schema is None else Schema(schema)
        reducers = {key: unwrap(fn) for key, fn in (reducers or {}).items()}
        for key, fn in reducers.items():
            if not callable(fn):
                raise GraphCompileError(f"The reducer of {key!r} must be a function of two values.")
        if self._schema is not None:
            self._schema.check_keys(reducers, "reducers=")
            reducers = self._schema.reducers | reducers
            self._schema.seed(reducers)
        shared = [shared] if isinstance(shared, str) else shared
        self._rules = Rules(reducers, frozenset(shared), on_conflict == "last")
        self._types = tuple(types)
        self._background = Background()
        self._last: Result | None = None
        self._debug: Listener | None = None
        self._listeners: dict[object, Listener] = {}
        self._callback_class: Callable[[], Any] | None = None
        self.set_state(initial_state or {})

    @property
    def max_steps(self) -> int | None:
        return self._max_steps

    @max_steps.setter
    def max_steps(self, limit: int | None) -> None:
        if limit is not None:
            check_count("max_steps", limit)
        self._max_steps, self._plan = limit, None

    # State.

    @property
    def branch_errors(self) -> list[BranchError]:
        """Those of the run that ended last."""
        return [] if self._last is None else self._last.branch_errors

    def get_state(self) -> Any:
        """The state of the run that ended last or, if it was set since, what runs start with."""
        return self._state if self._last is None else self._last.state

    def set_state(self, state: dict[str, Any]) -> Self:
        """Sets what each run's `state` starts as a copy of."""
        self._check_scratch(state)
        self._state, self._last = dict(state), None
        return self

    def update_state(self, values: dict[str, Any]) -> Self:
        return self.set_state(self._state | values)

    def reset_state(self) -> Self:
        return self.set_state({})

    state = property(get_state, set_state)

    def _check_scratch(self, state: object) -> None:
        if not isinstance(state, dict):
            raise GraphError(f"state must be a dict, not a {type(state).__name__}.")
        if state and self._schema is not None:
            raise GraphError("With schema=, `state` is the values. Pass these keys as input.")

    def _fresh_state(self) -> dict[str, Any]:
        shared = self._rules.shared
        return {k: v if k in shared else isolate(v) for k, v in self._state.items()}

    # Watching.

    def listen(self, listener: Listener) -> Callable[[], object]:
        """Calls `listener` with each event of every later run. Returns a function that stops it."""
        key = object()
        self._listeners[key] = listener
        return partial(self._listeners.pop, key, None)

    def get_callback(self) -> Any:
        """A new callback, of the class given to `set_callback`."""
        from .callback import Callback

        return (self._callback_class or Callback)()

    def set_callback(self, callback_class: Callable[[], Any]) -> Self:
        """Sets what `get_callback` makes, and what a run that is given no callback gets."""
        self._callback_class = callback_class
        return self

    # Checking.

    def compile(self, strict: bool = False) -> Self:
        """Raises one `GraphCompileError` for all wiring faults. `strict` forbids cycles too."""
        plan, found = self._study()
        found += faults.advisory(self, plan, strict)
        if found:
            raise GraphCompileError("\n".join(dict.fromkeys(found)))
        return self

    def _study(self) -> tuple[Plan | None, list[str]]:
        if self.start_node is None:
            return None, [faults.NO_START]
        settings = Settings(self._rules, self._schema, self.max_steps, self._types)
        plan = Planner(self, settings).plan(self.start_node.name)
        found = list(faults.fatal(plan))
        if not found:
            self._plan = plan
            self._debug = _log.debug_listener if _log.enabled("debug") else None
        return plan, found

    def _planned(self) -> Plan:
        if self._plan is None and (found := self._study()[1]):
            raise GraphCompileError("\n".join(dict.fromkeys(found)))
        plan: Plan = self._plan
        return plan

    def _former_plans(self) -> Iterator[Plan]:
        """For stored runs, which go on as they began. These wired some workflow files otherwise."""
        for release in "0.2.0", "0.1.0":
            yield self._as_of(release)._planned()

    def _as_of(self, release: str) -> Graph:
        """This graph with the workflow files in it wired as `release` did, or itself if alike."""
        former = self
        for name, node in self.nodes.items():
            inner = node.subgraph and node.subgraph.graph._as_of(release)
            if inner and inner is not node.subgraph.graph:
                former = self._copy() if former is self else former
                former.nodes[name] = copy(node)
                former.nodes[name].subgraph = Subgraph(inner, node.subgraph.fresh_state)
        return former

    def _copy(self) -> Self:
        """A copy that has not run, and that shares no later edit with this graph."""
        other = copy(self)
        other._plan, other._last, other._background = None, None, Background()
        for name, value in list(vars(other).items()):
            if isinstance(value, dict | list):
                setattr(other, name, value.copy())
        other._ways = {name: ways.copy() for name, ways in self._ways.items()}
        other._branches = {name: specs.copy() for name, specs in self._branches.items()}
        return other

    # Running.

    async def execute(
        self,
        input: Any,
        callback: Any = None,
        *,
        state: dict[str, Any] | None = None,
        deps: Any = None,
        on_event: Listener | None = None,
        **more: Unpack[MoreOptions],
    ) -> Result:
        """Runs the graph on `input`, a dict or an instance of its schema.

        A `state` dict is used as it is, which keeps it between runs. `deps` reaches nodes as
        `ctx.deps`. A node's exception is raised as it is, once detached branches have finished.
        `callback` is closed however the run ends.
        """
        run = Run(deps, self._background)
        if callback is None and self._callback_class is not None:
            callback = self._callback_class()
        try:
            plan = self._plan or self._planned()
            if state is None:
                state = self._fresh_state() if self._state else {}
            else:
                self._check_scratch(state)
            given, durable = input, None
            if (type(input) is not dict or self._schema is not None) and "resume" not in more:
                input = self._input(input)
            if more:
                formers = self._former_plans()
                input, durable = await apply_options(
                    run, plan, formers, given, input, state, dict(more)
                )
                plan = plan if durable is None else durable.plan
            if self._listeners or self._debug or on_event is not None:
                run.listen([*self._listeners.values(), self._debug, on_event])
            run.callback = callback
            try:
                await execution.execute(run, plan, input, state, durable)
            finally:
                self._last = run.result
            return run.result
        finally:
            run.over = True
            if callback is not None or more:
                await execution.close(run, callback)

    async def resume(
        self, run_id: str, /, callback: Any = None, **options: Unpack[RunOptions]
    ) -> Result:
        """Goes on with a run in `store`, from wherever it stopped. No recorded call runs again.

        `answers` maps question ids to answers. `retry_failed` reruns collected arms and what
        follows them. `values` replaces values from here on.
        """
        options["resume"] = run_id
        return await self.execute(None, callback, **options)

    def stream(
        self, input: Any = None, callback: Any = None, **options: Unpack[RunOptions]
    ) -> Stream:
        """`async with graph.stream(input) as run`, then `async for event in run`."""
        from ._driver.stream import Stream

        on_event = options.pop("on_event", None)
        return Stream(partial(self.execute, input, callback, **options), on_event)

    def _input(self, input: Any) -> dict[str, Any]:
        schema = self._schema
        fields = fields_of(input)
        if fields is None or not (isinstance(input, Mapping) or schema is not None):
            wanted = "" if schema is None else f" or a {schema.cls.__name__}"
            raise GraphError(f"The input must be a dict{wanted}, not a {type(input).__name__}.")
        return fields if schema is None else schema.completed(fields, type(input))

    def execute_sync(
        self, input: Any, callback: Any = None, **options: Unpack[RunOptions]
    ) -> Result:
        """`execute`, for code that has no event loop."""
        if asyncio_loop() is not None:
            raise GraphError("An event loop is running here, so use `await graph.execute(...)`.")
        return anyio.run(partial(self.execute, input, callback, **options))

    @overload
    async def execute_many(
        self,
        inputs: Iterable[Any],
        concurrency: int = 5,
        return_exceptions: Literal[False] = False,
        *,
        on_progress: Callable[[int], object] | None = None,
        deps: Any = None,
    ) -> list[Result]: ...
    @overload
    async def execute_many(
        self,
        inputs: Iterable[Any],
        concurrency: int = 5,
        return_exceptions: bool = False,
        *,
        on_progress: Callable[[int], object] | None = None,
        deps: Any = None,
    ) -> list[Result | Exception]: ...
    async def execute_many(
        self,
        inputs: Iterable[Any],
        concurrency: int = 5,
        return_exceptions: bool = False,
        *,
        on_progress: Callable[[int], object] | None = None,
        deps: Any = None,
    ) -> list[Any]:
        """Runs the graph on each input, and returns the results in input order.

        An input is drawn only when there is room for it. `on_progress` gets the number finished.
        The first failure cancels the rest, unless `return_exceptions` puts it among the results.
        """
        check_count("concurrency", concurrency)
        if isinstance(inputs, Mapping | str):
            raise GraphError(f"execute_many takes a list of inputs, not a {type(inputs).__name__}.")
        self._planned()
        run = partial(self.execute, deps=deps)
        return await run_many(run, inputs, concurrency, return_exceptions, on_progress)

    def background(self) -> AbstractAsyncContextManager[None]:
        """While this block is open, detached branches belong to it, and runs do not wait for them.

        Leaving the block waits for them.
        """
        return self._background.open()

    def as_node(self, name: str, **options: Unpack[NodeOptions]) -> Node[Any]:  # type: ignore[misc]
        """This graph, as it is wired now, as a node that passes up only what it wrote."""
        subgraph = Subgraph(self, self._fresh_state)

        async def run(**values: Any) -> dict[str, Any]:
            return dict(await self.execute(values))

        options["name"] = name
        node: Node[Any] = Node(run, **options)
        node.subgraph = subgraph
        return node


class Subgraph:
    def __init__(self, graph: Graph, fresh_state: Callable[[], dict[str, Any]]) -> None:
        self.plan = graph._planned()
        self.graph = graph._copy()
        self.fresh_state = fresh_state
