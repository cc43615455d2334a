"""Tells which holders of a SQLite store are alive: each keeps an empty file beside it locked.

The lock is SQLite's own, so it works wherever SQLite does. Unlike `flock`, a forked child does not
keep it alive, and unlike a bare `fcntl` lock, it also shows within one process.
"""

import os
import re
import secrets
import sqlite3
from contextlib import closing, suppress
from pathlib import Path


def connect(path: Path, mode: str, timeout: float) -> sqlite3.Connection:
    """Opens a file that exists. SQLite would make a missing one readable to all."""
    uri = f"{path.as_uri()}?mode={mode}"
    return sqlite3.connect(uri, uri=True, timeout=timeout, isolation_level=None)


def busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


class LockFiles:
    def __init__(self, database: Path) -> None:
        self.database = database
        self.prefix = f"{database.name}-holder-"
        self.own = secrets.randbits(62)
        self.lock: sqlite3.Connection | None = None

    def path(self, holder: int) -> Path:
        return self.database.with_name(f"{self.prefix}{holder:016x}")

    def holder(self) -> int:
        """Call this under the database's write lock, so no sweep meets a file not yet locked."""
        if self.lock is None:
            self._sweep()
            self.lock = self._take(self.path(self.own))
        return self.own

    def _take(self, path: Path) -> sqlite3.Connection:
        path.touch(0o600)
        # Whoever may use the database must be able to see this lock.
        like = self.database.stat()
        with suppress(OSError, AttributeError):
            path.chmod(like.st_mode & 0o666)
            os.chown(path, like.st_uid if os.geteuid() == 0 else -1, like.st_gid)
        lock = connect(path, "rw", 5)
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except BaseException:
            lock.close()
            raise
        return lock

    def _sweep(self) -> None:
        """Removes the files of killed processes."""
        ours = re.compile(re.escape(self.prefix) + "([0-9a-f]{16})")
        with suppress(OSError, sqlite3.Error):
            for found in map(ours.fullmatch, os.listdir(self.database.parent)):
                if found and not self.alive(holder := int(found[1], 16)):
                    self.path(holder).unlink(missing_ok=True)

    def alive(self, holder: int) -> bool:
        if holder == self.own:
            return self.lock is not None
        try:
            with closing(connect(self.path(holder), "ro", 0)) as probe:
                probe.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            if busy(error):
                return True
            if self.path(holder).exists():
                raise
        return False

    def close(self) -> None:
        if self.lock is not None:
            self.lock.close()
        with suppress(OSError):
            self.path(self.own).unlink()
