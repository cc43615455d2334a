"""graphai-lib. It has no map: repeated choices all get the same input, and the last write wins."""

import asyncio
import logging
import sys
import warnings
from itertools import pairwise
from pathlib import Path

import graphai
from graphai import Graph, node, router
from graphai.callback import Callback, EventCallback, GraphEventType

from ..cases import UNEVEN

if not Path(graphai.__file__).is_relative_to(sys.prefix):
    raise ImportError(f"{graphai.__file__} shadows graphai-lib")

# It warns about each node without a docstring.
logging.getLogger("graphai.utils").setLevel(logging.ERROR)
# And about each callback that is made.
warnings.filterwarnings("ignore", category=DeprecationWarning, module="graphai.callback")


def import_statement():
    return "from graphai import Graph, node, router"


def chain(length):
    async def step(count):
        return {"count": count + 1}

    steps = [node(step, name=f"n{i}", start=i == 0, end=i == length - 1) for i in range(length)]
    graph = _graph(steps, max_steps=length + 10)
    for source, destination in pairwise(steps):
        graph.add_edge(source, destination)
    return graph.execute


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

    graph = _graph([agent, tool, done], max_steps=2 * rounds + 10)
    return graph.add_router([tool], agent, [tool, done]).execute


def fork(width):
    arms = [_arm(index, 0) for index in range(width)]
    return _graph([_start, *arms, _join]).add_parallel(_start, arms).add_join(arms, _join).execute


def uneven():
    arms = [[_arm(*spec) for spec in arm] for arm in UNEVEN]
    graph = _graph([_start, *arms[0], *arms[1], _join])
    for first, second in arms:
        graph.add_edge(_start, first).add_edge(first, second)
    return graph.add_join([second for _, second in arms], _join).execute


def stream_events(paced):
    async def read(callback):
        kind = GraphEventType.CALLBACK
        return [event.token async for event in callback.aiter() if event.type is kind]

    return _streamed(paced, EventCallback, read)


def stream_text(paced):
    async def read(callback):
        return [text async for text in callback.aiter()][2:-2]  # Less the markers.

    return _streamed(paced, Callback, read)


def _streamed(paced, make_callback, read):
    @node(start=True, end=True, stream=True)
    async def speak(words, callback):
        for word in words:
            await callback.acall(word)
            if paced:
                await asyncio.sleep(0)
        return {}

    graph = _graph([speak])

    async def run(values):
        callback = make_callback()
        running = asyncio.create_task(graph.execute(values, callback))
        heard = await read(callback)
        await running
        return {"heard": heard}

    return run


def _graph(nodes, **options):
    # Not compiled: compile() only validates, and it calls a join's destination unreachable.
    graph = Graph(**options)
    for each in nodes:
        graph.add_node(each)
    return graph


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
