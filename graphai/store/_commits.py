"""Runs queued jobs in order, as many as possible in one commit.

When a shared transaction fails, it is rolled back and each half is tried alone, down to the job
at fault. Savepoints would cost every append two more statements, and do not survive a full disk.
"""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from itertools import groupby

from ..errors import StoreError
from . import _runs
from ._database import Access, Database
from ._transaction import Job, Lease, Transaction

_TRIES = 3


def store_error(db: Database, error: Exception) -> StoreError:
    if isinstance(error, StoreError):
        return error
    wrapped = StoreError(db.explain(error))
    wrapped.__cause__ = error
    return wrapped


class Committer:
    def __init__(self, db: Database) -> None:
        self.db = db
        self.unreleased: set[Lease] = set()

    def run(self, jobs: Sequence[Job]) -> None:
        """Gives each job its result or its error."""
        for _, group in groupby(jobs, lambda job: job.access is Access.READ):
            self._settle(list(group))
        if self.unreleased and any(job.access and job.error is None for job in jobs):
            self._release_again()

    def _settle(self, jobs: list[Job], tries: int = _TRIES) -> None:
        jobs = [job for job in jobs if not self._follows_failure(job)]
        if not jobs:
            return
        db = self.db
        begun = committing = False
        try:
            db.begin(max([job.access for job in jobs]))
            begun = True
            self._work(jobs)
            committing = True
            db.commit()
            return
        except Exception as error:
            failure = store_error(db, error)
            final = db.stalled(error) or (committing and db.in_doubt(error))
            again = tries > 1 and db.transient(error)
        db.rollback()
        if again and not final:
            self._settle(jobs, tries - 1)
        elif begun and len(jobs) > 1 and not final:
            self._settle(jobs[: len(jobs) // 2])
            self._settle(jobs[len(jobs) // 2 :])
        else:
            for job in jobs:
                self._fail(job, failure)

    def _work(self, jobs: list[Job]) -> None:
        transaction = Transaction(self.db, self.unreleased)
        for job in jobs:
            if job.appends is None:
                transaction.flush()
            job.result = job.work(transaction)
        transaction.flush()

    def _follows_failure(self, job: Job) -> bool:
        if job.appends is None or job.appends.failure is None:
            return False
        self._fail(job, job.appends.failure)
        return True

    def _fail(self, job: Job, failure: StoreError) -> None:
        # Each waiter gets an error of its own, to add its traceback and notes to.
        job.error = copy(failure)
        job.error.__cause__ = failure.__cause__
        if job.appends is not None:
            job.appends.failure = failure
        if job.releases is not None:
            self.unreleased.add(job.releases)

    def _release_again(self) -> None:
        """Lets other processes have the runs whose release could not be written at the time."""
        with suppress(Exception):
            self.db.begin(Access.WRITE)
            transaction = Transaction(self.db, self.unreleased)
            for lease in self.unreleased:
                _runs.release(transaction, lease)
            self.db.commit()
            self.unreleased.clear()
        self.db.rollback()
