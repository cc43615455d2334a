"""Opening a store, and what can be asked of it."""

import os
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from typing import TypeVar

import anyio

from .._records import Question
from ..errors import StoreError, listing, suggestion
from . import _catalog, _questions, _runs
from ._database import Access, Database
from ._hold import Hold, queue_release
from ._refusals import refusal
from ._rows import Record, RunInfo, pack_labels
from ._transaction import Job, Lease, Transaction
from ._worker import Pending, Worker

T = TypeVar("T")


@asynccontextmanager
async def open_store(path_or_url: str | os.PathLike[str]) -> AsyncIterator["Store"]:
    """Opens a SQLite file or a `postgresql://` URL, and makes the store there if it is new.

    Leaving the block waits for queued writes, even when cancelled, and ends every hold.
    """
    target = os.fsdecode(path_or_url)
    worker = Worker(lambda: _database(target))
    try:
        yield Store(worker, (await worker.opened).linger)
    finally:
        await worker.close()


def is_url(target: str, given_to: str = "open_store") -> bool:
    """Whether it names PostgreSQL and not a SQLite file. Raises if it names neither."""
    if target.startswith(("postgresql://", "postgres://")):
        return True
    # The message does not quote the target, which may hold a password.
    if re.search(r"^$|://|^(postgres(ql)?|:memory):|(^|\s)(host|dbname|password)\s*=", target):
        raise StoreError(
            f"{given_to} takes the path of a SQLite file, such as 'runs.db', "
            "or a URL that starts with postgresql://."
        )
    return False


def _database(target: str) -> Database:
    if is_url(target):
        from ._postgres import Postgres

        return Postgres(target)
    from ._sqlite import SQLite

    return SQLite(target)


class Store:
    """Runs and their journals. It comes from `open_store`, and belongs to that event loop.

    Operations take effect in the order of their calls. A cancelled write may still happen.
    """

    def __init__(self, worker: Worker, linger: float) -> None:
        self._worker = worker
        self._linger = linger

    def _do(self, access: Access, work: Callable[[Transaction], T]) -> Pending[T]:
        return self._worker.submit(Job(work, access))

    async def _once_free(
        self, run_id: str, work: Callable[[Transaction], T | None], patience: float = 0
    ) -> T:
        """Does work that gives None for a held run, allowing for a holder that has just died.

        `patience` is for a run that has stopped, which only its last branches still hold.
        """
        waited, pause = 0.0, 0.004
        while (result := await self._do(Access.EXCLUSIVE, work)) is None:
            if waited >= self._linger and (
                waited >= patience or (await self.run(run_id)).status == "running"
            ):
                raise refusal(
                    "held",
                    f"Run {run_id!r} is held: a live process or task is running it. "
                    "Wait for it to end, or stop it.",
                )
            await anyio.sleep(pause)
            waited, pause = waited + pause, min(pause * 2, 0.2)
        return result

    async def create(
        self,
        run_id: str,
        first: Record,
        *,
        conversation: str | None = None,
        abandon: bool = False,
        labels: Mapping[str, str] | None = None,
    ) -> Hold:
        """Makes a run with its first record, pins its conversation's memory, and holds it.

        A turn that is running or paused refuses a new one, unless `abandon` ends it for good.
        """
        lease, packed = Lease(run_id), pack_labels(labels or {})
        pending = self._do(
            Access.WRITE if conversation is None else Access.EXCLUSIVE,
            lambda tx: _runs.create(tx, lease, first, conversation, abandon, packed),
        )
        try:
            return Hold(self._worker, lease, await pending)
        except BaseException as error:
            self._disown(lease, error)
            raise

    async def claim(self, run_id: str, patience: float = 0) -> Hold:
        """Holds a stored run, leaving its status as it is.

        It waits up to `patience` seconds for another holder, but never while the run is running.
        """
        lease = Lease(run_id)
        try:
            taken = await self._once_free(run_id, lambda tx: _runs.claim(tx, lease), patience)
        except BaseException as error:
            self._disown(lease, error)
            raise
        return Hold(self._worker, lease, taken)

    def _disown(self, lease: Lease, error: BaseException) -> None:
        # A cancelled caller's job still takes the run, and nobody would have the hold.
        if not isinstance(error, StoreError):
            queue_release(self._worker, lease)

    async def runs(
        self,
        *,
        status: str | None = None,
        conversation: str | None = None,
        prefix: str | None = None,
        limit: int | None = None,
    ) -> list[RunInfo]:
        """The runs that match, newest first. `prefix` is the start of their ids."""
        if status is not None and status not in _catalog.STATUSES:
            raise StoreError(
                f"status must be one of {listing(_catalog.STATUSES)}, not {status!r}."
                + suggestion(status, _catalog.STATUSES)
            )
        if limit is not None and (type(limit) is not int or limit < 0):
            raise StoreError(f"limit must be a whole number of at least 0, not {limit!r}.")
        return await self._do(
            Access.READ,
            lambda tx: _catalog.select(
                tx, status=status, conversation=conversation, prefix=prefix, limit=limit
            ),
        )

    async def run(self, run_id: str) -> RunInfo:
        """One run. An unknown id is a `StoreError`."""
        return await self._do(Access.READ, lambda tx: _catalog.one(tx, run_id))

    async def history(self, run_id: str) -> list[Record]:
        """A run's committed records, in order. The run may be going on."""
        return await self._do(Access.READ, lambda tx: _catalog.history(tx, run_id))

    async def questions(self, run_id: str) -> list[Question]:
        """The questions that a run has asked and still needs answered. The run may be going on.

        A store knows no graph's classes, so each `question` is JSON data: an instance is a dict.
        """
        return await self._do(Access.READ, lambda tx: _questions.waiting(tx, run_id))

    async def copy(self, run_id: str, new_id: str, *, step: int | None = None) -> RunInfo:
        """Copies a run's records, up to and including `step`, to a run that can be resumed.

        The copy is "interrupted". It keeps the labels and the pinned memory, but is part of no
        conversation. Calls that were saved together with a change to `state` are never parted.
        """
        return await self._do(Access.EXCLUSIVE, lambda tx: _catalog.copy(tx, run_id, new_id, step))

    async def delete(
        self, run_id: str | None = None, *, older_than: timedelta | None = None
    ) -> int:
        """Deletes one run, or all that were last written before `older_than` ago, even if paused.

        Returns how many went. A held run is an error by id, and is skipped by age. A
        conversation's memory goes with the last run that is part of it or was copied from it.
        """
        if run_id is not None and older_than is None:
            return await self._once_free(run_id, lambda tx: _catalog.delete(tx, run_id))
        if run_id is not None or older_than is None:
            raise StoreError("delete takes either a run id or older_than.")
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise StoreError(f"older_than must be a timedelta of 0 or more, not {older_than!r}.")
        cutoff, total = time.time() - older_than.total_seconds(), 0
        after: int | None = 0
        while after is not None:
            work = partial(_catalog.delete_before, cutoff=cutoff, after=after)
            count, after = await self._do(Access.EXCLUSIVE, work)
            total += count
        return total
