"""The graphs that the tests run. Each test copies this file into its own directory."""

import operator
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import anyio

from graphai import Graph, Retry, node, open_store, router

HOSTILE = (
    "[bold red]x[/] \x1b]0;owned\x07\x1b[31m \x9b2J </script><script>window.owned=1</script>"
    '<img src="missing.png" onerror="window.owned=1"><!-- $script ${data}'
)


async def until(file):
    """Waits for the test to make `file`, so that nothing depends on how fast anything is."""
    while not os.path.exists(file):
        await anyio.sleep(0.01)


def note(text):
    with open("calls.log", "a") as log:
        print(text, file=log)


@node(start=True)
async def begin():
    pass


@node(end=True)
async def end():
    pass


def hello():
    @node(start=True, end=True)
    async def greet(name, times: int = 1):
        print("a node's own line")
        return {"greeting": f"hello {name}" * times}

    return Graph().add_node(greet)


@dataclass
class Point:
    x: int
    y: int


def typed():
    @node(start=True, end=True)
    async def look(folder: Path, point: Point, sizes: list[int], version: str, loose, deep=False):
        given = folder, point, sizes, version, loose, deep
        return {
            "types": [type(each).__name__ for each in given],
            "raw": b"\xff",
            "odd": float("nan"),
        }

    return Graph().add_node(look)


def batch():
    """Six items, three at a time. Those after the third wait for the file `go`."""

    @node(start=True)
    async def plan():
        return {"items": [f"file{n}" for n in range(6)]}

    @node(retry=Retry(2, delay=0))
    async def work(item, index, ctx):
        if index == 3 and ctx.attempt == 1:
            raise ConnectionError("line dropped")
        if index > 2:
            for word in "reading ", "the ", item:
                await ctx.token(word)
            note(f"waiting {item}")
            await until("go")
        note(f"did {item}")
        return {"done": [item]}

    graph = Graph(reducers={"done": operator.add}).add_map(plan, work, "items", max_parallel=3)
    return graph.add_join([work], end)


def flaky():
    @node
    async def first():
        note("first")

    @node(end=True)
    async def second():
        if not os.path.exists("go"):
            raise ValueError("not yet")
        return {"ok": True}

    return Graph().add_edge(begin, first).add_edge(first, second)


def gate():
    @node(start=True, end=True)
    async def approve(ctx):
        options = [{"key": "A", "label": "[A] Approve"}, {"key": "R", "label": "Revise"}]
        question = {"text": "Ship?", "context": "The plan", "options": options, "freeform": False}
        return {"answer": await ctx.ask(question)}

    return Graph().add_node(approve)


def two_questions():
    @node
    async def ask(item, ctx):
        return {"answers": [await ctx.ask(f"What about {item}?")]}

    graph = Graph(reducers={"answers": operator.add}).add_map(begin, ask, "items")
    return graph.add_join([ask], end)


def stubborn():
    @node(start=True, end=True)
    async def block():
        note("waiting")
        time.sleep(600)  # On the event loop, where no cancellation can reach it.

    return Graph().add_node(block)


def hostile():
    @node(name=f"<b>{HOSTILE}", retry=Retry(2, delay=0))
    async def nasty(index, ctx):
        await ctx.token(HOSTILE)
        ctx.log.warning(HOSTILE)
        await anyio.sleep(0.15)
        if index or ctx.attempt == 1:
            raise ValueError(HOSTILE)
        return {HOSTILE: HOSTILE}

    @node(start=True)
    async def plan():
        return {"items": [HOSTILE, HOSTILE]}

    graph = Graph().add_map(plan, nasty, "items", on_error="collect")
    return graph.add_join([nasty], end)


def mixed():
    """A fork of a retry, a map over a subgraph with one failure, and a slow arm. And a branch."""
    quick_done = anyio.Event()

    @node(retry=Retry(3, delay=0.01))
    async def fetch(ctx):
        if ctx.attempt < 3:
            raise TimeoutError(f"try {ctx.attempt}")
        return {"items": ["a", "b", "c"]}

    @node(start=True)
    async def parse(item):
        if item == "b":
            raise ValueError("b is unreadable")

    @node(end=True)
    async def score(item):
        return {"scores": [item]}

    @node
    async def rank():
        quick_done.set()

    @node
    async def slow():
        await quick_done.wait()
        await anyio.sleep(0.3)
        return {"verdict": "worth the wait"}

    @node
    async def audit():
        pass

    @node
    async def alarm():
        pass

    each = Graph().add_edge(parse, score).as_node("each")
    graph = Graph(reducers={"scores": operator.add}).add_parallel(begin, [fetch, slow])
    graph.add_map(fetch, each, "items", on_error="collect").add_join([each], rank)
    graph.add_branch(fetch, audit, wait=False).add_branch(slow, alarm, on="error")
    return graph.add_join([rank, slow], end)


def wide():
    @node(start=True)
    async def plan(count: int):
        return {"items": list(range(count))}

    @node
    async def square(item, unlucky=7777):
        if item == unlucky:
            raise ValueError("unlucky")
        return {"squares": [f"square {item * item}"]}

    graph = Graph(reducers={"squares": operator.add})
    return graph.add_map(plan, square, "items", on_error="collect").add_join([square], end)


def long():
    @router(start=True)
    async def count(left: int):
        return {"choice": "count" if left else "end", "left": left - 1}

    return Graph(max_steps=20_000).add_edge(count, count).add_edge(count, end)


def unstorable():
    @node(start=True, end=True)
    async def connect():
        return {"client": object()}

    return Graph().add_node(connect)


def alone(fn):
    return Graph().add_node(node(fn, start=True, end=True))


def noisy():
    def shell_out():
        subprocess.run(["echo", "a child's line"], check=True)
        return {"huge": 10**5000} if os.path.exists("go") else {"ok": True}

    return alone(shell_out)


def quitting():
    async def give_up():
        sys.exit(0)

    return alone(give_up)


def quitting_in_an_arm():
    @node(start=True)
    async def plan():
        return {"codes": [0, 0]}

    @node
    def give_up(item):
        sys.exit(item)

    return Graph().add_map(plan, give_up, over="codes").add_join([give_up], end)


def lazy():
    def stream():
        return {"lines": (note("read") for _ in "a"), "inside": [Point(1, iter("b"))]}

    return alone(stream)


def delegating():
    async def delegate():
        async with open_store("inner.db") as store:
            await gate().execute({}, store=store)

    return alone(delegate)


def cut_short():
    """One arm fails when the other has done the first of its two steps."""
    halfway = anyio.Event()

    @node
    async def load():
        pass

    @node
    async def digest():
        halfway.set()
        await anyio.sleep_forever()

    @node
    async def crash():
        await halfway.wait()
        raise ValueError("no")

    graph = Graph().add_parallel(begin, [load, crash]).add_edge(load, digest)
    return graph.add_join([digest, crash], end)


dead_end = Graph().add_node(begin).add_node(end)
not_a_graph = 3
