"""Taking a run, writing to it and letting it go."""

from collections.abc import Sequence
from typing import NamedTuple

from ..errors import StoreError, listing
from . import _conversations
from ._refusals import RefusedError, refusal
from ._rows import Record, pack_name, pack_record, unescape, unpack_record
from ._transaction import Lease, Transaction

SETTABLE = ("running", "paused", "finishing", "finished", "failed", "cancelled")
"""A run is "finishing" while its background branches have not all ended. Users see that as
finished while it is held, and as interrupted when it is not."""


class Run(NamedTuple):
    num: int
    status: str
    conversation: str | None
    holder: int | None
    fence: int | None
    pinned: int | None
    labels: str


class Taken(NamedTuple):
    """A run as it was when its hold began."""

    records: list[Record]
    status: str
    conversation: str | None
    memory: list[str]


def find(tx: Transaction, run_id: str) -> Run:
    rows = tx.db.read(
        f"SELECT {', '.join(Run._fields)} FROM graphai_runs WHERE id = ?",
        (pack_name("run id", run_id),),
    )
    if not rows:
        raise refusal(
            "unknown run", f"This store has no run {run_id!r}. `await store.runs()` lists its runs."
        )
    return Run(*rows[0])


def held(tx: Transaction, run: Run) -> bool:
    if run.holder is None or any(lease.fence == run.fence for lease in tx.unreleased):
        return False
    return tx.db.alive(run.holder)


def records(tx: Transaction, run_id: str, num: int, kinds: Sequence[str] = ()) -> list[Record]:
    only = f"AND kind IN ({','.join('?' * len(kinds))})" if kinds else ""
    rows = tx.db.read(
        "SELECT step, kind, call_id, node, started, ended, checksum, body "
        f"FROM graphai_records WHERE run = ? {only} ORDER BY step",
        (num, *kinds),
    )
    return [unpack_record(run_id, row) for row in rows]


def insert(tx: Transaction, run_id: str, conversation: str | None, labels: str) -> int:
    """Makes a running run that nobody holds, and returns its number."""
    if not tx.db.write(
        "INSERT INTO graphai_runs (id, status, conversation, created, updated, labels) "
        "VALUES (?, 'running', ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING",
        (pack_name("run id", run_id), conversation, tx.now, tx.now, labels),
    ):
        raise refusal(
            "used id", f"The run id {run_id!r} is already used. Resume it, or choose another."
        )
    return find(tx, run_id).num


def _take(tx: Transaction, lease: Lease, num: int, pinned: int | None) -> None:
    lease.num, lease.holder = num, tx.db.holder()
    tx.db.write(
        "UPDATE graphai_runs SET holder = ?, fence = ?, pinned = ? WHERE num = ?",
        (lease.holder, lease.fence, pinned, num),
    )


def create(
    tx: Transaction,
    lease: Lease,
    first: Record,
    conversation: str | None,
    abandon: bool,
    labels: str,
) -> Taken:
    name = None if conversation is None else pack_name("conversation", conversation)
    num, pinned = insert(tx, lease.run_id, name, labels), None
    if name is not None:
        pinned = _conversations.admit(tx.db, name, abandon=abandon, now=tx.now)
        _conversations.set_latest(tx.db, name, num)
    _take(tx, lease, num, pinned)
    tx.rows.append(pack_record(num, first))
    memory = _conversations.recall(tx.db, lease.run_id, pinned)
    return Taken([first], "running", conversation, memory)


def claim(tx: Transaction, lease: Lease) -> Taken | None:
    """Returns None if the run is held."""
    run = find(tx, lease.run_id)
    if run.status == "abandoned":
        raise _abandoned(lease)
    if held(tx, run):
        return None
    _take(tx, lease, run.num, run.pinned)
    return Taken(
        records(tx, lease.run_id, run.num),
        # Read again: its holder may have written once more before it was found dead.
        find(tx, lease.run_id).status,
        run.conversation and unescape(run.conversation),
        _conversations.recall(tx.db, lease.run_id, run.pinned),
    )


def append(
    lease: Lease,
    new: Sequence[Record],
    status: str | None,
    memory: str | None,
    in_conversation: bool,
    tx: Transaction,
) -> None:
    if lease not in tx.fenced:
        _check_fence(tx, lease)
    if in_conversation and (status == "running" or memory is not None):
        if _conversations.superseded(tx.db, lease.num):
            raise refusal(
                "later turn",
                f"Run {lease.run_id!r} cannot go on: its conversation has a later turn. "
                "To run it apart from the conversation, resume a copy made with `store.copy`.",
            )
        if memory is not None:
            _conversations.remember(tx.db, lease.num, memory)
    if status is not None:
        if status not in SETTABLE:
            raise StoreError(f"A run's status must be one of {listing(SETTABLE)}, not {status!r}.")
        if not tx.db.write(
            "UPDATE graphai_runs SET status = ? WHERE num = ? AND status <> 'abandoned'",
            (status, lease.num),
        ):
            raise _abandoned(lease)
    tx.rows += [pack_record(lease.num, record) for record in new]


def _check_fence(tx: Transaction, lease: Lease) -> None:
    """The update also locks the row, so the run cannot change hands before the commit."""
    if lease.holder != tx.db.holder():
        reason = "the store lost its connection. What was committed is safe: resume the run"
    elif lease not in tx.unreleased and tx.db.write(
        "UPDATE graphai_runs SET updated = ? WHERE num = ? AND fence = ?",
        (tx.now, lease.num, lease.fence),
    ):
        tx.fenced.add(lease)
        return
    elif tx.db.read("SELECT status FROM graphai_runs WHERE num = ?", (lease.num,)) == [
        ("abandoned",)
    ]:
        raise _abandoned(lease)
    else:
        reason = "it was released, or taken over by another process"
    raise StoreError(f"Run {lease.run_id!r} is no longer held here: {reason}.")


def _abandoned(lease: Lease) -> RefusedError:
    return refusal(
        "abandoned",
        f"Run {lease.run_id!r} was abandoned for a later turn of its conversation. "
        "To go on with it, resume a copy made with `store.copy`.",
    )


def release(tx: Transaction, lease: Lease) -> None:
    tx.db.write(
        "UPDATE graphai_runs SET holder = NULL, fence = NULL WHERE num = ? AND fence = ?",
        (lease.num, lease.fence),
    )
