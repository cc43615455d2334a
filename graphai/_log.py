"""Logging through structlog, which is imported only when there is a line to write."""

import os
import sys
from types import TracebackType
from typing import TYPE_CHECKING, Any

from .errors import check_option

if TYPE_CHECKING:
    from .events import Event

_LEVELS = ("debug", "info", "warning", "error", "critical")
_PLUMBING = ("graphai", "anyio", "trio", "outcome")


def _asked_for() -> str:
    level = os.environ.get("GRAPHAI_LOG_LEVEL", "").strip().lower()
    if level:
        check_option("GRAPHAI_LOG_LEVEL", level, _LEVELS)
    return level


def enabled(level: str) -> bool:
    return _LEVELS.index(level) >= _LEVELS.index(_asked_for() or "warning")


def logger(**fields: Any) -> Any:
    """A logger that follows the application's structlog configuration, if there is one."""
    import structlog

    if structlog.is_configured():
        return structlog.get_logger("graphai").bind(**fields)
    return structlog.wrap_logger(
        structlog.PrintLogger(sys.stderr),
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.dev.ConsoleRenderer(
                colors=False, exception_formatter=structlog.dev.plain_traceback
            ),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(
            10 + 10 * _LEVELS.index(_asked_for() or "warning")
        ),
    ).bind(**fields)


def log(level: str, message: str, error: BaseException | None = None, **fields: Any) -> None:
    if not enabled(level):
        return
    if error is not None:
        from traceback import format_exception

        # As text, because renderers that are given the exception print its frames' locals.
        fields["exception"] = "".join(format_exception(None, error, _from_user(error))).rstrip()
    getattr(logger(**fields), level)(message)


def _from_user(error: BaseException) -> TracebackType | None:
    """The traceback, less the frames that only lead up to the node."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__", "graphai").split(".")[0] in _PLUMBING:
        trace = trace.tb_next
    return trace


def debug_listener(event: "Event") -> None:
    from .events import NodeFinished, NodeStarted

    if isinstance(event, NodeStarted | NodeFinished):
        message = "node started" if isinstance(event, NodeStarted) else "node finished"
        log("debug", message, run_id=event.run_id, node=event.node, call_id=event.call_id)
