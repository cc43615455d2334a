"""A store in a SQLite file, in WAL mode with a sync at each commit."""

import os
import sqlite3
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import StoreError
from . import _schema
from ._database import LOCK_SECONDS, Access
from ._lockfiles import LockFiles, busy, connect
from ._rows import Row

_SMALLEST_PAGE = 512
_MEANINGS = {
    sqlite3.SQLITE_BUSY: "stayed locked by another process",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened",
    sqlite3.SQLITE_CORRUPT: "is damaged. Restore it from a backup",
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full. What was committed is safe",
    sqlite3.SQLITE_IOERR: "cannot be read or written: the disk may be full or failing",
    sqlite3.SQLITE_NOTADB: "is not a graphai store, or is damaged",
    sqlite3.SQLITE_READONLY: "is read-only",
}

# Closing a descriptor drops every POSIX lock that the process has on its file, so no other store
# may connect between the making of a file and that close.
_creating = threading.Lock()


class SQLite:
    linger = 0.0
    connection: sqlite3.Connection
    locks: LockFiles

    def __init__(self, path: str) -> None:
        self.path = path
        self.where = repr(path)

    def open(self) -> None:
        path = Path(os.path.realpath(self.path))
        with _creating, suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
        # SQLite takes a file of one byte for an empty one, and would write over it.
        if not path.is_file() or 0 < path.stat().st_size < _SMALLEST_PAGE:
            raise StoreError(f"{self.where} {_MEANINGS[sqlite3.SQLITE_NOTADB]}.")
        if os.path.exists(f"{path}-wal"):
            # Closing a connection that can write would fold the log into a file that we refuse.
            self.connection = connect(path, "ro", LOCK_SECONDS)
            self._exists()
            self.connection.close()
        self.connection = connect(path, "rw", LOCK_SECONDS)
        exists = self._exists()
        self.write("PRAGMA synchronous = FULL")
        self.write("PRAGMA fullfsync = ON")  # On macOS, a plain fsync stops at the drive's cache.
        # A log starts empty, and a sync that grows it is slower than one that writes over it.
        self.read("PRAGMA wal_autocheckpoint = 250")
        self._use_wal()
        if not exists:
            self.begin(Access.EXCLUSIVE)
            if not self._exists():
                _schema.create(self, serial="INTEGER PRIMARY KEY AUTOINCREMENT")
            self.commit()
        self.locks = LockFiles(path)

    def _exists(self) -> bool:
        tables = [name for (name,) in self.read("SELECT name FROM sqlite_master")]
        return _schema.check(self, tables, self.where)

    def _use_wal(self) -> None:
        # When two connections switch at once, one is refused without any wait.
        deadline = time.monotonic() + LOCK_SECONDS
        while True:
            try:
                self.read("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if not busy(error) or time.monotonic() > deadline:
                    raise
            time.sleep(0.005)

    def close(self) -> None:
        if hasattr(self, "locks"):
            self.locks.close()
        if hasattr(self, "connection"):
            self.connection.close()

    def begin(self, access: Access) -> None:
        self.connection.execute("BEGIN" if access is Access.READ else "BEGIN IMMEDIATE")

    def commit(self) -> None:
        self.connection.execute("COMMIT")

    def rollback(self) -> None:
        with suppress(sqlite3.Error):
            self.connection.rollback()

    def read(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        return self.connection.execute(sql, values).fetchall()

    def write(self, sql: str, values: Sequence[Any] = ()) -> int:
        return self.connection.execute(sql, values).rowcount

    def holder(self) -> int:
        return self.locks.holder()

    def alive(self, holder: int) -> bool:
        return self.locks.alive(holder)

    def explain(self, error: Exception) -> str:
        if isinstance(error, OSError):
            return f"{self.where} cannot be opened ({error})."
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if str(error).startswith("Could not decode"):
            # The driver's message would quote the stored text.
            return f"{self.where} {_MEANINGS[sqlite3.SQLITE_CORRUPT]}."
        return f"{self.where} {_MEANINGS.get(code, 'refused the operation')} ({error})."

    def stalled(self, error: Exception) -> bool:
        return busy(error)

    def transient(self, error: Exception) -> bool:
        return False

    def in_doubt(self, error: Exception) -> bool:
        # A transaction that reports an error is not visible, and the next one writes over it.
        return False
