"""Appends, and who may make them."""

import asyncio
import os

import anyio
import pytest

from graphai.errors import StoreError
from graphai.store import Record, open_store

from .helpers import child, ids, on_thread, output, record, sql, stalled, steps, stored

pytestmark = pytest.mark.real_clock


async def test_a_claim_gets_what_was_written(store, other):
    records = [record(0), Record(1, "", "", "é", 1759999999.1234567, 0.1 + 0.2, '"😀 \\u0000 ?%s"')]
    hold = await store.create("r", records[0])
    assert (hold.records, hold.status) == (records[:1], "running")
    await hold.append(records[1:], status="paused")
    await hold.release()
    again = await other.claim("r")
    assert (again.records, again.status) == (records, "paused")
    assert (again.conversation, again.memory) == (None, [])


async def test_any_text_survives_as_a_name(store):
    names = ["a\0b", "a", "\ud800", "\ud83d\ude00", "😀", "a\\u0000b", "\\", "'; --?%s"]
    for name in names:
        first = Record(0, name, name, name, 0, 0, "1")
        await store.create(name, first, conversation=name, labels={name: name})
        [run] = await store.runs(conversation=name)
        assert (run.id, run.conversation, run.labels) == (name, name, {name: name})
        assert await store.history(name) == [first]


async def test_unfit_names_are_refused(store):
    await store.create(os.urandom(1000).hex(), record(0))
    for run_id, options, message in [
        ("x" * 2001, {}, "longer than 2000 bytes"),
        ("", {}, "not empty"),
        (7, {}, "must be a string"),
        ("r", {"conversation": ""}, "conversation must be"),
        ("r", {"labels": {"n": 1}}, "strings to strings"),
    ]:
        with pytest.raises(StoreError, match=message):
            await store.create(run_id, record(0), **options)
    assert len(await store.runs()) == 1


async def test_a_used_id_is_refused_and_its_holder_goes_on(store, other):
    hold = await store.create("r", record(0))
    for each in store, other:
        with pytest.raises(StoreError, match="'r' is already used"):
            await each.create("r", record(0))
    await hold.append([record(1)])
    assert await steps(other, "r") == [0, 1]


async def test_a_held_run_cannot_be_claimed(store, other):
    await store.create("r", record(0))
    for each in store, other:
        with pytest.raises(StoreError, match="'r' is held"):
            await each.claim("r")


async def test_one_of_many_claims_wins(store, other):
    await stored(store, "r", "failed")
    outcomes = []

    async def claim(each):
        try:
            await each.claim("r")
            outcomes.append("won")
        except StoreError as error:
            outcomes.append("held" if "is held" in str(error) else str(error))

    async with anyio.create_task_group() as group:
        for each in [store, other] * 5:
            group.start_soon(claim, each)
    assert sorted(outcomes) == ["held"] * 9 + ["won"]


async def test_queued_appends_share_a_commit(store):
    holds = [await store.create(name, record(0)) for name in "ab"]
    commits = []

    def count(db):
        commit = db.commit
        db.commit = lambda: commits.append(commit())

    await on_thread(store, count)
    commits.clear()
    with stalled(store):
        waits = [hold.append([record(step)]) for step in range(1, 251) for hold in holds]
    for wait in waits:
        await wait
    assert len(commits) == 2  # One of them ends the stall.
    assert await steps(store, "a") == await steps(store, "b") == list(range(251))


@pytest.mark.parametrize(
    "bad",
    [
        {"records": [record(2), record(0)], "status": "finished"},
        {"records": [record(2)], "status": "done"},
        {"records": [record(2), record(3, "\ud800")]},
    ],
)
async def test_a_failed_append_is_atomic_ends_its_hold_and_spares_other_runs(store, bad):
    sick, well = [await store.create(name, record(0)) for name in ("sick", "well")]
    with stalled(store):
        good = [sick.append([record(1)]), well.append([record(1)])]
        failed = [sick.append(**bad), sick.append([record(4)])]
        good.append(well.append([record(2)]))
    for wait in good:
        await wait
    for wait in [*failed, sick.append([record(5)])]:
        with pytest.raises(StoreError):
            await wait
    await sick.release()
    again = await store.claim("sick")
    assert (again.records, again.status) == ([record(0), record(1)], "running")
    assert await steps(store, "well") == [0, 1, 2]


