import operator
from itertools import permutations

import pytest
from pydantic import BaseModel

from graphai import ConflictError, Graph, GraphError, Overwrite
from tests.helpers import Traced, choose, raises, step, take_all, text_of, wire

FORK = "start -> a, b => end"


def reduced(wiring, fn=operator.add, **functions):
    return Traced(reducers={"log": fn}).wire(wiring, **functions)


def clashing(wiring="start -> left, right => end", options=None, **functions):
    g = Traced(**(options or {}))
    return g.wire(wiring, left=step(2, verdict="yes"), right=step(1, verdict="no"), **functions)


@pytest.mark.parametrize("delays", list(permutations([1, 2, 3])), ids=str)
async def test_writes_merge_in_arm_order_whatever_the_timing(delays):
    arms = {name: step(wait, log=[name]) for name, wait in zip("abc", delays, strict=True)}
    g = reduced("start -> a, b, c; c, a, b => end", **arms)
    assert await g.execute({"log": ["input"]}) == {"log": ["input", "a", "b", "c"]}


@pytest.mark.parametrize("idle", [lambda: None, lambda x: None, lambda x: {"x": x}])
@pytest.mark.parametrize("order", ["a, b", "b, a"])
@pytest.mark.parametrize("old", ["old", {"nested": ["old"]}], ids=str)
async def test_an_arm_that_leaves_a_key_as_it_got_it_does_not_undo_a_write(idle, order, old):
    g = wire(f"start -> {order} => end", a=step(x="new"), b=idle)
    assert await g.execute({"x": old}) == {"x": "new"}


async def test_arms_may_return_all_the_values_with_their_own_changes():
    g = wire(FORK, a=lambda **v: {**v, "x": 1}, b=lambda **v: {**v, "y": 2})
    assert await g.execute({"x": 0, "y": 0, "z": [0]}) == {"x": 1, "y": 2, "z": [0]}


async def test_a_key_changed_in_place_and_returned_is_a_write():
    def a(tags):
        tags.append("a")
        return {"tags": tags}

    assert await wire(FORK, a=a).execute({"tags": []}) == {"tags": ["a"]}


async def test_a_later_write_on_a_path_replaces_an_earlier_one():
    g = wire("start -> a, b; a -> a2; a2, b => end", a=step(x=1), a2=step(x=2))
    assert await g.execute({"x": 0}) == {"x": 2}


async def test_a_later_write_replaces_one_that_another_route_still_carries():
    g = wire("start -> a, b; a -> c; a, b => d; c, d => end", a=step(x=1), c=step(x=2))
    assert await g.execute({}) == {"x": 2}


async def test_a_reducer_applies_in_sequence():
    g = reduced("start -> end", start=step(log=["a"]), end=step(log=["b"]))
    assert await g.execute({"log": ["input"]}) == {"log": ["input", "a", "b"]}


async def test_a_reducer_takes_equal_values_from_every_arm():
    g = reduced(FORK, start=step(log=1), a=step(log=1), b=step(log=1), end=lambda log: {"log": log})
    assert await g.execute({}) == {"log": 6}


async def test_a_reducer_is_given_the_old_value_and_then_the_new():
    g = reduced(FORK, lambda old, new: f"({old} {new})", a=step(2, log="a"), b=step(1, log="b"))
    assert await g.execute({"log": "input"}) == {"log": "((input a) b)"}


async def test_an_arm_reads_its_own_contribution_but_not_a_siblings():
    g = reduced(
        "start -> a, b; a -> a2; a2, b => end", a=step(1, log=["a"]), b=step(log=["b"]), a2=take_all
    )
    await g.execute({"log": ["input"]})
    assert g.args["a2"] == [{"log": ["input", "a"]}]


@pytest.mark.parametrize("fn", [operator.iadd, lambda old, new: old.extend(new) or old])
async def test_a_reducer_that_works_in_place_counts_each_write_once(fn):
    given = ["input"]
    g = reduced(FORK, fn, start=step(log=["start"]), a=step(log=["a"]), b=step(log=["b"]))
    assert await g.execute({"log": given}) == {"log": ["input", "start", "a", "b"]}
    assert given == ["input"]


async def test_concatenating_leaves_the_lists_that_nodes_returned_alone():
    first = ["start"]
    g = reduced(FORK, start=step(log=first), a=step(log=["a"]), end=step(log=["end"]))
    assert await g.execute({}) == await g.execute({}) == {"log": ["start", "a", "end"]}
    assert first == ["start"]


