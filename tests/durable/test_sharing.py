"""`state`, and objects that several calls can reach, end as they do in a run that nothing stops."""

import json
import operator
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import anyio
import pytest
from anyio.lowlevel import checkpoint
from hypothesis import given
from hypothesis import strategies as st

from graphai import AllArmsFailedError, Paused, Retry, StoreError, node, open_store
from graphai._journal import shadows
from graphai._journal.glance import Glance
from tests.durable.helpers import check_every_prefix, outcome
from tests.durable.test_encoding import Cell, Form, change, made, picture
from tests.helpers import Boom, Traced, raises, route, task, wire
from tests.property.harness import examples


@dataclass
class Queue:
    jobs: list = field(default_factory=list)


@dataclass
class Office:
    queue: Queue


def mapped(work, *, end=lambda: None, graph=None, **options):
    g = (graph or Traced(types=[Queue], reducers={"out": operator.add})).wire("start; end", end=end)
    g = g.add_node(work) if hasattr(work, "subgraph") else g.wire("work", work=work)
    return g.add_map("start", "work", over="items", **options).add_join(["work"], "end")


async def answered(g, store, input):
    with pytest.raises(Paused) as pause:
        await g.execute(input, store=store, run_id="r")
    answers = {each.id: True for each in pause.value.questions}
    result = await g.resume("r", store=store, answers=answers)
    assert outcome(await g.resume("r", store=store)) == outcome(result)
    return result


# One object in both `state` and the values.


def put_in(doc, state):
    state["docs"] = [doc, (doc,)]


def made_in(state):
    state["docs"] = [doc := {"lines": [0]}, (doc,)]
    return {"doc": doc}


def taken_out(state):
    return {"doc": state["docs"][0]}


@pytest.mark.parametrize("share", [put_in, made_in, taken_out])
async def test_an_object_in_both_state_and_values_stays_one(sqlite, share):
    def build():
        first = {"lines": [0]}
        return wire(
            "start -> a -> b -> end",
            start=share,
            a=lambda doc: doc["lines"].insert(0, "a"),
            b=lambda state: state["docs"][0]["lines"].insert(0, "b"),
            end=lambda doc, state: doc["lines"].insert(0, "end"),
        ).set_state({"docs": [first, (first,)]})

    await check_every_prefix(build, sqlite, {"doc": {"lines": [0]}})
    result = await build().resume("whole", store=sqlite)
    assert result["doc"] == {"lines": ["end", "b", "a", 0]}
    assert result["doc"] is result.state["docs"][0] is result.state["docs"][1][0]


@pytest.mark.parametrize("retry", [None, Retry(delay=0)])
async def test_an_object_that_a_failed_attempt_put_in_state_stays_one(sqlite, retry):
    def work(queue, state, ctx):
        if ctx.attempt == 1:
            state["queue"] = queue
            raise Boom

    g = mapped(task(work, retry=retry), end=lambda queue: queue.jobs.append(1), on_error="settle")
    await g.execute({"items": [0], "queue": Queue()}, store=sqlite, run_id="r")
    assert (await g.resume("r", store=sqlite)).state == {"queue": Queue([1])}


async def test_a_call_may_change_part_of_state_and_put_it_in_an_object_that_is_in_both(sqlite):
    def move(doc, state):
        state["notes"].append([1])
        doc["lines"].append(state["notes"])

    g = wire("start -> end", start=put_in, end=move).set_state({"notes": []})
    whole = await g.execute({"doc": {"lines": []}}, store=sqlite, run_id="r")
    assert outcome(await g.resume("r", store=sqlite)) == outcome(whole)


async def test_arms_that_are_saved_together_each_keep_their_object_in_state(sqlite):
    async def work(item, state):
        state.setdefault("rows", []).append(row := {"n": item})
        await checkpoint()
        return {"out": [row]}

    await mapped(work).execute({"items": [0, 1, 2]}, store=sqlite, run_id="r")
    result = await mapped(work).resume("r", store=sqlite)
    assert {*map(id, result["out"])} == {*map(id, result.state["rows"])}


