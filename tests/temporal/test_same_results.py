"""Each graph ends on Temporal as it does in this process, with the workflow cache on and off."""

import operator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated

import anyio
import pytest

from graphai import GraphError, Overwrite, Retry, Send
from tests.helpers import Boom, Traced, fail, route, step, task

GRAPHS = {}


def case(**input):
    return lambda build: GRAPHS.setdefault(build.__name__, (build, input)) and build


def graph(**options):
    return Traced(**{"reducers": {"out": operator.add}, "types": [Boom], **options})


def summary(arms):
    return [(a.node, a.index, a.item, a.status, a.output, repr(a.error)) for a in arms]


def report(arms):
    return {"report": summary(arms)}


async def work(item, index):
    await anyio.sleep(0.01 * (index % 3))
    if item < 0:
        raise Boom(item)
    return {"out": [item]}


@case(price=Decimal("1.50"))
def uneven_arms_and_a_conflict():
    return graph().wire(
        "start -> a, b; a -> c; b, c => end",
        a=step(0.05, out=["a"], clash=1),
        b=step(out=["b"], clash=2),
        c=lambda price, upstream: {"out": [(price, upstream["node"])]},
        end=report,
    )


@case(items=[1, -2, 3, 4, -5])
def a_map_that_collects():
    g = graph().wire("start; work => end", work=work, end=report)
    return g.add_map("start", "work", "items", on_error="collect", max_parallel=2)


@case(items=[])
def an_empty_map():
    return graph().wire("start; work => end", end=report).add_map("start", "work", "items")


@case(items=[1, -2])
def a_failure_that_ends_the_run():
    return graph().wire("start; work => end", work=work).add_map("start", "work", "items")


@case(items=[-1, -2])
def every_arm_failing():
    g = graph().wire("start; work => end", work=work)
    return g.add_map("start", "work", "items", on_error="collect")


@case(rows=[[1, 2], [], [3]])
def nested_maps():
    g = graph().wire("start; row; work; end", work=work)
    g.add_map("start", "row", "rows", item="cells").add_map("row", "work", "cells")
    return g.add_join(["work"], "end", fork="start")


@case()
def a_tool_loop_of_sends():
    def agent(arms, turn=0):
        sends = [Send("work", {"item": n, "index": n}) for n in (turn, -1)]
        seen = [arm.status for arm in arms]
        return {"turn": turn + 1, "out": seen, "choices": sends if turn < 2 else ["end"]}

    return graph().wire(
        "start -> agent -> work, end; work => agent",
        agent=route(agent, on_error="settle"),
        work=work,
    )


@case()
def a_quorum():
    g = graph().wire("start -> a, b; end", a=step(60, a=1), b=step(b=1), end=report)
    return g.add_join(["a", "b"], "end", need=1)


@case(log=[])
def retries_timeouts_and_fallbacks():
    def flaky(log, ctx):
        log.append(ctx.attempt)
        if ctx.attempt < 3:
            raise Boom
        return {"call": ctx.call_id}

    late = task(step(60), timeout=0.05, fallback=lambda error: {"why": type(error).__name__})
    return graph().wire("start -> a -> end", a=task(flaky, retry=Retry(delay=0.01)), end=late)


@case(messages=[{"n": 0}])
def histories_and_overwrites():
    def reply(messages):
        return {"messages": [*messages, {"n": len(messages)}]}

    return graph(reducers={"messages": operator.add}).wire(
        "start -> a, b => end",
        start=reply,
        a=reply,
        b=reply,
        end=lambda messages: {"messages": Overwrite(messages[1:])},
    )


@case(n=2)
def branches_and_select():
    g = graph().wire("start; a, b => end; skipped; broken; alarm", b=step(b=1), broken=fail())
    g.add_parallel("start", ["a", "b"], select=lambda n: ["b"] if n > 1 else ["a"])
    g.add_branch("b", "skipped", condition=lambda output, state: output["b"] > 1)
    g.add_branch("b", "broken", wait=False, condition=lambda output, state: output["b"] == 1)
    return g.add_branch("broken", "alarm", on="error")


@dataclass
class Notes:
    count: Annotated[int, operator.add] = 1
    out: Annotated[list[str], operator.add] = field(default_factory=list)
    nested: dict = field(default_factory=lambda: {"inner": []})


@case()
def a_schema():
    def note(state: Notes):
        state.count = 1
        state.out.append("n")
        return state

    def deep(state: Notes):
        state.nested["inner"].append(1)
        return state

    return graph(schema=Notes).wire("start -> a, b => end", start=note, a=note, b=deep)


@case(items=[1, 2])
def subgraphs():
    inner = graph().wire("start; work => end", work=work).add_map("start", "work", "items")
    slow = (
        graph()
        .wire("start -> end", end=step(60))
        .as_node("slow", timeout=0.3, fallback=lambda error: {"late": True})
    )
    g = graph().wire("start; end").add_parallel("start", [inner.as_node("sub"), slow])
    return g.add_join(["sub", "slow"], "end")


@case(items=[1, 2, 3])
def questions():
    async def ask(item, ctx):
        key = await ctx.once("first", lambda key: len(key))
        return {"out": [key, await ctx.ask(item), await ctx.ask(-item)]}

    g = graph().wire("start; ask => end", ask=ask)
    return g.add_map("start", "ask", "items", max_parallel=1)


@case(items=[1, 2])
def questions_in_subgraphs_and_branches():
    async def ask(ctx, item=0):
        return {"out": [await ctx.ask(item)]}

    async def side(ctx):
        raise Boom(await ctx.ask("side"))

    inner = graph().wire("start -> end", start=ask).as_node("sub", timeout=600)
    g = graph().wire("start; end; waited; detached", waited=side, detached=side)
    g.add_map("start", inner, "items").add_join(["sub"], "end")
    return g.add_branch("start", "waited").add_branch("end", "detached", wait=False)


@case()
def a_failure_that_its_branches_outlive():
    g = graph().wire("start -> end; detached; alarm", end=fail(), detached=step(0.3))
    return g.add_branch("start", "detached", wait=False).add_branch("end", "alarm", on="error")


@case()
def a_missing_input():
    return graph().wire("start -> end", start=step(hit=1), end=lambda hits: None)


@case()
def an_endless_loop():
    return graph(max_steps=5).wire("start -> a -> start; end")


async def outcome(run):
    try:
        result = await run
    except (Boom, GraphError) as error:
        return type(error), str(error), error.__notes__ if hasattr(error, "__notes__") else []
    errors = list(map(str, result.branch_errors))
    return result, result.conflicts, result.state, errors, summary(result.failures)


@pytest.mark.parametrize("cache", [1000, 0], ids=["cached", "replayed"])
@pytest.mark.parametrize(("build", "input"), GRAPHS.values(), ids=GRAPHS)
async def test_both_drivers_agree(serving, build, input, cache):
    def on_ask(asked):
        return f"answer to {asked.question}"

    here, there = build(), build()
    expected = await outcome(here.execute(input, on_ask=on_ask))
    async with serving(there, max_cached_workflows=cache) as execute:
        assert await outcome(execute(input, on_ask=on_ask)) == expected
    assert set(there.finished) == set(here.finished)
