"""However a graph is wired, its run ends, and how it ends does not depend on timing."""

import operator
from collections import Counter
from dataclasses import dataclass
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphai import Graph, GraphError, Send, node, router
from tests.property.harness import Timing, check_ids, digest, examples, execute, settled, timings

MOST_JUMPS_BACK = 2


@dataclass
class Tangle:
    """Nodes are numbered; the first starts and the last ends. Only routers lead backwards."""

    kinds: list[str]
    edges: list[tuple[int, int]]
    joins: list[tuple[list[int], int]]

    def successors(self, source):
        joined = [destination for sources, destination in self.joins if source in sources]
        return sorted({*joined, *(to for start, to in self.edges if start == source)})


@st.composite
def tangles(draw):
    last = draw(st.sampled_from([6, 5, 7, 4, 3]))
    # Most random wirings of a map or a `Send` are errors, so most graphs go without.
    extra = draw(st.sampled_from([[], [], ["map"], ["sends"], ["map", "sends"]]))
    kind = st.sampled_from(["node", "node", "choices", "choice", *extra])
    kinds = [*(draw(kind) for _ in range(last)), "node"]
    links = {(draw(st.integers(max(0, to - 3), to - 1)), to) for to in range(1, last + 1)}
    for source in range(last):
        if not any(start == source for start, _ in links) or draw(st.booleans()):
            links.add((source, draw(st.integers(source + 1, last))))
        if kinds[source] == "map" and sum(start == source for start, _ in links) > 1:
            kinds[source] = "node"
        if kinds[source] not in ("node", "map") and draw(st.booleans()):
            links.add((source, draw(st.integers(0, source))))

    edges, joins = [], []
    for to in range(last + 1):
        sources = sorted(start for start, end in links if end == to)
        joined = [start for start in sources if kinds[start] != "map" and draw(st.integers(0, 3))]
        if len(joined) > 1 or (joined and draw(st.booleans())):
            joins.append((joined, to))
            sources = [start for start in sources if start not in joined]
        edges += [(start, to) for start in sources]
    return Tangle(kinds, draw(st.permutations(edges)), joins)


def build(tangle):
    graph = Graph(max_steps=1000, reducers={"log": operator.add, "jumps": operator.add})
    for number, kind in enumerate(tangle.kinds):
        decorator = node if kind in ("node", "map") else router
        graph.add_node(decorator(name=f"n{number}")(behaviour(tangle, number)))
    for source, to in tangle.edges:
        if tangle.kinds[source] == "map":
            graph.add_map(f"n{source}", f"n{to}", over="items", item="item")
        else:
            graph.add_edge(f"n{source}", f"n{to}")
    for sources, to in tangle.joins:
        graph.add_join([f"n{source}" for source in sources], f"n{to}")
    return graph.set_start_node("n0").set_end_node(f"n{len(tangle.kinds) - 1}")


def behaviour(tangle, number):
    kind = tangle.kinds[number]

    async def work(ctx, arms, log=(), item="", jumps=0):
        key = (number, item, tuple(log), tuple((arm.node, arm.index) for arm in arms))
        await ctx.deps.work(ctx, key)
        stamp = f"n{number}:{digest(key):08x}"
        output = {"log": [stamp], f"x{number % 2}": stamp}
        dice = Random(stamp)
        if kind == "node":
            return output
        if kind == "map":
            return output | {"items": [f"{stamp}/{i}" for i in range(dice.choice([0, 1, 2, 2]))]}
        options = [to for to in tangle.successors(number) if to > number or jumps < MOST_JUMPS_BACK]
        picks = dice.choices(options, k=1 if kind == "choice" else dice.randint(1, 2))
        output["jumps"] = back = int(min(picks) <= number)
        if kind == "sends":
            payloads = [{"item": f"{stamp}/{i}", "jumps": jumps + back} for i in range(len(picks))]
            return output | {"choices": list(map(Send, [f"n{to}" for to in picks], payloads))}
        names = [f"n{to}" for to in picks]
        return output | {kind: names[0] if kind == "choice" else names}

    return work


@examples(250)
@given(tangles(), timings())
def test_the_outcome_does_not_depend_on_timing(tangle, timings):
    runs = [execute(build(tangle), {"log": []}, timing) for timing in timings]
    ids = {}
    for run in runs:
        assert outcome(run) == outcome(runs[0])
        if not run.error:
            check_ids(run, ids)


@pytest.mark.parametrize(
    "tangle",
    [
        # A later join is inside an arm, and so does not wait for an earlier one outside it.
        Tangle(
            ["choice", "choices", "choices", "choices", "node"],
            [(3, 4), (2, 3), (1, 2)],
            [([2], 0), ([0, 1, 3], 1)],
        ),
        Tangle(
            ["node", "choices", "node", "node", "choices", "node"],
            [(1, 2), (2, 4)],
            [([4], 0), ([0], 1), ([0, 1], 3), ([3, 4], 5)],
        ),
        # Two paths are in one router's loop at once, each with a fork of its own.
        Tangle(
            ["node", "node", "choice", "choices", "choice", "node"],
            [(4, 5), (3, 1), (1, 4), (4, 3), (0, 2), (2, 3)],
            [([0, 2], 1), ([2, 3], 4), ([2], 5)],
        ),
    ],
)
def test_nor_does_it_in_wirings_that_are_rarely_drawn(tangle):
    timings = [Timing("asyncio", 0, 0), *(Timing("asyncio", 1000, seed) for seed in range(8))]
    first, *others = (outcome(execute(build(tangle), {"log": []}, each)) for each in timings)
    assert first is not GraphError
    assert others == [first] * 8


def outcome(run):
    if isinstance(run.error, GraphError):
        return GraphError  # Of several faults, timing decides which is met first.
    if run.error:
        raise run.error
    return settled(run.result), run.result.conflicts, Counter(call.key for call in run.calls)