async def test_a_copy_never_parts_calls_from_the_state_that_they_were_saved_with(store):
    async def work(state):
        state["n"] = state.get("n", 0) + 1
        await checkpoint()

    await mapped(work).execute({"items": [0, 1, 2]}, store=store, run_id="r")
    for record in await store.history("r"):
        await store.copy("r", name := f"cut {record.step}", step=record.step)
        assert (await mapped(work).resume(name, store=store)).state == {"n": 3}


@pytest.mark.parametrize("new", [False, True])
async def test_an_object_read_from_state_while_another_call_changes_it_stays_one(sqlite, new):
    changed = anyio.Event()

    async def busy(state):
        if new:
            state["queue"] = Queue([*"abcdef"])
        state["queue"].jobs.pop(0)
        changed.set()
        await anyio.sleep(0.05)

    async def reader(state):
        await changed.wait()
        return {"out": [state["queue"]]}

    g = Traced(types=[Queue], reducers={"out": operator.add}).wire(
        "start -> busy, a, b; a -> use; busy, use, b => end",
        busy=busy,
        a=reader,
        b=reader,
        use=lambda out: out[0].jobs.append("z"),
    )
    await g.execute({}, state={"queue": Queue([*"abcdef"])}, store=sqlite, run_id="r")
    result = await g.resume("r", store=sqlite)
    assert result["out"][0] is result["out"][1] is result.state["queue"]
    assert result.state["queue"] == Queue([*"bcdefz"])


def shared_by_a_cancelled_call(g):
    async def slow(queue, state):
        state["queue"] = queue
        await anyio.sleep_forever()

    g.wire("start -> slow, quick; last", slow=slow, last=lambda state: None)
    return g.add_join(["slow", "quick"], "last", need=1)


def shared_from_upstream(g):
    return g.wire(
        "start -> last",
        start=lambda queue: {"same": queue},
        last=lambda upstream, state: state.update(queue=upstream["output"]["same"]),
    )


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("share", [shared_by_a_cancelled_call, shared_from_upstream])
async def test_state_has_a_change_made_through_the_values_however_shared(sqlite, share, nested):
    def add(queue):
        queue.jobs.insert(0, [len(queue.jobs)])

    def edit(queue):
        queue.jobs[0].append("edited")

    g = share(Traced(types=[Queue])).wire("end", end=edit)
    if nested:
        g.add_node(Traced(schema=Office).wire("start -> end", end=add).as_node("add"))
    else:
        g.wire("add", add=add)
    g.add_edge("last", "add").add_edge("add", "end")
    whole = await g.execute({"queue": Queue([*"abc"])}, store=sqlite, run_id="r")
    assert whole.state["queue"] == Queue([[3, "edited"], *"abc"])
    assert outcome(await g.resume("r", store=sqlite)) == outcome(whole)


@pytest.mark.parametrize("stop", ["pause", "failure"])
async def test_an_unfinished_change_through_the_values_is_not_saved_with_state(sqlite, stop):
    async def add(queue, ctx):
        queue.jobs.append("job")
        if stop == "pause":
            await ctx.ask("?")
        elif ctx.deps:
            await anyio.sleep(0.05)
            raise Boom

    async def count(state):
        await anyio.sleep(0.001)
        state["n"] = state.get("n", 0) + 1

    g = Traced(types=[Queue]).wire(
        "start -> add, count => end",
        start=lambda queue, state: state.update(queue=queue),
        add=add,
        count=count,
    )
    with pytest.raises((Paused, Boom)):
        await g.execute({"queue": Queue()}, store=sqlite, run_id="r", deps=True)
    result = await g.resume("r", store=sqlite, on_ask=bool)
    assert (result["queue"], result.state["n"]) == (Queue(["job"]), 1)


async def test_a_call_that_only_reads_an_object_in_state_holds_up_no_other(sqlite):
    async def slow(queue):
        while True:
            await checkpoint()

    def count(state):
        state["n"] = 1

    g = Traced(types=[Queue]).wire(
        "start -> slow; end", start=lambda queue, state: state.update(queue=queue), slow=slow
    )
    g.add_edge("start", node(count)).add_join(["slow", "count"], "end", need=1)
    with anyio.fail_after(30):
        result = await g.execute({"queue": Queue()}, store=sqlite)
    assert result.state == {"queue": Queue(), "n": 1}


