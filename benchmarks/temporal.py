"""Times graphai on a Temporal server: python -m benchmarks.temporal ADDRESS [TRIAL ...]."""

import asyncio
import operator
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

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
    run_id, steps = uuid.uuid4().hex, 3_000
    with workers(address, 1) as name:
        began = time.perf_counter()
        input = {"n": 0, "stop": steps}
        result = await temporal.execute(client, LOOP, input, name=name, run_id=run_id)
        rate = steps / (time.perf_counter() - began)
    assert result["n"] == steps
    stretches = [each async for each in client.list_workflows(f"WorkflowId = '{run_id}'")]
    return f"{steps:,} steps of a loop: {rate:.1f} a second, over {len(stretches)} workflows"


@activity.defn
async def add_one(n: int) -> int:
    return n + 1


@workflow.defn(sandboxed=False)
class BareLoop:
    @workflow.run
    async def run(self, stop: int) -> int:
        n, limit = 0, timedelta(minutes=1)
        while n < stop:
            n = await workflow.execute_activity(add_one, n, start_to_close_timeout=limit)
        return n


async def bare(client, address):
    name, steps = uuid.uuid4().hex, 600
    async with Worker(client, task_queue=name, workflows=[BareLoop], activities=[add_one]):
        began = time.perf_counter()
        assert await client.execute_workflow(BareLoop.run, steps, id=name, task_queue=name) == steps
        rate = steps / (time.perf_counter() - began)
    return f"{steps} steps of a loop in the SDK alone: {rate:.1f} a second"


TRIALS = {trial.__name__: trial for trial in (cpu, small, wide, long, bare)}


async def main(address, *names):
    client = await Client.connect(address)
    for name in names or TRIALS:
        print(await TRIALS[name](client, address), flush=True)


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[2:]) if sys.argv[1] == "--serve" else main(*sys.argv[1:]))
