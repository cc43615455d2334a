"""Random programs end the same from every prefix of their journal, and repeat no recorded call."""

import re
import tempfile
from pathlib import Path

import anyio
import pytest
from anyio.lowlevel import checkpoint
from hypothesis import given
from hypothesis import strategies as st

from graphai import open_store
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

    def __init__(self, seed):
        self.seed = seed

    async def work(self, ctx, key, *, given=None, hang=False):
        self.append(ctx.call_id)
        for _ in range(digest(self.seed, key) % 4 * 3):
            await checkpoint()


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


async def check(program, seed, store):
    graph = build(program)
    whole = await ending(graph.execute(INPUT, store=store, run_id="r", deps=Calls(seed)))
    history = await store.history("r")
    # Where an arm can be cancelled, the rest of a run depends on its timing.
    timed = re.search(r"need=\d|trouble='\w", repr(program))
    steps = [step for step in cuts(history) if history[step].kind != "failed"]
    for step in steps[:: -max(1, len(steps) // 8)]:
        name, calls = f"cut {step}", Calls(seed + step)
        await store.copy("r", name, step=step)
        found = await ending(graph.resume(name, store=store, deps=calls))
        assert found[0] not in ("StoreError", "TimeoutError"), found
        recorded = {r.call_id for r in history[: step + 1] if r.kind in ("call", "failure")}
        assert recorded.isdisjoint(calls)
        if not timed or step == steps[-1]:
            assert found == whole
        if (await store.run(name)).status == "finished":
            calls.clear()
            assert await ending(graph.resume(name, store=store, deps=calls)) == found
            assert calls == []


@examples(15)
@given(programs(), st.integers(0, 999), st.sampled_from(["asyncio", "trio"]))
def test_a_program_ends_the_same_from_any_record(program, seed, backend):
    async def main():
        with tempfile.TemporaryDirectory() as folder:
            async with open_store(Path(folder, "runs.db")) as store:
                await check(program, seed, store)

    anyio.run(main, backend=backend)