@examples(40)
@given(st.integers(0, 2**32))
def test_whatever_calls_do_to_state_and_values_a_resume_has_the_same_objects(seed):
    def act(n, **taken):
        dice = Random(seed + n)
        picture(list(taken.values()), seen := {})
        pool = [each for each in list(seen.values())[1:] if each is not taken.get("state")]
        for target in dice.sample(pool, min(len(pool), dice.randrange(3))):
            change(dice, target, made(dice, pool, 1))
        if "state" in taken and dice.randrange(2):
            taken["state"][dice.choice("ab")] = made(dice, pool)
        writes = {key: made(dice, pool) for key in dice.sample("xy", dice.randrange(2))}
        return writes | {"n": n + 1, "choice": dice.choice("abc") if n < 8 else "end"}

    g = Traced(types=[Cell, Form]).wire(
        "start, a, b, c -> a, b, c, end",
        start=route(lambda: {"x": [[]], "y": {}, "n": 0, "choice": "a"}),
        a=route(lambda n, x, y, state: act(n, x=x, y=y, state=state)),
        b=route(lambda n, x: act(n, x=x)),
        c=route(lambda n, state: act(n, state=state)),
    )

    async def main():
        with tempfile.TemporaryDirectory() as folder:
            async with open_store(Path(folder, "runs.db")) as store:
                results = [await g.execute({}), await g.execute({}, store=store, run_id="r")]
                calls = [each.step for each in await store.history("r") if each.kind == "call"]
                await store.copy("r", "cut", step=Random(seed).choice(calls))
                results += [await g.resume(name, store=store) for name in ("r", "cut", "cut")]
        plain, *stored = (picture([dict(each), each.state], {}) for each in results)
        assert stored == [plain] * 4

    anyio.run(main)


@pytest.mark.parametrize("wrap", [lambda queue: queue, lambda queue: (Queue([queue]),)])
async def test_an_object_that_several_calls_stored_is_changed_in_each_place(sqlite, wrap):
    given = wrap(queue := Queue([*"abcd"]))
    g = mapped(lambda: {"out": [given]}, end=lambda out: queue.jobs.insert(0, []))
    await g.execute({"items": [0, 1, 2], "out": [queue]}, store=sqlite, run_id="r")
    assert (await g.resume("r", store=sqlite))["out"] == [Queue([[], *"abcd"]), *[given] * 3]


async def test_a_change_reaches_every_copy_however_many_ways_lead_to_it(sqlite):
    outer = Queue([inner := Queue()])
    g = mapped(
        lambda item: {"out": [inner if item < 30 else outer]}, end=lambda out: inner.jobs.append(1)
    )
    await g.execute({"items": list(range(33)), "out": [inner]}, store=sqlite, run_id="r")
    assert (await g.resume("r", store=sqlite))["out"] == [inner] * 31 + [outer] * 3


async def test_a_link_back_up_is_no_other_place_to_record_a_change(sqlite):
    root = Queue()
    root.jobs += [Queue([root]) for _ in range(50)]
    g = Traced(types=[Queue]).wire("start -> end", end=lambda tree: tree[0].jobs[7].jobs.append(1))
    await g.execute({"tree": [root]}, store=sqlite, run_id="r")
    assert len(json.loads((await sqlite.history("r"))[-2].body)["changed"]) == 1


@pytest.mark.parametrize("value", [{"a": 1}, ["a"]])
async def test_a_change_to_what_is_now_a_number_is_a_misfit(sqlite, value):
    def build(reducer):
        return Traced(reducers={"x": reducer}).wire(
            "start -> end", start=lambda: {"x": value}, end=lambda x: operator.setitem(x, 0, "b")
        )

    await build(lambda old, new: new.copy()).execute({"x": 0}, store=sqlite, run_id="r")
    with raises("'end'", "Has a reducer changed?", kind=StoreError):
        await build(lambda old, new: 1.5).resume("r", store=sqlite)


# Pauses and retries.


