"""Keeps a run's log lines as harmless to a terminal as the rest of its output."""

from collections.abc import Mapping
from typing import Any

import structlog

from .._log import _LEVELS, enabled
from ._streams import say
from ._text import one_line


def configure_logs() -> None:
    """A module that has configured structlog keeps its own way."""
    if not structlog.is_configured():
        least = 10 + 10 * [*map(enabled, _LEVELS)].index(True)
        structlog.configure(
            processors=[structlog.processors.format_exc_info, _write],
            wrapper_class=structlog.make_filtering_bound_logger(least),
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
