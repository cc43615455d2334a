import operator
from itertools import permutations

import pytest

from graphai import ArmResult, GraphError
from tests.helpers import Boom, Traced, choose, fail, nap, now, raises, route, step, take_all, wire


def logged(wiring, **functions):
    return Traced(reducers={"log": operator.add}).wire(wiring, **functions)


async def test_uneven_arms_join_once_after_both():
    names = ["a1", "a2", "b1", "b2", "b3"]
    g = wire(
        "start -> a1, b1; a1 -> a2; b1 -> b2 -> b3; a2, b3 => end",
        **{name: step(1, **{name: 1}) for name in names},
        end=take_all,
    )
    await g.execute({})
    assert (g.started["end"], g.args["end"]) == ([3], [dict.fromkeys(names, 1)])


@pytest.mark.parametrize(
    "wiring", ["start -> a, b; start, a, b => end", "start -> b; start, b => end"]
)
async def test_a_join_may_include_the_forking_node(wiring):
    g = logged(wiring, start=step(log=["start"]), b=step(2, log=["b"]))
    assert await g.execute({}) == {"log": ["start", "b"]}
    assert g.started["end"] == [2]


LEAVES = {"a1": step(1), "a2": step(2), "b1": step(3), "b2": step(4)}
NESTED = "start -> a, b; a -> a1, a2; b -> b1, b2"


async def test_inner_joins_then_an_outer_one_each_fire_once():
    g = wire(f"{NESTED}; a1, a2 => ja; b1, b2 => jb; ja, jb => end", **LEAVES)
    await g.execute({})
    assert [g.started[name] for name in ("ja", "jb", "end")] == [[2], [4], [4]]


async def test_one_flat_join_over_the_leaves_fires_once():
    g = wire(f"{NESTED}; a1, a2, b1, b2 => end", **LEAVES)
    await g.execute({})
    assert g.started["end"] == [4]


async def test_a_join_does_not_wait_for_an_arm_that_cannot_reach_it():
    g = wire("start -> a, b, c; a, b => d; d, c => end", a=step(1), b=step(2), c=step(9))
    await g.execute({})
    assert (g.started["d"], g.started["end"]) == ([2], [9])


async def test_a_join_source_with_another_edge_goes_on_and_its_writes_count_once():
    g = logged(
        "start -> a, b; a -> c; a, b => d; c, d => end",
        a=step(1, log=["a"]),
        b=step(9, log=["b"]),
        c=step(log=["c"]),
        d=step(log=["d"]),
    )
    log = (await g.execute({}))["log"]
    assert (g.started["c"], g.started["d"], g.started["end"]) == ([1], [9], [9])
    assert (log[0], sorted(log)) == ("a", ["a", "b", "c", "d"])


# No pair of forks and joins nests in this one: b feeds both d and e, which c and a also feed.
DAG = "top -> a, b, c; a, b => d; b, c => e; a, d, e => f; top, f, c => bottom"
PARENTS = {"d": "ab", "e": "bc", "f": "ade", "bottom": "fc"}


@pytest.mark.parametrize("delays", list(permutations([1, 2, 4])), ids=str)
@pytest.mark.parametrize("setting", ["bare", "loop", "map"])
async def test_a_dag_of_joins_runs_each_node_once_per_pass_after_its_parents(setting, delays):
    seconds = {**dict(zip("abc", delays, strict=True)), "d": 1, "e": 1, "f": 1}
    nodes = {name: step(wait, log=[name]) for name, wait in seconds.items()}
    if setting == "bare":
        g = logged(f"start -> {DAG} -> end", **nodes)
    elif setting == "loop":
        g = logged(f"start -> {DAG} -> again -> top, end", again=choose("top", "end"), **nodes)
    else:
        g = logged(f"start; {DAG} => end", **nodes).add_map("start", "top", over="items")
    passes = 1 if setting == "bare" else 2
    result = await g.execute({"items": [0, 1]})
    assert sorted(result["log"]) == sorted("abcdef" * passes)
    assert g.calls("bottom", "end") == [passes, 1]
    for child, parents in PARENTS.items():
        ready = [max(g.finished[parent][n] for parent in parents) for n in range(passes)]
        assert g.started[child] == ready


async def test_a_path_sent_back_into_one_arm_passes_straight_through():
    g = wire("start -> a, b => check -> a, end", a=step(1), b=step(5), check=choose("a", "end"))
    await g.execute({})
    assert (g.started["check"], g.calls("a", "b", "end")) == ([5, 6], [2, 1, 1])


async def test_a_join_waits_for_an_arm_that_is_looping():
    g = wire(
        "start -> a, b; a -> again -> a, done; done, b => end",
        a=step(1),
        again=choose("a", "a", "done"),
    )
    await g.execute({})
    assert g.started["end"] == [3]


