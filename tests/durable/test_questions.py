import operator

import anyio
import pytest

from graphai import Graph, Paused, Retry, node
from graphai.events import Asked, RunPaused
from tests.helpers import Boom, Traced, raises, step, task, wire


async def approve(ctx):
    return {"answer": await ctx.ask("May I?")}


async def paused(run):
    with pytest.raises(Paused) as caught:
        await run
    return caught.value.questions


def reviews(**options):
    async def work(item, ctx):
        await anyio.sleep(0.001 * (3 - item % 3))
        return {"out": [(item, await ctx.ask({"delete": item}))]}

    g = Traced(reducers={"out": operator.add}).wire("start; work => end", work=work)
    return g.add_map("start", "work", over="items", **options)


async def test_one_arm_pauses_and_the_others_go_on(store):
    g = wire("start -> a, b; b -> c; a, c => end", a=approve, b=step(0.01), c=step(c=1))
    [question] = await paused(g.execute({}, store=store, run_id="r"))
    assert (question.node, question.question, g.calls("c", "end")) == ("a", "May I?", [1, 0])
    assert (await store.run("r")).status == "paused"
    assert await g.resume("r", store=store, answers={question.id: None}) == {"answer": None, "c": 1}
    assert g.calls("a", "c", "end") == [2, 1, 1]


async def test_answers_are_bound_to_their_calls_and_may_come_in_parts(store):
    g = reviews(max_parallel=1)
    asked = await paused(g.execute({"items": [0, 1, 2]}, store=store, run_id="r"))
    assert [each.question for each in asked] == [{"delete": n} for n in range(3)]
    assert await paused(g.resume("r", store=store, answers={asked[1].id: "no"})) == asked[::2]
    result = await g.resume("r", store=store, answers={asked[2].id: "c", asked[0].id: "a"})
    assert result["out"] == [(0, "a"), (1, "no"), (2, "c")]


async def test_a_changed_question_is_asked_again(store):
    async def pay(ctx):
        return {"paid": await ctx.ask(f"Pay {ctx.deps}?")}

    g = wire("start -> end", end=pay)
    [first] = await paused(g.execute({}, store=store, run_id="r", deps=5))
    [second] = await paused(g.resume("r", store=store, answers={first.id: True}, deps=500))
    assert (second.question, second.id == first.id) == ("Pay 500?", False)


async def test_the_same_question_twice_gets_two_answers(sqlite):
    async def twice(ctx):
        return {"both": [await ctx.ask("Next?"), await ctx.ask("Next?")]}

    g = wire("start -> end", end=twice)
    [first] = await paused(g.execute({}, store=sqlite, run_id="r"))
    [second] = await paused(g.resume("r", store=sqlite, answers={first.id: 1}))
    assert await g.resume("r", store=sqlite, answers={second.id: 2}) == {"both": [1, 2]}


async def test_an_unknown_or_contradicting_answer_is_refused_and_nothing_is_lost(sqlite):
    g = reviews()
    a, b = await paused(g.execute({"items": [0, 1]}, store=sqlite, run_id="r"))
    with raises("'typo'", b.id):
        await g.resume("r", store=sqlite, answers={"typo": 1})
    await paused(g.resume("r", store=sqlite, answers={a.id: 1}))
    with raises("another answer"):
        await g.resume("r", store=sqlite, answers={a.id: 2})
    result = await g.resume("r", store=sqlite, answers={a.id: 1, b.id: 2})
    assert result["out"] == [(0, 1), (1, 2)]


async def swallowing(ctx):
    try:
        return await approve(ctx)
    except BaseException:
        return {"answer": "swallowed"}


async def in_a_group(ctx):
    answers = []

    async def ask():
        answers.append(await approve(ctx))

    async with anyio.create_task_group() as group:
        group.start_soon(ask)
    return answers[0]


def in_a_thread(ctx):
    return {"answer": ctx.ask("May I?")}


@pytest.mark.parametrize("asking", [approve, swallowing, in_a_group, in_a_thread])
async def test_nothing_swallows_a_pause(sqlite, asking):
    options = {"retry": Retry(delay=0), "fallback": lambda error: {}, "timeout": 30}
    inner = Graph().add_node(node(asking, name="asking", start=True, end=True, **options))
    g = wire("start; other; end").add_node(inner.as_node("sub", **options))
    g.add_parallel("start", ["sub", "other"], on_error="settle").add_join(["sub", "other"], "end")
    [question] = await paused(g.execute({}, store=sqlite, run_id="r"))
    result = await g.resume("r", store=sqlite, answers={question.id: "yes"})
    assert (question.node, result, result.failures) == ("asking", {"answer": "yes"}, [])


@pytest.mark.parametrize("wait", [True, False])
async def test_a_branch_can_ask(sqlite, wait):
    g = wire("start -> end; side -> after", side=approve, after=lambda answer: None)
    g.add_branch("start", "side", wait=wait)
    [question] = await paused(g.execute({}, store=sqlite, run_id="r"))
    assert g.calls("end") == [not wait]
    await g.resume("r", store=sqlite, answers={question.id: 7})
    assert (g.took("after", "answer"), g.calls("start", "end")) == ([7], [1, 1])


async def test_a_quorum_that_is_met_needs_no_answer(sqlite):
    g = wire("start -> a, b; end", a=approve, b=step(0.02, b=1)).add_join(["a", "b"], "end", need=1)
    assert await g.execute({}, store=sqlite) == {"b": 1}


