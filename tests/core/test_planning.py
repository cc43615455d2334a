"""A plan's analysis agrees with its definitions, and takes work in step with the graph's size."""

import copy
import sys
from random import Random

import pytest

from graphai import Graph, GraphCompileError, node, router
from graphai._plan.topology import Upstream, dominators, forward, reachable
from graphai._plan.vertices import Vertex

PLAN = "graphai._plan"


def tangle(dice):
    vertices = [Vertex(str(number)) for number in range(dice.randint(2, 25))]
    edges = [(dice.choice(vertices[:at]), vertices[at]) for at in range(1, len(vertices))]
    edges += [dice.choices(vertices, k=2) for _ in range(dice.randrange(len(vertices)))]
    for source, to in edges:
        source.out.append(to)
        to.into.append(source)
    return vertices


def test_a_dominator_is_the_last_vertex_that_no_route_can_avoid():
    for seed in range(200):
        vertices = tangle(Random(seed))
        without = {each: set(reachable(vertices[:1], forward, {each})) for each in vertices}
        found = dominators(vertices[0])
        for vertex in vertices[1:]:
            shared = [v for v in vertices if v is not vertex and vertex not in without[v]]
            assert found[vertex] is max(shared, key=lambda each: len(without[each]))


def test_a_bit_spreads_to_all_that_reaches_it_past_no_bar():
    for seed in range(200):
        vertices = tangle(dice := Random(seed))
        bits = {vertex: 1 << number for number, vertex in enumerate(vertices)}
        barred = {v: dice.getrandbits(25) & ~bits[v] for v in dice.sample(vertices, 2)}
        masks = Upstream(vertices[0]).spread(bits, barred)
        for goal, bit in bits.items():
            bars = {vertex for vertex in barred if barred[vertex] & bit}
            for vertex in vertices:
                assert bool(masks[vertex] & bit) == (goal in reachable([vertex], forward, bars))


class Builder:
    """Each shape is wired on after `last`, and leaves its own last node there."""

    def __init__(self):
        self.graph = Graph(max_steps=10_000)
        self.last = self.add()
        self.graph.set_start_node(self.last)
        self.stages = []

    def add(self, *outputs):
        """A node, or a router that returns `outputs` in turn."""

        async def work(state):
            state[name] = turn = state.get(name, -1) + 1
            return outputs[turn] if outputs else None

        name = f"n{len(self.graph.nodes)}"
        self.graph.add_node((router if outputs else node)(name=name)(work))
        return name

    def step(self):
        self.graph.add_edge(self.last, after := self.add())
        self.last = after
        return after

    def diamond(self, need=None):
        arms, after = [self.add(), self.add()], self.add()
        self.graph.add_parallel(self.last, arms).add_join(arms, after, need=need)
        self.last = after

    def race(self):
        self.diamond(need=1)

    def map(self):
        worker, after = self.add(), self.add()
        self.graph.add_map(self.last, worker, over="items").add_join([worker], after)
        self.last = after

    def choices(self):
        arms, after = [self.add(), self.add()], self.add()
        self.graph.add_router(self.last, self.add(arms), arms).add_join(arms, after)
        self.last = after

    def agent(self):
        tool, after = self.add(), self.add()
        agent = self.add([tool], after)
        self.graph.add_router(self.last, agent, [tool, after]).add_join([tool], agent)
        self.last = after

    def may_return(self, to):
        after = self.add()
        self.graph.add_router(self.last, self.add(after), [after, to])
        self.last = after

    def three_back(self):
        self.stages.append(self.last)
        self.diamond()
        self.may_return(self.stages[-3:][0])

    def anywhere_back(self):
        self.stages.append(self.last)
        self.diamond()
        self.may_return(Random(len(self.stages)).choice(self.stages))


def row(shape, count, looped=False):
    builder = Builder()
    top = builder.step()
    for _ in range(count):
        getattr(builder, shape)()
    if looped:
        builder.may_return(top)
    return builder.graph.set_end_node(builder.last)


def lines_run(graph):
    """The lines of the planner that a first run takes. Unlike time, load does not change it."""
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        lines += 1
        return count

    former = sys.gettrace()
    sys.settrace(lambda frame, *_: count if frame.f_globals.get("__package__") == PLAN else None)
    try:
        graph.execute_sync({"items": [1]})
    finally:
        sys.settrace(former)
    return lines


@pytest.mark.parametrize("looped", [False, True])
@pytest.mark.parametrize(
    "shape", ["diamond", "race", "map", "choices", "agent", "three_back", "anywhere_back"]
)
def test_planning_grows_with_the_graph(shape, looped):
    assert lines_run(row(shape, 160, looped)) < 5 * lines_run(row(shape, 40, looped))


@pytest.mark.parametrize("shape", ["race", "choices", "agent"])
def test_a_deep_copy_of_a_compiled_graph_runs(shape):
    graph = row(shape, 1, looped=True)
    graph.compile()
    twin = copy.deepcopy(graph)
    twin.execute_sync({}, state=(visits := {}))
    assert visits[graph.end_node.name] == 0


def test_a_failed_static_arm_is_followed_past_a_join_that_closes_the_map_around_it():
    @node
    async def broken():
        raise ValueError("broken")

    builder = Builder()
    source, graph = builder.last, builder.graph
    worker, other, left, right, closer, end = (builder.add() for _ in range(6))
    graph.add_map(source, worker, over="items").set_end_node(end)
    graph.add_parallel(worker, [broken, other], on_error="collect")
    graph.add_parallel(broken, [left, right]).add_join([left, right], closer, fork=source)
    graph.add_join([closer, other], end)
    with pytest.raises(GraphCompileError, match="No join gathers"):
        graph.execute_sync({"items": [1]})
