"""Calls one node as a run would, with no graph around it."""

from collections.abc import Mapping
from typing import Any

from ._driver import calls
from ._driver.flow import Flow
from ._driver.run import Run
from ._driver.tasks import open_tasks
from ._plan.plan import Planner, Settings
from ._plan.vertices import spelled_out
from ._values.layers import Values
from ._values.writes import Rules
from ._wiring import Wiring
from .nodes import Node


async def call_alone(
    node: Node[Any], input: Mapping[str, Any], *, state: dict[str, Any] | None = None
) -> dict[str, Any]:
    rules = Rules({}, frozenset(), last_wins=False)
    plan = Planner(Wiring().add_node(node), Settings(rules, None, None)).plan(node.name)
    step = plan.steps[0]
    values = Values.starting(rules, input, plan.taken)
    flow = Flow(Run(None, None, watched=False), plan, values, {} if state is None else state)
    async with open_tasks() as flow.run.detached:
        output = await calls.call(flow, flow.scheduler.root, step)
    return spelled_out(output) if node.is_router else dict(step.read(output)[0])
