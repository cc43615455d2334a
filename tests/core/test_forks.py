import operator
from contextvars import ContextVar

import anyio
import pytest

from graphai import AllArmsFailedError, Retry
from tests.helpers import (
    Boom,
    Traced,
    choose,
    fail,
    nap,
    now,
    raises,
    route,
    script,
    step,
    take_all,
    task,
    wire,
)


def fork(options, **arms):
    """`start` forks to the arms, which join at `end`."""
    g = wire(f"start; {', '.join(arms)} => end", end=lambda arms: None, **arms)
    return g.add_parallel("start", list(arms), **options)


def statuses(g, name="end"):
    [arms] = g.took(name, "arms")
    return [arm.status for arm in arms]


async def test_arms_start_together_once_the_forking_node_has_finished():
    g = wire("start -> a, b => end", start=step(1), a=step(3), b=step(60))
    await g.execute({})
    assert (g.started["a"], g.started["b"], now()) == ([1], [1], 61)


async def test_a_fast_arm_does_not_wait_for_a_slow_one():
    g = wire("start -> a, slow; a -> a2 -> a3; a3, slow => end", a=step(1), slow=step(9))
    await g.execute({})
    assert (g.started["a3"], g.started["end"]) == ([1], [9])


async def test_an_arm_sees_values_from_before_the_fork_but_not_a_siblings():
    g = wire(
        "start -> a, b; b -> b2; a, b2 => end", start=step(s=1), a=step(a=1), b=step(1), b2=take_all
    )
    await g.execute({})
    assert g.args["b2"] == [{"s": 1}]


@pytest.mark.parametrize("max_parallel", [None, 1])
@pytest.mark.parametrize("names", [["a"], ["a", "b", "c"]], ids=str)
async def test_each_arm_has_its_own_context_variables(names, max_parallel):
    var, seen = ContextVar("var"), []

    async def arm(ctx):
        inherited = var.get()
        var.set(ctx.node)
        await anyio.sleep(1)
        seen.append((ctx.node, inherited, var.get()))

    g = wire(
        "start -> a, b, c => end",
        start=choose(names, max_parallel=max_parallel),
        **dict.fromkeys("abc", arm),
    )
    var.set("caller")
    await g.execute({})
    assert sorted(seen) == [(name, "caller", name) for name in names]
    assert var.get() == "caller"


async def test_arms_that_finish_at_end_nodes_merge():
    g = wire("start -> end_a, end_b", end_a=step(2, a=1), end_b=step(1, b=2))
    assert await g.execute({}) == {"a": 1, "b": 2}


async def test_an_arm_at_an_end_node_merges_with_arms_that_joined():
    g = wire("start -> a, b, end_c; a, b => end", a=step(1, a=1), end_c=step(5, c=3))
    assert await g.execute({}) == {"a": 1, "c": 3}
    assert g.started["end"] == [1]


async def test_a_node_reached_by_plain_edges_runs_once_for_each_arm():
    g = wire("start -> a, b -> each -> end", a=step(1, a=1), b=step(2, b=2), each=take_all)
    assert await g.execute({}) == {"a": 1, "b": 2}
    assert g.args["each"] == [{"a": 1}, {"b": 2}]


@pytest.mark.parametrize("names", [["a"], ["a", "c"], ["a", "b", "c"]], ids=str)
async def test_select_takes_parameters_and_names_the_arms_to_run(names):
    async def select(wanted, unused=None):
        return wanted

    g = fork({"select": select}, a=step(a=1), b=step(b=1), c=step(c=1))
    assert list(await g.execute({"wanted": names})) == ["wanted", *names]
    assert g.calls("end") == [1]


async def test_select_sees_what_the_forking_node_wrote():
    g = wire("start; a, b => end", start=step(wanted=["b"]))
    await g.add_parallel("start", ["a", "b"], select=lambda wanted: wanted).execute({})
    assert g.calls("a", "b", "end") == [0, 1, 1]


async def test_selecting_nothing_goes_on_to_the_join():
    g = fork({"select": script([])}, a=step(), b=step())
    await g.execute({})
    assert (g.calls("a", "b"), statuses(g)) == ([0, 0], [])


