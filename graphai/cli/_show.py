"""`runs` and `show`. They read the store, and never load a run's graph."""

import asyncio
from datetime import datetime
from typing import Any

from .._extras import extra
from .._viewer.history import Call, History
from .._viewer.values import as_text
from ..errors import suggestion
from ..store import RunInfo
from ._exits import BadInput
from ._lines import STYLES, lines
from ._questions import listed
from ._stores import Location
from ._streams import emit, emit_json, results, say
from ._text import counted, duration, labelled, one_line
from ._tree import Tree

with extra("cli"):
    from rich.text import Text

_ARMS = 50


def _emit_styled(rows: list[Text]) -> None:
    text = Text("\n").join(rows)
    # Rich refuses what the stream cannot encode.
    if not (results().isatty() and results().encoding.lower().startswith("utf")):
        return emit(text.plain)
    from rich.console import Console

    return Console(soft_wrap=True, highlight=False).print(text)


def _target(info: RunInfo) -> str:
    dry = " (dry run)" if "graphai.dry_run" in info.labels else ""
    return one_line(info.labels.get("graphai.name", "")) + dry


def _when(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def _about(info: RunInfo) -> dict[str, Any]:
    return {
        "run": info.id,
        "status": info.status,
        "target": info.labels.get("graphai.name"),
        "dry_run": "graphai.dry_run" in info.labels,
        "created": info.created.isoformat(),
        "updated": info.updated.isoformat(),
    }


def list_runs(location: Location, status: str | None, limit: int, json: bool) -> None:
    async def read() -> list[RunInfo]:
        async with location.open() as store:
            return await store.runs(status=status, limit=limit + 1)

    found = [] if location.absent else asyncio.run(read())
    found, more = found[:limit], found[limit:]
    if json:
        return emit_json([_about(info) for info in found])
    if not found:
        return say(f"No {status + ' ' if status else ''}runs in {location.shown}.")
    rows = [("RUN", "STATUS", "BEGAN", "ELAPSED", "TARGET")]
    for info in found:
        elapsed = duration((info.updated - info.created).total_seconds())
        rows.append((one_line(info.id), info.status, _when(info.created), elapsed, _target(info)))
    widths, table = [max(map(len, column)) for column in zip(*rows, strict=True)], []
    for row in rows:
        cells = [Text(cell.ljust(width)) for cell, width in zip(row, widths, strict=True)]
        cells[1].stylize(STYLES.get(row[1], ""))
        line = Text("  ", "dim" if row is rows[0] else "").join(cells)
        line.rstrip()
        table.append(line)
    _emit_styled(table)
    return say("There are older runs: raise --limit.") if more else None


def show(location: Location, name: str, wanted: str | None, json: bool) -> None:
    history = asyncio.run(location.history(name))
    calls = history.shown if wanted is None else _calls(history, wanted)
    if json:
        emit_json(_as_json(history, calls))
    elif wanted is not None:
        emit("\n\n".join(_details(history, call) for call in calls))
    else:
        _overview(location, history)


def _calls(history: History, wanted: str) -> list[Call]:
    if found := [call for call in history.calls if wanted in (call.id, call.node)]:
        return found
    hint = suggestion(wanted, {call.node for call in history.shown})
    raise BadInput(f"Run {history.info.id!r} has no recorded call of {wanted!r}.{hint}")


def _overview(location: Location, history: History) -> None:
    info, tree = history.info, Tree(history.is_workflow)
    tree.recall(history)
    tree.expect(history)
    title = one_line(f"Run {info.id}") + (f" of {_target(info)}" if _target(info) else "")
    heading = Text.assemble(f"{title}: ", (info.status, STYLES.get(info.status, "")))
    took = duration(history.ended - history.started)
    facts = Text(f"Began {_when(info.created)}, {counted(len(history.shown), 'call')} in {took}")
    _emit_styled([heading, facts, *lines(tree, most=_ARMS)])
    if history.error:
        emit(labelled("error", history.error))
    for asked in history.waiting:
        emit(listed(asked))
    if info.status not in ("finished", "running", "abandoned") and "graphai.kind" in info.labels:
        emit(f"Go on with: {location.command('resume', info.id)}")


def _details(history: History, call: Call) -> str:
    state = "failed" if call.failed else "finished"
    later = ", before a resume went over it again" if call.superseded else ""
    rows = [f"== {one_line(call.id)} {state} in {duration(call.ended - call.started)}{later}"]
    rows += [labelled(f"attempt {n}", error) for n, (_, error) in enumerate(call.attempts, 1)]
    rows += [labelled("error", call.error)] if call.error else []
    rows += [labelled(key, as_text(v)) for key, v in history.notable(call.output).items()]
    rows += [labelled(f"changed {k}", as_text(v)) for k, v in history.notable(call.changed).items()]
    return "\n".join(rows)


def _as_json(history: History, calls: list[Call]) -> dict[str, Any]:
    return _about(history.info) | {
        "input": history.given,
        "error": history.error,
        "questions": [vars(asked) for asked in history.questions.values()],
        "calls": [
            {
                "id": call.id,
                "node": call.node,
                "status": "failed" if call.failed else "finished",
                "started": call.started,
                "ended": call.ended,
                "attempts": [{"ended": time, "error": error} for time, error in call.attempts],
                "error": call.error,
                "output": history.visible(call.output),
                "changed": history.visible(call.changed),
                "superseded": call.superseded,
            }
            for call in calls
        ],
    }
