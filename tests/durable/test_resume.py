import operator
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated

import anyio
import pytest

from graphai import AllArmsFailedError, Overwrite, Retry, Send, StoreError
from graphai.events import NodeFinished, NodeStarted
from tests.durable.helpers import check_every_prefix, failing_once
from tests.helpers import Boom, Traced, fail, raises, route, step, task, wire


def mapped(work, **options):
    graph = Traced(reducers={"out": operator.add}).wire(
        "start; work => end", work=work, end=lambda out=(): {"total": sum(out)}
    )
    return graph.add_map("start", "work", over="items", **options)


async def test_a_failed_run_goes_on_from_its_failure(store):
    g = wire("start -> a -> end", start=step(x=1), a=failing_once(y=2))
    with pytest.raises(Boom):
        await g.execute({"given": 0}, store=store, run_id="r")
    assert (await store.run("r")).status == "failed"
    assert await g.resume("r", store=store) == {"given": 0, "x": 1, "y": 2}
    assert g.calls("start", "a", "end") == [1, 2, 1]


async def test_a_finished_run_returns_its_result_and_writes_nothing(store):
    g = wire("start -> end", end=step(x=1))
    await g.execute({}, store=store, run_id="r")
    before = await store.history("r")
    result = await g.resume("r", store=store)
    assert (result, result.run_id, g.calls("start", "end")) == ({"x": 1}, "r", [1, 1])
    assert await store.history("r") == before


async def test_a_used_id_and_an_unknown_one_are_errors(store):
    g = wire("start -> end")
    await g.execute({}, store=store, run_id="r")
    with raises("'r'", kind=StoreError):
        await g.execute({}, store=store, run_id="r")
    with raises("'other'", kind=StoreError):
        await g.resume("other", store=store)
    assert g.calls("start") == [1]


async def test_a_cancelled_map_reruns_only_the_items_that_were_not_recorded(store):
    async def work(item, ctx):
        if item == 40 and ctx.deps:
            ctx.deps.cancel()
            await anyio.sleep_forever()
        return {"out": [item]}

    g = mapped(work, max_parallel=1)
    with anyio.CancelScope() as scope:
        await g.execute({"items": list(range(50))}, store=store, run_id="r", deps=scope)
    assert (await store.run("r")).status == "cancelled"
    assert (await g.resume("r", store=store))["out"] == list(range(50))
    assert g.took("work", "item") == [*range(41), *range(40, 50)]


async def test_a_call_is_committed_before_the_next_starts(store):
    async def end():
        return {"seen": [(each.kind, each.node) for each in await store.history("r")]}

    result = await wire("start -> end", end=end).execute({}, store=store, run_id="r")
    assert result["seen"] == [("start", ""), ("call", "start")]


async def test_a_run_cannot_be_resumed_while_it_is_going(store):
    async def end():
        with raises("'r'", kind=StoreError):
            await g.resume("r", store=store)
        return {"checked": True}

    g = wire("start -> end", end=end)
    assert await g.execute({}, store=store, run_id="r") == {"checked": True}


async def test_retry_failed_reruns_collected_arms_and_what_follows(store):
    broken = {2}

    def work(item):
        if item in broken:
            raise Boom(item)
        return {"out": [item]}

    g = mapped(work, on_error="collect")
    assert (await g.execute({"items": [1, 2, 3]}, store=store, run_id="r"))["total"] == 4
    broken.clear()
    kept = await g.resume("r", store=store)
    assert (kept["total"], [repr(arm.error) for arm in kept.failures]) == (4, ["Boom(2)"])
    for options in {"retry_failed": True}, {}:
        result = await g.resume("r", store=store, **options)
        assert (result["out"], result["total"], result.failures) == ([1, 2, 3], 6, [])
        assert g.calls("start", "work", "end") == [1, 4, 2]