async def test_select_may_name_only_the_forks_destinations():
    g = fork({"select": lambda: ["end"]}, search=step(), lookup=step())
    with raises("start", "end", "search", "lookup"):
        await g.execute({})


async def test_max_parallel_starts_arms_in_order_as_slots_free():
    g = fork({"max_parallel": 2}, a=step(5), b=step(1), c=step(1), d=step(1))
    await g.execute({})
    assert [g.started[name] for name in "abcd"] == [[0], [0], [1], [2]]


async def test_a_slot_is_held_for_the_whole_arm():
    g = wire("start; a -> a2; a2, b => end", a=step(1), a2=step(1))
    await g.add_parallel("start", ["a", "b"], max_parallel=1).execute({})
    assert g.started["b"] == [2]


async def test_a_static_fork_has_no_limit_by_default():
    await fork({}, **{f"n{i}": step(1) for i in range(150)}).execute({})
    assert now() == 1


@pytest.mark.parametrize(
    ("options", "peak"), [({}, 100), ({"max_parallel": None}, 150), ({"max_parallel": 7}, 7)]
)
@pytest.mark.parametrize("opener", ["map", "router"])
async def test_a_dynamic_fork_runs_100_arms_at_once_unless_told(opener, options, peak):
    if opener == "map":
        g = wire("start; work => end", work=step(1))
        g.add_map("start", "work", over="items", **options)
    else:
        g = wire("start -> work => end", start=choose(["work"] * 150, **options), work=step(1))
    await g.execute({"items": list(range(150))})
    assert (g.peak["work"], g.calls("work")) == (peak, [150])


async def test_a_nested_fork_has_its_own_limit():
    g = wire("start; outer; inner => gather => end", inner=step(1))
    g.add_map("start", "outer", over="rows", item="row", max_parallel=2)
    g.add_map("outer", "inner", over="row", max_parallel=3)
    await g.execute({"rows": [list(range(6))] * 4})
    assert (g.peak["inner"], now()) == (6, 4)


async def test_an_arm_gives_up_its_slot_while_it_backs_off():
    flaky = task(script(Boom(), {}), retry=Retry(delay=1, jitter=False))
    g = fork({"max_parallel": 1}, a=flaky, b=step(5))
    await g.execute({})
    assert (g.started["a"], g.started["b"]) == ([0, 5], [0])


async def test_an_arm_gives_up_its_slot_while_it_waits_at_a_join():
    g = wire("start; a, b => ab; ab, c => end", a=step(1), b=step(1), ab=step(1), c=step(1))
    await g.add_parallel("start", ["a", "b", "c"], max_parallel=1).execute({})
    assert (g.started["b"], g.calls("ab", "end")) == ([1], [1, 1])


@pytest.mark.parametrize("value", [0, -1])
@pytest.mark.parametrize(
    "build",
    [
        lambda n: wire("split, a, b").add_parallel("split", ["a", "b"], max_parallel=n),
        lambda n: wire("split, a").add_map("split", "a", over="items", max_parallel=n),
        lambda n: wire("split", split=choose(max_parallel=n)),
    ],
    ids=["parallel", "map", "router"],
)
def test_max_parallel_under_one_is_refused(build, value):
    with raises("split", "max_parallel"):
        build(value)


def test_an_unknown_on_error_lists_the_known_ones():
    with raises("start", "ignore", "raise", "collect", "settle"):
        fork({"on_error": "ignore"}, a=step(), b=step())


async def test_the_first_failure_cancels_the_other_arms_and_is_raised_as_it_is():
    error = Boom()
    g = fork({}, slow=step(60), fragile=fail(1, error))
    with raises("fragile", kind=Boom) as caught:
        await g.execute({})
    assert caught.value is error
    assert (g.cancelled["slow"], g.calls("end"), now()) == ([1], [0], 1)


async def test_a_failure_keeps_queued_arms_from_starting():
    g = fork({"max_parallel": 1}, a=fail(1), b=step())
    with pytest.raises(Boom):
        await g.execute({})
    assert g.calls("b") == [0]


async def test_further_failures_are_named_in_a_note():
    async def untidy():
        try:
            await anyio.sleep(60)
        finally:
            raise KeyError("cleanup")

    with raises("fragile", "untidy", "KeyError", kind=Boom):
        await fork({}, untidy=untidy, fragile=fail(1)).execute({})


