"""What the store's logic needs of a database. Only the store's thread calls any of it."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Protocol

from ._rows import Row

# How long a write waits for another process's transaction before it fails.
LOCK_SECONDS = 60.0


class Access(IntEnum):
    READ = 0
    """Sees one snapshot and waits for no writer."""
    WRITE = 1
    """Writes only to runs that this store holds or makes."""
    EXCLUSIVE = 2
    """Decides on what it reads, so no other such transaction runs in any process."""


class Database(Protocol):
    """One connection. Statements mark their parameters with `?`."""

    # How long a dead holder may still look alive.
    linger: float

    def open(self) -> None:
        """Connects, and checks the format or makes the tables."""

    def close(self) -> None:
        """Ends the connection and its holder, however far `open` came."""

    def begin(self, access: Access) -> None: ...

    def commit(self) -> None:
        """Returns when the transaction is safe from power loss."""

    def rollback(self) -> None:
        """Never raises."""

    def read(self, sql: str, values: Sequence[Any] = ()) -> list[Row]: ...

    def write(self, sql: str, values: Sequence[Any] = ()) -> int:
        """Returns the number of rows changed."""

    def holder(self) -> int:
        """This connection's number as a holder of runs. Call it in a transaction that writes."""

    def alive(self, holder: int) -> bool:
        """Whether that holder's connection is still open. A dead holder never comes back."""

    def explain(self, error: Exception) -> str:
        """What the driver's error means to a user."""

    def stalled(self, error: Exception) -> bool:
        """Whether the error is a lock's time-out, which another try would only wait for again."""

    def transient(self, error: Exception) -> bool:
        """Whether the transaction that raised this is worth running again as it is."""

    def in_doubt(self, error: Exception) -> bool:
        """Whether a commit that raised this may have happened."""
