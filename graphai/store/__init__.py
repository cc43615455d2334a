"""Keeps the journals of durable runs, in SQLite or PostgreSQL."""

from ._hold import Hold
from ._refusals import RefusedError
from ._rows import Record, RunInfo
from ._store import Store, open_store

__all__ = ["Hold", "Record", "RefusedError", "RunInfo", "Store", "open_store"]