async def test_a_failure_in_a_nested_fork_ends_the_run():
    g = wire("start -> a, b; a -> x, y; x, y, b => end", x=fail(1), y=step(9), b=step(9))
    with pytest.raises(Boom):
        await g.execute({})
    assert (g.cancelled["y"], g.cancelled["b"]) == ([1], [1])


async def test_a_nested_failure_ends_only_the_enclosing_arm_if_its_fork_collects():
    g = wire(
        "start; a -> x, y => xy; xy, b => end",
        x=fail(1),
        y=step(9),
        b=step(5, b=1),
        end=lambda arms: None,
    ).add_parallel("start", ["a", "b"], on_error="collect")
    assert await g.execute({}) == {"b": 1}
    assert (g.cancelled["y"], g.calls("xy"), statuses(g)) == ([1], [0], ["failed", "succeeded"])


@pytest.mark.parametrize("on_error", ["collect", "settle"])
async def test_a_collected_failure_is_shown_and_the_other_arms_go_on(on_error):
    error = Boom()
    g = fork({"on_error": on_error}, a=fail(1, error), b=step(5, b=1))
    result = await g.execute({})
    assert (result, statuses(g)) == ({"b": 1}, ["failed", "succeeded"])
    assert [(f.node, f.index, f.status, f.error) for f in result.failures] == [
        ("a", 0, "failed", error)
    ]


async def test_a_failed_arms_earlier_writes_are_dropped():
    g = Traced(reducers={"log": operator.add}).wire(
        "start; a -> a2; a2, b => end", a=step(a=1, log=["a"]), a2=fail(), b=step(log=["b"])
    )
    result = await g.add_parallel("start", ["a", "b"], on_error="collect").execute({})
    assert result == {"log": ["b"]}
    assert [failure.node for failure in result.failures] == ["a"]


async def test_collect_works_for_arms_that_finish_at_end_nodes():
    g = wire("start, end_a, end_b", end_a=fail(), end_b=step(1, b=1))
    result = await g.add_parallel("start", ["end_a", "end_b"], on_error="collect").execute({})
    assert (result, len(result.failures)) == ({"b": 1}, 1)


async def test_collect_does_not_cover_nodes_after_the_join():
    g = wire("start; a, b => after -> end", after=fail())
    with pytest.raises(Boom):
        await g.add_parallel("start", ["a", "b"], on_error="collect").execute({})


async def test_collect_fails_when_every_arm_does():
    errors = [Boom("late"), Boom("early")]
    g = fork({"on_error": "collect"}, a=fail(2, errors[0]), b=fail(1, errors[1]))
    with raises("start", kind=AllArmsFailedError) as caught:
        await g.execute({})
    assert [failure.error for failure in caught.value.failures] == errors
    assert g.calls("end") == [0]


async def test_all_arms_failing_is_one_failure_of_an_enclosing_arm():
    g = wire("start; outer; inner => gather => end", inner=nap)
    g.add_map("start", "outer", over="rows", item="row", on_error="collect")
    g.add_map("outer", "inner", over="row", on_error="collect")
    result = await g.execute({"rows": [[-1, -2], [3]]})
    assert result["out"] == [3]
    assert [type(f.error) for f in result.failures if f.node == "outer"] == [AllArmsFailedError]


async def test_settle_goes_on_to_the_join_when_every_arm_fails():
    g = fork({"on_error": "settle"}, a=fail(1), b=fail(2))
    assert await g.execute({"kept": 1}) == {"kept": 1}
    assert (statuses(g), g.started["end"]) == (["failed", "failed"], [2])


@pytest.mark.parametrize("back", ["->", "=>"])
async def test_settle_hands_a_tools_failure_back_to_the_router(back):
    brain = route(lambda arms: "end" if arms else ["tool"], on_error="settle")
    g = wire(f"start -> brain -> tool, end; tool {back} brain", brain=brain, tool=fail())
    await g.execute({})
    assert [[arm.status for arm in arms] for arms in g.took("brain", "arms")] == [[], ["failed"]]


async def test_a_single_choice_opens_no_fork_to_collect_its_failure():
    g = wire("start -> tool => end", start=choose("tool", on_error="settle"), tool=fail())
    with pytest.raises(Boom):
        await g.execute({})
