"""Keeps a run's log lines as harmless to a terminal as the rest of its output."""

import os
from collections.abc import Mapping
from typing import Any

import structlog

from ._exits import say
from ._text import one_line

_LEVELS = ("debug", "info", "warning", "error", "critical")


def configure_logs() -> None:
    """A module that has configured structlog keeps its own way."""
    if not structlog.is_configured():
        level = os.environ.get("GRAPHAI_LOG_LEVEL", "").strip().lower()
        least = _LEVELS.index(level if level in _LEVELS else "warning")
        structlog.configure(
            processors=[structlog.processors.format_exc_info, _write],
            wrapper_class=structlog.make_filtering_bound_logger(10 + 10 * least),
        )


def _write(logger: Any, level: str, entry: Mapping[str, Any]) -> str:
    # The tree and the last lines report a failed branch.
    if entry.get("event") != "branch failed":
        left_out = ("event", "exception", "run_id", "call_id")
        fields = "".join(f" {key}={value!r}" for key, value in entry.items() if key not in left_out)
        say(f"{level}: {one_line(str(entry.get('event')) + fields, 2000)}")
        if "exception" in entry:
            say(str(entry["exception"]))
    raise structlog.DropEvent
