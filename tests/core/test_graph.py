import copy
import pickle

import anyio
import pytest

from graphai import Graph, MaxStepsError, Result, node, router
from tests.helpers import Boom, Traced, choose, now, raises, route, step, wire


def named(name, **options):
    return node(name=name, **options)(step(**{name: True}))


def pairs(g):
    return [(edge.source.name, edge.destination.name) for edge in g.edges]


def test_every_builder_returns_the_graph():
    g = wire("a, b, c, d, e, f, h, i, j", r=choose())
    returned = [
        g.add_node(named("extra")),
        g.add_edge("a", "b"),
        g.add_parallel("b", ["c", "d"]),
        g.add_join(["c", "d"], "e"),
        g.add_branch("e", "f"),
        g.add_router(["e"], "r", ["h"]),
        g.add_map("h", "i", over="items"),
        g.set_start_node("a"),
        g.set_end_node("j"),
    ]
    assert all(each is g for each in returned)


async def test_a_node_object_is_added_on_first_mention():
    first, a, b = named("first", start=True), named("a"), named("b")
    g = Graph().add_parallel(first, [a, b]).add_join([a, "b"], named("last", end=True))
    g.add_branch(a, named("side"))
    assert list(g.nodes) == ["first", "a", "b", "last", "side"]
    assert list(await g.execute({})) == ["first", "a", "b", "last"]


async def test_start_and_end_can_be_set_on_the_graph():
    a, b = named("a"), named("b")
    g = Graph().add_edge(a, b).set_start_node(a).set_end_node("b")
    assert await g.execute({}) == {"a": True, "b": True}


async def test_setting_an_end_node_does_not_affect_other_graphs_that_use_the_node():
    a, b = named("a", start=True), named("b")
    short = Graph().add_edge(a, b).set_end_node(b)
    long = Graph().add_edge(a, b).add_edge(b, named("c", end=True))
    assert [list(await g.execute({})) for g in (short, long)] == [["a", "b"], ["a", "b", "c"]]


def test_the_wiring_is_readable():
    a, b, c = named("a", start=True), named("b"), named("c", end=True)
    g = Graph().add_edge(a, b).add_edge(b, c)
    assert g.nodes == {each.name: each for each in (a, b, c)}
    assert [(edge.source, edge.destination) for edge in g.edges] == [(a, b), (b, c)]
    assert (g.start_node, g.end_node, list(g.end_nodes)) == (a, c, [c])


def test_end_nodes_lists_them_all():
    assert [each.name for each in wire("start -> end1, end2").end_nodes] == ["end1", "end2"]


async def test_a_repeated_edge_is_one_edge():
    g = wire("start -> end; start -> end")
    await g.execute({})
    assert (pairs(g), g.calls("end")) == ([("start", "end")], [1])


@pytest.mark.parametrize("wiring", ["a, b -> end; a, b => end", "a, b => end; a, b -> end"])
async def test_a_plain_edge_that_repeats_a_joins_is_one_edge(wiring):
    g = wire(f"start -> a, b; {wiring}", b=step(1))
    await g.execute({})
    assert g.started["end"] == [1]
    assert len(pairs(g)) == len(set(pairs(g)))


async def test_a_graph_can_grow_after_it_has_run():
    g = wire("start -> end")
    await g.execute({})
    g.add_edge("start", named("late", end=True))
    assert await g.execute({}) == {"late": True}


@pytest.mark.parametrize(
    "build",
    [
        lambda g: g.add_edge("start", "serach"),
        lambda g: g.add_edge("serach", "end"),
        lambda g: g.add_parallel("start", ["end", "serach"]),
        lambda g: g.add_join(["serach"], "end"),
        lambda g: g.add_branch("start", "serach"),
        lambda g: g.add_map("start", "serach", over="items"),
        lambda g: g.set_end_node("serach"),
    ],
)
def test_an_unknown_name_is_refused_with_the_likely_one(build):
    with raises("serach", "search"):
        build(wire("start, search, end"))


def test_two_start_nodes_are_refused():
    with raises("first", "second", "start"):
        Graph().add_node(named("first", start=True)).add_node(named("second", start=True))


def test_two_nodes_of_one_name_are_refused():
    with raises("twin", "name="):
        Graph().add_node(named("twin")).add_node(named("twin"))


def test_adding_one_node_twice_is_harmless():
    only = named("only", start=True)
    assert list(Graph().add_node(only).add_node(only).nodes.values()) == [only]


def test_an_undecorated_function_is_refused_with_the_fix():
    async def bare():
        pass

    with raises("bare", "@node"):
        Graph().add_node(bare)


async def test_add_router_wires_sources_and_destinations():
    pick = router(name="pick")(step(choice="b"))
    ends = [named("a", end=True), named("b", end=True)]
    g = Graph().add_router([named("first", start=True)], pick, ends)
    assert pairs(g) == [("first", "pick"), ("pick", "a"), ("pick", "b")]
    assert list(await g.execute({})) == ["first", "b"]


async def test_the_result_is_a_dict_of_the_final_values():
    result = await wire("start -> end", start=step(a=1, b=1), end=step(b=2)).execute({"c": 3})
    assert isinstance(result, Result) and isinstance(result, dict)
    assert result == {"a": 1, "b": 2, "c": 3}
    assert (result.branch_errors, result.failures, result.conflicts) == ([], [], {})


async def test_each_run_has_its_own_id():
    g = wire("start -> end")
    assert len({(await g.execute({})).run_id for _ in range(3)}) == 3


@pytest.mark.parametrize("clone", [copy.copy, lambda result: pickle.loads(pickle.dumps(result))])
async def test_a_copy_of_a_result_has_the_same_id(clone):
    result = await wire("start -> end").execute({"a": 1})
    other = clone(result)
    assert (other, other.run_id) == (result, result.run_id)