async def test_when_every_arm_failed_each_is_retried(store):
    broken = [True]
    g = mapped(lambda item: {"out": [item // (not broken)]}, on_error="collect")
    with pytest.raises(AllArmsFailedError):
        await g.execute({"items": [1, 2]}, store=store, run_id="r")
    broken.clear()
    assert (await g.resume("r", store=store))["out"] == [1, 2]


async def test_the_same_arms_win_a_quorum_again(store):
    async def work(item):
        await anyio.sleep(0.002 * (item % 3))
        return {"out": [item]}

    for attempt in range(5):
        g = Traced(reducers={"out": operator.add}).wire("start; end", work=work)
        g.add_map("start", "work", over="items").add_join(["work"], "end", need=3)
        first = await g.execute({"items": list(range(1, 13))}, store=store, run_id=f"r{attempt}")
        assert await g.resume(f"r{attempt}", store=store) == first
        assert g.calls("work", "end") == [12, 1]


async def test_forks_loops_sends_and_branches_resume_from_any_record(store):
    def agent(turn=0):
        sends = [Send("tool", {"n": n}) for n in range(turn + 1)]
        return {"turn": turn + 1, "choices": sends if turn < 2 else ["end"]}

    def build():
        g = Traced(reducers={"out": operator.add}).wire(
            "start -> a, b => agent -> tool, end; tool => agent; audit; broken",
            a=step(clash=1, out=["a"]),
            b=step(clash=2),
            agent=route(agent, on_error="settle"),
            tool=lambda n: {"out": [1 // n]},
            broken=fail(),
        )
        g.add_branch("agent", "audit", condition=lambda output, state: output["turn"] > 1)
        return g.add_branch("a", "broken", wait=False)

    g = build()
    whole = await g.execute({}, store=store, run_id="r")
    assert (whole["out"], len(whole.failures), len(whole.branch_errors)) == (["a", 1], 2, 1)
    for record in await store.history("r"):
        await store.copy("r", f"r{record.step}", step=record.step)
        result = await build().resume(f"r{record.step}", store=store)
        assert (result, result.conflicts) == (whole, {"clash": [1, 2]})
        assert [repr(arm.error) for arm in result.failures] == [
            repr(a.error) for a in whole.failures
        ]
        assert [str(error) for error in result.branch_errors] == [str(whole.branch_errors[0])]


@pytest.mark.parametrize("retry", [None, 2])
async def test_changes_in_place_are_restored(sqlite, retry):
    def grow(messages, index, tags, state):
        messages.append({"n": len(messages)})
        messages[0]["seen"] = True
        index["keys"].insert(0, "k")
        tags.add("t")
        state["calls"] = state.get("calls", 0) + 1
        return {"last": messages[-1]}

    def change(messages, last, index, state):
        last["changed"] = True
        messages.reverse()
        del index["gone"]
        state.setdefault("log", []).append("change")

    def build():
        return wire("start -> a -> b -> end", start=task(grow, retry=retry), a=grow, b=change)

    input = {"messages": [{"n": 0}], "index": {"keys": [], "gone": 1}, "tags": set()}
    whole = await check_every_prefix(build, sqlite, input)
    assert whole["messages"] == [{"n": 2, "changed": True}, {"n": 1}, {"n": 0, "seen": True}]
    assert whole.state == {"calls": 2, "log": ["change"]}


async def test_state_that_an_unfinished_arm_changed_is_not_counted_twice(store):
    async def slow(state, ctx):
        state["calls"] += 1
        if ctx.deps:
            await anyio.sleep(0.05)
            ctx.deps.cancel()
            await anyio.sleep_forever()

    async def quick(state):
        await anyio.sleep(0.001)
        state["calls"] += 1

    g = wire("start -> slow, quick => end", slow=slow, quick=quick).set_state({"calls": 0})
    with anyio.CancelScope() as scope:
        await g.execute({}, store=store, run_id="r", deps=scope)
    assert (await g.resume("r", store=store)).state == {"calls": 2}


async def test_a_returned_history_still_contributes_only_what_is_new(sqlite):
    def reply(messages):
        return {"messages": [*messages, {"n": len(messages)}]}

    def append(messages):
        messages.append("text")
        return {"messages": messages}

    def build():
        return Traced(reducers={"messages": operator.add}).wire(
            "start -> a, b => c -> end",
            start=reply,
            a=reply,
            b=append,
            c=lambda messages: {"messages": Overwrite(messages[1:])},
        )

    whole = await check_every_prefix(build, sqlite, {"messages": [{"n": 0}]})
    assert whole["messages"] == [{"n": 1}, {"n": 2}, "text"]


@dataclass
class Notes:
    count: Annotated[int, operator.add] = 1
    notes: Annotated[list[str], operator.add] = field(default_factory=list)
    nested: dict = field(default_factory=lambda: {"inner": []})


async def test_typed_state_is_restored(sqlite):
    def note(state: Notes):
        state.count = 1
        state.notes.append("n")
        return state

    def deep(state: Notes):
        state.nested["inner"].append(1)
        return state

    def build():
        return Traced(schema=Notes).wire("start -> a, b => end", start=note, a=note, b=deep)

    whole = await check_every_prefix(build, sqlite, Notes())
    assert whole.state == Notes(3, ["n", "n"], {"inner": [1]})


async def test_a_subgraph_resumes_from_inside(store):
    inner = wire("start -> a -> end", start=step(x=1), a=failing_once(y=2))
    g = wire("start; end")
    g.add_edge("start", inner.as_node("sub")).add_edge("sub", "end")
    with pytest.raises(Boom):
        await g.execute({}, store=store, run_id="r")
    assert await g.resume("r", store=store) == {"x": 1, "y": 2}
    assert inner.calls("start", "a") == [1, 2]


async def test_a_subgraph_that_timed_out_and_fell_back_does_neither_again(store):
    fallbacks = []
    inner = wire("start -> end", end=step(60))
    sub = inner.as_node(
        "sub",
        timeout=0.1,
        retry=Retry(2, delay=0),
        fallback=lambda error: fallbacks.append(error) or {"late": True},
    )
    g = wire("start; end").add_edge("start", sub).add_edge("sub", "end")
    assert await g.execute({}, store=store, run_id="r") == {"late": True}
    before = inner.calls("start", "end")
    assert await g.resume("r", store=store) == {"late": True}
    assert (inner.calls("start", "end"), len(fallbacks)) == (before, 1)


async def test_a_copy_goes_on_with_changed_values(store):
    g = mapped(lambda item: {"out": [item]})
    await g.execute({"items": [1, 2]}, store=store, run_id="r")
    await store.copy("r", "again", step=1)
    assert (await g.resume("again", store=store, values={"items": [5, 6, 7]}))["total"] == 18
    assert (await g.resume("again", store=store))["total"] == 18
    assert (await g.resume("r", store=store))["total"] == 3
    assert g.calls("start", "work") == [1, 5]


async def test_wiring_that_no_longer_fits_is_refused_with_the_difference(store):
    with pytest.raises(Boom):
        await wire("start -> a -> b -> end", b=fail()).execute({}, store=store, run_id="r")
    with raises("'start' no longer", "'a'", "'extra'", kind=StoreError):
        await wire("start -> extra -> a -> b -> end").resume("r", store=store)
    assert (await store.run("r")).status == "failed"
    fixed = wire("start -> a -> b -> c -> end", c=step(x=1))
    assert await fixed.resume("r", store=store) == {"x": 1}
    assert await fixed.resume("r", store=store) == {"x": 1}


async def test_resuming_waits_for_a_background_branch_to_be_recorded(store):
    g = wire("start -> end; audit", audit=fail(0.4)).add_branch("start", "audit", wait=False)
    async with g.background():
        await g.execute({}, store=store, run_id="r")
        result = await g.resume("r", store=store)
    assert ([e.node for e in result.branch_errors], g.calls("audit")) == (["audit"], [1])


async def test_deps_are_given_again_and_never_stored(sqlite):
    g = wire("start -> a -> end", a=failing_once(), end=lambda ctx: {"n": len(ctx.deps)})
    with pytest.raises(Boom):
        await g.execute({}, store=sqlite, run_id="r", deps="hunter2")
    assert await g.resume("r", store=sqlite, deps="ab") == {"n": 2}
    assert "hunter2" not in repr(await sqlite.history("r"))


async def test_a_resumed_stream_has_events_only_for_new_calls(sqlite):
    g = wire("start -> a, b => c -> end", c=failing_once())
    with pytest.raises(Boom):
        await g.execute({}, store=sqlite, run_id="r")
    async with g.stream(resume="r", store=sqlite) as run:
        events = [event async for event in run]
    assert [e.node for e in events if isinstance(e, NodeStarted)] == ["c", "end"]
    assert {e.node for e in events} == {"", "c", "end"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"conversation": "c"}, ["conversation", "store="]),
        ({"answers": {"q": 1}}, ["answers", "resuming"]),
        ({"store": "runs.db"}, ["open_store"]),
        ({"run_id": 7}, ["7"]),
    ],
)
async def test_options_that_cannot_work_are_refused(options, words):
    with raises(*words):
        await wire("start -> end").execute({}, **options)


async def test_a_background_block_that_was_cancelled_lets_go_of_its_runs(sqlite):
    g = wire("start -> end; audit").add_branch("start", "audit", wait=False)

    async def serve():
        async with g.background():
            await anyio.sleep_forever()

    def cancel_the_block(event):
        if event.node == "start" and isinstance(event, NodeFinished):
            server.cancel_scope.cancel()

    async with anyio.create_task_group() as runs, anyio.create_task_group() as server:
        server.start_soon(serve)
        await anyio.sleep(0.01)
        runs.start_soon(partial(g.execute, {}, store=sqlite, run_id="r", on_event=cancel_the_block))
    with anyio.fail_after(20):
        await g.resume("r", store=sqlite)
    assert len(g.finished["audit"]) == 1