async def test_a_failure_beside_a_pause_is_raised(sqlite):
    async def b():
        await anyio.sleep(0.02)
        raise Boom

    with pytest.raises(Boom):
        await wire("start -> a, b => end", a=approve, b=b).execute({}, store=sqlite)


async def test_what_a_node_changed_before_it_paused_counts_once(sqlite):
    async def end(log, state, ctx):
        log.append("asked")
        state["asked"] = state.get("asked", 0) + 1
        await ctx.ask("Go?")

    g = wire("start -> end", end=end)
    [question] = await paused(g.execute({"log": []}, store=sqlite, run_id="r"))
    result = await g.resume("r", store=sqlite, answers={question.id: 1})
    assert (result["log"], result.state) == (["asked"], {"asked": 1})


async def test_once_is_not_repeated_after_a_pause(store):
    keys = []

    async def end(ctx):
        receipt = await ctx.once("charge", lambda key: keys.append(key) or (len(keys),))
        return {"receipt": receipt, **await approve(ctx)}

    g = wire("start -> end", end=end)
    [question] = await paused(g.execute({}, store=store, run_id="r"))
    assert (await g.resume("r", store=store, answers={question.id: 1}))["receipt"] == (1,)
    await paused(g.execute({}, store=store, run_id="another"))
    assert len(set(keys)) == len(keys) == 2


async def test_an_effect_that_was_not_recorded_is_repeated_with_the_same_key(store):
    keys = []

    async def charge(key):
        keys.append(key)
        if len(keys) == 1:
            raise Boom

    g = wire("start -> end", end=lambda ctx: ctx.once("charge", charge))
    with pytest.raises(Boom):
        await g.execute({}, store=store, run_id="r")
    await g.resume("r", store=store)
    assert keys == [keys[0]] * 2


async def test_without_a_store_retries_repeat_neither_once_nor_a_question():
    seen = []

    async def end(ctx):
        await ctx.once("send", lambda key: seen.append("sent"))
        output = await approve(ctx)
        if ctx.attempt == 1:
            raise Boom
        return output

    g = wire("start -> end", end=task(end, retry=Retry(delay=0)))
    result = await g.execute({}, on_ask=lambda asked: seen.append(asked.question) or "yes")
    assert (result, seen) == ({"answer": "yes"}, ["sent", "May I?"])


async def test_an_arm_that_waits_for_on_ask_gives_up_its_slot():
    waiting, everyone = [], anyio.Event()

    async def answer(asked):
        waiting.append(asked)
        if len(waiting) == 3:
            everyone.set()
        await everyone.wait()
        return -asked.question["delete"]

    result = await reviews(max_parallel=1).execute({"items": [0, 1, 2]}, on_ask=answer)
    assert result["out"] == [(0, 0), (1, -1), (2, -2)]


async def test_a_timeout_does_not_run_while_on_ask_does():
    async def answer(asked):
        await anyio.sleep(0.3)
        return "yes"

    inner = wire("start -> end", end=task(approve, timeout=0.2))
    g = (
        wire("start; end")
        .add_edge("start", inner.as_node("sub", timeout=0.2))
        .add_edge("sub", "end")
    )
    assert await g.execute({}, on_ask=answer) == {"answer": "yes"}


async def test_a_question_that_nothing_can_answer_says_what_would():
    with raises("'end'", "on_ask=", "store="):
        await wire("start -> end", end=task(approve, fallback=lambda error: {})).execute({})


async def test_a_pause_ends_a_stream_and_another_goes_on(store):
    g = wire("start -> end", end=approve)
    async with g.stream({}, store=store, run_id="r") as run:
        events = [event async for event in run]
    [asked] = [event for event in events if isinstance(event, Asked)]
    assert isinstance(events[-1], RunPaused)
    assert [each.id for each in events[-1].questions] == [asked.id]
    async with g.stream(resume="r", store=store, answers={asked.id: 1}) as run:
        async for _ in run:
            pass
    assert run.result == {"answer": 1}


async def test_an_answer_fits_after_a_collected_timeout_inside_a_subgraph(sqlite):
    inner = wire("start -> end", end=task(step(60), timeout=0.01))
    g = wire("start; other; end", end=approve).add_node(inner.as_node("sub"))
    g.add_parallel("start", ["sub", "other"], on_error="collect").add_join(["sub", "other"], "end")
    [question] = await paused(g.execute({}, store=sqlite, run_id="r"))
    assert await g.resume("r", store=sqlite, answers={question.id: 1}) == {"answer": 1}


async def test_a_run_can_be_answered_while_its_background_branch_is_going(store):
    g = wire("start -> end; audit", end=approve, audit=step(0.4))
    g.add_branch("start", "audit", wait=False)
    async with g.background():
        [question] = await paused(g.execute({}, store=store, run_id="r"))
        assert await g.resume("r", store=store, answers={question.id: 1}) == {"answer": 1}
    assert g.calls("audit") == [1]


async def test_an_approval_does_not_fit_the_same_question_in_another_run(sqlite):
    g = wire("start -> end", end=approve)
    [first] = await paused(g.execute({}, store=sqlite, run_id="first"))
    await paused(g.execute({}, store=sqlite, run_id="second"))
    with raises(first.id):
        await g.resume("second", store=sqlite, answers={first.id: True})
