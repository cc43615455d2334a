import pytest

from graphai import Send
from tests.helpers import choose, now, raises, route, step, take_all, wire


@pytest.mark.parametrize("output", ["b", {"choice": "b"}, ["b"], {"choices": ["b"]}], ids=str)
async def test_only_the_chosen_node_runs(output):
    g = wire("start -> a, b => end", start=choose(output))
    assert await g.execute({}) == {}
    assert g.calls("a", "b", "end") == [0, 1, 1]


@pytest.mark.parametrize("choice", [{"choice": "end"}, {"choices": ["end"]}], ids=str)
async def test_a_router_writes_everything_but_its_choice(choice):
    g = wire("start -> end", start=choose({**choice, "why": "done"}), end=take_all)
    assert await g.execute({}) == {"why": "done"}
    assert g.args["end"] == [{"why": "done"}]


async def test_a_router_may_return_the_same_dict_every_time():
    output = {"choice": "end", "x": 1}
    g = wire("start -> end", start=route(lambda: output))
    assert [await g.execute({}), await g.execute({})] == [{"x": 1}] * 2


async def test_choice_is_an_ordinary_key_for_a_plain_node():
    assert await wire("start -> end", start=step(choice="tea")).execute({}) == {"choice": "tea"}


async def test_choices_run_concurrently():
    g = wire("start -> a, b, c => end", start=choose(["a", "c"]), a=step(2, a=1), c=step(3, c=1))
    assert await g.execute({}) == {"a": 1, "c": 1}
    assert now() == 3


async def test_a_router_loops_until_it_chooses_the_end():
    g = wire(
        "start -> brain -> tool, end; tool -> brain",
        brain=route(lambda n: "tool" if n < 3 else "end"),
        tool=lambda n: {"n": n + 1},
    )
    assert await g.execute({"n": 0}) == {"n": 3}


@pytest.mark.parametrize("output", ["wipe", ["search", "wipe"], [Send("wipe", {})]], ids=str)
async def test_a_choice_off_the_routers_edges_is_refused_before_any_arm_starts(output):
    g = wire("start -> brain -> search, lookup => wipe -> end", brain=choose(output))
    with raises("brain", "wipe", "search", "lookup"):
        await g.execute({})
    assert g.calls("search", "wipe") == [0, 0]


async def test_an_unknown_choice_lists_the_edges():
    g = wire("start -> brain -> search, lookup => end", brain=choose("made_up"))
    with raises("brain", "made_up", "search", "lookup"):
        await g.execute({})


@pytest.mark.parametrize(
    "output",
    [
        None,
        7,
        {"x": 1},
        {"choice": None},
        {"choice": {"name": "end"}},
        {"choices": "end"},
        {"choices": [["end"]]},
        {"choice": "end", "choices": ["end"]},
    ],
    ids=str,
)
async def test_a_malformed_choice_names_the_router(output):
    with raises("brain", "cho"):
        await wire("start -> brain -> end", brain=choose(output)).execute({})


@pytest.mark.parametrize(("choice", "calls"), [("tool", [1, 1]), ("end", [0, 1])])
async def test_a_router_with_no_edges_may_choose_loose_nodes_and_end_nodes(choice, calls):
    g = wire("start -> brain; tool -> end", brain=choose(choice))
    await g.execute({})
    assert g.calls("tool", "end") == calls


@pytest.mark.parametrize("choice", ["guarded", "audit", "start"])
async def test_a_router_with_no_edges_may_not_choose_nodes_with_another_way_in(choice):
    g = wire("start -> brain; tool -> guarded -> end; audit", brain=choose(choice))
    g.add_branch("tool", "audit")
    with raises("brain", choice, "tool"):
        await g.execute({})


async def test_a_router_with_no_route_to_an_end_node_may_choose_one():
    g = wire("start -> brain -> tool -> brain; end", brain=choose("tool", "end"))
    await g.execute({})
    assert g.calls("tool", "end") == [1, 1]


