"""A store that fails in the middle of a run ends it, and the run goes on once the store is back."""

import operator

import pytest

from graphai import Retry, StoreError, open_store
from tests.helpers import Traced, raises, task, wire
from tests.store.helpers import on_thread, sql


def room(store, pages):
    return on_thread(store, lambda db: db.read(f"PRAGMA max_page_count = {pages}"))


def forgiving(work, fallbacks, shape):
    options = {"retry": Retry(3, delay=0), "fallback": lambda error: fallbacks.append(error)}
    g = Traced(reducers={"out": operator.add}).wire("start; end")
    if shape == "subgraph":
        g.add_node(wire("start -> end", end=work).as_node("work", **options))
    else:
        g.wire("work", work=task(work, **options))
    g.add_map("start", "work", "items", on_error="settle", max_parallel=3)
    return g.add_join(["work"], "end", need=20 if shape == "need" else None)


@pytest.mark.parametrize("shape", ["node", "subgraph", "need", "once"])
async def test_no_retry_fallback_or_fork_hides_a_full_disk(sqlite, shape):
    calls, fallbacks = [], []

    async def work(item, ctx):
        calls.append(item)
        text = await ctx.once("k", lambda key: "x" * 9000) if shape == "once" else "x" * 9000
        return {"out": [item], "text": text}

    g = forgiving(work, fallbacks, shape)
    await room(sqlite, 40)
    with raises("disk is full", kind=StoreError):
        await g.execute({"items": list(range(20))}, store=sqlite, run_id="r")
    assert (len(calls), fallbacks) == (len(set(calls)), [])
    history = await sqlite.history("r")
    recorded = sum('"out"' in record.body for record in history)
    assert 0 < recorded < 20
    assert "failure" not in {record.kind for record in history}

    calls.clear()
    await room(sqlite, 10_000)
    result = await g.resume("r", store=sqlite)
    assert (result["out"], result.failures, len(calls)) == (list(range(20)), [], 20 - recorded)


@pytest.mark.parametrize("wait", [True, False])
async def test_a_run_whose_branch_could_not_be_recorded_does_not_succeed(sqlite, wait):
    g = wire("start -> end; audit", audit=lambda: {"text": "x" * 500_000})
    g.add_branch("end", "audit", wait=wait)
    await room(sqlite, 40)
    with raises("disk is full", kind=StoreError):
        await g.execute({}, store=sqlite, run_id="r")
    await room(sqlite, 10_000)
    assert (await g.resume("r", store=sqlite)).branch_errors == []
    assert g.calls("end", "audit") == [1, 2]


async def test_a_lost_connection_ends_the_run_and_loses_no_record(postgres_url):
    calls, fallbacks = [], []

    async def work(item, ctx):
        calls.append(item)
        if item == 10 and ctx.deps:
            sql(
                postgres_url,
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()",
            )
        return {"out": [item]}

    g = forgiving(work, fallbacks, "node")
    async with open_store(postgres_url) as store:
        with raises("connection", kind=StoreError):
            await g.execute({"items": list(range(20))}, store=store, run_id="r", deps=True)
        assert (await g.resume("r", store=store))["out"] == list(range(20))
    assert (fallbacks, [calls.count(item) for item in range(8)]) == ([], [1] * 8)


async def test_a_closed_store_starts_nothing(tmp_path):
    async with open_store(tmp_path / "runs.db") as store:
        g = wire("start -> end")
    with raises("closed", kind=StoreError):
        await g.execute({}, store=store)
    assert g.calls("start") == [0]
