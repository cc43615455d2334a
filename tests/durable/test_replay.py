"""What depends on identity, order or chance comes out of a replay as it did the first time."""

import operator
from dataclasses import dataclass, field

import anyio
import pytest
from anyio.lowlevel import checkpoint

from graphai import Retry, StoreError
from tests.durable.helpers import check_every_prefix, outcome
from tests.helpers import Boom, Traced, fail, raises, step, task, wire
from tests.store.helpers import stalled


@dataclass
class Notes:
    lines: list = field(default_factory=list)


@pytest.mark.parametrize("first", ["hello", ("user", "hello"), 1000])
@pytest.mark.parametrize("at", [0, 1])
async def test_a_short_history_that_is_returned_whole_is_not_doubled(sqlite, first, at):
    def add(messages):
        messages.insert(at, "new")
        return {"messages": messages}

    def build():
        return Traced(reducers={"messages": operator.add}).wire("start -> a, b => end", a=add)

    whole = await check_every_prefix(build, sqlite, {"messages": [first]})
    assert whole["messages"] == [first, "new"]


async def test_a_change_that_equality_cannot_see_is_restored(sqlite):
    def touch(cache, state):
        cache["a"] = cache.pop("a")
        state["flag"] = True

    g = wire("start -> end", end=touch).set_state({"flag": 1})
    await g.execute({"cache": {"a": 1, "b": 2}}, store=sqlite, run_id="r")
    result = await g.resume("r", store=sqlite)
    assert (list(result["cache"]), repr(result.state)) == (["b", "a"], "{'flag': True}")


async def test_a_part_taken_from_deep_inside_stays_the_same_object(sqlite):
    def build():
        return wire(
            "start -> end",
            start=lambda chat: {"call": chat[-1]["calls"][0]},
            end=lambda call: call.update(done=True),
        )

    whole = await check_every_prefix(build, sqlite, {"chat": [{"calls": [{}]}]})
    assert whole["chat"] == [{"calls": [{"done": True}]}]


async def test_a_change_made_through_arms_is_restored(sqlite):
    def build():
        return Traced(types=[Notes]).wire(
            "start -> a, b => end",
            a=lambda: {"notes": Notes([2, 1])},
            end=lambda arms: arms[0].output["notes"].lines.sort(),
        )

    assert await check_every_prefix(build, sqlite, {}) == {"notes": Notes([1, 2])}


async def test_what_a_failed_attempt_changed_is_restored(sqlite):
    def flaky(notes, plain, ctx):
        notes.lines.append(ctx.attempt)
        plain.append(ctx.attempt)
        if ctx.attempt == 1:
            raise Boom

    def broken(notes):
        notes.lines.append("broken")
        raise Boom

    def build():
        g = Traced(types=[Notes]).wire(
            "start -> a; b; c; end", a=task(flaky, retry=Retry(delay=0)), b=broken
        )
        return g.add_parallel("a", ["b", "c"], on_error="collect").add_join(["b", "c"], "end")

    await build().execute({"notes": Notes(), "plain": []}, store=sqlite, run_id="r")
    assert await build().resume("r", store=sqlite) == {
        "notes": Notes([1, 2, "broken"]),
        "plain": [2],
    }


async def test_arms_that_change_one_shared_list_leave_it_the_same(sqlite):
    async def work(item, queue):
        for _ in range(item % 3):
            await checkpoint()
        taken = queue.pop(0)
        await checkpoint()
        return {"out": [taken]}

    g = Traced(reducers={"out": operator.add}, shared=["queue"]).wire(
        "start; work => end", work=work
    )
    g.add_map("start", "work", over="items")
    input = {"items": list(range(6)), "queue": [{"n": n} for n in range(10)]}
    whole = await g.execute(input, store=sqlite, run_id="r")
    assert await g.resume("r", store=sqlite) == whole
    assert whole["queue"] == [{"n": n} for n in range(6, 10)]