async def test_a_router_with_a_route_to_an_end_node_may_not_skip_ahead():
    g = wire("start -> brain -> review -> approve -> end", brain=choose("end"))
    with raises("brain", "review"):
        await g.execute({})


async def test_a_router_may_not_choose_its_branch():
    g = wire("start -> end; audit", start=choose("audit")).add_branch("start", "audit")
    with raises("start", "audit"):
        await g.execute({})


async def test_a_router_enters_a_join_by_choosing_its_destination():
    g = wire("start -> pick, b => merged -> end; pick -> end2", pick=choose("merged"), b=step(2))
    await g.execute({})
    assert g.started["merged"] == [2]


@pytest.mark.parametrize("back", ["->", "=>"])
@pytest.mark.parametrize(
    ("picked", "second_round"), [(["a"], 1), (["a", "c"], 3), (["b", "b"], 2)], ids=str
)
async def test_arms_that_come_back_to_their_router_run_it_once_per_round(
    back, picked, second_round
):
    g = wire(
        f"start -> brain -> a, b, c {back} brain; brain -> end",
        brain=choose(picked, picked, "end"),
        a=step(1),
        b=step(2),
        c=step(3),
    )
    await g.execute({})
    assert g.started["brain"] == [0, second_round, 2 * second_round]
    assert sum(g.calls("a", "b", "c")) == 2 * len(picked)
    assert g.calls("end") == [1]


async def test_a_router_sees_the_writes_of_every_arm_that_came_back_by_a_longer_way():
    g = wire(
        "start -> brain -> a, b, end; a -> a2; a2, b -> brain",
        brain=route(lambda x=0, y=0: "end" if x or y else ["a", "b"]),
        a2=step(2, x=1),
        b=step(1, y=2),
    )
    await g.execute({})
    assert g.args["brain"][1:] == [{"x": 1, "y": 2}]


@pytest.mark.parametrize("back", ["->", "=>"])
@pytest.mark.parametrize("picked", [["a"], ["b", "a"], ["a", "a"]], ids=str)
async def test_a_router_is_given_the_arms_of_the_last_round_only(back, picked):
    rounds = iter([["b"], picked, "end"])
    g = wire(
        f"start -> brain -> a, b, end; a, b {back} brain", brain=route(lambda arms: next(rounds))
    )
    await g.execute({})
    assert [[arm.node for arm in arms] for arms in g.took("brain", "arms")] == [[], ["b"], picked]


@pytest.mark.parametrize("back", ["->", "=>"])
async def test_sends_that_come_back_give_the_router_their_payloads(back):
    sends = [Send("tool", {"query": query}, label=query) for query in "xy"]
    g = wire(
        f"start -> brain -> tool, end; tool {back} brain",
        brain=route(lambda arms, user: "end" if arms else sends),
    )
    await g.execute({"user": "ann"})
    assert [(arm.label, arm.item) for arm in g.took("brain", "arms")[1]] == [
        ("x", {"query": "x"}),
        ("y", {"query": "y"}),
    ]


@pytest.mark.parametrize("leave", ["f", ["f"]], ids=str)
async def test_what_follows_a_tool_loop_does_not_depend_on_how_the_router_left(leave):
    g = wire(
        "start -> agent -> tool, f; tool -> agent; f -> g, b; g -> a;"
        "g, a => inner; inner, b => end",
        agent=choose(leave),
        f=step(f=1),
        g=step(g=1),
        a=step(a=1),
        end=lambda arms: None,
    )
    await g.execute({})
    outputs = [(arm.node, arm.output) for arm in g.took("end", "arms")[0]]
    assert outputs == [("g", {"g": 1, "a": 1}), ("b", {})]


async def test_a_router_in_a_branch_cannot_choose_without_an_edge():
    g = wire("start -> end; side", side=choose("end")).add_branch("start", "side")
    [failure] = (await g.execute({})).branch_errors
    assert "no edge" in str(failure.error)