async def test_a_paused_call_takes_back_its_change_beside_another_calls(sqlite):
    async def work(item, state, ctx):
        state[item] = state.get(item, 0) + 1
        state[f"{item} log"].append(item)
        await (ctx.ask("?") if item == "a" else checkpoint())

    g = mapped(work).set_state({"a log": [], "b log": []})
    result = await answered(g, sqlite, {"items": ["a", "b"]})
    assert result.state == {"a": 1, "b": 1, "a log": ["a"], "b log": ["b"]}


async def test_calls_that_all_pause_take_back_their_changes_to_one_key(sqlite):
    async def work(state, ctx):
        state["n"] = state.get("n", 0) + 1
        await ctx.ask("?")

    assert (await answered(mapped(work), sqlite, {"items": [0, 1, 2]})).state == {"n": 3}


async def test_a_change_that_cannot_be_taken_back_is_an_error_that_a_fix_gets_past(sqlite):
    async def early(item, state, ctx):
        state["n"] = state.get("n", 0) + 1
        await (checkpoint() if item else ctx.ask("?"))

    async def late(item, state, ctx):
        await (checkpoint() if item else ctx.ask("?"))
        state["n"] = state.get("n", 0) + 1

    with raises("'work'", "state['n']", "after `ctx.ask`", kind=StoreError):
        await mapped(early, on_error="collect").execute({"items": [0, 1]}, store=sqlite, run_id="r")
    fixed = mapped(late, on_error="collect")
    assert (await fixed.resume("r", store=sqlite, on_ask=bool)).state == {"n": 2}


@pytest.mark.parametrize("early", [False, True])
async def test_a_call_that_asks_in_place_keeps_its_slot_once_it_has_changed_state(sqlite, early):
    async def work(item, state, ctx):
        if item or early:
            state[item] = True
        if not item:
            await ctx.ask("?")
        order.append(item)

    order = []
    with anyio.fail_after(30):
        await mapped(work, max_parallel=1).execute({"items": [0, 1]}, store=sqlite, on_ask=bool)
    assert order == ([0, 1] if early else [1, 0])


async def test_a_call_that_changed_state_keeps_its_slot_while_it_backs_off(sqlite):
    def work(item, state, ctx):
        state.setdefault("order", []).append(item)
        if ctx.attempt == 1:
            raise Boom

    g = mapped(task(work, retry=Retry(delay=0)), max_parallel=1)
    with anyio.fail_after(30):
        result = await g.execute({"items": [0, 1]}, store=sqlite)
    assert result.state == {"order": [0, 0, 1, 1]}


@pytest.mark.parametrize("nested", [False, True])
async def test_what_follows_a_retried_failure_changes_state_once(sqlite, nested):
    broken = [True]

    def work(item):
        if item == 0 and broken:
            raise Boom
        return {"out": [item]}

    def report(out, state):
        state.setdefault("reports", []).append(out)

    g = Traced(reducers={"out": operator.add}).wire(
        "start; tally => end", tally=lambda state: state.update(n=state.get("n", 0) + 1), end=report
    )
    inner = wire("start -> end", end=work).as_node("work")
    g = g.add_node(inner) if nested else g.wire("work", work=work)
    g.add_edge("work", "tally").add_map(
        "start", "work", "items", max_parallel=1, on_error="collect"
    )
    await g.execute({"items": [0, 1, 2]}, store=sqlite, run_id="r")
    broken.clear()
    for retry in True, False:
        result = await g.resume("r", store=sqlite, retry_failed=retry)
        assert result.state == {"n": 3, "reports": [[0, 1, 2]]}


