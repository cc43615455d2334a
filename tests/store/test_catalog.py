from datetime import UTC, datetime, timedelta

import anyio
import pytest

from graphai.errors import StoreError
from graphai.store import open_store
from tests.stores import empty_postgres

from .helpers import ids, record, sql, steps, stored

pytestmark = pytest.mark.real_clock


async def test_runs_are_listed_newest_first_and_filtered(store, other):
    await stored(store, "a", conversation="c")
    await stored(store, "b", "paused", conversation="c")
    await stored(store, "c", "running")
    await store.create("d", record(0))
    for each in store, other:
        statuses = [run.status for run in await each.runs()]
        assert statuses == ["running", "interrupted", "paused", "finished"]
        assert await ids(each, status="running") == ["d"]
        assert await ids(each, status="interrupted", limit=1) == ["c"]
        assert await ids(each, conversation="c") == ["b", "a"]
        assert await ids(each, conversation="c", status="finished") == ["a"]
        assert await ids(each, limit=2) == ["d", "c"]
        assert await ids(each, limit=0) == []


async def test_an_append_moves_updated_but_not_created(store_url, store):
    hold = await store.create("r", record(0), labels={"user": "ada"})
    sql(store_url, "UPDATE graphai_runs SET created = 0, updated = 0")
    await hold.append([record(1)])
    run = await store.run("r")
    assert run.labels == {"user": "ada"}
    assert run.updated > run.created == datetime(1970, 1, 1, tzinfo=UTC)


async def test_mistaken_requests_say_what_is_wrong(store):
    await stored(store, "r")
    for request, message in [
        (lambda: store.run("x"), "no run 'x'"),
        (lambda: store.history("x"), "no run 'x'"),
        (lambda: store.claim("x"), "no run 'x'"),
        (lambda: store.delete("x"), "no run 'x'"),
        (lambda: store.copy("x", "y"), "no run 'x'"),
        (lambda: store.copy("r", "r"), "already used"),
        (lambda: store.copy("r", "y", step=2), "steps 0 to 1"),
        (lambda: store.copy("r", "y", step=-1), "steps 0 to 1"),
        (lambda: store.runs(status="pause"), "Did you mean 'paused'"),
        (lambda: store.runs(limit=-1), "limit must be"),
        (lambda: store.delete(), "either"),
        (lambda: store.delete("r", older_than=timedelta(0)), "either"),
        (lambda: store.delete(older_than=30), "timedelta"),
        (lambda: store.delete(older_than=timedelta(-1)), "timedelta"),
    ]:
        with pytest.raises(StoreError, match=message):
            await request()
    assert await ids(store) == ["r"]


async def test_a_copy_goes_its_own_way(store):
    hold = await store.create("r", record(0), labels={"a": "b"})
    await hold.append([record(1), record(2)])
    info = await store.copy("r", "part", step=1)
    assert (info.id, info.status, info.labels) == ("part", "interrupted", {"a": "b"})
    await (await store.claim("part")).append([record(2, '"new"')])
    await store.copy("r", "whole")
    assert await store.history("part") == [record(0), record(1), record(2, '"new"')]
    assert await store.history("whole") == await store.history("r") == [*map(record, range(3))]


async def test_deleting_frees_the_id_but_never_takes_a_held_run(store_url, store, other):
    hold = await store.create("r", record(0))
    with pytest.raises(StoreError, match="is held"):
        await other.delete("r")
    await hold.release()
    assert await other.delete("r") == 1
    assert sql(store_url, "SELECT * FROM graphai_records") == []
    await stored(store, "r")
    assert await steps(store, "r") == [0, 1]


async def test_deleting_by_age_spares_the_recent_and_the_held(store_url, store, other):
    await store.create("held", record(0))
    async with anyio.create_task_group() as group:
        for number in range(210):
            group.start_soon(stored, store, f"old\0{number}", "paused")
    sql(store_url, "UPDATE graphai_runs SET updated = 0")
    await stored(store, "recent")
    assert await other.delete(older_than=timedelta(days=1)) == 210
    assert await ids(store) == ["recent", "held"]


async def test_runs_are_found_by_the_start_of_their_ids(store):
    for name in "ab", "aB", "abc", "a%", "a\x00é", "a\\u0000", "b":
        await stored(store, name)
    assert await ids(store, prefix="ab") == ["abc", "ab"]
    assert await ids(store, prefix="ab", status="finished", limit=1) == ["abc"]
    assert await ids(store, prefix="a%") == ["a%"]
    assert await ids(store, prefix="a\x00") == ["a\x00é"]
    assert await ids(store, prefix="c") == await ids(store, prefix="a_") == []
    assert await ids(store, prefix="") == await ids(store)


@pytest.mark.parametrize("encoding", ["UTF8", "SQL_ASCII"])
async def test_a_prefix_need_not_be_ascii(encoding):
    with empty_postgres(f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0") as url:
        async with open_store(url) as store:
            for name in "é1", "è1":
                await stored(store, name)
            assert await ids(store, prefix="é") == ["é1"]
