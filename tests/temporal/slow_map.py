"""A worker process: python -m tests.temporal.slow_map ADDRESS NAME FOLDER."""

import asyncio
import operator
import os
import sys
from datetime import timedelta
from pathlib import Path

from temporalio.client import Client

from graphai import Graph, node, temporal


@node(start=True)
async def start():
    pass


@node
async def square(item: int, ctx):
    (ctx.deps / f"{os.getpid()}-{item}").touch()
    await asyncio.sleep(0.3)
    return {"out": [item * item]}


@node(end=True)
async def total(out: list[int]):
    return {"total": sum(out)}


graph = Graph(reducers={"out": operator.add})
graph.add_map(start, square, over="items", max_parallel=8).add_join([square], total)


async def main(address, name, folder):
    client = await Client.connect(address)
    options = {"deps": Path(folder), "max_concurrent_activities": 4}
    options["sticky_queue_schedule_to_start_timeout"] = timedelta(seconds=2)
    async with temporal.worker(client, graph, name=name, **options):
        print("ready", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
