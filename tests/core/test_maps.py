import operator
from types import SimpleNamespace

import anyio
import pytest

from graphai import AllArmsFailedError, MissingInputError, NodeTimeoutError, Retry, Send
from tests.helpers import Boom, Traced, choose, nap, now, raises, route, step, take_all, task, wire


def mapped(wiring="work => end", options=None, **functions):
    """`start` maps `items` over `work`, and `out` concatenates."""
    functions = {"work": nap, "end": lambda arms: None, **functions}
    g = Traced(reducers={"out": operator.add}).wire(f"start; {wiring}", **functions)
    return g.add_map("start", "work", over="items", **(options or {}))


def sending(sends, wiring="work => end", **functions):
    functions = {"work": take_all, "end": lambda arms: None, **functions}
    g = Traced(reducers={"out": operator.add})
    return g.wire(f"start -> work; {wiring}", start=choose(sends), **functions)


def arms_of(g):
    [arms] = g.took("end", "arms")
    return arms


async def test_a_map_runs_items_together_and_merges_in_item_order():
    g = mapped()
    assert await g.execute({"items": [3, 1, 2]}) == {"items": [3, 1, 2], "out": [3, 1, 2]}
    assert g.started["end"] == [3]


async def test_an_arm_sees_the_values_its_element_and_its_index():
    g = mapped("work -> next => end", {"item": "city"}, work=step(), next=take_all, start=step(s=1))
    await g.execute({"items": ["Oslo"]})
    assert g.args["next"] == [{"items": ["Oslo"], "s": 1, "city": "Oslo", "index": 0}]


async def test_the_element_and_index_hide_values_of_those_names_only_inside_the_arm():
    g = mapped(work=lambda item, index: {"out": [(item, index)]})
    result = await g.execute({"items": ["a", "b"], "item": "mine", "index": "mine"})
    assert result["out"] == [("a", 0), ("b", 1)]
    assert (result["item"], result["index"]) == ("mine", "mine")


async def test_a_map_reads_the_list_its_source_wrote():
    g = mapped(start=step(items=(2, 1)))
    assert (await g.execute({"items": [9]}))["out"] == [2, 1]


async def test_a_missing_over_names_the_node_and_the_key():
    with raises("start", "items"):
        await mapped().execute({})


@pytest.mark.parametrize("items", ["abc", b"abc", {"a": 1}, None, 3], ids=repr)
async def test_over_must_be_a_list(items):
    g = mapped()
    with raises("start", "items", "list"):
        await g.execute({"items": items})
    assert g.calls("work") == [0]


async def test_arms_carry_each_items_outcome_in_order():
    g = mapped(options={"on_error": "collect"})
    result = await g.execute({"items": [3, -2, 1]})
    assert [(a.node, a.index, a.item, a.status, type(a.error)) for a in arms_of(g)] == [
        ("work", 0, 3, "succeeded", type(None)),
        ("work", 1, -2, "failed", Boom),
        ("work", 2, 1, "succeeded", type(None)),
    ]
    assert [arm.output for arm in arms_of(g)[::2]] == [{"out": [3]}, {"out": [1]}]
    assert result.failures == [arms_of(g)[1]]


async def test_failures_are_listed_in_item_order():
    result = await mapped(options={"on_error": "collect"}).execute({"items": [-3, 1, -2]})
    assert [failure.index for failure in result.failures] == [0, 2]


async def test_a_map_that_collects_fails_when_every_item_does():
    with raises("start", kind=AllArmsFailedError) as caught:
        await mapped(options={"on_error": "collect"}).execute({"items": [-1, -2]})
    assert [failure.item for failure in caught.value.failures] == [-1, -2]


async def test_an_arms_output_holds_only_its_own_contributions():
    g = mapped("work -> more => end", more=step(out=["more"]))
    await g.execute({"items": [1], "out": ["before"]})
    assert arms_of(g)[0].output == {"out": [1, "more"]}


async def test_a_label_is_the_items_name_else_its_label_else_its_index():
    items = [{"name": "n", "label": "l"}, {"label": "l"}, {}, "text", SimpleNamespace(name="o")]
    g = mapped(work=step())
    await g.execute({"items": items})
    assert [arm.label for arm in arms_of(g)] == ["n", "l", "2", "3", "o"]


async def test_a_timeout_applies_to_each_item_from_when_it_starts():
    g = mapped(options={"on_error": "collect", "max_parallel": 1}, work=task(nap, timeout=5))
    result = await g.execute({"items": [4, 60, 4]})
    assert (result["out"], now()) == ([4, 4], 13)
    assert [(f.index, type(f.error)) for f in result.failures] == [(1, NodeTimeoutError)]


async def test_a_retried_item_keeps_its_index_and_frees_its_slot():
    async def work(index, ctx):
        await anyio.sleep(1)
        if (index, ctx.attempt) == (0, 1):
            raise Boom
        return {"out": [index]}

    retry = Retry(delay=10, jitter=False)
    g = mapped(options={"max_parallel": 1}, work=task(work, retry=retry))
    assert (await g.execute({"items": list("abc")}))["out"] == [0, 1, 2]
    assert (g.took("work", "index"), g.started["work"]) == ([0, 1, 2, 0], [0, 1, 2, 11])


