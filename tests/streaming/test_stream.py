import asyncio
import dataclasses
import threading

import anyio
import pytest

from graphai import Callback, Graph, Retry, node
from graphai.events import (
    BranchFailed,
    Custom,
    Forked,
    Joined,
    NodeFailed,
    NodeFinished,
    NodeStarted,
    Retrying,
    RunCancelled,
    RunFailed,
    Token,
)
from graphai.testing import Captured, capture
from tests.helpers import Boom, fail, now, raises, script, step, task, wire

BUFFER = 256


async def read(graph, input=None, **options):
    async with graph.stream(input or {}, **options) as run:
        return Captured([event async for event in run])


def outline(events):
    return [f"{type(event).__name__} {event.node}".strip() for event in events]


class Chatter:
    """A node that sends tokens as fast as it is let, and counts them."""

    def __init__(self, limit):
        self.sent, self.limit = 0, limit

    async def __call__(self, ctx):
        for _ in range(self.limit):
            self.sent += 1
            await ctx.token("x")


# Events.


async def test_a_run_is_told_in_order():
    async def start(ctx):
        await ctx.token("hi")
        await ctx.emit("found", {"n": 1})
        return {"x": 1}

    async with wire("start -> end", start=start).stream({}) as run:
        events = Captured([event async for event in run])
    assert outline(events) == [
        *("RunStarted", "NodeStarted start", "Token start", "Custom start", "NodeFinished start"),
        *("NodeStarted end", "NodeFinished end", "RunFinished"),
    ]
    assert run.result == events[-1].result == events.of(NodeFinished)[0].output == {"x": 1}
    assert {event.run_id for event in events} == {run.result.run_id}
    assert [(each.name, each.data) for each in events.of(Custom)] == [("found", {"n": 1})]


def test_a_token_is_a_frozen_value():
    token = Token("run", "node", "0:node", "a")
    assert token == dataclasses.replace(token) != dataclasses.replace(token, text="b")
    with pytest.raises(dataclasses.FrozenInstanceError):
        token.text = "b"


async def test_events_arrive_as_they_happen():
    async with wire("start -> end", start=step(2), end=step(3)).stream({}) as run:
        assert [now() async for event in run if isinstance(event, NodeFinished)] == [2, 5]


async def test_a_fork_names_its_caller_and_the_ids_of_its_arms():
    events = await read(wire("start -> a, b => end"))
    ids = {event.node: event.call_id for event in events.of(NodeStarted)}
    [fork], [join] = events.of(Forked), events.of(Joined)
    assert (fork.node, fork.call_id, fork.arms) == ("start", ids["start"], 2)
    assert ids["a"].startswith(f"{fork.prefix}0/") and ids["b"].startswith(f"{fork.prefix}1/")
    assert (join.node, join.call_id, join.arms) == ("end", ids["end"], 2)


async def test_tokens_of_parallel_subgraphs_can_be_told_apart():
    async def spell(item, ctx):
        for letter in item:
            await anyio.sleep(1)
            await ctx.token(letter)

    g = wire("start; end").add_map(
        "start", wire("start -> end", start=spell).as_node("inner"), "items"
    )
    texts = {}
    for token in (await read(g.add_join(["inner"], "end"), {"items": ["abc", "xyz"]})).of(Token):
        texts[token.call_id] = texts.get(token.call_id, "") + token.text
    assert sorted(texts.values()) == ["abc", "xyz"]


async def test_a_retry_is_told_within_one_call():
    flaky = task(script(boom := Boom(), {}), retry=Retry(delay=2, jitter=False))
    events = await read(wire("start -> end", start=flaky))
    assert outline(events)[1:4] == ["NodeStarted start", "Retrying start", "NodeFinished start"]
    assert [(each.attempt, each.error, each.delay) for each in events.of(Retrying)] == [
        (1, boom, 2)
    ]


async def test_a_detached_branch_fails_before_the_run_ends():
    g = wire("start -> end; audit", audit=fail(5)).add_branch("start", "audit", wait=False)
    events = await read(g)
    assert outline(events)[-3:] == ["NodeFailed audit", "BranchFailed start", "RunFinished"]
    assert events.of(BranchFailed)[0].error.node == "audit"


async def test_stream_takes_the_options_of_execute():
    def start(ctx, state):
        state["who"] = ctx.deps

    state, heard = {}, []
    g = wire("start -> end", start=start)
    assert await read(g, state=state, deps="ada", on_event=heard.append) == heard
    assert state == {"who": "ada"}


async def test_a_listener_hears_each_run_until_it_is_stopped():
    g, heard = wire("start -> end"), []
    stop = g.listen(heard.append)
    results = await g.execute_many([{}, {}])
    stop()
    await g.execute({})
    assert {event.run_id for event in heard} == {result.run_id for result in results}


async def test_a_failing_listener_is_logged_and_changes_nothing(capsys):
    g = wire("start -> end", start=step(x=1))
    g.listen(lambda event: 1 / 0)
    assert (await read(g))[-1].result == {"x": 1}
    assert "listener failed" in capsys.readouterr().err


# Endings.


async def test_a_failure_ends_the_events_and_is_raised_once_by_result():
    g = wire("start -> a, b => end", a=fail(1, boom := Boom()), b=step(9))
    async with g.stream({}) as run:
        events = Captured([event async for event in run])
        with pytest.raises(Boom) as caught:
            _ = run.result
    assert outline(events)[-3:] == ["NodeFailed a", "NodeCancelled b", "RunFailed"]
    assert caught.value is boom is events.of(RunFailed)[0].error is events.of(NodeFailed)[0].error


