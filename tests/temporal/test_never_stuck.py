"""Whatever a run meets, it ends: with its result, or with an error that says why."""

import asyncio
import gc
import operator
import time
from enum import Enum
from math import inf

import anyio
import pytest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from graphai import Paused, Retry, temporal
from graphai.temporal._program import Program
from tests.helpers import Boom, Traced, fail, raises, step, task, wire
from tests.temporal.test_cluster import BIG, mapped, until


class Paint(Enum):
    RED = 1


async def ask(ctx):
    return {"answer": await ctx.ask("Well?")}


async def ended(client, run_id):
    handle = client.get_workflow_handle(run_id)
    while (status := (await handle.describe()).status) == WorkflowExecutionStatus.RUNNING:
        await anyio.sleep(0.05)
    return status


async def test_an_oversized_error_of_a_reducer_fails_the_run(serving):
    def reducer(old, new):
        raise ValueError("x" * BIG)

    g = Traced(reducers={"out": reducer}).wire("start -> end", start=step(out=1))
    async with serving(g) as execute:
        with raises("xxx", "'out'"):
            await execute({"out": 0})


async def test_an_error_whose_text_is_not_unicode_fails_the_run(serving):
    async with serving(wire("start -> end", start=fail(0, ValueError("\udc80")))) as execute:
        with raises("\udc80", kind=ValueError):
            await execute({})


async def test_an_oversized_error_of_a_node_keeps_its_name(serving):
    async with serving(wire("start -> end", start=fail(0, Boom("x" * BIG)))) as execute:
        with raises("Boom", "xxx", "'start'"):
            await execute({})


async def test_questions_too_large_to_list_at_once_come_in_turn(serving):
    async def work(item, ctx):
        return {"out": [await ctx.ask(item * 700_000)]}

    async with serving(mapped(work)) as execute:
        with pytest.raises(Paused) as pause:
            await execute({"items": list("abc")})
        assert len(pause.value.questions) == 2
        result = await execute({"items": list("abc")}, on_ask=lambda asked: asked.question[0])
    assert result["out"] == list("abc")


@pytest.mark.parametrize("answer", [object(), "x" * BIG], ids=["unstorable", "oversized"])
async def test_a_refused_answer_leaves_the_run_waiting(serving, client, name, answer):
    g = wire("start -> end", end=ask)
    async with serving(g) as execute:
        with raises("answer", name, "resume"):
            await execute({}, run_id=name, on_ask=lambda asked: answer)
        assert await temporal.resume(client, g, name, name=name, on_ask=lambda asked: 1) == {
            "answer": 1
        }


async def test_an_answer_outlasts_a_failure_to_send_it(serving, monkeypatch):
    signal, faults = WorkflowHandle.signal, [RPCError("down", RPCStatusCode.UNAVAILABLE, b"")]

    async def flaky(*args):
        if faults:
            raise faults.pop()
        await signal(*args)

    monkeypatch.setattr(WorkflowHandle, "signal", flaky)
    answers = iter(["first", "second"])
    async with serving(wire("start -> end", end=ask)) as execute:
        assert await execute({}, on_ask=lambda asked: next(answers)) == {"answer": "first"}


async def test_an_answer_that_a_worker_cannot_read_fails_its_node(serving, client, name):
    async with serving(wire("start -> end", end=ask)) as execute:
        with pytest.raises(Paused) as pause:
            await execute({}, run_id=name)
        # As from a client whose graph knows a class that the workers' does not.
        other = Traced(types=[Paint]).wire("start -> end", end=ask)
        answers = {pause.value.questions[0].id: Paint.RED}
        with raises("Paint", "'end'"):
            await temporal.resume(client, other, name, name=name, answers=answers)


async def test_a_run_that_fails_does_not_wait_for_on_ask(serving):
    asked = asyncio.Event()

    async def on_ask(question):
        asked.set()
        await anyio.sleep_forever()

    async def broken():
        await asked.wait()
        raise ValueError("broken")

    async with serving(wire("start -> a, b => end", a=ask, b=broken)) as execute:
        with raises("broken", kind=ValueError):
            await execute({}, on_ask=on_ask)


async def test_a_terminated_run_has_no_questions(serving, client, name):
    g = wire("start -> end", end=ask)
    async with serving(g) as execute:
        with pytest.raises(Paused):
            await execute({}, run_id=name)
        await client.get_workflow_handle(name).terminate()
        assert await temporal.questions(client, g, name, name=name) == []


@pytest.mark.parametrize("cache", [1000, 0], ids=["cached", "replayed"])
async def test_cancelling_ends_a_run_that_asks_and_backs_off(serving, client, name, cache):
    inner = wire("start -> end", end=ask).as_node("sub", timeout=600)
    later = task(fail(), retry=Retry(delay=600, max_delay=600))
    g = wire("start; b; end; side", b=later, side=ask).add_branch("start", "side", wait=False)
    g.add_parallel("start", [inner, "b"], on_error="settle").add_join(["sub", "b"], "end")
    async with serving(g, max_cached_workflows=cache) as execute:
        running = asyncio.create_task(execute({}, run_id=name))
        await until(lambda: g.calls("b") == [1])
        while len(await temporal.questions(client, g, name, name=name)) < 2:
            await anyio.sleep(0.05)
        running.cancel()
        assert await ended(client, name) == WorkflowExecutionStatus.CANCELED
    assert g.calls("b", "end") == [1, 0]


