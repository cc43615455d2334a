"""Prints what callbacks produce, as JSON. It runs unchanged on graphai and on graphai-lib.

`graphai_lib_formats.json` is its output on graphai-lib 0.0.12. To make that again:

    benchmarks/.venv/bin/python -I tests/streaming/formats.py \\
        > tests/streaming/graphai_lib_formats.json
"""

import asyncio
import json

from graphai import Graph, node
from graphai.callback import Callback, EventCallback, GraphEvent, GraphEventType


@node(start=True, stream=True)
async def draft(callback):
    """Sends tokens in both ways."""
    await callback.acall("Hé")
    callback('a "line"\n\n')
    return {}


@node
async def check():
    """Does not stream."""
    return {}


@node(end=True, stream=True)
async def finish(callback):
    """Sends what only one kind of callback takes."""
    if callback.identifier == "Event-1":
        await callback.acall(type="tool_call", params={"name": "search", "n": [1, None]})
        callback("typed", GraphEventType.CALLBACK, params={"a": 1})
    else:
        await callback.acall("named", node_name="finish")
    return {}


async def read(callback):
    items = [item async for item in callback.aiter()]
    return [item if isinstance(item, str) else item.encode().decode() for item in items]


async def through_a_graph(callback):
    graph = Graph().add_node(draft).add_node(check).add_node(finish)
    await graph.add_edge(draft, check).add_edge(check, finish).execute({}, callback)
    return await read(callback)


async def by_hand(callback):
    for name, active in ("shown", True), ("hidden", False):
        await callback.start_node(name, active=active)
        await callback.acall(callback.current_node_name)
        await callback.end_node(name)
    await callback.close()
    await callback.close()
    return await read(callback)


async def formats():
    return {
        "text": await through_a_graph(Callback()),
        "text, named": await through_a_graph(Callback("chat-1")),
        "text, unnamed": await through_a_graph(Callback(None)),
        "text, formatted": await through_a_graph(Callback("x", "[{token}|{identifier}|{params}]")),
        "text, by hand": await by_hand(Callback()),
        "events": await through_a_graph(EventCallback("Event-1")),
        "events, by hand": await by_hand(EventCallback()),
        "types": {kind.name: [kind.value, str(kind)] for kind in GraphEventType},
        "utf-16": GraphEvent("custom", "id", "é").encode("utf-16-le").hex(),
    }


if __name__ == "__main__":
    print(json.dumps(asyncio.run(formats()), indent=1))
