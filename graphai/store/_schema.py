"""Format 1 of the tables. The format of the records is marked in each run.

A run is held while its `holder`, an open store, is alive. Each open store keeps one lock that the
system drops when its process dies, however many runs it holds. `fence` is a random token that
names one hold, and each commit checks it.

Memories form trees through `parent`, and a child's number is above its parent's. A run's `pinned`
and a conversation's `memory` each name the newest body of a chain.
"""

from collections.abc import Collection

from ..errors import StoreError
from ._database import Database

VERSION = 1

# Not WITHOUT ROWID: there, SQLite gives each record above 1 kB an overflow page of 4 kB.
_TABLES = """
CREATE TABLE graphai_format (version INTEGER NOT NULL);
CREATE TABLE graphai_runs (
    num {serial},
    id TEXT NOT NULL UNIQUE,
    status TEXT NOT NULL,
    conversation TEXT,
    created DOUBLE PRECISION NOT NULL,
    updated DOUBLE PRECISION NOT NULL,
    holder BIGINT,
    fence BIGINT,
    pinned BIGINT,
    labels TEXT NOT NULL
);
CREATE INDEX graphai_runs_status ON graphai_runs (status, num);
CREATE INDEX graphai_runs_conversation ON graphai_runs (conversation, num)
    WHERE conversation IS NOT NULL;
CREATE INDEX graphai_runs_pinned ON graphai_runs (pinned) WHERE pinned IS NOT NULL;
CREATE TABLE graphai_records (
    run BIGINT NOT NULL,
    step BIGINT NOT NULL,
    kind TEXT NOT NULL,
    call_id TEXT NOT NULL,
    node TEXT NOT NULL,
    started DOUBLE PRECISION NOT NULL,
    ended DOUBLE PRECISION NOT NULL,
    checksum BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, step)
);
CREATE TABLE graphai_conversations (
    name TEXT NOT NULL PRIMARY KEY,
    latest BIGINT NOT NULL,
    memory BIGINT
);
CREATE INDEX graphai_conversations_memory ON graphai_conversations (memory);
CREATE TABLE graphai_memories (
    num BIGINT NOT NULL PRIMARY KEY,
    parent BIGINT,
    checksum BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX graphai_memories_parent ON graphai_memories (parent)
"""

NAMES = (
    "graphai_format",
    "graphai_runs",
    "graphai_records",
    "graphai_conversations",
    "graphai_memories",
)


def create(db: Database, *, serial: str) -> None:
    """`serial` declares a primary key that never gives a number twice."""
    for statement in _TABLES.format(serial=serial).split(";"):
        db.write(statement)
    db.write("INSERT INTO graphai_format VALUES (?)", (VERSION,))


def check(db: Database, tables: Collection[str], where: str) -> bool:
    """Whether the database is a store already. Raises if it is neither that nor empty."""
    if not tables:
        return False
    if "graphai_format" not in tables:
        raise StoreError(f"{where} is not a graphai store: it has other tables. Use a new one.")
    match db.read("SELECT version FROM graphai_format"):
        case [(int(version),)] if version > VERSION:
            raise StoreError(
                f"{where} has format {version}, and this graphai reads up to format {VERSION}. "
                "Upgrade graphai."
            )
        case [(version,)] if version == VERSION and all(name in tables for name in NAMES):
            return True
    raise StoreError(f"{where} is damaged: part of the store is missing. Restore it from a backup.")
