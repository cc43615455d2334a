"""The unit of work on a store's thread, and the transaction that several of them share."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from ..errors import StoreError
from ._database import Access, Database
from ._rows import Row

# Every statement gives up the GIL, and getting it back from a busy event loop takes 5 ms, so
# records go in many at a time. This stays under the 999 parameters of SQLite before 3.32.
_ROWS_PER_INSERT = 100


@dataclass(slots=True, eq=False)
class Lease:
    """The thread's side of a hold. `num` and `holder` are set when the run is taken."""

    run_id: str
    fence: int = field(default_factory=lambda: secrets.randbits(62))
    num: int = 0
    holder: int = 0
    failure: StoreError | None = None


class Transaction:
    __slots__ = ("db", "fenced", "now", "rows", "unreleased")

    def __init__(self, db: Database, unreleased: set[Lease]) -> None:
        self.db = db
        self.now = time.time()
        # Holds that are over, though their rows do not say so yet.
        self.unreleased = unreleased
        # Holds whose fence has been checked, and records that are still to be inserted.
        self.fenced: set[Lease] = set()
        self.rows: list[Row] = []

    def flush(self) -> None:
        rows, self.rows = self.rows, []
        self.fenced.clear()
        for start in range(0, len(rows), _ROWS_PER_INSERT):
            some = rows[start : start + _ROWS_PER_INSERT]
            marks = ",".join(["(?,?,?,?,?,?,?,?,?)"] * len(some))
            self.db.write(f"INSERT INTO graphai_records VALUES {marks}", list(chain(*some)))


@dataclass(slots=True, eq=False)
class Job:
    """`work` may run more than once, in transactions that are rolled back.

    An append names its hold in `appends`, and a release in `releases`.
    """

    work: Callable[[Transaction], Any]
    access: Access
    appends: Lease | None = None
    releases: Lease | None = None
    result: Any = None
    error: BaseException | None = None
