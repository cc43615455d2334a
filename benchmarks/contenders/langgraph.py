"""LangGraph, with a checkpointer only in the durable rows.

Every function is async, so none goes to a thread.
"""

import asyncio
import operator
from contextlib import asynccontextmanager
from functools import partial
from itertools import chain as flattened
from itertools import pairwise
from typing import Annotated, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, StreamWriter

from ..cases import UNEVEN, message


class Counter(TypedDict):
    count: int
    stop: int
    answer: int


class Batch(TypedDict):
    items: list[int]
    results: Annotated[list[int], operator.add]
    total: int


class Chat(TypedDict):
    messages: Annotated[list[dict], operator.add]
    stop: int


class DeltaChat(TypedDict):
    messages: Annotated[list[dict], DeltaChannel(lambda old, new: list(flattened(old, *new)))]
    stop: int


class Speech(TypedDict):
    words: tuple[str, ...]


def import_statement():
    return "from langgraph.graph import StateGraph"


def chain(length):
    graph = StateGraph(Counter).add_sequence([(f"n{i}", _add_one) for i in range(length)])
    return _compiled(graph.add_edge(START, "n0"), steps=length)


def loop(rounds):
    async def agent(state):
        return Command(goto="tool" if state["count"] < state["stop"] else "done")

    async def done(state):
        return {"answer": state["count"]}

    graph = StateGraph(Counter).add_node(agent).add_node("tool", _add_one).add_node(done)
    graph.add_edge(START, "agent").add_edge("tool", "agent")
    return _compiled(graph, steps=2 * rounds)


def fork(width):
    return _forked([[(index, 0)] for index in range(width)])


def uneven():
    return _forked(UNEVEN)


def map_items(size):
    return _compiled(_map())


def _map():
    async def spread(state):
        return [Send("worker", item) for item in state["items"]]

    async def worker(item):
        await asyncio.sleep(0)
        return {"results": [2 * item]}

    async def collect(state):
        return {"total": len(state["results"])}

    graph = StateGraph(Batch).add_node("start", _start).add_node(worker).add_node(collect)
    graph.add_edge(START, "start").add_conditional_edges("start", spread, ["worker"])
    return graph.add_edge("worker", "collect")


def durable_loop(steps, delta):
    async def agent(state):
        count = len(state["messages"])
        goto = "agent" if count + 1 < state["stop"] else "done"
        return Command(update={"messages": [message(count)]}, goto=goto)

    graph = StateGraph(DeltaChat if delta else Chat).add_node(agent).add_node("done", _start)
    return _stored(graph.add_edge(START, "agent"), steps)


def durable_map(size):
    return _stored(_map())


def _stored(graph, steps=0):
    @asynccontextmanager
    async def opened(path):
        async with AsyncSqliteSaver.from_conn_string(path) as saver:
            await saver.setup()
            config = {"recursion_limit": steps + 10, "configurable": {"thread_id": "run"}}
            yield partial(graph.compile(saver).ainvoke, config=config, durability="sync")

    return opened


def stream_events(paced):
    # The "custom" mode is its cheapest: it hands over the bare text.
    async def speak(state, writer: StreamWriter):
        for word in state["words"]:
            writer(word)
            if paced:
                await asyncio.sleep(0)

    graph = StateGraph(Speech).add_node(speak).add_edge(START, "speak").compile()

    async def run(values):
        return {"heard": [text async for text in graph.astream(values, stream_mode="custom")]}

    return run


stream_text = stream_events


def _forked(arms):
    async def join(state):
        return {"total": state["a0"] + state["a1"]}

    # One merged dict, because with a channel for each key every arm would read all of them.
    graph = StateGraph(Annotated[dict, operator.or_]).add_node("start", _start).add_node(join)
    for arm in arms:
        for index, delay in arm:
            graph.add_node(f"arm{index}", _arm(index, delay))
        for source, destination in pairwise(["start", *(f"arm{i}" for i, _ in arm)]):
            graph.add_edge(source, destination)
    graph.add_edge(START, "start").add_edge([f"arm{arm[-1][0]}" for arm in arms], "join")
    return _compiled(graph)


def _compiled(graph, steps=0):
    return graph.compile().with_config(recursion_limit=steps + 10).ainvoke


async def _start(state):
    return {}


async def _add_one(state):
    return {"count": state["count"] + 1}


def _arm(index, delay):
    key = f"a{index}"

    async def arm(state):
        await asyncio.sleep(delay)
        return {key: state["seed"] + index}

    return arm
