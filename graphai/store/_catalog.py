"""Listing, copying and deleting runs."""

import json
from collections.abc import Iterable

from ..errors import StoreError
from . import _conversations, _runs
from ._rows import Record, Row, RunInfo, pack_name, unescape, unpack_info
from ._transaction import Transaction

STATUSES = ("running", "paused", "finished", "failed", "cancelled", "interrupted", "abandoned")

_STORED_AS = {each: [each] for each in STATUSES} | {
    "interrupted": ["running", "finishing"],
    "finished": ["finished", "finishing"],
}

# Other writers get their turn between the commits of a large deletion.
_DELETES_PER_COMMIT = 200


def _among(column: str, numbers: Iterable[int]) -> str:
    return f"{column} IN ({','.join(str(int(number)) for number in numbers) or -1})"


def _unheld(tx: Transaction, where: str, values: list[object]) -> str:
    """A condition that holds for those runs among `where` that nobody holds."""
    holders = tx.db.read(f"SELECT DISTINCT holder FROM graphai_runs WHERE {where}", values)
    dead = _among("holder", (each for (each,) in holders if each and not tx.db.alive(each)))
    over = _among("fence", (lease.fence for lease in tx.unreleased))
    return f"(holder IS NULL OR {dead} OR {over})"


def select(
    tx: Transaction,
    *,
    run_id: str | None = None,
    status: str | None = None,
    conversation: str | None = None,
    prefix: str | None = None,
    limit: int | None = None,
) -> list[RunInfo]:
    filters: dict[str, object] = {}
    if run_id is not None:
        filters["id = ?"] = pack_name("run id", run_id)
    if conversation is not None:
        filters["conversation = ?"] = pack_name("conversation", conversation)
    if prefix not in (None, ""):
        # SQLite then reads only its index of ids. A range would depend on PostgreSQL's collation.
        # The database measures the prefix, as one in SQL_ASCII counts bytes.
        starting = "graphai_runs, (SELECT ? AS p) AS given WHERE substr(id, 1, length(p)) = p"
        filters[f"num IN (SELECT num FROM {starting})"] = pack_name("prefix", prefix)
    where = " AND ".join(filters) or "1 = 1"
    values = list(filters.values())
    going = "status IN ('running', 'finishing')"
    shown = (
        f"CASE WHEN {going} AND {_unheld(tx, f'{going} AND {where}', values)} THEN 'interrupted' "
        "WHEN status = 'finishing' THEN 'finished' ELSE status END"
    )
    searches = [where]
    if status is not None:
        values.append(status)
        if not filters:  # Or SQLite may prefer its index to a narrower one. `IN` would need a sort.
            searches = [f"status = '{each}'" for each in _STORED_AS[status]]
        searches = [f"{each} AND {shown} = ?" for each in searches]
    rows: list[Row] = []
    for search in searches:
        rows += tx.db.read(
            f"SELECT num, id, {shown}, conversation, labels, created, updated FROM graphai_runs "
            f"WHERE {search} ORDER BY num DESC LIMIT ?",
            [*values, 2**62 if limit is None else min(limit, 2**62)],
        )
    return [unpack_info(row[1:]) for row in sorted(rows, reverse=True)[:limit]]


def one(tx: Transaction, run_id: str) -> RunInfo:
    _runs.find(tx, run_id)
    return select(tx, run_id=run_id)[0]


def history(tx: Transaction, run_id: str) -> list[Record]:
    return _runs.records(tx, run_id, _runs.find(tx, run_id).num)


def copy(tx: Transaction, run_id: str, new_id: str, step: int | None) -> RunInfo:
    source = _runs.find(tx, run_id)
    [(last,)] = tx.db.read("SELECT MAX(step) FROM graphai_records WHERE run = ?", (source.num,))
    if step is not None and (type(step) is not int or not 0 <= step <= last):
        raise StoreError(f"Run {run_id!r} has steps 0 to {last}, and no step {step!r}.")
    num = _runs.insert(tx, new_id, None, source.labels)
    tx.db.write("UPDATE graphai_runs SET pinned = ? WHERE num = ?", (source.pinned, num))
    tx.db.write(
        "INSERT INTO graphai_records SELECT ?, step, kind, call_id, node, started, ended, "
        "checksum, body FROM graphai_records WHERE run = ? AND step <= ? ORDER BY step",
        (num, source.num, last if step is None else _whole(tx, source.num, step)),
    )
    return one(tx, new_id)


def _whole(tx: Transaction, num: int, step: int) -> int:
    """The step to end a copy at, so that it has a `state` record only with all of its calls."""
    [(kind, node, body)] = tx.db.read(
        "SELECT kind, node, body FROM graphai_records WHERE run = ? AND step = ?", (num, step)
    )
    if kind == "state" and node:
        return step - 1
    if kind in ("call", "failure") and '"saves"' in body:
        return step + int(json.loads(body).get("saves", (0, 0))[1])
    return step


def delete(tx: Transaction, run_id: str) -> int | None:
    """Returns None if the run is held."""
    run = _runs.find(tx, run_id)
    if _runs.held(tx, run):
        return None
    tx.db.write("DELETE FROM graphai_runs WHERE num = ?", (run.num,))
    tx.db.write("DELETE FROM graphai_records WHERE run = ?", (run.num,))
    if run.conversation is not None:
        _conversations.leave(tx.db, run.conversation)
    _conversations.forget(tx.db, run.pinned)
    return 1


def delete_before(tx: Transaction, cutoff: float, after: int) -> tuple[int, int | None]:
    """Deletes some old runs numbered above `after`. Returns how many, and where to go on."""
    old = tx.db.read(
        "SELECT num, id FROM graphai_runs WHERE num > ? AND updated < ? ORDER BY num LIMIT ?",
        (after, cutoff, _DELETES_PER_COMMIT),
    )
    count = sum(delete(tx, unescape(run_id)) or 0 for _, run_id in old)
    return count, old[-1][0] if old else None