def test_execute_sync_needs_no_event_loop():
    g = wire("start -> a, b => end", a=step(a=1), b=lambda ctx: {"b": ctx.deps})
    assert g.execute_sync({}, deps=2) == {"a": 1, "b": 2}


async def test_a_path_may_be_exactly_max_steps_long():
    g = Traced(max_steps=3).wire("start -> a -> end", end=step(x=1))
    assert await g.execute({}) == {"x": 1}


async def test_a_path_longer_than_max_steps_is_stopped():
    g = Traced(max_steps=2).wire("start -> a -> end")
    with raises("max_steps", "2", kind=MaxStepsError) as caught:
        await g.execute({})
    assert (caught.value.max_steps, g.calls("a", "end")) == (2, [1, 0])


async def test_max_steps_defaults_to_the_node_count_plus_100():
    g = wire("start -> spin -> spin, end", spin=route(lambda: "spin"))
    with pytest.raises(MaxStepsError) as caught:
        await g.execute({})
    assert (caught.value.max_steps, g.calls("start", "spin")) == (103, [1, 102])


async def test_a_chain_of_any_length_fits_the_default():
    g = wire(" -> ".join(["start", *(f"n{i}" for i in range(1500)), "end"]), end=step(x=1))
    assert await g.execute({}) == {"x": 1}


async def test_max_steps_does_not_bound_a_forks_width():
    g = Traced(max_steps=3).wire("start; work => end").add_map("start", "work", over="items")
    await g.execute({"items": list(range(50))})
    assert g.calls("work", "end") == [50, 1]


async def test_steps_after_a_join_count_from_its_longest_arm():
    g = Traced(max_steps=4).wire("start -> a, b; b -> b2; a, b2 => c -> end", a=step(1))
    with pytest.raises(MaxStepsError):
        await g.execute({})
    assert g.calls("c", "end") == [1, 0]


async def test_max_steps_stops_a_loop_that_forks_on_every_round():
    g = Traced(max_steps=7).wire("start -> a, b => start; end", start=route(lambda: ["a", "b"]))
    with pytest.raises(MaxStepsError):
        await g.execute({})
    assert g.calls("start", "a", "b") == [4, 3, 3]


async def remember(user, wait, state):
    state.setdefault("users", []).append(user)
    await anyio.sleep(wait)
    return {"seen": list(state["users"])}


async def test_concurrent_runs_share_nothing():
    g = Traced(initial_state={"users": []}).wire("start -> a, b => end", a=remember)
    results = await g.execute_many([{"user": "ann", "wait": 2}, {"user": "bob", "wait": 1}])
    assert [result["seen"] for result in results] == [["ann"], ["bob"]]
    assert now() == 2


async def test_state_is_common_to_a_runs_arms():
    g = wire(
        "start -> a, b => end", a=lambda state: state.update(a=1), b=lambda state: state.update(b=2)
    )
    result = await g.execute({})
    assert (result, result.state) == ({}, {"a": 1, "b": 2})


async def test_every_run_starts_from_a_copy_of_the_graphs_state():
    initial = {"users": ["root"]}
    g = Traced(initial_state=initial).wire("start -> end", end=remember)
    await g.execute({"user": "ann", "wait": 0})
    assert (await g.execute({"user": "bob", "wait": 0}))["seen"] == ["root", "bob"]
    assert initial == {"users": ["root"]}


async def test_a_state_passed_to_execute_is_used_as_it_is():
    g, kept = wire("start -> end", end=remember), {}
    for user in ("ann", "bob"):
        result = await g.execute({"user": user, "wait": 0}, state=kept)
    assert result.state is kept
    assert kept == {"users": ["ann", "bob"]}


async def test_the_graphs_state_can_be_set_updated_and_reset():
    g = wire("start -> end", end=lambda state: dict(state))
    g.set_state({"a": 1})
    assert await g.execute({}) == {"a": 1}
    g.update_state({"b": 2})
    assert await g.execute({}) == {"a": 1, "b": 2}
    g.reset_state()
    assert await g.execute({}) == {}


def test_get_state_shows_the_graphs_state_before_any_run():
    assert Graph(initial_state={"a": 1}).get_state() == {"a": 1}


async def test_get_state_read_at_once_shows_the_callers_own_run():
    g, seen = wire("start -> a, b => end", a=remember), {}

    async def call(user):
        await g.execute({"user": user, "wait": 1})
        seen[user] = g.get_state()["users"]

    async with anyio.create_task_group() as tasks:
        for user in ("ann", "bob"):
            tasks.start_soon(call, user)
    assert seen == {"ann": ["ann"], "bob": ["bob"]}


async def test_get_state_shows_a_run_that_raised():
    def end(state):
        state["reached"] = True
        raise Boom

    g = wire("start -> end", end=end)
    with pytest.raises(Boom):
        await g.execute({})
    assert g.get_state() == {"reached": True}


async def test_state_can_be_assigned():
    g = wire("start -> end", end=lambda state: {"seen": state["n"]})
    g.state = {"n": 1}
    assert (await g.execute({}), g.state) == ({"seen": 1}, {"n": 1})


async def test_the_start_node_keeps_its_default_for_upstream():
    g = wire("start -> end", start=lambda upstream=None: {"seen": upstream})
    assert await g.execute({}) == {"seen": None}


async def test_a_listener_that_is_an_empty_list_still_hears():
    class Seen(list):
        __call__ = list.append

    await wire("start -> end").execute({}, on_event=(seen := Seen()))
    assert len(seen) == 6
