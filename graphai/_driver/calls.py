"""One call of a node: its arguments, attempts, timeout, limit and fallback."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from inspect import isawaitable
from math import inf
from typing import TYPE_CHECKING, Any

import anyio

from .._plan.vertices import Step, spelled_out
from .._scheduler.arms import arm_results
from .._scheduler.tree import Path
from .._signature import INJECTED, is_async
from .._values.isolation import isolate
from .._values.layers import Values
from .._values.outputs import passed_up
from .._values.schema import StateView
from .._values.writes import ABSENT
from ..errors import GraphError, NodeTimeoutError
from ..events import NodeCancelled, NodeFailed, NodeFinished, NodeStarted, Retrying
from .context import Context, NodeCallback
from .tasks import within

if TYPE_CHECKING:
    from .flow import Flow


async def call(flow: "Flow", path: Path, step: Step) -> Any:
    run = flow.run
    if not run.listeners or step.selects:
        return await _attempts(flow, path, step)
    if run.channel is not None:
        await run.channel.room()
    about = run.id, step.name, flow.prefix + path.call_id
    run.emit(NodeStarted(*about))
    try:
        output = await _attempts(flow, path, step)
        writes, _ = step.read(output)
    except BaseException as error:
        failed = isinstance(error, Exception) and NodeFailed(*about, error)
        run.emit(failed or NodeCancelled(*about))
        raise
    shown = spelled_out(output) if step.is_router else writes
    run.emit(NodeFinished(*about, shown) if path.running else NodeCancelled(*about))
    return output


async def _attempts(flow: "Flow", path: Path, step: Step) -> Any:
    node, run = step.node, flow.run
    marks = node.stream and run.callback is not None
    if marks and not run.over:
        await run.callback.start_node(node_name=step.name)
    # A call that gets a second chance works on copies, and the path keeps them if it succeeds.
    forgiving = node.retry is not None or node.fallback is not None
    attempt = 0
    while True:
        attempt += 1
        values = Values(path.values.rules, path.values) if forgiving else path.values
        speaks = "ctx" in node.signature.injected or "callback" in node.signature.injected
        context = Context(flow, path, attempt) if speaks else None
        work, view = _prepare(flow, path, step, values, attempt, context)
        try:
            async with node.limit or nullcontext():
                output = await _timed(step, work)
            if view is not None:
                output = view.output(output)
            if forgiving or step.branches:
                step.read(output)
        except Exception as error:
            wait = node.retry.wait(error, attempt) if node.retry and path.running else None
            if wait is None:
                if node.fallback is None or not path.running:
                    raise
                run.log("info", "falling back", step.name, error, attempt=attempt)
                output = await _timed(step, partial(invoke, node.fallback, error))
                break
            run.log("info", "retrying", step.name, error, attempt=attempt, delay=wait)
            if run.listeners:
                call_id = flow.prefix + path.call_id
                run.emit(Retrying(run.id, step.name, call_id, attempt, error, wait))
        else:
            if forgiving and path.running:
                path.values.adopt(values)
            break
        finally:
            if context is not None:
                context._over = True
        await flow.rest(path, anyio.sleep(wait))
    if marks and not (run.over or getattr(run.callback, "closed", False)):
        await run.callback.end_node(node_name=step.name)
    return output


def _timed(step: Step, work: Callable[[], Any]) -> Any:
    seconds = step.node.timeout
    if seconds is None:
        return work()
    message = f"Node {step.name!r} timed out after {seconds:g} seconds."
    return within(
        seconds, work(), partial(NodeTimeoutError, message, node=step.name, timeout=seconds)
    )


async def invoke(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls user code. A plain function gets a thread, which is abandoned if this is cancelled."""
    if is_async(fn):
        return await fn(*args, **kwargs)
    # A limiter of its own, because the shared one would hold a wide fork to 40 threads.
    # The list gets a wrapper's coroutine past trio, which takes that for a mistake.
    [result] = await anyio.to_thread.run_sync(
        lambda: [fn(*args, **kwargs)], abandon_on_cancel=True, limiter=anyio.CapacityLimiter(inf)
    )
    return await result if isawaitable(result) else result


def _prepare(
    flow: "Flow", path: Path, step: Step, values: Values, attempt: int, context: Any
) -> tuple[Callable[[], Any], StateView | None]:
    """One attempt, ready to start. No retry or fallback hides a missing argument."""
    if step.node.subgraph is not None:
        return partial(_subgraph, flow, path, step, attempt), None
    signature, view = step.node.signature, None
    try:
        arguments = step.bind(dict, values)
        if step.state_schema is not None:
            view = StateView(step.state_schema, values, path.values)
    except KeyError as missing:
        raise step.missing(missing.args[0], path.values) from None
    if signature.takes_all:
        skipped = {*signature.bound, *signature.injected}
        arguments |= {key: values[key] for key in values.visible() if key not in skipped}
    for name in signature.injected:
        if values.peek(name) is not ABSENT:
            raise GraphError(
                f"Node {step.name!r} takes {name!r}, which graphai fills, but a value has that "
                f"name too. Rename the value: {', '.join(INJECTED)} are reserved as parameters."
            )
        arguments[name] = (
            view.state if view and name == "state" else _injected(name, flow, path, context)
        )
    return partial(step.fn if step.node.is_async else partial(invoke, step.fn), **arguments), view


def _injected(name: str, flow: "Flow", path: Path, context: Context) -> Any:
    if name in flow.supplied:
        return flow.supplied[name]
    match name:
        case "state":
            return flow.state
        case "arms":
            arms = arm_results(path)
            flow.run.shown |= {key for arm in arms for key in arm.output}
            return arms
        case "ctx":
            return context
        case "upstream":
            upstream: dict[str, Any] = {"node": path.previous, "output": isolate(dict(path.output))}
            if flow.cause is not None and not path.steps:
                upstream["error"] = flow.cause
            return upstream
    return NodeCallback(context, flow.run.callback)


async def _subgraph(flow: "Flow", path: Path, step: Step, attempt: int) -> dict[str, Any]:
    graph = step.node.subgraph
    plan = graph.plan
    values = Values(plan.rules, path.values)
    if plan.schema is not None:
        defaults = plan.schema.defaults.items()
        values.given = {key: make() for key, make in defaults if values.inherited(key) is ABSENT}
    prefix = f"{flow.prefix}{path.call_id}#{attempt}/"
    inner = flow.inner(plan, values, graph.fresh_state(), prefix)
    await inner.drive()
    if inner.scheduler.error is not None:
        raise inner.scheduler.error
    if flow.scheduler.plan.main:
        flow.run.failures += inner.failures()
    return passed_up(values, plan.taken, path.values.rules)
