import sqlite3
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

import anyio
import psycopg

from graphai.store import Record
from graphai.store._database import Access

PRELUDE = """
import sys, anyio
from graphai.errors import StoreError
from graphai.store import open_store
from tests.store.helpers import record
url = sys.argv[1]
"""


def record(step, body=None):
    return Record(step, "call", f"c{step}", "node", step + 0.1, step + 0.2, body or f"[{step}]")


async def steps(store, run_id):
    return [each.step for each in await store.history(run_id)]


async def ids(store, **filters):
    return [run.id for run in await store.runs(**filters)]


async def stored(store, run_id, status="finished", *, memory=None, **options):
    """Makes a run of two records that nobody holds, and returns the memory that it was given."""
    hold = await store.create(run_id, record(0), **options)
    await hold.append([record(1)], status=status, memory=memory)
    await hold.release()
    return hold.memory


def sql(url, statement):
    """Runs a statement behind the store's back."""
    connect = psycopg.connect if str(url).startswith("postgres") else sqlite3.connect
    with closing(connect(url)) as connection:
        cursor = connection.execute(statement)
        rows = cursor.fetchall() if cursor.description else None
        connection.commit()
        return rows


def on_thread(store, work):
    """Queues `work(database)` on the store's own connection."""
    return store._do(Access.READ, lambda tx: work(tx.db))


@contextmanager
def stalled(store):
    """Keeps the store's thread busy, so that all that the block queues is taken up together."""
    entered, leave = threading.Event(), threading.Event()
    on_thread(store, lambda db: (entered.set(), leave.wait()))
    entered.wait()
    try:
        yield
    finally:
        leave.set()


@asynccontextmanager
async def child(source, url):
    """A real process that runs `source`'s `async def main()`. It is killed with the block."""
    command = [sys.executable, "-c", f"{PRELUDE}{source}\nanyio.run(main)", str(url)]
    root = Path(__file__).parents[2]
    async with await anyio.open_process(command, cwd=root, stderr=None) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                process.kill()


async def output(process):
    return b"".join([chunk async for chunk in process.stdout]).decode()


def python(source):
    return subprocess.check_output([sys.executable, "-c", source], text=True).strip()
