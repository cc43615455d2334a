"""The graph that the kill test runs, and the process that runs it."""

import operator
import os
from dataclasses import dataclass
from decimal import Decimal
from random import random

import anyio

from graphai import Graph, Retry, Send, node, open_store, router
from tests.durable.helpers import outcome

INPUT = {"chat": [("user", "go")], "items": list(range(12)), "notes": {"rounds": []}}


@dataclass(frozen=True)
class Score:
    item: int
    value: Decimal


async def work(ctx):
    """Notes the call in a file that outlives the process, and takes a random time."""
    os.write(ctx.deps, f"{ctx.call_id}\n".encode())
    await anyio.sleep(random() * 0.003)


@node(start=True)
async def begin(chat, ctx):
    await work(ctx)
    return {"chat": [*chat, ("system", "begun")]}


@node
async def score(item, ctx):
    await work(ctx)
    if item % 5 == 4:
        raise ValueError(item)
    return {"scores": [Score(item, Decimal(item) / 4)]}


@node(retry=Retry(delay=0))
async def flaky(chat, ctx):
    await work(ctx)
    chat.append(("flaky", ctx.attempt))
    if ctx.attempt == 1:
        raise ConnectionError
    return {"chat": chat}


@node
async def count(state, ctx):
    state["calls"] += 1
    await work(ctx)
    state["calls"] += 10


@router
async def agent(notes, chat, ctx):
    await work(ctx)
    notes["rounds"].append(len(chat))
    turn = len(notes["rounds"])
    return [Send("tool", {"n": n}) for n in range(turn + 1)] if turn < 4 else "end"


@node
async def tool(n, state, ctx):
    state["calls"] += 100
    await work(ctx)
    return {"chat": [("tool", n)]}


@node
async def audit(notes, ctx):
    await work(ctx)
    raise LookupError(len(notes["rounds"]))


@node
async def notify(state, ctx):
    await work(ctx)
    state["calls"] += 1000


@node(end=True)
async def end(scores: list[Score], ctx):
    await work(ctx)
    return {"total": sum(each.value for each in scores), "approved": await ctx.ask("Done?")}


def build():
    inner = Graph().add_edge(
        node(name="first", start=True)(work), node(name="last", end=True)(work)
    )
    spread, gathered, sub = (
        node(name="spread")(work),
        node(name="gathered")(work),
        inner.as_node("sub"),
    )
    g = Graph(reducers={"chat": operator.add, "scores": operator.add}, initial_state={"calls": 0})
    g.add_parallel(begin, [spread, flaky, count, sub])
    g.add_map(spread, score, over="items", on_error="collect", max_parallel=4)
    g.add_join([score], gathered).add_join([gathered, flaky, count, sub], agent)
    g.add_edge(agent, tool).add_join([tool], agent).add_edge(agent, end)
    g.add_branch(agent, audit, wait=False)
    return g.add_branch(gathered, notify, condition=lambda output, state: True)


def main(url, run_id, log, backend, pipe):
    """Begins or resumes the run. Sends None as it does so, and then the outcome."""

    async def run():
        graph, deps = build(), os.open(log, os.O_WRONLY | os.O_APPEND)
        async with open_store(url) as store:
            options = {"store": store, "deps": deps, "on_ask": approve}
            begun = run_id in [each.id for each in await store.runs()]
            pipe.send(None)
            if begun:
                return await graph.resume(run_id, **options)
            return await graph.execute(INPUT, run_id=run_id, **options)

    os.environ["GRAPHAI_LOG_LEVEL"] = "critical"
    pipe.send(repr(outcome(anyio.run(run, backend=backend))))


async def approve(question):
    return True
