"""The arguments of one attempt."""

from collections.abc import Awaitable, Callable
from functools import partial
from inspect import Parameter
from typing import TYPE_CHECKING, Any

from .._scheduler.arms import arm_results
from .._signature import INJECTED
from .._values.isolation import isolate
from .._values.layers import Values
from .._values.outputs import unwrapped
from .._values.views import StateView
from .._values.writes import ABSENT
from ..errors import GraphError
from .context import NodeCallback
from .tasks import invoke

if TYPE_CHECKING:
    from .calls import Call


def prepare(
    call: "Call", values: Values, context: Any
) -> tuple[Callable[[], Awaitable[Any]], StateView | None]:
    """The attempt, ready to start, and its typed state if it takes one."""
    step, own = call.step, call.path.values
    signature, view = step.node.signature, None
    try:
        arguments = step.bind(dict, values)
        if step.state_schema is not None:
            view = StateView(step.state_schema, values, own)
    except KeyError as missing:
        raise step.missing(missing.args[0], own) from None
    if signature.takes_all:
        skipped = {*signature.bound, *signature.injected}
        arguments |= {key: values[key] for key in values.visible() if key not in skipped}
    for name in signature.injected:
        if values.peek(name) is not ABSENT:
            raise GraphError(
                f"Node {step.name!r} takes {name!r}, which graphai fills, but a value has that "
                f"name too. Rename the value: {', '.join(INJECTED)} are reserved as parameters."
            )
        first = name == "upstream" and not (call.path.previous or name in call.flow.supplied)
        if first and signature.parameters[name].default is not Parameter.empty:
            continue
        arguments[name] = view.state if view and name == "state" else _injected(name, call, context)
    if step.node.is_async:
        return partial(step.fn, **arguments), view
    return partial(invoke, step.fn, **arguments), view


def _injected(name: str, call: "Call", context: Any) -> Any:
    flow, path = call.flow, call.path
    if name in flow.supplied:
        return flow.supplied[name]
    match name:
        case "state":
            return flow.state
        case "arms":
            arms = arm_results(path)
            flow.run.shown.update(key for arm in arms for key in arm.output)
            return arms
        case "ctx":
            return context
        case "upstream":
            output = isolate(unwrapped(path.output))
            upstream: dict[str, Any] = {"node": path.previous, "output": output}
            if flow.cause is not None and not path.steps:
                upstream["error"] = flow.cause
            return upstream
    return NodeCallback(context, flow.run.callback)