async def test_a_cancelled_wait_does_not_cancel_the_write(store):
    hold = await store.create("r", record(0))
    with stalled(store), anyio.move_on_after(0.01) as scope:
        await (wait := hold.append([record(1)]))
    assert scope.cancelled_caught
    await wait
    assert await steps(store, "r") == [0, 1]


async def test_release_works_in_a_cancelled_scope(store, other):
    hold = await store.create("r", record(0))
    with anyio.CancelScope() as scope:
        scope.cancel()
        hold.append([record(1)])
        await hold.release()
    assert (await other.claim("r")).records == [record(0), record(1)]


@pytest.mark.asyncio_only
async def test_release_outlasts_the_cancellation_of_its_task(store):
    hold = await store.create("r", record(0))
    with stalled(store):
        task = asyncio.create_task(hold.release())
        await anyio.wait_all_tasks_blocked()
        task.cancel()
        await anyio.wait_all_tasks_blocked()
        assert not task.done()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert await ids(store, status="interrupted") == ["r"]


async def test_a_released_hold_has_no_power_over_the_next(store):
    old = await store.create("r", record(0))
    await old.release()
    new = await store.claim("r")
    await old.release()
    with pytest.raises(StoreError, match="no longer held"):
        await old.append([record(1, '"old"')])
    await new.append([record(1)])
    assert await store.history("r") == [record(0), record(1)]


async def test_a_cancelled_create_or_claim_leaves_nothing_held(store):
    await stored(store, "old", "running")
    with stalled(store):
        with anyio.move_on_after(0.01):
            await store.create("new", record(0))
        with anyio.move_on_after(0.01):
            await store.claim("old")
    assert await ids(store, status="interrupted") == ["new", "old"]


async def test_a_holder_wrongly_taken_for_dead_cannot_write(store_url, store, other):
    stale = await store.create("r", record(0))
    sql(store_url, "UPDATE graphai_runs SET holder = 1")
    new = await other.claim("r")
    with pytest.raises(StoreError, match="taken over"):
        await stale.append([record(1, '"stale"')])
    await stale.release()
    await new.append([record(1)])
    assert await store.history("r") == [record(0), record(1)]


async def test_closing_a_store_commits_its_queue_and_ends_its_holds(store_url, other):
    with anyio.CancelScope() as scope:
        async with open_store(store_url) as store:
            hold = await store.create("r", record(0))
            hold.append([record(1)])
            scope.cancel()
    assert (await other.claim("r")).records == [record(0), record(1)]


async def test_thousands_of_holds_need_no_descriptors(store):
    await store.create("first", record(0))
    before = len(os.listdir("/dev/fd"))
    async with anyio.create_task_group() as group:
        for number in range(2000):
            group.start_soon(store.create, str(number), record(0))
    assert len(await store.runs(status="running")) == 2001
    assert len(os.listdir("/dev/fd")) <= before


WRITER = """
async def main():
    async with open_store(url) as store:
        hold = await store.create("r", record(0))
        for step in range(1, 5000):
            await hold.append([record(2 * step - 1), record(2 * step)])
            print(2 * step, flush=True)
        await anyio.sleep(60)
"""


async def test_a_kill_ends_the_hold_and_loses_no_acknowledged_record(store_url, store, tmp_path):
    async with child(WRITER, store_url) as process:
        said = (await process.stdout.receive()).decode()
        with pytest.raises(StoreError, match="is held"):
            await store.claim("r")
        process.kill()
        said += await output(process)
        await process.wait()
    hold = await store.claim("r")
    assert hold.records == [record(step) for step in range(len(hold.records))]
    assert len(hold.records) % 2 == 1
    assert len(hold.records) > int(said.split()[-1])
    assert len(list(tmp_path.glob("*-holder-*"))) <= 1  # The dead process's file is swept.


FORKER = """
import os
async def main():
    async with open_store(url) as store:
        await store.create("r", record(0))
        if os.fork() == 0:
            os.read(0, 1)
            os._exit(0)
        print("forked", flush=True)
        await anyio.sleep(60)
"""


async def test_a_forked_child_does_not_keep_a_dead_parents_hold(store_url, store):
    async with child(FORKER, store_url) as process:
        await process.stdout.receive()
        process.kill()
        with anyio.fail_after(20):
            while not await ids(store, status="interrupted"):
                await anyio.sleep(0.01)
        assert (await store.claim("r")).records == [record(0)]