async def test_returning_the_list_passed_in_contributes_nothing():
    g = reduced(FORK, a=lambda log: {"log": log}, b=step(log=["b"]), end=lambda log: {"log": log})
    assert await g.execute({"log": ["input"]}) == {"log": ["input", "b"]}


async def test_the_list_passed_in_contributes_what_was_appended_to_it():
    def append(log, ctx):
        log.append(ctx.node)
        return {"log": log}

    g = reduced(FORK, start=append, a=append, b=append, end=append)
    assert await g.execute({"log": ["input"]}) == {"log": ["input", "start", "a", "b", "end"]}


class Message(BaseModel):
    text: str


@pytest.mark.parametrize("message", [dict, Message])
async def test_a_list_that_extends_the_very_messages_contributes_only_the_new(message):
    def reply(log, ctx):
        return {"log": [*log, message(text=ctx.node)]}

    g = reduced(FORK, start=reply, a=reply, b=reply, end=reply)
    result = await g.execute({"log": [message(text="input")]})
    assert result["log"] == [message(text=text) for text in ("input", "start", "a", "b", "end")]


@pytest.mark.parametrize("make", [lambda: {"text": "hi"}, lambda: "hi", lambda: 1])
async def test_a_list_that_merely_begins_with_equal_items_contributes_them_all(make):
    g = reduced("start -> end", end=lambda log: {"log": [make(), "new"]})
    assert await g.execute({"log": [make()]}) == {"log": [make(), make(), "new"]}


async def test_overwrite_bypasses_the_reducer():
    g = reduced("start -> end", start=step(log=Overwrite(["fresh"])), end=step(log=["end"]))
    assert await g.execute({"log": ["input"]}) == {"log": ["fresh", "end"]}


async def test_overwrite_in_an_arm_applies_in_arm_order():
    g = reduced(
        "start -> a, b, c => end",
        a=step(3, log=["a"]),
        b=step(2, log=Overwrite(["b"])),
        c=step(1, log=["c"]),
    )
    assert await g.execute({"log": ["input"]}) == {"log": ["b", "c"]}


async def test_overwrite_on_a_plain_key_is_a_plain_write():
    assert await wire("start -> end", start=step(x=Overwrite(1))).execute({}) == {"x": 1}


@pytest.mark.parametrize("wiring", ["start -> writer -> end", "start -> a, writer => end"])
@pytest.mark.parametrize("given", [{"log": ["input"]}, {}], ids=str)
async def test_a_reducer_that_raises_names_the_node_and_the_key(wiring, given):
    first = "a" if "a," in wiring else "start"
    g = reduced(wiring, writer=step(log=7), **{first: step(log=["first"])})
    with raises("writer", "log", kind=(GraphError, TypeError)):
        await g.execute(given)


async def test_a_string_is_not_concatenated_to_a_list_letter_by_letter():
    g = reduced("start -> writer -> end", writer=step(log="text"))
    with raises("writer", "log", kind=(GraphError, TypeError)):
        await g.execute({"log": []})


async def test_equal_writes_do_not_conflict():
    result = await wire(FORK, a=step(x=[1]), b=step(x=[1])).execute({})
    assert (result, result.conflicts) == ({"x": [1]}, {})


async def test_a_node_that_takes_a_key_in_conflict_gets_an_error_that_teaches():
    with raises("verdict", "left", "right", "reducer", "on_conflict", kind=ConflictError) as caught:
        await clashing(end=lambda verdict: None).execute({})
    error = caught.value
    assert error.key == "verdict"
    assert (list(error.nodes), list(error.values)) == (["left", "right"], ["yes", "no"])


@pytest.mark.parametrize("end", [lambda verdict="default": None, take_all])
async def test_neither_a_default_nor_kwargs_hides_a_conflict(end):
    with pytest.raises(ConflictError):
        await clashing(end=end).execute({})


@pytest.mark.parametrize("read", [operator.getitem, lambda result, key: result.get(key, "default")])
async def test_reading_a_key_in_conflict_from_the_result_raises(read):
    result = await clashing().execute({"verdict": "before"})
    with raises("verdict", "left", "right", kind=ConflictError):
        read(result, "verdict")


