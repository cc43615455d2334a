"""Shows that many runs of one graph leave nothing behind: python -m benchmarks.soak [RUNS]."""

import asyncio
import gc
import operator
import os
import random
import sys
import threading
from collections import Counter

from graphai import Graph, Retry, node, router

dice = random.Random(0)


async def work():
    for _ in range(dice.randrange(3)):
        await asyncio.sleep(0)
    if dice.random() < 0.04:
        raise ValueError("bad luck")
    return {"out": [1]}


def blocking():
    return {"out": [2]}


@router
async def again(out: list[int]):
    return "start" if len(out) < 6 else "end"


def build():
    start, left, item, audit = (
        node(work, name=name) for name in ("start", "left", "item", "audit")
    )
    retried = node(work, name="retried", retry=Retry(2, delay=0), timeout=60)
    end = node(blocking, name="end", end=True)
    graph = Graph(reducers={"out": operator.add}).set_start_node(start)
    graph.add_parallel(start, [left, retried]).add_map(left, item, "items", on_error="collect")
    graph.add_join([item, retried], again).add_router([], again, [start, end])
    return graph.add_branch(left, audit, wait=False).add_branch(retried, audit, on="always")


async def one(graph):
    async def streamed():
        async with graph.stream({"items": [1, 2]}) as run:
            async for _ in run:
                pass

    task = asyncio.create_task(
        streamed() if dice.random() < 0.2 else graph.execute({"items": [1, 2]})
    )
    if dice.random() < 0.3:
        for _ in range(dice.randrange(25)):
            await asyncio.sleep(0)
        task.cancel()
    await asyncio.wait([task])
    return "cancelled" if task.cancelled() else "failed" if task.exception() else "finished"


async def main(runs):
    os.environ["GRAPHAI_LOG_LEVEL"] = "critical"
    graph, outcomes = build(), Counter()
    print("| Runs | Memory blocks | Tasks | Threads | File handles |\n|---:|---:|---:|---:|---:|")
    for _ in range(5):
        for _ in range(runs // 100):
            outcomes.update(await asyncio.gather(*(one(graph) for _ in range(20))))
        gc.collect()
        counts = len(asyncio.all_tasks()), threading.active_count(), len(os.listdir("/dev/fd"))
        cells = (outcomes.total(), sys.getallocatedblocks(), *counts)
        print("|", " | ".join(f"{cell:,}" for cell in cells), "|", flush=True)
    print(dict(outcomes))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 100_000))
