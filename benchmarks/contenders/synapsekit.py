"""SynapseKit. It has no map: its fan-out is over subgraphs fixed when the graph is built."""

import asyncio
from itertools import pairwise

from synapsekit import StateGraph

from ..cases import UNEVEN


def import_statement():
    return "from synapsekit import StateGraph"


def chain(length):
    names = [f"n{i}" for i in range(length)]
    graph = StateGraph()
    for name in names:
        graph.add_node(name, _add_one)
    for source, destination in pairwise(names):
        graph.add_edge(source, destination)
    graph.set_entry_point(names[0]).set_finish_point(names[-1])
    # The cycle check recurses once for each node, which a long chain would overflow.
    return graph.compile(allow_cycles=True, max_steps=length + 10).run


def loop(rounds):
    async def agent(state):
        return {"choice": "tool" if state["count"] < state["stop"] else "done"}

    async def done(state):
        return {"answer": state["count"]}

    graph = StateGraph().add_node("agent", agent).add_node("tool", _add_one).add_node("done", done)
    graph.add_conditional_edge("agent", lambda s: s["choice"], {"tool": "tool", "done": "done"})
    graph.add_edge("tool", "agent").set_entry_point("agent").set_finish_point("done")
    return graph.compile(allow_cycles=True, max_steps=2 * rounds + 10).run


def fork(width):
    return _forked([[(index, 0)] for index in range(width)])


def uneven():
    return _forked(UNEVEN)


def _forked(arms):
    async def start(state):
        return {}

    async def join(state):
        return {"total": state["a0"] + state["a1"]}

    graph = StateGraph().add_node("start", start).add_node("join", join)
    for arm in arms:
        for index, delay in arm:
            graph.add_node(f"arm{index}", _arm(index, delay))
        for source, destination in pairwise(["start", *(f"arm{i}" for i, _ in arm), "join"]):
            graph.add_edge(source, destination)
    return graph.set_entry_point("start").set_finish_point("join").compile().run


async def _add_one(state):
    return {"count": state["count"] + 1}


def _arm(index, delay):
    key = f"a{index}"

    async def arm(state):
        await asyncio.sleep(delay)
        return {key: state["seed"] + index}

    return arm
