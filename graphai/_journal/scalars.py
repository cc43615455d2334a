"""Values that JSON lacks and that hold no others: each type's tag, and its way there and back."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo


def _moment(value: datetime | time) -> list[Any]:
    return [value.isoformat(), getattr(value.tzinfo, "key", None), value.fold]


def _from_moment(kind: Any) -> Callable[[list[Any]], Any]:
    def build(parts: list[Any]) -> Any:
        text, zone, fold = parts
        value = kind.fromisoformat(text).replace(fold=fold)
        return value if zone is None else value.replace(tzinfo=ZoneInfo(zone))

    return build


_TABLE: list[tuple[type, str, Callable[[Any], Any], Callable[[Any], Any]]] = [
    (int, "int", hex, lambda text: int(text, 16)),  # Python refuses to print a very long decimal.
    (bytes, "bytes", lambda value: b64encode(value).decode(), b64decode),
    (complex, "complex", repr, complex),
    (Decimal, "decimal", str, Decimal),
    (UUID, "uuid", str, UUID),
    (type(Path()), "path", str, Path),
    (PurePosixPath, "posixpath", str, PurePosixPath),
    (PureWindowsPath, "windowspath", str, PureWindowsPath),
    (datetime, "datetime", _moment, _from_moment(datetime)),
    (time, "time", _moment, _from_moment(time)),
    (date, "date", date.isoformat, date.fromisoformat),
    (
        timedelta,
        "timedelta",
        lambda v: [v.days, v.seconds, v.microseconds],
        lambda v: timedelta(*v),
    ),
]

WRITERS = {kind: (tag, write) for kind, tag, write, _ in _TABLE}
READERS = {tag: read for _, tag, _, read in _TABLE}