async def test_a_retry_keeps_the_change_of_a_call_that_was_saved_with_one_it_repeats(sqlite):
    broken, both = [True], anyio.Event()

    async def aside(state):
        state["aside"] = True
        await both.wait()

    async def tally(state):
        state["tally"] = True
        both.set()
        await anyio.sleep(0.01)

    g = wire(
        "start -> spread, aside; work => tally; tally, aside => end",
        work=lambda item: {"n": 1 // (item or not broken)},
        aside=aside,
        tally=tally,
    ).add_map("spread", "work", "items", on_error="collect")
    await g.execute({"items": [0, 1]}, store=sqlite, run_id="r")
    broken.clear()
    result = await g.resume("r", store=sqlite, retry_failed=True)
    assert result.state == {"aside": True, "tally": True}


async def test_what_a_branch_noted_of_a_failure_is_there_for_the_resume(sqlite):
    g = wire(
        "start -> end; note",
        end=lambda state: {"host": state["backup"]},
        note=lambda state: state.update(backup="b"),
    ).add_branch("end", "note", on="error")
    with pytest.raises(KeyError):
        await g.execute({}, store=sqlite, run_id="r")
    assert await g.resume("r", store=sqlite) == {"host": "b"}


async def test_a_recorded_node_may_stop_taking_state(sqlite):
    first = wire("start -> end", start=made_in, end=taken_out)
    whole = await first.execute({}, store=sqlite, run_id="r")
    assert outcome(await wire("start -> end").resume("r", store=sqlite)) == outcome(whole)


async def test_a_node_that_raises_for_its_failed_arms_has_them_retried(sqlite):
    broken = [True]

    def end(arms):
        if failures := [arm for arm in arms if arm.error]:
            raise AllArmsFailedError("none got through", failures=failures)

    g = mapped(lambda item: {"out": [item // (not broken)]}, end=end, on_error="settle")
    with pytest.raises(AllArmsFailedError):
        await g.execute({"items": [1, 2]}, store=sqlite, run_id="r")
    broken.clear()
    assert (await g.resume("r", store=sqlite))["out"] == [1, 2]


# Arms that change one object.


@pytest.mark.parametrize("retry", [None, Retry(delay=0.001)])
async def test_arms_that_change_an_object_inside_their_copies_leave_it_the_same(sqlite, retry):
    async def work(item, queues, ctx):
        for _ in range(item % 3):
            await checkpoint()
        taken = queues[0].jobs.pop(0)
        await checkpoint()
        if retry and ctx.attempt == 1 and item % 2:
            raise Boom
        return {"out": [taken]}

    g = mapped(task(work, retry=retry), max_parallel=4)
    input = {"items": [*range(8)], "queues": [Queue([{"n": n} for n in range(20)])]}
    whole = await g.execute(input, store=sqlite, run_id="r")
    assert await g.resume("r", store=sqlite) == whole


async def test_arms_that_change_state_and_one_object_leave_it_the_same(sqlite):
    async def work(item, queue, state):
        if item % 2:
            state[item] = True
        for _ in range(item):
            await checkpoint()
        return {"out": [queue.jobs.pop(0)]}

    input = {"items": [*range(6)], "queue": Queue([{"n": n} for n in range(10)])}
    whole = await mapped(work).execute(input, store=sqlite, run_id="r")
    assert outcome(await mapped(work).resume("r", store=sqlite)) == outcome(whole)


@pytest.mark.parametrize("where", ["node", "subgraph", "branch"])
async def test_an_arm_that_paused_goes_on_from_what_later_arms_left(sqlite, where):
    async def take(item, queue, ctx):
        queue.jobs.pop(0)
        if item == 0:
            await ctx.ask("?")
        queue.jobs.append(item)

    if where == "branch":
        g = mapped(lambda: None, max_parallel=1).wire("side", side=take).add_branch("work", "side")
    else:
        inner = wire("start -> end", end=take).as_node("work")
        g = mapped(take if where == "node" else inner, max_parallel=1)
    result = await answered(g, sqlite, {"items": [0, 1, 2], "queue": Queue([*"abcdef"])})
    assert result["queue"] == Queue([*"def", 1, 2, 0])


async def test_a_replay_that_made_room_keeps_to_max_parallel(sqlite):
    async def ask(item, ctx):
        if item < 4:
            await ctx.ask("?")
            await anyio.sleep(0.001)

    inner = wire("start -> a, b => end", a=ask, b=ask)
    await answered(mapped(inner.as_node("work"), max_parallel=1), sqlite, {"items": [*range(6)]})
    assert (inner.peak["a"], inner.peak["b"]) == (1, 1)


async def test_what_a_cancelled_arm_changed_is_recorded_by_the_next_call(sqlite):
    async def slow(queue):
        queue.jobs.pop(0)
        await anyio.sleep_forever()

    g = Traced(types=[Queue]).wire(
        "start -> slow, quick; next -> end", slow=slow, end=lambda queue: queue.jobs.append("z")
    )
    g.add_join(["slow", "quick"], "next", need=1)
    await g.execute({"queue": Queue([*"abcde"])}, store=sqlite, run_id="r")
    assert await g.resume("r", store=sqlite) == {"queue": Queue([*"bcdez"])}


async def test_a_change_is_recorded_once_though_its_key_held_a_number_since(sqlite):
    g = wire(
        "start -> a -> b -> end",
        start=lambda x: x[0].insert(0, "new") or {"kept": x, "x": 0},
        a=lambda x, kept: {"x": kept},
        b=lambda x: None,
    )
    await g.execute({"x": [[*"abcd"]]}, store=sqlite, run_id="r")
    assert (await g.resume("r", store=sqlite))["x"] == [["new", *"abcd"]]


# What finding changes costs.


@pytest.mark.parametrize("waits", [False, True])
async def test_arms_that_end_together_share_one_look_at_a_shared_value(sqlite, monkeypatch, waits):
    looks, changed = [], shadows.Shadow.changed
    monkeypatch.setattr(shadows.Shadow, "changed", lambda s: looks.append(s) or changed(s))

    async def work(items):
        if waits:
            await checkpoint()

    await mapped(work).execute({"items": [{} for _ in range(100)]}, store=sqlite)
    assert 0 < len(looks) < 10


async def test_a_crowd_that_ends_together_is_saved_together(sqlite):
    async def work(item, queue, state):
        await checkpoint()
        state.setdefault("rows", []).append({"n": item})
        state["queue"] = queue
        queue.jobs.append(item)

    input = {"items": [*range(100)], "queue": Queue()}
    whole = await mapped(work).execute(input, store=sqlite, run_id="r")
    assert len(whole.state["rows"]) == len(whole["queue"].jobs) == 100
    assert outcome(await mapped(work).resume("r", store=sqlite)) == outcome(whole)
    assert [record.kind for record in await sqlite.history("r")].count("state") < 20


async def test_what_cannot_be_stored_fails_just_its_own_call_in_a_crowd(sqlite):
    async def work(item, state):
        await checkpoint()
        state[item[0]] = True
        item.append(object() if item[0] == 7 else None)

    g = mapped(work, on_error="collect")
    result = await g.execute({"items": [[n] for n in range(20)]}, store=sqlite)
    assert ([arm.index for arm in result.failures], len(result.state)) == ([7], 20)


async def test_a_change_does_not_visit_the_states_of_ended_subgraphs(sqlite, monkeypatch):
    visits, moved = [], shadows.Shadow.moved
    monkeypatch.setattr(shadows.Shadow, "moved", lambda *args: visits.append(args) or moved(*args))

    def work(item, queue, state):
        state["queue"] = queue
        queue.jobs.append(item)

    g = mapped(wire("start -> end", start=work, end=work).as_node("work"), max_parallel=1)
    whole = await g.execute({"items": [*range(100)], "queue": Queue()}, store=sqlite, run_id="r")
    assert 0 < len(visits) < 100 * 50
    assert await g.resume("r", store=sqlite) == whole


@examples(200)
@given(st.integers(0, 2**32))
def test_a_glance_names_each_key_that_is_no_longer_equal(seed):
    def plain(value, depth=8):
        if isinstance(value, Cell | Form):
            value = shadows.attributes(value)
        if isinstance(value, dict):
            return {key: depth and plain(each, depth - 1) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [depth and plain(each, depth - 1) for each in value]
        return set(value) if isinstance(value, set) else value

    dice = Random(seed)
    state = {key: made(dice, [], 3) for key in "xyz"}
    glance = Glance(state)
    for _ in range(6):
        picture(state, seen := {})
        before = plain(state)
        change(dice, dice.choice(list(seen.values())), made(dice, [], 2))
        now = plain(state)
        unequal = {key for key in before | now if before.get(key, ...) != now.get(key, ...)}
        assert unequal <= set(glance.changed())
        assert glance.changed() == []


def containers(value):
    inside = value.jobs if isinstance(value, Queue) else value
    parts = inside.values() if isinstance(inside, dict) else inside
    below = [each for part in parts if not isinstance(part, str) for each in containers(part)]
    return [inside, *below] if isinstance(inside, list) else below


@examples(40)
@given(st.integers(0, 2**32), st.sampled_from(["asyncio", "trio"]), st.sampled_from([1, 6]))
def test_whatever_arms_do_to_what_they_share_a_finished_run_resumes_the_same(seed, backend, scale):
    async def act(ctx, **taken):
        dice = Random(f"{seed} {ctx.call_id}")
        for _ in range(dice.randrange(4)):
            for _ in range(dice.randrange(3)):
                await checkpoint()
            target, action = dice.choice(containers(taken)), dice.randrange(4)
            if action == 0 and target:
                target.pop(0)
            elif action == 1 and "state" in taken:
                taken["state"][dice.choice("ab")] = dice.choice(containers(taken["queue"]))
            else:
                target.insert(0, [ctx.call_id, *"xyz"])
        if ctx.node in "ab" and dice.random() < 0.3:
            raise Boom

    async def a(queues, ctx):
        await act(ctx, queues=queues)

    async def b(queue, state, ctx):
        await act(ctx, queue=queue, state=state)

    g = Traced(types=[Queue]).wire("start; a -> b => end", start=b, a=a, b=b, end=b)
    g.add_map("start", "a", "items", on_error="settle", max_parallel=(seed % 4 + 1) * scale)
    input = {"items": [*range(4 * scale)], "queue": Queue([*"abcd"])}
    input["queues"] = [Queue([[*"efgh"] for _ in range(scale**2 * 2 - 1)])]

    async def main():
        with tempfile.TemporaryDirectory() as folder:
            async with open_store(Path(folder, "runs.db")) as store:
                whole = await g.execute(input, store=store, run_id="r")
                assert outcome(await g.resume("r", store=store)) == outcome(whole)

    anyio.run(main, backend=backend)


@examples(40)
@given(st.integers(0, 2**32), st.sampled_from(["asyncio", "trio"]), st.sampled_from([4, 12]))
def test_whatever_arms_take_out_of_state_a_resume_has_the_same_objects(seed, backend, width):
    async def act(ctx, **taken):
        dice = Random(f"{seed} {ctx.call_id}")
        for _ in range(dice.randrange(3)):
            await anyio.sleep(dice.choice([0, 0, 0.001, 0.003]))
            target, action = dice.choice(containers(taken)), dice.randrange(5)
            if action == 0 and target:
                target.pop(0)
            elif action == 1 and "state" in taken:
                taken["state"][dice.choice("ab")] = Queue([str(dice.random()), *"klmno"])
            elif action == 2:
                target.insert(0, [ctx.call_id, *"xyz"])
        await anyio.sleep(dice.choice([0, 0.002]))
        if "state" in taken and dice.randrange(3):
            return {"queue": (queue := taken["state"][dice.choice("ab")]), "out": [queue]}

    g = Traced(types=[Queue], reducers={"out": operator.add}, on_conflict="last").wire(
        "start; a -> b => end",
        a=lambda state, ctx: act(ctx, state=state),
        b=lambda queue, ctx: act(ctx, queue=queue),
    )
    g.add_map("start", "a", "items")

    async def main():
        input = {"items": [*range(width)], "queue": Queue([*"pqrs"])}
        state = {"a": Queue([*"abcdef"]), "b": Queue([[*"efgh"], [*"ijkl"]])}
        with tempfile.TemporaryDirectory() as folder:
            async with open_store(Path(folder, "runs.db")) as store:
                results = [await g.execute(input, state=state, store=store, run_id="r")]
                await store.copy("r", "cut", step=seed % len(await store.history("r")))
                results += [await g.resume(name, store=store) for name in ("r", "cut", "cut")]
        queues = ([r["queue"], *r.get("out", ()), *r.state.values()] for r in results)
        whole, again, cut, cut_again = (picture([q.jobs for q in each], {}) for each in queues)
        assert (again, cut_again) == (whole, cut)

    anyio.run(main, backend=backend)