async def test_a_failure_that_nobody_asked_for_is_raised_on_leaving():
    with pytest.raises(Boom):
        await read(wire("start -> end", start=fail()))


async def test_a_refused_input_ends_the_stream():
    with raises("must be a dict"):
        await read(wire("start -> end"), 3)


async def test_misuse_is_explained():
    stream = wire("start -> end", start=step(9)).stream({})
    with raises("async with"):
        aiter(stream)
    with raises("has not started"):
        _ = stream.result
    async with stream:
        with raises("still going"):
            _ = stream.result
    with raises("was cancelled"):
        _ = stream.result
    with raises("runs once"):
        await stream.__aenter__()


# Cancellation.


async def test_leaving_the_block_cancels_every_arm_and_branch():
    g = wire("start -> a, b => end; audit", a=step(9), b=step(9), audit=step(9))
    with capture(g.add_branch("start", "audit", wait=False)) as events:
        async with g.stream({}):
            await anyio.sleep(1)
    assert g.cancelled == {"a": [1], "b": [1], "audit": [1]}
    assert isinstance(events[-1], RunCancelled)


async def test_the_readers_error_cancels_the_run_and_is_not_wrapped():
    g = wire("start -> end", start=step(9))
    with pytest.raises(Boom):
        async with g.stream({}):
            await anyio.sleep(1)
            raise Boom
    assert g.cancelled == {"start": [1]}


async def test_cancelling_the_reader_cancels_the_run():
    g = wire("start -> a, b => end", a=step(9), b=step(9))
    with anyio.move_on_after(1) as scope:
        await read(g)
    assert scope.cancelled_caught and g.cancelled == {"a": [1], "b": [1]}


@pytest.mark.asyncio_only
async def test_clean_up_may_wait_and_emit_after_the_reader_has_left():
    async def start(ctx):
        try:
            await Chatter(10_000)(ctx)
        finally:
            await ctx.emit("closing")
            await asyncio.sleep(2)

    with anyio.move_on_after(1):
        async with wire("start -> end", start=start).stream({}):
            await anyio.sleep_forever()
    assert now() == 3


async def test_leaving_at_once_still_closes_the_callback():
    async with wire("start -> end", start=step(9)).stream({}, callback := Callback()):
        pass
    assert callback.closed


@pytest.mark.parametrize("wiring", ["start -> a -> end", "start -> a, b => end"])
async def test_leaving_does_not_let_a_held_node_run_on(wiring):
    chatter = Chatter(10_000)
    g = wire(wiring, a=chatter)
    async with g.stream({}):
        await anyio.sleep(1)
    assert chatter.sent <= BUFFER + 1
    assert (g.cancelled["a"], g.calls("end")) == ([1], [0])


# A slow reader.


async def test_a_slow_reader_holds_back_every_arm_and_loses_nothing():
    chatter, heard, lead = Chatter(1000), 0, 0
    async with wire("start -> a, b, c => end", a=chatter, b=chatter, c=chatter).stream({}) as run:
        async for event in run:
            await anyio.sleep(1)
            heard += isinstance(event, Token)
            lead = max(lead, chatter.sent - heard)
    assert heard == 3000 and lead <= BUFFER + 3


async def test_a_slow_reader_holds_back_nodes_that_send_nothing():
    g = wire("start; work; end").add_map("start", "work", "items").add_join(["work"], "end")
    async with g.stream({"items": list(range(2000))}) as run:
        await anyio.sleep(1)
        assert g.calls("work")[0] < BUFFER
        assert sum([isinstance(event, NodeFinished) async for event in run]) == 2002


async def test_a_background_branch_goes_on_after_the_stream():
    chatter = Chatter(1000)

    async def audit(ctx):
        await anyio.sleep(5)
        await chatter(ctx)

    g = wire("start -> end; audit", audit=audit).add_branch("start", "audit", wait=False)
    async with g.background():
        assert (await read(g)).text == "" and now() == 0
    assert chatter.sent == 1000


# Threads.


@pytest.mark.real_clock
async def test_a_thread_sends_in_order_and_listeners_hear_it_on_the_loop():
    @node(start=True, end=True, stream=True)
    def count(ctx, callback):
        for number in range(0, 600, 2):
            ctx.token(f"{number},")
            callback(f"{number + 1},")

    threads = set()
    events = await read(
        Graph().add_node(count), on_event=lambda _: threads.add(threading.get_ident())
    )
    assert events.text == "".join(f"{number}," for number in range(600))
    assert threads == {threading.get_ident()}


@pytest.mark.real_clock
async def test_a_thread_is_held_back_and_let_go_when_the_reader_leaves():
    full, done, heard = anyio.Event(), threading.Event(), []

    @node(start=True, end=True)
    def count(ctx):
        try:
            for _ in range(5000):
                ctx.token("x")
        finally:
            done.set()

    def listener(event):
        heard.append(event)
        if len(heard) == BUFFER:
            full.set()

    async with Graph().add_node(count).stream({}, on_event=listener):
        await full.wait()
        await anyio.wait_all_tasks_blocked()
        assert len(heard) == BUFFER
    assert await anyio.to_thread.run_sync(done.wait, 30)
    assert isinstance(heard[-1], RunCancelled)
