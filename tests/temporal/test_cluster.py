import asyncio
import operator
import subprocess
import sys

import anyio
import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.client import WorkflowExecutionStatus

from graphai import GraphCompileError, Paused, Send, temporal
from tests.durable.sample import replanning_graph
from tests.helpers import Boom, Traced, fail, raises, route, step, task, wire
from tests.temporal import slow_map


async def until(condition):
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(0.02)


async def activities(client, run_id):
    history = await client.get_workflow_handle(run_id).fetch_history()
    return sum(e.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED for e in history.events)


def mapped(work):
    g = Traced(reducers={"out": operator.add}).wire("start; work => end", work=work)
    return g.add_map("start", "work", "items")


@pytest.mark.parametrize("victim", [0, 1])
async def test_killing_either_worker_leaves_the_result_unchanged(
    client, address, name, tmp_path, victim
):
    command = [sys.executable, "-m", slow_map.__name__, address, name, str(tmp_path)]
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    try:
        assert [each.stdout.readline() for each in workers] == [b"ready\n"] * 2
        items = list(range(32))
        run = temporal.execute(client, slow_map.graph, {"items": items}, name=name, heartbeat=3)
        running = asyncio.create_task(run)
        await until(lambda: any(tmp_path.glob(f"{workers[victim].pid}-*")))
        workers[victim].kill()
        assert (await running)["out"] == [item * item for item in items]
        assert len(list(tmp_path.iterdir())) > len(items)  # What it had begun was done again.
    finally:
        for each in workers:
            each.kill()
            each.communicate()


async def test_cancelling_the_run_cancels_its_nodes(serving, client, name):
    g = wire("start -> a, b => end", a=step(600), b=step(600))
    async with serving(g) as execute:
        running = asyncio.create_task(execute({}, run_id=name))
        await until(lambda: g.calls("a", "b") == [1, 1])
        running.cancel()
        await until(lambda: g.cancelled["a"] and g.cancelled["b"])
    assert running.cancelled()
    status = (await client.get_workflow_handle(name).describe()).status
    assert (status, g.calls("end")) == (WorkflowExecutionStatus.CANCELED, [0])


async def test_a_failure_cancels_the_other_arms(serving):
    g = Traced(types=[Boom]).wire("start -> a, b => end", a=step(600), b=fail(0.2))
    async with serving(g) as execute:
        with pytest.raises(Boom):
            await execute({})
        await until(lambda: g.cancelled["a"])


async def test_what_cannot_work_remotely_is_refused_by_name(client):
    g = wire("start -> a -> end", a=lambda state: None, end=task(step(), limit=anyio.Lock()))
    with raises("'a'", "`state`", "'end'", "`limit`", kind=GraphCompileError):
        await temporal.execute(client, g, {})
    with raises("'a'", "`state`"):
        temporal.worker(client, g)


async def test_each_worker_supplies_its_own_deps(serving, name):
    g = wire("start -> end", end=lambda ctx: {"seen": [ctx.deps, ctx.run_id]})
    async with serving(g, deps="mine") as execute:
        assert await execute({}, run_id=name) == {"seen": ["mine", name]}
        with raises(name, "already"):
            await execute({}, run_id=name)


async def test_a_run_pauses_until_it_is_answered(serving, client, name):
    async def work(item, ctx):
        return {"out": [await ctx.ask(item)]}

    g = mapped(work)
    async with serving(g) as execute:
        with pytest.raises(Paused) as pause:
            await execute({"items": ["a", "b"]}, run_id=name)
    ids = {each.question: each.id for each in pause.value.questions}
    async with serving(g):
        with raises("'typo'", ids["a"]):
            await temporal.resume(client, g, name, name=name, answers={"typo": 1})
        with pytest.raises(Paused) as pause:
            await temporal.resume(client, g, name, name=name, answers={ids["b"]: 2})
        assert [each.question for each in pause.value.questions] == ["a"]
        result = await temporal.resume(client, g, name, name=name, answers={ids["a"]: 1})
    assert result["out"] == [1, 2]


BIG = 2_000_000


@pytest.mark.parametrize(
    ("g", "input", "words"),
    [
        (wire("start -> end"), {"big": "x" * BIG}, ["input", "'big'"]),
        (wire("start -> end", start=step(big="x" * BIG)), {}, ["'start'", "'big'"]),
        (
            mapped(lambda item: {"out": ["x" * (BIG // 3)]}),
            {"items": [1, 2, 3]},
            ["result", "'out'"],
        ),
    ],
    ids=["input", "output", "result"],
)
async def test_an_oversized_value_is_a_clear_error(serving, g, input, words):
    async with serving(g) as execute:
        with raises(*words, "bytes"):
            await execute(input)


async def test_a_wide_fork_of_large_inputs_keeps_within_a_message(serving):
    g = mapped(lambda item, text: {"out": [len(text)]})
    async with serving(g) as execute:
        result = await execute({"items": list(range(12)), "text": "x" * 600_000})
    assert result["out"] == [600_000] * 12


async def test_quick_calls_share_activities(serving, client, name):
    items = list(range(1500))
    async with serving(mapped(lambda item: {"out": [item]})) as execute:
        assert (await execute({"items": items}, run_id=name))["out"] == items
    assert await activities(client, name) < len(items) / 2


async def test_a_long_run_goes_on_as_new_workflows(serving, client, name, monkeypatch):
    def agent(arms, turn=0):
        sends = [Send("tool", {"n": n}) for n in (turn, 0)]
        return {"turn": turn + 1, "out": [len(arms)], "choices": sends if turn < 5 else ["end"]}

    def build():
        g = Traced(reducers={"out": operator.add}).wire(
            "start -> a, b => agent -> tool, end; tool => agent; audit",
            a=step(clash=1),
            b=step(clash=2),
            agent=route(agent, on_error="settle"),
            tool=lambda n, ctx: {"out": [(ctx.call_id, 6 // n)]},
            audit=fail(),
        )
        return g.add_branch("agent", "audit", wait=False)

    monkeypatch.setattr("graphai.temporal._flow.LONG_HISTORY", (30, 10**7))
    expected = await build().execute({})
    async with serving(build()) as execute:
        result = await execute({}, run_id=name)
    assert (result, result.conflicts) == (expected, {"clash": [1, 2]})
    assert (len(result.failures), len(result.branch_errors)) == (6, 6)
    history = await client.get_workflow_handle(name).fetch_history()
    assert history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id


async def test_a_fork_that_fills_the_history_is_an_error(serving, monkeypatch):
    monkeypatch.setattr("graphai.temporal._batches.HISTORY", (40, 10**7))
    g = Traced().wire("start -> a, end; a -> a2 -> a", end=step())
    async with serving(g) as execute:
        with raises("history"):
            await execute({})


@pytest.mark.parametrize("cached", [0, 10])
async def test_a_router_waits_for_an_arm_that_forks_on_its_way_round(serving, cached):
    async with serving(replanning_graph(), max_cached_workflows=cached) as execute:
        result = await execute({})
    assert " ".join(result["log"]) == "plan x y agent tool plan x y agent end"
