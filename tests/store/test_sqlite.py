import os
import shutil
import sqlite3
from contextlib import closing

import anyio
import pytest

from graphai.errors import StoreError
from graphai.store import _sqlite, open_store

from .helpers import child, ids, on_thread, output, record, sql, steps

pytestmark = pytest.mark.real_clock


def kilobyte(step):
    return record(step, f'"{os.urandom(511).hex()}"')


async def fill(path, count):
    async with open_store(path) as store:
        hold = await store.create("r", kilobyte(0))
        for step in range(1, count):
            await hold.append([kilobyte(step)])


async def test_commits_are_synced(path):
    async with open_store(path) as store:
        assert await on_thread(store, lambda db: db.read("PRAGMA synchronous")) == [(2,)]


async def test_new_files_are_private_and_only_the_database_stays(tmp_path):
    path = tmp_path / "a b?c#%41.db"
    async with open_store(path) as store:
        await store.create("r", record(0))
        assert [file.stat().st_mode & 0o777 for file in tmp_path.iterdir()] == [0o600] * 4
    assert list(tmp_path.iterdir()) == [path]


async def test_a_hold_shows_through_a_symbolic_link(path, tmp_path):
    (link := tmp_path / "link.db").symlink_to(path)
    async with open_store(link) as store, open_store(path) as other:
        await store.create("r", record(0))
        assert await ids(other, status="running") == ["r"]


async def test_storage_is_compact(path):
    await fill(path, 500)
    assert path.stat().st_size < 800_000


async def test_many_stores_make_one_file_at_once(tmp_path):
    async def use(path, name):
        async with open_store(path) as store:
            await store.create(name, record(0))

    for attempt in range(10):
        path = tmp_path / f"{attempt}.db"
        async with anyio.create_task_group() as group:
            for name in "abcdef":
                group.start_soon(use, path, name)
        assert sql(path, "SELECT COUNT(*) FROM graphai_runs") == [(6,)]


async def foreign_with_a_log(path):
    with closing(sqlite3.connect(source := path.with_name("source"))) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE mine (a)")
        for suffix in "", "-wal":
            shutil.copy(f"{source}{suffix}", f"{path}{suffix}")


async def foreign(path):
    sql(path, "CREATE TABLE mine (a)")


async def one_byte(path):
    path.write_text("x")


async def text(path):
    path.write_text("notes\n" * 1000)


async def truncated(path):
    await fill(path, 50)
    os.truncate(path, path.stat().st_size // 2)


async def overwritten(path):
    await fill(path, 50)
    path.write_bytes(path.read_bytes()[:-8192] + b"\xff" * 8192)


async def not_utf8(path):
    await fill(path, 1)
    sql(path, "UPDATE graphai_records SET body = CAST(x'ff' AS TEXT)")


@pytest.mark.parametrize(
    "spoil", [foreign, foreign_with_a_log, one_byte, text, truncated, overwritten, not_utf8]
)
async def test_a_foreign_or_damaged_file_is_refused_and_untouched(path, spoil):
    await spoil(path)
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    with pytest.raises(StoreError, match=r"runs\.db' is (not a graphai store|damaged)"):
        async with open_store(path) as store:
            await store.claim("r")
    assert {file: file.read_bytes() for file in before} == before


async def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(StoreError, match=r"nowhere.runs\.db' cannot be opened"):
        async with open_store(tmp_path / "nowhere" / "runs.db"):
            pass


async def test_a_full_disk_loses_nothing_and_the_run_goes_on_when_there_is_room(path):
    async with open_store(path) as store:
        hold = await store.create("r", record(0))
        await on_thread(store, lambda db: db.read("PRAGMA max_page_count = 30"))
        with pytest.raises(StoreError, match="disk is full"):
            for step in range(1, 200):
                await hold.append([kilobyte(step)])
        await hold.release()
        await on_thread(store, lambda db: db.read("PRAGMA max_page_count = 1000"))
        await (await store.claim("r")).append([kilobyte(step)])
        assert await steps(store, "r") == list(range(step + 1))


LIMITED = """
import resource
async def main():
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
    async with open_store(url) as store:
        hold = await store.create("r", record(0))
        try:
            for step in range(1, 1000):
                await hold.append([record(step)])
        except StoreError as error:
            print(step, error)
        await hold.release()
"""


async def test_a_write_that_the_system_refuses_loses_nothing(path):
    async with child(LIMITED, path) as process:
        failed, message = (await output(process)).split(" ", 1)
    assert "disk may be full" in message
    async with open_store(path) as store:
        assert await steps(store, "r") == list(range(int(failed)))


async def test_the_event_loop_runs_while_a_write_waits_for_a_lock(path):
    async with open_store(path) as store:
        hold = await store.create("r", record(0))
        with closing(sqlite3.connect(path)) as rival:
            rival.execute("BEGIN IMMEDIATE")
            with anyio.move_on_after(0.05) as scope:
                await (wait := hold.append([record(1)]))
        await wait
        assert scope.cancelled_caught
        assert await steps(store, "r") == [0, 1]


async def test_a_release_that_cannot_be_written_is_made_up_for(path, monkeypatch):
    async with open_store(path) as other:
        monkeypatch.setattr(_sqlite, "LOCK_SECONDS", 0.01)
        async with open_store(path) as store:
            hold = await store.create("r", record(0))
            with closing(sqlite3.connect(path)) as rival:
                rival.execute("BEGIN IMMEDIATE")
                with pytest.raises(StoreError, match="stayed locked"):
                    await hold.append([record(1)])
                await hold.release()
            assert await ids(store, status="interrupted") == ["r"]
            await store.create("next", record(0))
            assert (await other.claim("r")).records == [record(0)]