async def test_a_send_arm_sees_its_payload_and_nothing_else():
    g = sending([Send("work", {"topic": "a"})], "work -> next => end", next=take_all)
    await g.execute({"secret": 1})
    assert g.args["work"] == g.args["next"] == [{"topic": "a"}]


async def test_a_value_outside_the_payload_is_missing():
    g = sending([Send("work", {})], work=lambda secret: None)
    with raises("work", "secret", kind=MissingInputError):
        await g.execute({"secret": 1})


async def test_a_payload_is_not_a_write_and_the_values_return_at_the_join():
    sends = [Send("work", {"item": n, "x": n}) for n in (2, 1)]
    g = sending({"choices": sends, "why": "because"}, work=nap, end=take_all)
    await g.execute({"x": "kept", "out": [0]})
    assert g.args["end"] == [{"x": "kept", "why": "because", "out": [0, 2, 1]}]


async def test_send_arms_are_labelled_and_carry_their_payload():
    payloads = [{"name": "hidden"}, {"name": "named"}, {}]
    g = sending(
        [Send("work", payloads[0], label="given"), *(Send("work", p) for p in payloads[1:])]
    )
    await g.execute({})
    assert [arm.label for arm in arms_of(g)] == ["given", "named", "2"]
    assert [arm.item for arm in arms_of(g)] == payloads


async def test_names_and_sends_mix():
    g = sending(
        ["other", Send("work", {"y": 2})], "start -> other; work, other => end", other=take_all
    )
    await g.execute({"x": 1})
    assert (g.args["other"], g.args["work"], g.calls("end")) == ([{"x": 1}], [{"y": 2}], [1])


async def test_a_payload_must_be_a_dict():
    with raises("work", "dict"):
        await sending([Send("work", "text")]).execute({})


@pytest.mark.parametrize("opener", ["map", "send"])
async def test_an_ungathered_arm_is_an_error_not_an_end_node_run_per_item(opener):
    g = mapped("work -> end") if opener == "map" else sending([Send("work", {})] * 2, "work -> end")
    with raises("add_join", "fork="):
        await g.execute({"items": [1, 2]})
    assert g.calls("end") == [0]


async def test_one_item_routed_past_the_join_is_an_error():
    g = mapped("work -> kept, end_early; kept => end", work=route(lambda item: item))
    with raises("add_join", "fork="):
        await g.execute({"items": ["kept", "end_early"]})
    assert g.calls("end_early") == [0]


@pytest.mark.parametrize("on_error", ["raise", "collect"])
async def test_an_empty_map_goes_straight_to_its_join(on_error):
    g = mapped("work -> a, b => inner => end", {"on_error": on_error})
    assert await g.execute({"items": []}) == {"items": []}
    assert (g.calls("work", "inner"), arms_of(g)) == ([0, 0], [])


async def test_empty_choices_go_straight_to_their_join():
    g = sending({"choices": [], "x": 1})
    assert await g.execute({}) == {"x": 1}
    assert (g.calls("work"), arms_of(g)) == ([0], [])


@pytest.mark.parametrize(
    "wiring",
    ["a -> end", "a, b; a => end; b => end2", "a, end; a => brain", "a, end; a => tidy -> brain"],
    ids=["missing", "ambiguous", "back to the router", "back through a plain node"],
)
async def test_empty_choices_need_one_join_that_leads_onward(wiring):
    g = wire(f"start -> brain -> {wiring}", brain=choose([]))
    with raises("brain"):
        await g.execute({})
    assert g.calls("brain") == [1]


async def test_empty_choices_may_loop_through_another_router():
    g = wire(
        "start -> brain -> a => check -> brain, end",
        brain=choose([], []),
        check=choose("brain", "end"),
    )
    await g.execute({})
    assert g.calls("a", "check", "end") == [0, 2, 1]


async def test_items_that_fork_and_join_never_mix():
    async def left(item):
        await anyio.sleep(item)
        return {"left": item}

    async def right(item):
        await anyio.sleep(5 - item)
        return {"right": item}

    g = mapped(
        "work -> left, right => pair => end",
        work=step(),
        left=left,
        right=right,
        pair=lambda left, right: {"out": [(left, right)]},
    )
    assert (await g.execute({"items": [1, 4, 2]}))["out"] == [(1, 1), (4, 4), (2, 2)]
    assert (g.started["pair"], g.started["end"]) == ([3, 4, 4], [4])


@pytest.mark.parametrize("items", [["p", "q", "p"], [["p", "q"], ["q"], ["p"]]], ids=str)
async def test_items_that_choose_and_rejoin_never_mix(items):
    g = mapped(
        "work -> p, q => rejoined => end",
        work=route(lambda item: item),
        p=step(2, p="p"),
        q=step(1, q="q"),
        rejoined=lambda p="", q="": {"out": [p + q]},
    )
    assert (await g.execute({"items": items}))["out"] == ["".join(item) for item in items]
    assert g.started["end"] == [2]


