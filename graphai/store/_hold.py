"""The sole right to write to one run."""

from collections.abc import Awaitable, Sequence
from functools import partial

from . import _runs
from ._database import Access
from ._rows import Record
from ._transaction import Job, Lease
from ._worker import Pending, Worker


def queue_release(worker: Worker, lease: Lease) -> Pending[None]:
    return worker.submit(Job(lambda tx: _runs.release(tx, lease), Access.WRITE, releases=lease))


class Hold:
    """Lasts until it is released, its store closes or loses its connection, or its process dies.

    The attributes describe the run as it was when the hold began. Appends do not change them.
    """

    records: list[Record]
    status: str
    conversation: str | None
    memory: list[str]
    """Its conversation's memory when the run was made: bodies, oldest first."""

    def __init__(self, worker: Worker, lease: Lease, taken: _runs.Taken) -> None:
        self.records, self.status, self.conversation, self.memory = taken
        self._worker = worker
        self._lease = lease
        self._released: Pending[None] | None = None

    def append(
        self, records: Sequence[Record], *, status: str | None = None, memory: str | None = None
    ) -> Awaitable[None]:
        """Queues one atomic write. Awaiting it returns once it is safe from power loss.

        Writes commit in the order of the calls, awaited or not, and a cancelled wait does not
        stop one. After one has failed, every later one fails, so the journal has no gap.

        `memory` goes on top of the pinned chain, which becomes the conversation's memory. It is
        ignored outside a conversation. A superseded turn can neither do that nor be set running.
        """
        lease, new, turn = self._lease, tuple(records), self.conversation is not None
        shared = turn and (status is not None or memory is not None)
        work = partial(_runs.append, lease, new, status, memory, turn)
        return self._worker.submit(Job(work, Access.EXCLUSIVE if shared else Access.WRITE, lease))

    async def release(self) -> None:
        """Waits for the queued writes and lets the run go, even when cancelled.

        It raises no `StoreError`. If the release cannot be written, other stores see the run as
        held until this one next writes, or closes.
        """
        if self._released is None:
            self._released = queue_release(self._worker, self._lease)
        await self._released.outlast()
