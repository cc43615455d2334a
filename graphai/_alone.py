"""Calls one node as a run would, with no graph around it."""

from collections.abc import Mapping, Sequence
from typing import Any

from ._driver import calls
from ._driver.flow import Flow
from ._driver.run import Run
from ._driver.tasks import open_tasks
from ._plan.plan import Planner, Settings
from ._plan.vertices import spelled_out
from ._values.layers import NOTHING, Values
from ._values.schema import Schema, fields_of
from ._values.writes import Rules
from ._wiring import Wiring
from .events import Listener
from .nodes import Node


async def call_alone(
    node: Node[Any],
    input: Mapping[str, Any],
    callback: Any,
    state: Any,
    deps: Any = None,
    listeners: Sequence[Listener] = (),
    supplied: Mapping[str, Any] = NOTHING,
) -> dict[str, Any]:
    schema = None
    if state is not None and not isinstance(state, dict):
        schema, input, state = Schema(type(state)), {**(fields_of(state) or {}), **input}, None
    rules = Rules({}, frozenset(), last_wins=False)
    plan = Planner(Wiring().add_node(node), Settings(rules, schema, None)).plan(node.name)
    step = plan.steps[0]
    step.is_end = True  # So that a router may choose anything.
    run = Run(deps, None)
    run.callback, run.listeners = callback, listeners
    flow = Flow(
        run, plan, Values.starting(rules, input, plan.taken), {} if state is None else state
    )
    flow.supplied = supplied
    async with open_tasks() as run.detached:
        output = await calls.Call(flow, flow.scheduler.root, step).make()
    return spelled_out(output) if node.is_router else dict(step.read(output)[0])