def test_a_stopped_worker_drops_a_waiting_run_quietly(address, name, monkeypatch):
    async def pause():
        inner = wire("start -> end", end=ask).as_node("sub", timeout=600)
        g = wire("start; b; end", b=ask).add_parallel("start", [inner, "b"])
        client = await Client.connect(address)
        async with temporal.worker(client, g.add_join(["sub", "b"], "end"), name=name):
            with pytest.raises(Paused):
                await temporal.execute(client, g, {}, name=name)

    complaints = []
    monkeypatch.setattr("sys.unraisablehook", complaints.append)
    for _ in range(3):
        asyncio.run(pause())
        gc.collect()
    assert complaints == []


@pytest.mark.parametrize("heartbeat", [-1, 0, 0.2, inf])
async def test_a_heartbeat_that_cannot_be_kept_is_refused(client, heartbeat):
    with raises("heartbeat"):
        await temporal.execute(client, wire("start -> end"), {}, heartbeat=heartbeat)


@pytest.mark.parametrize(("timeout", "late"), [(0.0001, True), (inf, False)])
async def test_a_subgraph_takes_any_timeout(serving, timeout, late):
    inner = wire("start -> end", end=step(600 if late else 0, late=False))
    sub = inner.as_node("sub", timeout=timeout, fallback=lambda error: {"late": True})
    async with serving(wire("start; end").add_edge("start", sub).add_edge(sub, "end")) as execute:
        assert await execute({}) == {"late": late}


async def test_a_very_wide_fork_finishes(serving):
    g = Traced(reducers={"out": operator.add})
    g.wire("start; work => end", work=lambda item: {"out": [item]})
    items = list(range(5000))
    async with serving(g.add_map("start", "work", "items", max_parallel=None)) as execute:
        assert (await execute({"items": items}))["out"] == items


async def test_a_long_workflow_task_is_not_taken_for_a_deadlock(serving):
    def reducer(old, new):
        time.sleep(2.2)
        return old + new

    g = Traced(reducers={"out": reducer}).wire("start -> end", end=step(out=2))
    async with serving(g) as execute:
        assert await execute({"out": 1}) == {"out": 3}


async def test_calls_that_wait_to_be_sent_cannot_overfill_the_history(serving, monkeypatch):
    monkeypatch.setattr("graphai.temporal._batches.HISTORY", (48_000, 2_000_000))
    async with serving(mapped(lambda item, text: None)) as execute:
        with raises("history", "At node 'work'"):
            await execute({"items": list(range(20)), "text": "x" * 400_000})


async def test_a_quick_node_that_turns_slow_holds_up_no_later_call(serving, monkeypatch):
    monkeypatch.setattr("graphai.temporal._batches.QUICK", 100)
    last = asyncio.Event()

    async def gate(item):
        await until(lambda: item == 0 or (g.calls("work") == [item] and g.finished["work"]))
        await anyio.sleep(0.2)

    async def work(item):
        if item == 3:
            last.set()
        elif item:
            await last.wait()
        return {"out": [item]}

    g = Traced(reducers={"out": operator.add})
    g.wire("start; gate -> work => end", gate=gate, work=work).add_map("start", "gate", "items")
    async with serving(g) as execute:
        assert (await execute({"items": [0, 1, 2, 3]}))["out"] == [0, 1, 2, 3]


async def test_quick_calls_with_large_outputs_are_made_once(serving, monkeypatch):
    monkeypatch.setattr("graphai.temporal._batches.QUICK", 100)
    g = Traced(on_conflict="last").wire("start; work => end", work=step(text="x" * 700_000))
    async with serving(g.add_map("start", "work", "items", max_parallel=4)) as execute:
        await execute({"items": list(range(12))})
    assert g.calls("work") == [12]


async def test_a_detached_branch_does_not_take_the_arms_of_a_continuing_run(serving, monkeypatch):
    async def slow():
        await until(lambda: g.finished["a"] and g.finished["b"])
        await anyio.sleep(1)

    monkeypatch.setattr("graphai.temporal._flow.LONG_HISTORY", (5, 10**7))
    g = wire(
        "start -> a, b => end; side -> later",
        side=slow,
        later=lambda arms: None,
        end=lambda arms: {"arms_seen": len(arms)},
    )
    async with serving(g.add_branch("start", "side", wait=False)) as execute:
        assert await execute({}) == {"arms_seen": 2}
    assert [len(arms) for arms in g.took("later", "arms")] == [0]


def test_what_a_replay_depends_on_chooses_the_queue():
    def queue(sub={}, **branch):  # noqa: B006
        g = wire("start; end; side").add_branch("start", "side", **branch)
        inner = wire("start -> end").as_node("sub", **sub)
        return Program(g.add_edge("start", inner).add_edge(inner, "end"), "name").queue

    queues = [
        queue(),
        queue(wait=False),
        queue(condition=lambda output, state: True),
        queue({"timeout": 1}),
        queue({"retry": Retry(attempts=2)}),
        queue({"retry": Retry(attempts=3)}),
        queue({"fallback": lambda error: None}),
    ]
    assert (len(set(queues)), queue()) == (len(queues), queues[0])