@pytest.mark.parametrize("nested", [False, True])
async def test_arms_that_failed_together_are_all_retried_by_one_resume(sqlite, nested):
    broken = [True]
    g = wire("start; end")
    work = lambda item: {"out": item // (not broken) * 0}  # noqa: E731
    if nested:
        g.add_node(wire("start -> end", end=work).as_node("work"))
    else:
        g.wire("work", work=work)
    g.add_map("start", "work", over="items").add_join(["work"], "end")
    with pytest.raises(ZeroDivisionError):
        await g.execute({"items": list(range(20))}, store=sqlite, run_id="r")
    broken.clear()
    assert (await g.resume("r", store=sqlite))["out"] == 0


async def test_state_that_a_failure_in_a_subgraph_changed_counts_once(sqlite):
    seen = []

    def count(state):
        state["calls"] = state.get("calls", 0) + 1
        seen.append(state["calls"])
        if len(seen) == 1:
            raise Boom

    g = wire("start; end").add_edge("start", wire("start -> end", end=count).as_node("sub"))
    with pytest.raises(Boom):
        await g.add_edge("sub", "end").execute({}, store=sqlite, run_id="r")
    await g.resume("r", store=sqlite)
    assert seen == [1, 1]


async def same_again(g, store, input):
    whole = await g.execute(input, store=store, run_id="r")
    calls = g.calls(*g.started)
    assert outcome(await g.resume("r", store=store)) == outcome(whole)
    assert g.calls(*list(g.started)[: len(calls)]) == calls
    return whole


async def test_a_subgraph_that_finishes_just_before_its_rival_wins_or_loses_again(sqlite):
    ready, go = anyio.Event(), anyio.Event()

    async def deep():
        ready.set()
        await go.wait()
        return {"winner": "subgraph"}

    async def plain():
        await ready.wait()
        with stalled(sqlite):
            go.set()
            for _ in range(3):
                await checkpoint()
        return {"winner": "plain"}

    inner = wire("start -> end; side", side=deep).add_branch("end", "side")
    g = wire("start -> plain; end", plain=plain).add_edge("start", inner.as_node("sub"))
    await same_again(g.add_join(["sub", "plain"], "end", need=1), sqlite, {})


async def test_arms_that_changed_state_together_have_the_same_winner_again(sqlite):
    async def work(item, state):
        state["started"] = state.get("started", 0) + 1
        await anyio.sleep(0.002 * item)
        return {"winner": item}

    g = wire("start; work; end", work=work).add_map("start", "work", over="items")
    await same_again(g.add_join(["work"], "end", need=1), sqlite, {"items": [1, 2, 3]})


async def test_an_arm_that_won_while_another_backed_off_wins_again(sqlite):
    async def work(item, ctx):
        if (item, ctx.attempt) == (0, 1):
            raise Boom
        return {"out": [item]}

    g = Traced(reducers={"out": operator.add})
    g.wire("start; work; end", work=task(work, retry=Retry(delay=60)))
    g.add_map("start", "work", over="items", max_parallel=1).add_join(["work"], "end", need=2)
    assert (await same_again(g, sqlite, {"items": [0, 1, 2]}))["out"] == [1, 2]


async def test_a_reducer_that_now_gives_other_values_is_named_as_the_likely_cause(sqlite):
    def build(reducer):
        return Traced(reducers={"log": reducer}).wire(
            "start -> end", start=step(log=[{}]), end=lambda log: {"last": log[1]}
        )

    await build(operator.add).execute({"log": [{}]}, store=sqlite, run_id="r")
    with raises("'end'", "reducer", kind=StoreError):
        await build(lambda old, new: new).resume("r", store=sqlite)
    assert (await sqlite.run("r")).status == "finished"


async def test_of_arms_that_fail_together_the_same_one_is_collected_again(sqlite):
    async def work(item):
        if item == 0:
            with stalled(sqlite):  # So that the others share a commit.
                for _ in range(5):
                    await checkpoint()
        await checkpoint()
        raise Boom(item)

    g = wire("start; many; work => gather; other; end", work=work)
    g.add_map("many", "work", over="items").add_parallel(
        "start", ["many", "other"], on_error="collect"
    )
    whole = await same_again(
        g.add_join(["gather", "other"], "end"), sqlite, {"items": [*range(50)]}
    )
    assert len(whole.failures) == 1


@pytest.mark.parametrize("last", [fail(), step(60)], ids=["fails", "times out"])
async def test_a_subgraph_that_fell_back_keeps_its_branch_errors_and_changes(sqlite, last):
    inner = wire(
        "start -> end; audit", start=lambda notes: notes.lines.append(1), audit=fail(), end=last
    )
    sub = inner.add_branch("start", "audit").as_node("sub", timeout=1, fallback=lambda error: {})
    g = Traced(types=[Notes]).wire("start; end").add_edge("start", sub).add_edge("sub", "end")
    whole = await same_again(g, sqlite, {"notes": Notes()})
    assert (whole["notes"], len(whole.branch_errors)) == (Notes([1]), 1)
    assert inner.calls("start", "audit", "end") == [1, 1, 1]