async def test_a_conflict_that_nothing_takes_costs_nothing():
    result = await clashing(end=step(x=1)).execute({})
    assert (result["x"], result.conflicts) == (1, {"verdict": ["yes", "no"]})


async def test_copying_a_result_picks_no_winner():
    result = await clashing().execute({"verdict": "before"})
    assert not any(value in ("yes", "no", "before") for value in dict.values(result))


async def test_a_conflict_carries_every_value_including_equal_ones():
    result = await clashing("start -> left, right, c => end", c=step(verdict="yes")).execute({})
    assert result.conflicts == {"verdict": ["yes", "no", "yes"]}


async def test_a_conflict_message_keeps_the_values_out_of_logs():
    g = wire(FORK, a=step(x="hunter2"), b=step(x="swordfish"), end=lambda x: None)
    with pytest.raises(ConflictError) as caught:
        await g.execute({})
    assert "hunter2" not in text_of(caught.value)


async def test_writing_a_key_again_ends_its_conflict():
    g = clashing(
        "start -> left, right => judge -> end",
        judge=lambda arms: {"verdict": [arm.output["verdict"] for arm in arms]},
        end=lambda verdict: None,
    )
    result = await g.execute({})
    assert (result, result.conflicts) == ({"verdict": ["yes", "no"]}, {})


async def test_a_conflict_survives_an_outer_join():
    result = await clashing("start -> left, right, c; left, right => d; d, c => end").execute({})
    assert result.conflicts == {"verdict": ["yes", "no"]}


async def test_arms_that_finish_at_end_nodes_can_conflict():
    result = await clashing("start -> left, right; left -> end1; right -> end2").execute({})
    assert result.conflicts == {"verdict": ["yes", "no"]}


async def test_writes_from_different_passes_of_a_loop_do_not_conflict():
    g = clashing(
        "start -> left, right => start; start -> end", start=choose(["left"], ["right"], "end")
    )
    assert await g.execute({}) == {"verdict": "no"}


async def test_values_that_cannot_be_compared_conflict_rather_than_crash():
    class Array:
        def __eq__(self, other):
            raise ValueError("The truth value of an array is ambiguous")

    result = await wire(FORK, a=step(x=Array()), b=step(x=Array())).execute({})
    assert list(result.conflicts) == ["x"]


async def test_on_conflict_last_takes_the_last_arm_not_the_slowest():
    result = await clashing(options={"on_conflict": "last"}).execute({})
    assert (result, result.conflicts) == ({"verdict": "no"}, {})


def test_an_unknown_on_conflict_lists_the_known_ones():
    with raises("first", "raise", "last"):
        Graph(on_conflict="first")


def ladder(rungs, **options):
    """Each node follows both nodes of the rung before, so the fork stays open to the end."""
    joins = [f"a{n}, b{n} => {side}{n + 1}" for n in range(rungs) for side in "ab"]
    return Traced(**options), "; ".join(["start -> a0, b0", *joins, f"a{rungs}, b{rungs} => end"])


async def test_overlapping_joins_each_reduce_every_earlier_write_once():
    seen = {}

    def adding(name):
        def fn(log):
            seen[name] = list(log)
            return {"log": (name,)}

        return fn

    names = [f"{side}{n}" for n in range(5) for side in "ab"]
    g, wiring = ladder(4, reducers={"log": operator.iadd})
    result = await g.wire(wiring, **{name: adding(name) for name in names}).execute({"log": []})
    assert result["log"] == names
    assert seen == {name: names[: 2 * int(name[1])] for name in names}


async def test_a_conflict_outlasts_overlapping_joins_until_a_write_follows_both_sides():
    g, wiring = ladder(3)
    g.wire(wiring, a0=step(x=1), b0=step(x=2), b2=step(x=3), a3=lambda x: {"seen": x})
    assert await g.execute({}) == {"x": 3, "seen": 3}
    g, wiring = ladder(3)
    with raises("a0", "b0", kind=ConflictError):
        await g.wire(wiring, a0=step(x=1), b0=step(x=2), a3=lambda x: None).execute({})


async def test_a_change_in_place_gets_past_no_overlapping_join():
    g, wiring = ladder(3)
    g.wire(wiring, a0=lambda: {"x": [1]}, a1=lambda x: x.append(2), b3=lambda x: {"seen": x})
    assert await g.execute({}) == {"x": [1], "seen": [1]}
