"""Opening and closing, and what goes wrong alike in both databases."""

import os
import threading

import anyio
import pytest

from graphai.errors import StoreError
from graphai.store import open_store

from .helpers import child, ids, output, python, record, sql, stored

pytestmark = pytest.mark.real_clock


def test_importing_loads_no_driver():
    source = "import sys, graphai.store; print({'sqlite3', 'psycopg'} & set(sys.modules))"
    assert python(source) == "set()"


async def test_no_thread_or_descriptor_outlives_the_block(store_url):
    threads, descriptors = set(threading.enumerate()), len(os.listdir("/dev/fd"))
    with anyio.CancelScope() as scope:
        scope.cancel()
        async with open_store(store_url):
            pytest.fail("The opening was cancelled.")
    with pytest.raises(KeyError):
        async with open_store(store_url) as store:
            await store.create("r", record(0))
            raise KeyError
    # The test runner drives trio as a guest, which starts a thread of its own at its first wait.
    assert all(each.name.startswith("Trio thread") for each in {*threading.enumerate()} - threads)
    assert len(os.listdir("/dev/fd")) <= descriptors


async def test_a_closed_store_says_so(store_url):
    async with open_store(store_url) as store:
        hold = await store.create("r", record(0))
    for late in hold.append([record(1)]), store.runs(), store.claim("r"):
        with pytest.raises(StoreError, match="closed"):
            await late
    await hold.release()


async def test_another_event_loop_is_refused(store):
    with pytest.raises(StoreError, match="event loop that opened it"):
        await anyio.to_thread.run_sync(anyio.run, store.runs)


OPENER = """
import os
async def main():
    print("ready", flush=True)
    sys.stdin.readline()
    async with open_store(url) as store:
        await store.create(str(os.getpid()), record(0))
    print("done")
"""


async def test_two_processes_make_a_new_database_at_once(store_url):
    async with child(OPENER, store_url) as one, child(OPENER, store_url) as two:
        for process in one, two:
            await process.stdout.receive()
        for process in one, two:
            await process.stdin.send(b"\n")
        assert [(await output(process)).strip() for process in (one, two)] == ["done", "done"]
    async with open_store(store_url) as store:
        assert set(await ids(store)) == {str(one.pid), str(two.pid)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE graphai_format SET version = 2", "has format 2.*Upgrade graphai"),
        ("DELETE FROM graphai_format", "is damaged"),
        ("DROP TABLE graphai_records", "is damaged"),
        ("DROP TABLE graphai_format", "not a graphai store"),
        ("UPDATE graphai_records SET body = '[7]' WHERE step = 1", "Step 1 of run 'r' is damaged"),
    ],
)
async def test_a_newer_or_damaged_store_is_refused(store_url, change, message):
    async with open_store(store_url) as store:
        await stored(store, "r")
    assert sql(store_url, "SELECT version FROM graphai_format") == [(1,)]
    sql(store_url, change)
    with pytest.raises(StoreError, match=message):
        async with open_store(store_url) as store:
            await store.claim("r")


@pytest.mark.parametrize(
    "target", ["", ":memory:", "mysql://u:hunter2@127.0.0.1/d", "host=127.0.0.1 password=hunter2"]
)
async def test_what_is_neither_path_nor_url_makes_no_file(target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StoreError, match="path of a SQLite file") as caught:
        async with open_store(target):
            pass
    assert "hunter2" not in str(caught.value)
    assert os.listdir() == []
