"""Turns and memory. Whatever writes here runs with exclusive access."""

from ..errors import StoreError
from ._database import Database
from ._refusals import refusal
from ._rows import checksum, unescape


def admit(db: Database, name: str, *, abandon: bool, now: float) -> int | None:
    """Makes way for a new turn, and returns the memory for it to pin."""
    found = db.read(
        "SELECT memory, num, id, status FROM graphai_conversations "
        "LEFT JOIN graphai_runs ON num = latest WHERE name = ?",
        (name,),
    )
    if not found:
        return None
    [(memory, num, run_id, status)] = found
    if status in ("running", "paused"):
        if not abandon:
            state = "paused" if status == "paused" else "running, or was interrupted"
            raise refusal(
                "open turn",
                f"Conversation {unescape(name)!r} has an open turn: run {unescape(run_id)!r} is "
                f"{state}. Let it end, resume it, or pass abandon=True.",
            )
        # A paused turn stays held for its background branches, which have yet to be recorded.
        if status == "running":
            db.write("UPDATE graphai_runs SET holder = NULL, fence = NULL WHERE num = ?", (num,))
        db.write(
            "UPDATE graphai_runs SET status = 'abandoned', updated = ? WHERE num = ?", (now, num)
        )
    return None if memory is None else int(memory)


def set_latest(db: Database, name: str, num: int) -> None:
    db.write(
        "INSERT INTO graphai_conversations (name, latest) VALUES (?, ?) "
        "ON CONFLICT (name) DO UPDATE SET latest = excluded.latest",
        (name, num),
    )


def superseded(db: Database, num: int) -> bool:
    """Stays true when the later turn is deleted, since the memory may have moved on with it."""
    return bool(
        db.read(
            "SELECT 1 FROM graphai_runs JOIN graphai_conversations ON name = conversation "
            "WHERE num = ? AND latest <> num",
            (num,),
        )
    )


def recall(db: Database, run_id: str, newest: int | None) -> list[str]:
    """The bodies of a chain, oldest first."""
    if newest is None:
        return []
    rows = db.read(
        "WITH RECURSIVE chain AS (SELECT * FROM graphai_memories WHERE num = ? UNION ALL "
        "SELECT older.* FROM graphai_memories AS older JOIN chain "
        "ON older.num = chain.parent AND older.num < chain.num) "
        "SELECT parent, checksum, body FROM chain ORDER BY num",
        (newest,),
    )
    if not rows or rows[0][0] is not None or any(c != checksum(str(b)) for _, c, b in rows):
        raise StoreError(
            f"The conversation memory of run {run_id!r} is damaged: it is not what was written. "
            "Restore the store from a backup, or delete the conversation's runs."
        )
    return [body for _, _, body in rows]


def remember(db: Database, num: int, body: str) -> None:
    """Puts `body` on top of the run's pinned chain, as its conversation's memory."""
    [(name, pinned, replaced)] = db.read(
        "SELECT name, pinned, memory FROM graphai_runs "
        "JOIN graphai_conversations ON name = conversation WHERE num = ?",
        (num,),
    )
    [(new,)] = db.read("SELECT COALESCE(MAX(num), 0) + 1 FROM graphai_memories")
    db.write(
        "INSERT INTO graphai_memories VALUES (?, ?, ?, ?)", (new, pinned, checksum(body), body)
    )
    db.write("UPDATE graphai_conversations SET memory = ? WHERE name = ?", (new, name))
    if replaced != pinned:
        forget(db, replaced)


def leave(db: Database, name: str) -> None:
    """Ends a conversation if its last run is gone."""
    if not db.read("SELECT 1 FROM graphai_runs WHERE conversation = ? LIMIT 1", (name,)):
        for (memory,) in db.read(
            "SELECT memory FROM graphai_conversations WHERE name = ?", (name,)
        ):
            db.write("DELETE FROM graphai_conversations WHERE name = ?", (name,))
            forget(db, memory)


def forget(db: Database, num: int | None) -> None:
    """Deletes a chain from its newest body back to the first that something still refers to."""
    while num is not None:
        unused = db.read(
            "SELECT parent FROM graphai_memories AS this WHERE num = ? "
            "AND NOT EXISTS (SELECT 1 FROM graphai_memories WHERE parent = this.num) "
            "AND NOT EXISTS (SELECT 1 FROM graphai_runs WHERE pinned = this.num) "
            "AND NOT EXISTS (SELECT 1 FROM graphai_conversations WHERE memory = this.num)",
            (num,),
        )
        if not unused:
            return
        db.write("DELETE FROM graphai_memories WHERE num = ?", (num,))
        [(num,)] = unused
