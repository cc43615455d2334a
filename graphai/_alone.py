"""Calls one node as a run would, with no graph around it."""

from collections.abc import Mapping
from typing import Any

from ._driver import calls
from ._driver.flow import Flow
from ._driver.run import Run
from ._driver.tasks import open_tasks
from ._plan.plan import Planner, Settings
from ._plan.vertices import Vertex
from ._values.layers import Values
from ._values.writes import Rules
from ._wiring import Wiring
from .nodes import Node


class _AnyChoice(dict[str, Vertex]):
    """With no edges, any name is as good as another."""

    def __init__(self, step: Vertex) -> None:
        self.step = step

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> Vertex:
        return self.step


async def call_alone(
    node: Node[Any], input: Mapping[str, Any], *, state: dict[str, Any] | None = None
) -> dict[str, Any]:
    rules = Rules({}, frozenset(), last_wins=False)
    plan = Planner(Wiring().add_node(node), Settings(rules, None, None)).plan(node.name)
    step = plan.steps[0]
    step.choices = _AnyChoice(step)
    values = Values.starting(rules, input, plan.taken)
    flow = Flow(Run(None, None, watched=False), plan, values, {} if state is None else state)
    async with open_tasks() as flow.run.detached:
        output = await calls.call(flow, flow.scheduler.root, step)
    writes, _ = step.read(output)
    if not node.is_router:
        return dict(writes)
    if isinstance(output, dict):
        return output
    return {"choices" if isinstance(output, list | tuple) else "choice": output}
