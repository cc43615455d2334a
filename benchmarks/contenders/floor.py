"""No library: the same nodes, called with plain awaits and `asyncio.gather`."""

import asyncio
import json
import sqlite3
from contextlib import asynccontextmanager, closing

from ..cases import UNEVEN, message


def chain(length):
    async def step(count):
        return {"count": count + 1}

    async def run(values):
        for _ in range(length):
            values.update(await step(values["count"]))
        return values

    return run


def loop(rounds):
    async def agent(count, stop):
        return "tool" if count < stop else "done"

    async def tool(count):
        return {"count": count + 1}

    async def done(count):
        return {"answer": count}

    async def run(values):
        while await agent(values["count"], values["stop"]) == "tool":
            values.update(await tool(values["count"]))
        return await done(values["count"])

    return run


def fork(width):
    return _gathered([_arm(index, 0) for index in range(width)])


def uneven():
    def in_sequence(first, second):
        async def arm(seed):
            return await first(seed) | await second(seed)

        return arm

    return _gathered([in_sequence(_arm(*first), _arm(*second)) for first, second in UNEVEN])


def map_items(size):
    async def worker(item):
        await asyncio.sleep(0)
        return 2 * item

    async def collect(results):
        return {"results": results, "total": len(results)}

    async def run(values):
        await _start()
        return await collect(await asyncio.gather(*map(worker, values["items"])))

    return run


def durable_loop(steps, delta):
    @asynccontextmanager
    async def opened(path):
        async def run(values):
            messages = values["messages"]
            while len(messages) < values["stop"]:
                messages.append(message(len(messages)))
                with db:
                    db.execute("INSERT INTO steps VALUES (?)", [json.dumps(messages[-1])])
            return values

        with closing(sqlite3.connect(path)) as db:
            db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE steps (body)"
            )
            yield run

    return opened


def _gathered(arms):
    async def run(values):
        await _start()
        for writes in await asyncio.gather(*[arm(values["seed"]) for arm in arms]):
            values.update(writes)
        values.update(await _join(values["a0"], values["a1"]))
        return values

    return run


async def _start():
    return {}


def _arm(index, delay):
    key = f"a{index}"

    async def arm(seed):
        await asyncio.sleep(delay)
        return {key: seed + index}

    return arm


async def _join(a0, a1):
    return {"total": a0 + a1}
