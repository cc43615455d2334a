"""Random programs end the same from every prefix of their journal, and repeat no recorded call."""

import re
import tempfile
from collections import Counter
from pathlib import Path
from random import Random
from unittest import mock

import anyio
import pytest
from anyio.lowlevel import checkpoint
from hypothesis import given
from hypothesis import strategies as st

from graphai import Graph, Paused, Retry, open_store
from tests.durable.helpers import cuts
from tests.property.harness import digest, examples
from tests.property.strategies import programs
from tests.property.wiring import build

INPUT = {"log": ["input"], "x": "input"}


@pytest.fixture(autouse=True)
def quiet(default_log_level, monkeypatch):
    monkeypatch.setenv("GRAPHAI_LOG_LEVEL", "critical")


class Calls(list):
    """The `deps` of a program. A call takes a few turns of the loop, and a hang fails at once."""

    def __init__(self, seed, asks=False):
        self.seed, self.asks = seed, asks

    async def work(self, ctx, key, *, given=None, hang=False):
        self.append(ctx.call_id)
        for _ in range(digest(self.seed, key) % 4 * 3):
            await checkpoint()
        if self.asks and digest(key) % 3 == 0:
            assert await ctx.ask(ctx.attempt) == (ctx.node, ctx.attempt)


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr("tests.property.wiring.BACKOFF", 0.0005)


async def ending(run):
    try:
        with anyio.fail_after(60):
            result = await run
    except Exception as error:
        return type(error).__name__, str(error)
    errors = sorted((e.source, e.node, str(e.error)) for e in result.branch_errors)
    failures = [(arm.node, arm.index, arm.item, str(arm.error)) for arm in result.failures]
    return dict(result), result.conflicts, errors, failures


def is_timed(program):
    """Whether an arm can be cancelled, so that the rest of a run depends on its timing."""
    return re.search(r"need=\d|trouble='\w|reads_x=True", repr(program))


def built(program, seed):
    """Some programs give their subgraphs a second attempt and a fallback, a limit, or both."""

    async def fallback(error):
        return {"log": ["fallback"], "turns": {"last": "fallback"}}

    options = {"retry": Retry(2, delay=0), "fallback": fallback} if seed % 2 else {}
    plain = Graph.as_node

    def as_node(graph, name):
        return plain(graph, name, limit=anyio.Semaphore(1) if seed % 4 > 1 else None, **options)

    with mock.patch.object(Graph, "as_node", as_node):
        return build(program)


async def check_prefixes(program, seed, store):
    graph = built(program, seed)
    whole = await ending(graph.execute(INPUT, store=store, run_id="r", deps=Calls(seed)))
    history = await store.history("r")
    steps = [step for step in cuts(history) if history[step].kind != "failed"]
    for step in steps[:: -max(1, len(steps) // 8)]:
        name, calls = f"cut {step}", Calls(seed + step)
        await store.copy("r", name, step=step)
        found = await ending(graph.resume(name, store=store, deps=calls))
        assert found[0] not in ("StoreError", "TimeoutError"), found
        recorded = {r.call_id for r in history[: step + 1] if r.kind in ("call", "failure")}
        assert recorded.isdisjoint(calls)
        if not is_timed(program) or step == steps[-1]:
            assert found == whole
        if (await store.run(name)).status == "finished":
            calls.clear()
            assert await ending(graph.resume(name, store=store, deps=calls)) == found
            assert calls == []


async def check_pauses(program, seed, store):
    graph, calls, dice = built(program, seed), Calls(seed, asks=True), Random(seed)

    async def answer(asked):
        return asked.node, asked.question

    async def in_stages():
        run, answered = graph.execute(INPUT, store=store, run_id="r", deps=calls), set()
        while True:
            try:
                return await run
            except Paused as pause:
                some = dice.sample(pause.questions, (len(pause.questions) + 1) // 2)
                assert answered.isdisjoint(each.id for each in pause.questions)
            answered.update(each.id for each in some)
            answers = {each.id: await answer(each) for each in some}
            run = graph.resume("r", store=store, deps=calls, answers=answers)

    found = await ending(in_stages())
    assert found[0] not in ("AssertionError", "StoreError", "TimeoutError"), found
    history = await store.history("r")
    assert set(Counter(r.call_id for r in history if r.kind == "call").values()) <= {1}
    if not is_timed(program):
        assert found == await ending(graph.execute(INPUT, deps=calls, on_ask=answer))
    if (await store.run("r")).status == "finished":
        calls.clear()
        assert (await ending(graph.resume("r", store=store, deps=calls)), calls) == (found, [])


@pytest.mark.parametrize("check", [check_prefixes, check_pauses])
@examples(12)
@given(programs(), st.integers(0, 999), st.sampled_from(["asyncio", "trio"]))
def test_a_program_ends_the_same_however_it_is_interrupted(check, program, seed, backend):
    async def main():
        with tempfile.TemporaryDirectory() as folder:
            async with open_store(Path(folder, "runs.db")) as store:
                await check(program, seed, store)

    anyio.run(main, backend=backend)
