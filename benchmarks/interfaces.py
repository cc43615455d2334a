"""Times each interface at a usual size and at ten times that: python -m benchmarks.interfaces.

Ten times the work should take about ten times as long, and work that does not grow with the size
should take no longer at all.
"""

import operator
import sys
import tempfile
import time
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Annotated

import anyio

from graphai import Callback, Graph, Send, node, open_store, router

TRIALS = {}


def trial(size, unit):
    return lambda build: TRIALS.setdefault(build.__name__, (build, size, unit))[0]


async def add(count):
    return {"count": count + 1}


async def nothing():
    pass


def chain(length, fn=add, graph=None, **options):
    nodes = [node(fn, name=f"n{i}", **options) for i in range(length)]
    graph = (graph or Graph()).set_start_node(nodes[0]).set_end_node(nodes[-1])
    for source, destination in pairwise(nodes):
        graph.add_edge(source, destination)
    return graph


def mapped(fn, end=nothing, **options):
    graph = Graph(reducers={"out": operator.add})
    graph.add_map(
        node(nothing, name="start", start=True), node(fn, name="work"), "items", **options
    )
    return graph.add_join(["work"], node(end, name="end", end=True))


def history(size):
    return [{"role": "user", "content": f"message {i}"} for i in range(size)]


def counting(graph, expected, **options):
    async def run():
        assert (await graph.execute({"count": 0}, **options))["count"] == expected

    return run


@trial(1_000, "nodes")
def first_run(size):
    return lambda: counting(chain(size), size)()


