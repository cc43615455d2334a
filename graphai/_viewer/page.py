"""Puts a run, its picture and the viewer's own script into one HTML file.

Run data reaches the page only as JSON, which the script puts into text nodes. The page's policy
allows that script and its style sheet, and no request of any kind.
"""

import json
from base64 import b64encode
from collections import defaultdict
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import Any

from ..errors import GraphError
from .critical import critical_path
from .drawing import Paths, picture
from .history import Call, History
from .timeline import Clock, lanes
from .unfinished import Due, unfinished
from .values import as_text

_LONGEST_VALUE = 100_000
_SCRIPTS = ("common.js", "details.js", "timeline.js", "graph.js", "main.js")


def page(history: History) -> str:
    due = [each for each in unfinished(history) if each.node]
    data, clock, rows = _summary(history), Clock(history), lanes(history, due)
    calls = [call for lane in rows for call in lane.calls]
    critical = set(critical_path(history))
    data |= {
        "span": clock.span,
        "busy": clock.busy,
        "folds": [fold._asdict() for fold in clock.folds],
        "lanes": [{"label": lane.label, "depth": lane.depth, "due": lane.due} for lane in rows],
        "calls": [
            _call(history, clock, call) | {"lane": number, "critical": call in critical}
            for number, lane in enumerate(rows)
            for call in lane.calls
        ],
    }
    try:
        svg, paths, names = picture(history)
    except GraphError as error:
        svg, paths, names = "", None, list(history.links.out)
        data["noPicture"] = str(error)
    data["nodes"] = _nodes(history, calls, due, paths, names)
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    return Template(_asset("page.html")).substitute(
        policy=f"default-src 'none'; style-src {_hashed(style)}; script-src {_hashed(script)}",
        style=style,
        script=script,
        picture=svg,
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _summary(history: History) -> dict[str, Any]:
    info, labels = history.info, history.info.labels
    return {
        "id": info.id,
        "status": info.status,
        "target": labels.get("graphai.name", ""),
        "model": labels.get("graphai.model", ""),
        "dryRun": "graphai.dry_run" in labels,
        "started": history.started,
        "elapsed": history.ended - history.started,
        "error": history.error,
        "input": _pairs(history.given),
        "questions": [
            {
                "node": each.node,
                "question": as_text(each.question),
                "answer": as_text(each.answer) if each.answered else None,
            }
            for each in history.questions.values()
        ],
    }


def _call(history: History, clock: Clock, call: Call) -> dict[str, Any]:
    rare = {
        "error": call.error,
        "output": _pairs(history.notable(call.output)),
        "changed": _pairs(history.notable(call.changed)),
        "attempts": [[clock.position(time), error] for time, error in call.attempts],
        "superseded": call.superseded,
    }
    return {
        "id": call.id,
        "node": "condition" if call.place.step < 0 else call.node,
        "start": clock.position(call.started),
        "end": clock.position(call.ended),
        "state": "failed" if call.failed else "retried" if call.attempts else "succeeded",
    } | {key: value for key, value in rare.items() if value}


def _pairs(values: dict[str, Any]) -> list[tuple[str, str]]:
    return [(key, _bounded(as_text(value))) for key, value in values.items()]


def _bounded(text: str) -> str:
    over = len(text) - _LONGEST_VALUE
    if over <= 0:
        return text
    return f"{text[:_LONGEST_VALUE]}\n… {over:,} more characters, which `graphai show` prints."


def _nodes(
    history: History, calls: list[Call], due: list[Due], paths: Paths | None, names: list[str]
) -> list[dict[str, Any]]:
    """Each shape's calls and outcome. A subgraph has those of all the nodes inside it."""

    def shapes(each: Call | Due) -> Paths:
        path = (*each.place.within, each.node) if each.place.step >= 0 else ()
        return [path[0 if paths else depth : depth + 1] for depth in range(len(path))]

    numbers: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for number, call in enumerate(calls):
        for path in shapes(call):
            numbers[path].append(number)
    reached = {path for each in due for path in shapes(each)}
    waiting, nodes = {each.node for each in history.waiting}, []
    for path in paths or [(name,) for name in names]:
        name, own = path[-1], [calls[number] for number in numbers[path]]
        state = "waiting" if name in waiting else _outcome(own, path in reached)
        if name == history.failed_at and state == "idle":
            state = "failed"
        hidden = history.hides(name) and not own
        nodes.append(
            {"name": " / ".join(path), "state": state, "calls": numbers[path], "hidden": hidden}
        )
    return nodes


def _outcome(calls: list[Call], due: bool) -> str:
    failed = [call.failed for call in calls if not call.superseded]
    if any(failed):
        return "failed" if all(failed) and not due else "mixed"
    if due or not failed:
        return "unfinished" if due else "idle"
    return "retried" if any(call.attempts or call.failed for call in calls) else "succeeded"


def _asset(name: str) -> str:
    return (files("graphai._viewer") / "assets" / name).read_text(encoding="utf-8")


def _hashed(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
