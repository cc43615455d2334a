"""The values that a store takes and gives, and how they are written in its rows."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple
from zlib import crc32

from ..errors import StoreError
from ._refusals import refusal

Row = tuple[Any, ...]

# PostgreSQL cannot index a value of more than about 2,700 bytes.
MAX_NAME_BYTES = 2000

_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff\\]")
_ESCAPED = re.compile(r"\\u([0-9a-f]{4})")


class Record(NamedTuple):
    """One entry of a run's journal. Step 0 starts the run, and `body` is JSON text."""

    step: int
    kind: str
    call_id: str
    node: str
    started: float
    ended: float
    body: str


@dataclass(frozen=True, slots=True)
class RunInfo:
    """A stored run. `updated` is the time of its last write, by the writer's clock.

    `status` is running, interrupted (held by nobody, though it or a background branch had not
    ended), paused, finished, failed, cancelled or abandoned.
    """

    id: str
    status: str
    conversation: str | None
    labels: dict[str, str]
    created: datetime
    updated: datetime


def escape(text: str) -> str:
    """Spells out NUL, which PostgreSQL refuses, and lone surrogates, which UTF-8 does."""
    if text.isprintable() and "\\" not in text:
        return text
    return _UNSTORABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def unescape(text: str) -> str:
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), text) if "\\" in text else text


def pack_name(what: str, name: object) -> str:
    if not isinstance(name, str) or not name:
        raise refusal("bad name", f"A {what} must be a string that is not empty, not {name!r}.")
    packed = escape(name)
    if len(packed.encode()) > MAX_NAME_BYTES:
        raise refusal(
            "bad name", f"The {what} {name[:40]!r}... is longer than {MAX_NAME_BYTES} bytes."
        )
    return packed


def pack_labels(labels: Mapping[str, str]) -> str:
    for key, value in labels.items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise StoreError(f"Labels map strings to strings, not {key!r} to {value!r}.")
    return json.dumps({escape(k): escape(v) for k, v in labels.items()}, ensure_ascii=False)


def checksum(text: str) -> int:
    """SQLite notices a broken page structure, but not changed bytes inside a value."""
    return crc32(text.encode())


def pack_record(run: int, record: Record) -> Row:
    step, kind, call_id, node, started, ended, body = record
    kind, call_id, node = escape(kind), escape(call_id), escape(node)
    check = checksum(f"{step} {kind} {call_id} {node} {body}")
    return run, step, kind, call_id, node, started, ended, check, body


def unpack_record(run_id: str, row: Row) -> Record:
    step, kind, call_id, node, started, ended, check, body = row
    if check != checksum(f"{step} {kind} {call_id} {node} {body}"):
        raise StoreError(
            f"Step {step} of run {run_id!r} is damaged: it is not what was written. "
            "Restore the store from a backup, or delete the run."
        )
    return Record(step, unescape(kind), unescape(call_id), unescape(node), started, ended, body)


def unpack_info(row: Row) -> RunInfo:
    run_id, status, conversation, labels, created, updated = row
    return RunInfo(
        unescape(run_id),
        status,
        conversation and unescape(conversation),
        {unescape(key): unescape(value) for key, value in json.loads(labels).items()},
        datetime.fromtimestamp(created, UTC),
        datetime.fromtimestamp(updated, UTC),
    )