@pytest.mark.parametrize("done", ["done", ["done"]], ids=str)
@pytest.mark.parametrize("back", ["->", "=>"])
@pytest.mark.parametrize("tools", [["a"], ["a", "b"]], ids=str)
async def test_items_that_run_a_tool_loop_never_mix(tools, back, done):
    async def a(rounds=0):
        await anyio.sleep(1)
        return {"rounds": rounds + 1}

    g = mapped(
        f"work -> done, {', '.join(tools)}; {', '.join(tools)} {back} work; done => end",
        work=route(lambda item, rounds=0: tools if rounds < item else done),
        a=a,
        done=lambda item, rounds=0: {"out": [(item, rounds)]},
    )
    assert (await g.execute({"items": [3, 0, 1]}))["out"] == [(3, 3), (0, 0), (1, 1)]
    assert (g.calls("work"), g.started["end"]) == ([7], [3])


def routed_items():
    return mapped("work -> p, q; end", work=route(lambda item: item), p=step(2), q=step(1))


async def test_a_join_that_could_be_inside_or_closing_asks_for_fork_before_any_node_runs():
    g = routed_items().add_join(["p", "q"], "end")
    with raises("fork="):
        await g.execute({"items": ["p", "q"]})
    assert g.calls("start") == [0]


async def test_fork_says_which_fork_a_join_gathers():
    g = routed_items().add_join(["p", "q"], "end", fork="start")
    await g.execute({"items": ["p", "q", "p"]})
    assert (g.started["end"], [arm.item for arm in arms_of(g)]) == ([2], ["p", "q", "p"])


async def test_no_other_join_gathers_a_fork_that_one_has_claimed():
    g = mapped("work => each; end").add_join(["each"], "end", fork="start")
    await g.execute({"items": [1, 2]})
    assert (g.started["each"], g.started["end"]) == ([1, 2], [2])


async def test_a_join_whose_fork_is_not_open_gathers_none():
    g = wire("start -> split, work; end", start=choose("work"))
    g.add_map("split", "work", over="items").add_join(["work"], "end", fork="split")
    await g.execute({})
    assert g.calls("work", "end") == [1, 1]


async def test_fork_must_name_a_node_that_can_open_one():
    with raises("plain", "fork"):
        g = wire("start -> plain -> a; end").add_join(["a"], "end", fork="plain")
        await g.execute({})


def nested(wiring, **functions):
    g = mapped(wiring, {"item": "row"}, work=step(), cell=nap, **functions)
    return g.add_map("work", "cell", over="row")


async def test_a_join_with_one_source_gathers_the_innermost_map():
    g = nested("cell => total => end", total=lambda arms: {"out": [[arm.item for arm in arms]]})
    result = await g.execute({"items": [[3, 1], [], [2]]})
    assert result["out"] == [3, 1, [3, 1], [], 2, [2]]
    assert (g.started["total"], g.started["end"]) == ([0, 2, 3], [3])


async def test_fork_gathers_the_forks_inside_it_too():
    g = nested("end").add_join(["cell"], "end", fork="start")
    assert (await g.execute({"items": [[3, 1], [], [2]]}))["out"] == [3, 1, 2]
    assert g.started["end"] == [3]


async def test_a_join_with_nothing_left_to_gather_asks_for_fork():
    with raises("fork="):
        await mapped("work => each => end").execute({"items": [1, 2]})


async def test_one_join_gathers_a_map_and_the_static_arm_beside_it():
    g = Traced(reducers={"out": operator.add}).wire(
        "start -> split, side; work, side => end", work=nap, side=step(1, out=["side"])
    )
    result = await g.add_map("split", "work", over="items").execute({"items": [3, 2]})
    assert (result["out"], g.started["end"]) == ([3, 2, "side"], [3])


async def test_two_maps_in_a_row():
    g = mapped("work => middle; second => end", second=lambda item: {"out": [-item]})
    g.add_map("middle", "second", over="out")
    assert (await g.execute({"items": [2, 1]}))["out"] == [2, 1, -2, -1]


async def test_a_map_opens_afresh_on_each_pass_of_a_loop():
    g = mapped("work => again -> start, end", again=choose("start", "end"))
    assert (await g.execute({"items": [2, 1]}))["out"] == [2, 1, 2, 1]
    assert g.started["again"] == [2, 4]


@pytest.mark.parametrize("choices", [[Send("done", {})] * 2, ["done", "done"]], ids=str)
async def test_a_send_or_repeated_choice_never_leaves_its_routers_fork(choices):
    g = wire(
        "start -> brain -> tool, done; tool => brain; done => end",
        brain=choose(choices),
        end=lambda arms: None,
    )
    await g.execute({})
    assert [arm.node for arm in arms_of(g)] == ["done", "done"]


async def test_a_node_can_have_a_map_beside_an_edge():
    g = Traced(reducers={"out": operator.add}).wire(
        "start -> side; side, work => end", work=nap, side=step(1, out=["side"])
    )
    result = await g.add_map("start", "work", over="items").execute({"items": [3, 2]})
    assert (result["out"], g.started["end"]) == (["side", 3, 2], [3])
