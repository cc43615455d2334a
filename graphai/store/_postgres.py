"""A store in PostgreSQL. A holder is a session that keeps an advisory lock on its own number."""

import os
import re
import secrets
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .._extras import extra
from ..errors import StoreError
from . import _schema
from ._database import LOCK_SECONDS, Access
from ._rows import Row

with extra("postgres"):
    import psycopg
    from psycopg import errors
    from psycopg.conninfo import conninfo_to_dict

# A session is marked with its holder's number, and each transaction first reads the mark.
_MARK = "SELECT current_setting('graphai.holder', true)"
_BEGIN = {
    Access.READ: f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_MARK}",
    Access.WRITE: f"BEGIN ISOLATION LEVEL READ COMMITTED; {_MARK}",
    # Locks on two small numbers never collide with the holders', which are on one big number.
    Access.EXCLUSIVE: f"BEGIN ISOLATION LEVEL READ COMMITTED; {_MARK}, "
    "pg_advisory_xact_lock(1735549296, 1)",
}

# Both ends notice within about 30 seconds that the other's machine is gone.
_CLIENT_DEFAULTS = {
    "fallback_application_name": "graphai",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
_SESSION = {
    "tcp_keepalives_idle": "15",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "30000",
    "lock_timeout": f"{LOCK_SECONDS:.0f}s",
    # A process that is frozen in a transaction must not stop all others.
    "idle_in_transaction_session_timeout": f"{LOCK_SECONDS / 2:.0f}s",
    # The session is idle while a node works, and its end would end the holds.
    "idle_session_timeout": "0",
    "extra_float_digits": "3",
    # Every statement goes by an index. Left to choose, the planner reads all memories for each
    # turn of a conversation, and keeps the plans that it made while the tables were small.
    **dict.fromkeys(["enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit"], "off"),
}

_connections: weakref.WeakSet[psycopg.Connection[Row]] = weakref.WeakSet()


def _disinherit() -> None:
    """A forked child's copy of the socket would keep the session, and its holds, past a kill."""
    for connection in list(_connections):
        with suppress(psycopg.Error, OSError), open(os.devnull) as nothing:
            # Not `close`, which would end the parent's session too.
            os.dup2(nothing.fileno(), connection.fileno(), inheritable=False)
    _connections.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disinherit)


def _parse(url: str) -> dict[str, Any]:
    """Refuses, without quoting it, any URL in which part of a password could pass for a host."""
    options: dict[str, Any] | None = None
    after_user = re.sub(r"^\w+://(?![^@]*password=)[^@/]*@", "", url)
    if "@" not in after_user and "\0" not in url:
        with suppress(psycopg.Error, UnicodeError):
            options = conninfo_to_dict(url)
    if options is None or not re.fullmatch(r"[\d,]*", options.get("port", "")):
        raise StoreError(
            "The PostgreSQL URL is malformed. Write postgresql://user:password@host:port/database, "
            "and percent-encode special characters, as in %40 for @."
        )
    if "PGCONNECT_TIMEOUT" not in os.environ:
        options.setdefault("connect_timeout", "10")
    return _CLIENT_DEFAULTS | options | {"client_encoding": "UTF8"}


class Postgres:
    # The server drops a killed client's lock only once it has seen the socket close.
    linger = 0.25
    where = "The PostgreSQL database"
    connection: psycopg.Connection[Row]

    def __init__(self, url: str) -> None:
        self.options = _parse(url)
        self.own = 0

    def open(self) -> None:
        self._connect()
        [(encoding,)] = self.read("SHOW server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StoreError(f"{self.where} has the encoding {encoding}. Use one with UTF8.")
        self.begin(Access.EXCLUSIVE)
        tables = self.read(
            "SELECT relname::text FROM pg_class "
            "WHERE relname = ANY(?) AND pg_table_is_visible(oid)",
            (list(_schema.NAMES),),
        )
        if not _schema.check(self, [name for (name,) in tables], self.where):
            _schema.create(self, serial="BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY")
        self.commit()

    def _connect(self) -> None:
        try:
            self.connection = psycopg.connect(autocommit=True, **self.options)
        except psycopg.Error as error:
            reason = str(error)
        else:
            return self._start_session()
        # Raised out here: the driver's error carries the connection, password included.
        raise StoreError(f"Cannot connect to PostgreSQL: {reason}")

    def _start_session(self) -> None:
        _connections.add(self.connection)
        self.own = secrets.randbits(62)
        try:
            self._begin(Access.READ, mark="")
            self.write(f"SET graphai.holder = '{self.own}'")
            self.read(
                "SELECT set_config(name, value, false) FROM pg_settings "
                "JOIN unnest(?::text[], ?::text[]) AS wanted (name, value) USING (name)",
                (list(_SESSION), list(_SESSION.values())),
            )
            if self.read("SHOW synchronous_commit") == [("off",)]:
                self.write("SET synchronous_commit = on")
            self.read("SELECT pg_advisory_lock(?)", (self.own,))
            self.commit()
        except BaseException:
            self.connection.close()
            raise

    def close(self) -> None:
        if hasattr(self, "connection"):
            # The server would get to it a moment after the close, when another may have asked.
            self.rollback()
            with suppress(psycopg.Error):
                self.read("SELECT pg_advisory_unlock(?)", (self.own,))
            self.connection.close()

    def begin(self, access: Access) -> None:
        if self.connection.closed:
            self.connection.close()
            self._connect()
        self._begin(access, mark=str(self.own))

    def _begin(self, access: Access, mark: str) -> None:
        # In a shared session, another's lock looks free, and a killed holder's is never dropped.
        results = self.connection.execute(_BEGIN[access], prepare=False)
        results.nextset()
        if (results.fetchall()[0][0] or "") != mark:
            raise StoreError(
                "A store needs a PostgreSQL session of its own, but this connection goes through a "
                "pooler in transaction mode. Connect directly, or use the pooler's session mode."
            )

    def commit(self) -> None:
        self.connection.commit()

    def rollback(self) -> None:
        with suppress(psycopg.Error):
            self.connection.rollback()

    def read(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        return self.connection.execute(sql.replace("?", "%s"), values or None).fetchall()

    def write(self, sql: str, values: Sequence[Any] = ()) -> int:
        return self.connection.execute(sql.replace("?", "%s"), values or None).rowcount

    def holder(self) -> int:
        return self.own

    def alive(self, holder: int) -> bool:
        # Shared, so that two who ask at once do not take each other for the holder.
        ask = "SELECT pg_try_advisory_xact_lock_shared(?)"
        return holder == self.own or not self.read(ask, (holder,))[0][0]

    def _lost(self) -> bool:
        return hasattr(self, "connection") and self.connection.closed

    def explain(self, error: Exception) -> str:
        if isinstance(error, errors.DiskFull):
            meaning = "cannot grow: the disk is full. What was committed is safe"
        elif self.stalled(error):
            meaning = "stayed locked by another process"
        elif self._lost():
            meaning = "lost its connection. What was committed is safe, and runs can be resumed"
        else:
            meaning = "refused the operation"
        reason = str(error).partition("\n")[0]
        return f"{self.where} {meaning} ({reason})."

    def stalled(self, error: Exception) -> bool:
        return isinstance(error, errors.LockNotAvailable)

    def transient(self, error: Exception) -> bool:
        lost = isinstance(error, psycopg.Error) and self._lost()
        return lost or isinstance(error, errors.DeadlockDetected)

    def in_doubt(self, error: Exception) -> bool:
        return self._lost()