async def test_a_join_fires_as_soon_as_the_last_arm_is_routed_elsewhere():
    g = wire(
        "start -> a, pick; pick -> b, end_other; a, b => end",
        a=step(1),
        pick=route(step(2, choice="end_other")),
        end_other=step(60),
    )
    await g.execute({})
    assert g.started["end"] == [2]


async def test_a_join_that_nothing_reaches_does_not_fire():
    g = wire("start -> a, b, end_other; a, b => end", start=choose("end_other"))
    await g.execute({})
    assert g.calls("end", "end_other") == [0, 1]


async def test_a_route_through_a_later_join_does_not_hold_an_earlier_one():
    g = wire(
        "start -> a, b, c; a, b => d; d, c => check -> start, end",
        a=step(1),
        b=step(2),
        c=step(9),
        check=choose("start", "end"),
    )
    await g.execute({})
    assert (g.started["d"], g.started["check"]) == ([2, 11], [9, 18])


async def test_a_later_join_waits_for_a_path_held_at_an_earlier_one():
    g = wire("start -> c, a, b; d, c => end; a, b => d", b=step(2), d=step(1))
    await g.execute({})
    assert g.started["end"] == [3]


async def test_two_joins_may_share_their_sources():
    g = wire("start -> a, b; a, b => x; a, b => y; x, y => end", a=step(1), b=step(2))
    await g.execute({})
    assert [g.started[name] for name in ("x", "y", "end")] == [[2]] * 3


def race(need, **arms):
    g = wire(f"start -> {', '.join(arms)}; end", end=lambda arms: None, **arms)
    return g.add_join(list(arms), "end", need=need)


async def test_need_fires_early_and_cancels_the_rest():
    g = race(2, a=step(9, a=1), b=step(2, b=1), c=step(1, c=1))
    assert await g.execute({}) == {"b": 1, "c": 1}
    assert (g.started["end"], g.cancelled["a"], now()) == ([2], [2], 2)
    assert [arm.status for arm in g.took("end", "arms")[0]] == ["cancelled", *["succeeded"] * 2]


async def test_need_fires_once_when_arms_tie():
    g = race(1, a=step(1), b=step(1), c=step(1))
    await g.execute({})
    assert g.started["end"] == [1]


async def test_a_cancelled_arms_earlier_writes_are_dropped():
    g = wire("start -> a, b; a -> a2; end", a=step(a=1), a2=step(9), b=step(1, b=1))
    assert await g.add_join(["a2", "b"], "end", need=1).execute({}) == {"b": 1}


async def test_the_forking_node_does_not_count_towards_need():
    g = wire("start -> a, b; end", a=step(1), b=step(9))
    await g.add_join(["start", "a", "b"], "end", need=1).execute({})
    assert g.started["end"] == [1]


async def test_need_spares_an_arm_that_could_go_elsewhere():
    g = wire(
        "start -> a, pick; pick -> b, end_other; end",
        a=step(1),
        pick=route(step(5, choice="end_other")),
        end_other=step(other=1),
    )
    assert await g.add_join(["a", "b"], "end", need=1).execute({}) == {"other": 1}
    assert g.started["end"] == [1]


async def test_a_spared_arm_that_arrives_late_does_not_fire_the_join_again():
    g = wire(
        "start -> a, pick; pick -> b, end_other; end", a=step(1), pick=route(step(5, choice="b"))
    )
    await g.add_join(["a", "b"], "end", need=1).execute({})
    assert g.started["end"] == [1]


async def test_need_collects_failures_while_enough_can_still_arrive():
    result = await race(2, a=fail(1), b=step(2, b=1), c=step(3, c=1)).execute({})
    assert (result, [failure.node for failure in result.failures]) == ({"b": 1, "c": 1}, ["a"])


async def test_need_fails_as_soon_as_too_few_can_arrive():
    g = race(2, a=fail(1), b=fail(2), c=step(9))
    with raises("need", "end", kind=(GraphError, Boom)):
        await g.execute({})
    assert (g.cancelled["c"], g.calls("end")) == ([2], [0])


async def test_need_on_a_map_leaves_queued_items_unstarted():
    g = wire("start, work, end", work=nap).add_map("start", "work", over="items", max_parallel=2)
    result = await g.add_join(["work"], "end", need=1).execute({"items": [9, 1, 9, 9, 9]})
    assert (result["out"], g.calls("work", "end"), now()) == ([1], [2, 1], 1)


async def test_need_starts_afresh_on_each_pass_of_a_loop():
    g = wire(
        "start -> a, b; again -> start, end", a=step(1), b=step(9), again=choose("start", "end")
    )
    await g.add_join(["a", "b"], "again", need=1).execute({})
    assert (g.started["again"], g.cancelled["b"]) == ([1, 2], [1, 2])


