"""The questions that a run waits on, read from its records without its graph."""

import json
from datetime import timedelta
from typing import Any

from .._records import Question
from . import _runs
from ._transaction import Transaction


def waiting(tx: Transaction, run_id: str) -> list[Question]:
    run = _runs.find(tx, run_id)
    if run.status == "abandoned":
        return []
    asked, open_ids, answered = {}, [], set()
    for record in _runs.records(tx, run_id, run.num, ("question", "answer", "paused", "finished")):
        if record.kind == "question":
            asked[record.call_id] = record
            open_ids.append(record.call_id)
        elif record.kind == "answer":
            answered.add(record.call_id)
        else:  # An ending leaves out the questions of cancelled arms, and those asked no longer.
            open_ids = json.loads(record.body).get("questions", [])
    records = [asked[each] for each in open_ids if each not in answered]
    return [Question(r.call_id, r.node, _plain(json.loads(r.body), [])) for r in records]


def _plain(data: Any, built: list[Any]) -> Any:
    """A value of docs/journal-format.md as JSON data. `built` is what `again` counts."""
    if type(data) is list:
        return _filled([], data, built)
    if type(data) is not dict:
        return data
    inner: Any = data.get("v")
    match data.get("$"):
        case None | "dict":
            return _filled({}, data, built)
        case "object":
            fields = _filled({}, inner, built)
            for mark in " private", " unset":
                fields.pop(mark, None)
            fields.update(fields.pop(" extra", {}))
            return fields
        case "set":
            return _filled([], inner, built)
        case "tuple" | "frozenset" | "row":
            return [_plain(each, built) for each in inner]
        case "again":
            return built[inner]
        case "int":
            return int(inner, 16)
        case "datetime" | "time":
            return inner[0]
        case "timedelta":
            return timedelta(*inner).total_seconds()
    return _plain(inner, built)


def _filled(empty: Any, data: Any, built: list[Any]) -> Any:
    built.append(empty)
    if type(data) is list:
        empty += [_plain(each, built) for each in data]
    else:
        for key, each in data["v"] if "$" in data else data.items():
            name = key if type(key) is str else str(_plain(key, built))
            empty[name] = _plain(each, built)
    return empty
