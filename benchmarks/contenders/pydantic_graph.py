"""pydantic-graph's builder API, without instrumentation. The run's values are its state."""

import asyncio
from itertools import pairwise
from typing import Literal

from pydantic_graph import GraphBuilder, TypeExpression, reduce_list_append, reduce_null

from ..cases import UNEVEN


def import_statement():
    return "from pydantic_graph import GraphBuilder"


def chain(length):
    g = _builder()
    steps = [g.step(_add_one, node_id=f"n{i}") for i in range(length)]
    _link(g, g.start_node, *steps, g.end_node)
    return _runner(g)


def loop(rounds):
    g = _builder()
    tool = g.step(_add_one)

    @g.step
    async def agent(ctx):
        return "tool" if ctx.state["count"] < ctx.state["stop"] else "done"

    @g.step
    async def done(ctx):
        ctx.state["answer"] = ctx.state["count"]

    choice = (
        g.decision()
        .branch(g.match(TypeExpression[Literal["tool"]]).to(tool))
        .branch(g.match(TypeExpression[Literal["done"]]).to(done))
    )
    _link(g, g.start_node, agent, choice)
    _link(g, tool, agent)
    _link(g, done, g.end_node)
    return _runner(g)


def fork(width):
    return _forked([[(index, 0)] for index in range(width)])


def uneven():
    return _forked(UNEVEN)


def map_items(size):
    g = _builder()

    @g.step
    async def start(ctx):
        return ctx.state["items"]

    @g.step
    async def worker(ctx):
        await asyncio.sleep(0)
        return 2 * ctx.inputs

    @g.step
    async def collect(ctx):
        ctx.state.update(results=ctx.inputs, total=len(ctx.inputs))

    _link(g, g.start_node, start)
    g.add_mapping_edge(start, worker)
    _link(g, worker, g.join(reduce_list_append, initial_factory=list), collect, g.end_node)
    return _runner(g)


def _forked(arms):
    g = _builder()

    @g.step
    async def start(ctx):
        pass

    @g.step
    async def total(ctx):
        ctx.state["total"] = ctx.state["a0"] + ctx.state["a1"]

    join = g.join(reduce_null, initial=None)
    steps = [[g.step(_arm(i, delay), node_id=f"arm{i}") for i, delay in arm] for arm in arms]
    _link(g, g.start_node, start)
    g.add(g.edge_from(start).to(*(arm[0] for arm in steps)))
    for arm in steps:
        _link(g, *arm, join)
    _link(g, join, total, g.end_node)
    return _runner(g)


def _builder():
    return GraphBuilder(name="benchmark", state_type=dict, auto_instrument=False)


def _link(g, *nodes):
    for source, destination in pairwise(nodes):
        g.add_edge(source, destination)


def _runner(g):
    graph = g.build()

    async def run(values):
        await graph.run(state=values)
        return values

    return run


async def _add_one(ctx):
    ctx.state["count"] += 1


def _arm(index, delay):
    key = f"a{index}"

    async def arm(ctx):
        await asyncio.sleep(delay)
        ctx.state[key] = ctx.state["seed"] + index

    return arm