@trial(1_000, "nodes")
def first_run_of_diamonds(size):
    async def run():
        graph, top = Graph(), node(add, name="top", start=True)
        for i in range(size // 3):
            arms = [node(nothing, name=f"{side}{i}") for side in "ab"]
            graph.add_parallel(top, arms).add_join(arms, top := node(add, name=f"join{i}"))
        await counting(graph.set_end_node(top), size // 3 + 1)()

    return run


@trial(1_000, "nodes")
def first_run_of_tool_loops(size):
    async def choose(count, ctx):
        return "next" + ctx.node if count % 2 else ["tool" + ctx.node]

    async def run():
        graph, top = Graph(max_steps=2 * size), node(nothing, name="top", start=True)
        for i in range(size // 3):
            agent, tool = router(choose, name=str(i)), node(add, name=f"tool{i}")
            graph.add_router([top, tool], agent, [tool, top := node(add, name=f"next{i}")])
        await counting(graph.set_end_node(top), size // 3 * 2)()

    return run


@trial(1_000, "nodes")
def execute(size):
    return counting(chain(size), size)


@trial(100, "nodes")
def plain_def(size):
    return counting(chain(size, lambda count: {"count": count + 1}), size)


@trial(100, "nodes")
def retry_and_timeout(size):
    return counting(chain(size, retry=3, timeout=60), size)


@trial(100, "runs")
def execute_sync(size):
    graph = chain(10)
    return partial(
        anyio.to_thread.run_sync, lambda: [graph.execute_sync({"count": 0}) for _ in range(size)]
    )


@trial(1_000, "runs")
def execute_many(size):
    return partial(chain(10).execute_many, [{"count": 0}] * size)


@trial(1_000, "nodes")
def stream(size):
    graph = chain(size)

    async def run():
        async with graph.stream({"count": 0}) as events:
            assert len([event async for event in events]) == 2 * size + 2

    return run


@trial(1_000, "nodes")
def callback(size):
    graph = chain(size, stream=True)
    return lambda: graph.execute({"count": 0}, Callback())


@trial(100, "branches")
def branches(size):
    graph, side = chain(size), node(add, name="side")
    for i in range(size):
        graph.add_branch(f"n{i}", side, wait=i % 2 == 0)
    return counting(graph, size)


@trial(10, "levels")
def nested_subgraphs(size):
    graph = chain(1)
    for _ in range(size):
        graph = Graph().add_node(graph.as_node("inner", start=True, end=True))
    return counting(graph, 1)


@trial(20, "levels")
def nested_forks(size):
    graph, top, bottom = Graph(), (inner := node(add, name="inner")), inner
    for i in range(size):
        side = node(nothing, name=f"side{i}")
        graph.add_parallel(fork := node(nothing, name=f"fork{i}"), [top, side])
        graph.add_join([bottom, side], bottom := node(nothing, name=f"join{i}"))
        top = fork
    return counting(graph.set_start_node(top).set_end_node(bottom), 1)


@trial(1_000, "nodes")
def parallel_joins(size):
    graph, start, joins = Graph(), node(nothing, name="start", start=True), []
    for i in range(size // 4):
        fork, join, *arms = (node(nothing, name=f"{kind}{i}") for kind in ("f", "j", "a", "b"))
        graph.add_edge(start, fork).add_parallel(fork, arms).add_join(arms, join)
        joins.append(join)
    return counting(graph.add_join(joins, node(add, name="end", end=True)), 1)


@trial(300, "nodes")
def overlapping_joins(size):
    async def write(key):
        return {key: True}

    keys = [f"n{i}" for i in range(size)]
    nodes = [node(partial(write, key=key), name=key) for key in keys]
    graph = Graph().add_parallel(node(nothing, name="start", start=True), nodes[:2])
    for i in range(2, size):
        graph.add_join(nodes[i - 2 - i % 2 : i - i % 2], nodes[i])
    return counting(graph.add_join(nodes[-2:], node(add, name="end", end=True)), 1)


@trial(100, "keys, map of 100")
def many_keys(size):
    input = {f"k{i}": [i] for i in range(size)} | {"items": list(range(100))}
    return partial(mapped(nothing).execute, input)


@trial(1_000, "items")
def sends_and_arms(size):
    @router(start=True)
    async def spread():
        return [Send("work", {"count": i}) for i in range(size)]

    @node(end=True)
    async def end(arms):
        assert len(arms) == size

    graph = Graph().add_edge(spread, node(add, name="work")).add_join(["work"], end)
    return partial(graph.execute, {})


@trial(1_000, "items")
def collected_failures(size):
    async def work(item):
        return {"out": [1 // (item % 2)]}

    return partial(mapped(work, on_error="collect").execute, {"items": list(range(size))})


async def reply(messages):
    return {"messages": [*messages, {"role": "assistant", "content": "yes"}]}


@trial(200, "messages, 20 steps")
def long_history(size):
    graph = chain(20, reply, Graph(reducers={"messages": operator.add}))
    return partial(graph.execute, {"messages": history(size)})


@trial(200, "messages, 20 steps")
def long_history_with_retry(size):
    graph = chain(20, reply, Graph(reducers={"messages": operator.add}), retry=3)
    return partial(graph.execute, {"messages": history(size)})


@dataclass
class Chat:
    messages: Annotated[list[dict], operator.add] = field(default_factory=list)
    turns: int = 0


@trial(200, "messages, 20 steps")
def schema(size):
    async def turn(state: Chat):
        state.messages.append({"role": "assistant", "content": "yes"})
        state.turns += 1
        return state

    return partial(chain(20, turn, Graph(schema=Chat)).execute, Chat(history(size)))


@trial(100, "items")
def store_and_resume(size):
    async def work(item):
        return {"out": [item]}

    async def run():
        with tempfile.TemporaryDirectory() as folder:
            async with open_store(f"{folder}/runs.db") as store:
                first = await graph.execute({"items": list(range(size))}, store=store)
                assert await graph.resume(first.run_id, store=store) == first

    graph = mapped(work)
    return run


async def best(run):
    times = []
    while sum(times) < 0.1:
        began = time.perf_counter()
        await run()
        times.append(time.perf_counter() - began)
    return min(times) * 1000


def main(names):
    print("| Trial | Size | asyncio | trio | Ten times the size, on asyncio |")
    print("|---|---|---:|---:|---:|")
    for name in names or TRIALS:
        build, size, unit = TRIALS[name]
        runs = (build(size), "asyncio"), (build(size), "trio"), (build(10 * size), "asyncio")
        # In turns, so that a slow spell of the machine does not pass for growth.
        rounds = [[anyio.run(best, run, backend=each) for run, each in runs] for _ in range(8)]
        usual, trio, large = map(min, zip(*rounds, strict=True))
        cells = f"{usual:.2f} ms | {trio:.2f} ms | {large:.1f} ms ({large / usual:.1f}x)"
        print(f"| {name.replace('_', ' ')} | {size:,} {unit} | {cells} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
