import socket
import traceback

import pytest

from graphai.errors import StoreError
from graphai.store import open_store
from graphai.store._conversations import recall

from .helpers import ids, on_thread, python, record, sql, steps, stored

pytestmark = pytest.mark.real_clock


def disconnect(url):
    sql(
        url,
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name = 'graphai'",
    )


def on_insert(url, action, *, at_commit=False):
    sql(
        url,
        f"CREATE FUNCTION trip() RETURNS trigger AS $$ BEGIN {action}; RETURN NEW; END $$ "
        "LANGUAGE plpgsql; CREATE CONSTRAINT TRIGGER trip AFTER INSERT ON graphai_records "
        f"{'INITIALLY DEFERRED' * at_commit} FOR EACH ROW EXECUTE FUNCTION trip()",
    )


async def test_a_lost_connection_ends_its_holds_and_the_store_goes_on(postgres_url):
    async with open_store(postgres_url) as store:
        hold = await store.create("r", record(0))
        await hold.append([record(1)])
        disconnect(postgres_url)
        await stored(store, "new")
        with pytest.raises(StoreError, match="lost its connection"):
            await hold.append([record(2)])
        again = await store.claim("r")
        await hold.release()
        await again.append([record(2)])
        assert await steps(store, "r") == [0, 1, 2]


async def test_a_commit_in_doubt_is_not_tried_again(postgres_url):
    async with open_store(postgres_url) as store:
        sql(postgres_url, "CREATE SEQUENCE tries")
        on_insert(
            postgres_url,
            "IF nextval('tries') = 1 THEN PERFORM pg_terminate_backend(pg_backend_pid()); "
            "PERFORM pg_sleep(10); END IF",
            at_commit=True,
        )
        with pytest.raises(StoreError, match="lost its connection"):
            await store.create("r", record(0))
        await stored(store, "new")
        assert await ids(store) == ["new"]


async def test_a_deadlock_is_tried_again(postgres_url):
    async with open_store(postgres_url) as store:
        hold = await store.create("r", record(0))
        sql(postgres_url, "CREATE SEQUENCE tries")
        on_insert(postgres_url, "IF nextval('tries') = 1 THEN RAISE deadlock_detected; END IF")
        await hold.append([record(1)])
        assert await steps(store, "r") == [0, 1]


async def test_a_full_disk_is_named(postgres_url):
    async with open_store(postgres_url) as store:
        hold = await store.create("r", record(0))
        on_insert(postgres_url, "RAISE disk_full")
        with pytest.raises(StoreError, match="disk is full"):
            await hold.append([record(1)])
        assert await steps(store, "r") == [0]


async def test_commits_are_synced_whatever_the_default(postgres_url):
    async with open_store(f"{postgres_url}?options=-csynchronous_commit%3Doff") as store:
        assert await on_thread(store, lambda db: db.read("SHOW synchronous_commit")) == [("on",)]


async def test_a_turn_reads_no_memory_of_other_conversations(postgres_url):
    scans = "SELECT seq_scan FROM pg_stat_xact_user_tables WHERE relname = 'graphai_memories'"

    def scans_to_recall(db):
        [(before,)] = db.read(scans)
        assert recall(db, "r", 3) == ["0", "1", "2"]
        return db.read(scans)[0][0] - before

    async with open_store(postgres_url) as store:
        for name in "012":
            await stored(store, name, conversation="c", memory=name)
        sql(postgres_url, "ANALYZE")
        assert await on_thread(store, scans_to_recall) == 0


async def test_a_session_that_another_store_has_marked_is_refused(postgres_url):
    with pytest.raises(StoreError, match="pooler in transaction mode"):
        async with open_store(f"{postgres_url}?options=-cgraphai.holder%3D7"):
            pass


async def test_nothing_is_written_once_a_pooler_has_swapped_the_session(postgres_url):
    async with open_store(postgres_url) as store, open_store(postgres_url) as other:
        hold = await store.create("r", record(0))
        await on_thread(store, lambda db: db.write("RESET graphai.holder"))
        with pytest.raises(StoreError, match="pooler in transaction mode"):
            await hold.append([record(1)])
        assert await steps(other, "r") == [0]


async def test_a_store_shares_a_database_with_other_tables_and_schemas(postgres_url):
    sql(postgres_url, "CREATE TABLE mine (a INT); CREATE SCHEMA apart")
    apart = f"{postgres_url}?options=-csearch_path%3Dapart"
    async with open_store(postgres_url) as store, open_store(apart) as other:
        await stored(store, "a")
        await stored(other, "b")
        assert (await ids(store), await ids(other)) == (["a"], ["b"])


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://u:hunter2@{}/d", "Cannot connect"),
        ("postgres://u@{}/d?password=hunter2", "Cannot connect"),
        ("postgresql://u:hunter2%zz@{}/d", "malformed"),
        ("postgresql://u:a@hunter2@{}/d", "malformed"),
        ("postgresql://u:a/hunter2@{}/d", "malformed"),
        ("postgresql://127.0.0.1:hunter2/d", "malformed"),
        ("postgresql://u@{}/d?password=a&hunter2", "malformed"),
        ("postgresql://{0}?password=hunter2@{0}", "malformed"),
    ],
)
async def test_errors_never_show_the_password(url, message):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(StoreError, match=message) as caught:
            async with open_store(url.format(f"127.0.0.1:{deaf.getsockname()[1]}")):
                pass
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is caught.value.__cause__ is None


def test_a_missing_driver_names_the_extra():
    source = """
import sys, anyio
from graphai.store import open_store
sys.modules["psycopg"] = None
try:
    anyio.run(open_store("postgresql://").__aenter__)
except ImportError as error:
    print(error)
"""
    assert "'postgres' extra" in python(source)