async def test_need_inside_a_map_cancels_only_its_own_items_arms():
    g = wire("start; work -> a, b; won => end", a=lambda item: nap(item), b=step(9))
    g.add_map("start", "work", over="items").add_join(["a", "b"], "won", need=1)
    await g.execute({"items": [1, 2]})
    assert (g.started["won"], g.cancelled["b"], g.started["end"]) == ([1, 2], [1, 2], [2])


@pytest.mark.parametrize("need", [0, 3])
async def test_need_out_of_range_names_the_join(need):
    with raises("end", "need", str(need)):
        await race(need, a=step(), b=step()).execute({})


@pytest.mark.parametrize("items", [[], [1, 2]], ids=str)
async def test_need_above_a_maps_length_names_the_join(items):
    g = wire("start, work, end").add_map("start", "work", over="items")
    with raises("end", "need", "3"):
        await g.add_join(["work"], "end", need=3).execute({"items": items})


async def test_arms_describes_each_arm_in_edge_order():
    g = wire(
        "start -> a, b; a -> a2; b, a2, start => end",
        start=step(s=0),
        a=step(2, x=1),
        a2=step(y=2),
        b=step(1, z=3),
        end=lambda arms: None,
    )
    await g.execute({})
    [arms] = g.took("end", "arms")
    assert all(isinstance(arm, ArmResult) for arm in arms)
    assert [(a.node, a.index, a.item, a.label, a.status, a.output, a.error) for a in arms] == [
        ("a", 0, None, "0", "succeeded", {"x": 1, "y": 2}, None),
        ("b", 1, None, "1", "succeeded", {"z": 3}, None),
    ]


async def test_arms_follow_choice_order():
    g = wire("start -> a, b => end", start=choose(["b", "a", "b"]), end=lambda arms: None)
    await g.execute({})
    assert [arm.node for arm in g.took("end", "arms")[0]] == ["b", "a", "b"]


async def test_arms_is_empty_away_from_a_join():
    g = wire("start -> a, b => c -> end", start=lambda arms: None, end=lambda arms: None)
    await g.execute({})
    assert g.took("start", "arms") + g.took("end", "arms") == [[], []]


async def test_an_agent_in_an_outer_loop_does_not_wait_for_an_arm_that_left_it():
    g = wire(
        "start -> plan -> other, agent; agent -> tool, report; tool -> agent;"
        "other, report => review -> plan, end",
        agent=choose(["tool", "report"], "report"),
        report=step(5),
        review=choose("end"),
    )
    await g.execute({})
    assert (g.started["agent"], now()) == ([0, 0], 5)


@pytest.mark.parametrize("need", [None, 1])
async def test_each_of_a_hundred_waiting_joins_fires_as_soon_as_it_can(need):
    delays = {n: 1 + n * 37 % 100 for n in range(100)}
    diamonds = "".join(f"start -> a{n} -> quick{n}, slow{n};" for n in delays)
    g = wire(diamonds + "end", **{f"slow{n}": step(delay) for n, delay in delays.items()})
    for n in delays:
        g.wire(f"j{n}").add_join([f"quick{n}", f"slow{n}"], f"j{n}", need=None if n % 2 else need)
    await g.add_join([f"j{n}" for n in delays], "end").execute({})
    for n, delay in delays.items():
        assert g.started[f"j{n}"] == [0 if need and not n % 2 else delay]
    assert g.started["end"] == [100]


async def test_each_of_fifty_parallel_agents_goes_round_at_its_own_pace():
    g = wire("start; end")
    for n in range(50):
        tools = [f"quick{n}", f"slow{n}"]
        parts = {f"agent{n}": choose(tools, tools, f"done{n}"), f"slow{n}": step(50 - n)}
        g.wire(f"agent{n} -> quick{n}, slow{n} -> agent{n} -> done{n}", **parts)
        g.add_edge("start", f"agent{n}")
    await g.add_join([f"done{n}" for n in range(50)], "end").execute({})
    for n in range(50):
        assert g.started[f"agent{n}"] == [0, 50 - n, 100 - 2 * n]
    assert g.started["end"] == [100]


@pytest.mark.parametrize("tool", [1, 4, 20])
async def test_a_router_waits_for_an_arm_that_forks_on_its_way_round_an_outer_loop(tool):
    g = wire(
        "start -> plan -> x, y => z -> agent; agent -> tool, plan, end; tool -> agent",
        agent=choose(["tool", "plan"], "end"),
        tool=step(tool),
        plan=step(2),
        x=step(5),
    )
    await g.execute({})
    assert g.started["agent"] == [7, 7 + max(tool, 7)]


async def test_nor_does_a_router_wait_once_that_arms_fork_cannot_close():
    g = wire(
        "start -> plan -> x, y; x, y => z -> agent; x -> end_early;"
        "agent -> tool, plan, end; tool -> agent",
        agent=choose(["tool", "plan"], "end", "end"),
        x=choose("z", "end_early"),
        y=step(5),
    )
    await g.execute({})
    assert g.started["agent"][:2] == [5, 5]
