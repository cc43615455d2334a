"""Formats outcomes as a Markdown table, a line at a time."""

import os
import platform
import re
from pathlib import Path

from .measures import Outcome
from .rows import Row

Results = dict[str, dict[str, Outcome]]

SCALES = {"s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")], "B": [(1e6, "MB"), (1e3, "kB"), (1, "B")]}


def header(contenders: list[str]) -> str:
    titles = _cells("Row", *contenders, "Target", "Ratio", "Verdict")
    return titles + "\n" + _cells("---", *["---:"] * len(contenders), "---", "---", "---")


def line(row: Row, results: Results) -> str:
    shown = [_figure(outcome, row.unit) for outcome in results[row.name].values()]
    return _cells(row.name, *shown, str(row.target or ""), *_verdict(row, results))


def footer(results: Results, versions: list[str], rounds: int) -> str:
    problems = [
        f"- {name} on {row}, {outcome.mark}: {outcome.problem}"
        for row, outcomes in results.items()
        for name, outcome in outcomes.items()
        if outcome.problem
    ]
    paragraphs = [
        f"Best of up to {rounds} interleaved rounds. A dash: the contender cannot express the row.",
        "\n".join(problems),
        f"Versions: {', '.join(versions)}.",
        f"{platform.python_implementation()} {platform.python_version()} on {platform.system()} "
        f"{platform.machine()}, {_processor()}, {os.cpu_count()} cores.",
    ]
    return "\n" + "\n\n".join(filter(None, paragraphs))


def _cells(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _figure(outcome: Outcome, unit: str) -> str:
    if outcome.value is None:
        return outcome.mark
    scales = SCALES[unit]
    scale, name = next((pair for pair in scales if outcome.value >= pair[0]), scales[-1])
    scaled = outcome.value / scale
    return f"{scaled:.{2 if scaled < 10 else 1 if scaled < 100 else 0}f} {name}"


def _verdict(row: Row, results: Results) -> tuple[str, str]:
    ours = results[row.name].get("graphai")
    if row.target is None or ours is None:
        return "", ""
    if ours.value is None:
        return "", "**missed**"
    figures = {
        name: {who: outcome.value for who, outcome in outcomes.items() if outcome.value is not None}
        for name, outcomes in results.items()
    }
    if verdict := row.target.judge(row.name, figures):
        ratio, met = verdict
        return ratio, "met" if met else "**missed**"
    return "", "not compared"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return model[1] if model else platform.processor() or "unknown processor"
