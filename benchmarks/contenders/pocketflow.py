"""PocketFlow. It has no fork: an action leads to exactly one node."""

import asyncio
from itertools import pairwise

from pocketflow import AsyncFlow, AsyncNode, AsyncParallelBatchNode


def import_statement():
    return "from pocketflow import AsyncFlow, AsyncNode"


def chain(length):
    steps = [_AddOne() for _ in range(length)]
    for source, destination in pairwise(steps):
        source >> destination
    return _runner(steps[0])


def loop(rounds):
    class Agent(AsyncNode):
        async def post_async(self, shared, prepared, result):
            return "tool" if shared["count"] < shared["stop"] else "done"

    class Done(AsyncNode):
        async def post_async(self, shared, prepared, result):
            shared["answer"] = shared["count"]

    agent = Agent()
    agent - "tool" >> _AddOne() >> agent
    agent - "done" >> Done()
    return _runner(agent)


def map_items(size):
    # A batch node's three phases stand for the start node, the worker and the join.
    class Double(AsyncParallelBatchNode):
        async def prep_async(self, shared):
            return shared["items"]

        async def exec_async(self, item):
            await asyncio.sleep(0)
            return 2 * item

        async def post_async(self, shared, items, results):
            shared.update(results=results, total=len(results))

    return _runner(Double())


class _AddOne(AsyncNode):
    async def post_async(self, shared, prepared, result):
        shared["count"] += 1


def _runner(start):
    flow = AsyncFlow(start=start)

    async def run(values):
        await flow.run_async(values)
        return values

    return run
