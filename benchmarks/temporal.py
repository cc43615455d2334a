"""Times graphai on a Temporal server: python -m benchmarks.temporal ADDRESS [TRIAL ...]."""

import asyncio
import operator
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager

from temporalio.client import Client

from graphai import Graph, node, router, temporal


@node(start=True)
async def start():
    pass


@node
async def work(item: int, rounds: int):
    sum(range(rounds))
    return {"out": [2 * item]}


@node(end=True)
async def finish():
    pass


@router(start=True)
async def count(n: int, stop: int):
    return {"n": n + 1, "choice": "count" if n + 1 < stop else "finish"}


MAP = Graph(reducers={"out": operator.add}).add_map(start, work, "items").add_join([work], finish)
LOOP = Graph(max_steps=10**6).add_router([], count, [count, finish])


async def serve(address, name, slots):
    client = await Client.connect(address)
    options = {"name": name, "max_concurrent_activities": int(slots)}
    async with temporal.worker(client, MAP, **options), temporal.worker(client, LOOP, **options):
        print("ready", flush=True)
        await asyncio.Event().wait()


@contextmanager
def workers(address, number, slots=100):
    name = uuid.uuid4().hex
    command = [sys.executable, "-m", __spec__.name, "--serve", address, name, str(slots)]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(number)]
    try:
        for each in processes:
            each.stdout.readline()
        yield name
    finally:
        for each in processes:
            each.kill()
            each.communicate()


async def timed_map(client, name, size, rounds=0, **options):
    began = time.perf_counter()
    input = {"items": list(range(size)), "rounds": rounds}
    result = await temporal.execute(client, MAP, input, name=name, **options)
    assert result["out"] == list(range(0, 2 * size, 2))
    return time.perf_counter() - began


async def cpu(client, address):
    seconds = []
    for number in 1, 2:
        with workers(address, number, slots=1) as name:
            seconds.append(await timed_map(client, name, 20, rounds=50_000_000))
    one, two = seconds
    return f"20 CPU-bound items: {one:.1f} s on one worker, {two:.1f} s on two ({one / two:.2f}x)"


async def small(client, address):
    with workers(address, 1) as name:
        apart, batched = [await timed_map(client, name, 2_000, batching=b) for b in (False, True)]
    return (
        f"2,000 small items: {apart:.1f} s apart, {batched:.1f} s batched ({apart / batched:.1f}x)"
    )


async def wide(client, address):
    with workers(address, 1) as name:
        return f"50,000 items: {await timed_map(client, name, 50_000):.1f} s"


async def long(client, address):
    with workers(address, 1) as name:
        began = time.perf_counter()
        result = await temporal.execute(client, LOOP, {"n": 0, "stop": 20_000}, name=name)
    assert result["n"] == 20_000
    return f"20,000 steps of a loop: {time.perf_counter() - began:.0f} s"


TRIALS = {trial.__name__: trial for trial in (cpu, small, wide, long)}


async def main(address, *names):
    client = await Client.connect(address)
    for name in names or TRIALS:
        print(await TRIALS[name](client, address), flush=True)


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[2:]) if sys.argv[1] == "--serve" else main(*sys.argv[1:]))
