"""This project, with default options."""

import asyncio
import operator
from contextlib import asynccontextmanager
from functools import partial
from itertools import pairwise

from graphai import Callback, Graph, node, open_store, router
from graphai.events import Token

from ..cases import UNEVEN, message


def import_statement():
    return "from graphai import Graph, node, router"


def chain(length):
    async def step(count):
        return {"count": count + 1}

    steps = [node(name=f"n{i}", start=i == 0, end=i == length - 1)(step) for i in range(length)]
    graph = Graph()
    for source, destination in pairwise(steps):
        graph.add_edge(source, destination)
    return _compiled(graph)


def loop(rounds):
    @router(start=True)
    async def agent(count, stop):
        return {"choice": "tool" if count < stop else "done"}

    @node
    async def tool(count):
        return {"count": count + 1}

    @node(end=True)
    async def done(count):
        return {"answer": count}

    graph = Graph(max_steps=2 * rounds + 10)
    graph.add_router([tool], agent, [tool, done])
    return _compiled(graph)


def fork(width):
    arms = [_arm(index, 0) for index in range(width)]
    return _compiled(Graph().add_parallel(_start, arms).add_join(arms, _join))


def uneven():
    arms = [[_arm(*spec) for spec in arm] for arm in UNEVEN]
    graph = Graph()
    for first, second in arms:
        graph.add_edge(_start, first).add_edge(first, second)
    return _compiled(graph.add_join([second for _, second in arms], _join))


def map_items(size):
    @node
    async def worker(item):
        await asyncio.sleep(0)
        return {"results": [2 * item]}

    @node(end=True)
    async def collect(results):
        return {"total": len(results)}

    graph = Graph(reducers={"results": operator.add})
    graph.add_map(_start, worker, over="items", item="item").add_join([worker], collect)
    return _compiled(graph)


def durable_loop(steps, delta):
    @router(start=True)
    async def agent(messages, stop):
        choice = "agent" if len(messages) + 1 < stop else "done"
        return {"messages": [message(len(messages))], "choice": choice}

    @node(end=True)
    async def done():
        return {}

    graph = Graph(max_steps=steps + 10, reducers={"messages": operator.add})
    return _stored(_compiled(graph.add_edge(agent, agent).add_edge(agent, done)))


def durable_map(size):
    return _stored(map_items(size))


def _stored(execute):
    @asynccontextmanager
    async def opened(path):
        async with open_store(path) as store:
            yield partial(execute, store=store)

    return opened


def stream_events(paced):
    @node(start=True, end=True)
    async def speak(words, ctx):
        for word in words:
            await ctx.token(word)
            if paced:
                await asyncio.sleep(0)

    graph = Graph().add_node(speak).compile()

    async def run(values):
        async with graph.stream(values) as events:
            return {"heard": [event.text async for event in events if isinstance(event, Token)]}

    return run


def stream_text(paced):
    @node(start=True, end=True, stream=True)
    async def speak(words, callback):
        for word in words:
            await callback.acall(word)
            if paced:
                await asyncio.sleep(0)

    graph = Graph().add_node(speak).compile()

    async def run(values):
        callback = Callback()
        running = asyncio.create_task(graph.execute(values, callback))
        heard = [text async for text in callback.aiter()]
        await running
        return {"heard": heard[2:-2]}  # Less the markers.

    return run


def _compiled(graph):
    graph.compile()
    return graph.execute


@node(start=True)
async def _start():
    return {}


def _arm(index, delay):
    key = f"a{index}"

    @node(name=f"arm{index}")
    async def arm(seed):
        await asyncio.sleep(delay)
        return {key: seed + index}

    return arm


@node(end=True)
async def _join(a0, a1):
    return {"total": a0 + a1}
