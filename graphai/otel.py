"""OpenTelemetry spans: one for a run, and one for each call of a node.

A call's parent is the call that opened its arm, subgraph or branch, and otherwise the run. That
is read from its id, `PLACE` + `STEP:NODE`, where a place is empty or is one of:

    FORK + `INDEX/`        an arm, with FORK the prefix that a `Forked` event announced
    CALL + `#ATTEMPT/`     a subgraph
    CALL + `>POSITION/`    a branch

Ids are read from the right, since a node's name may hold any of these marks.
"""

import json
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from . import events
from ._extras import extra
from .graph import Graph

with extra("otel"):
    from opentelemetry import context, trace

__all__ = ["instrument"]

_DIGITS = "0123456789"

# In the context and not in a table of runs, because a background branch goes on after the run's
# last event. This way a trace lasts exactly as long as the tasks that need it.
_current: ContextVar["_Trace | None"] = ContextVar("graphai_trace", default=None)


def instrument(
    graph: Graph,
    name: str = "graph",
    *,
    tracer_provider: trace.TracerProvider | None = None,
    values: bool = False,
    exceptions: bool = False,
) -> Callable[[], object]:
    """Traces each later run of `graph` under a span called `name`. Returns a function that stops.

    A node's span is current while it runs. `values` adds what each node returned, and `exceptions`
    the messages and tracebacks of errors. If a graph is instrumented twice, the first one counts.
    """
    tracer = trace.get_tracer("graphai", tracer_provider=tracer_provider)
    settings = _Settings(tracer, name, values, exceptions)

    def listener(event: events.Event) -> None:
        known = _current.get()
        if known is not None and known.run_id == event.run_id:
            if known.settings is settings:
                known.hear(event)
        elif isinstance(event, events.RunStarted):
            _Trace(settings, event.run_id)

    return graph.listen(listener)


@dataclass(frozen=True)
class _Settings:
    tracer: trace.Tracer
    name: str
    values: bool
    exceptions: bool


class _Trace:
    """The spans of one run, by call id. The run's own has the empty id, as its events do."""

    def __init__(self, settings: _Settings, run_id: str) -> None:
        self.settings, self.run_id = settings, run_id
        self._open: dict[str, tuple[trace.Span, Any]] = {}
        self._started: dict[str, trace.SpanContext] = {}
        self._forks: dict[str, str] = {}  # From a fork's prefix to the call that opened it.
        self._entry = _current.set(self)
        self._start("", settings.name, None, {})

    def hear(self, event: events.Event) -> None:
        match event:
            case events.Token():  # First, because most events are tokens.
                pass
            case events.NodeStarted():
                self._start_call(event)
            case events.Forked():
                self._forks[event.prefix] = event.call_id
            case events.Retrying():
                attempt = {"graphai.attempt": event.attempt, "graphai.delay": event.delay}
                self._note(event.call_id, "retry", event.error, attempt)
            case events.BranchFailed():
                details = {"graphai.source": event.node, "graphai.node": event.error.node}
                self._note("", "branch failed", event.error.error, details)
            case events.NodeFinished() | events.RunFinished():
                self._end(event, "succeeded")
            case events.NodeFailed() | events.RunFailed():
                self._end(event, "failed")
            case events.NodeCancelled() | events.RunCancelled():
                self._end(event, "cancelled")
            case events.NodePaused() | events.RunPaused():
                self._end(event, "paused")

    def _start_call(self, event: events.Event) -> None:
        attributes: dict[str, Any] = {"graphai.node": event.node, "graphai.call_id": event.call_id}
        place = event.call_id.removesuffix(f":{event.node}").rstrip(_DIGITS)
        stem = place[:-1].rstrip(_DIGITS)
        if stem.endswith("."):
            caller = self._forks.get(stem, "")
            attributes["graphai.arm"] = int(place[len(stem) : -1])
        else:
            caller = stem[:-1]
        parent = trace.NonRecordingSpan(self._started.get(caller, self._started[""]))
        self._start(event.call_id, event.node, trace.set_span_in_context(parent), attributes)

    def _start(
        self, call_id: str, name: str, parent: context.Context | None, attributes: dict[str, Any]
    ) -> None:
        attributes["graphai.run_id"] = self.run_id
        span = self.settings.tracer.start_span(name, parent, attributes=attributes)
        self._started[call_id] = span.get_span_context()
        self._open[call_id] = span, context.attach(trace.set_span_in_context(span))

    def _note(self, call_id: str, name: str, error: Exception, details: dict[str, Any]) -> None:
        if call_id in self._open:
            details["error.type"] = _type_of(error)
            if self.settings.exceptions:
                details["exception.message"] = str(error)
            self._open[call_id][0].add_event(name, details)

    def _end(self, event: events.Event, status: str) -> None:
        span, attachment = self._open.pop(event.call_id)
        context.detach(attachment)
        if not event.call_id:
            _current.reset(self._entry)
        try:
            span.set_attribute("graphai.status", status)
            if isinstance(event, events.NodeFailed | events.RunFailed):
                self._describe_failure(span, event.error)
            elif isinstance(event, events.NodeFinished) and self.settings.values:
                span.set_attribute("graphai.output", _as_json(dict(event.output)))
        finally:
            span.end()

    def _describe_failure(self, span: trace.Span, error: Exception) -> None:
        span.set_attribute("error.type", _type_of(error))
        span.set_status(trace.StatusCode.ERROR, str(error) if self.settings.exceptions else None)
        if self.settings.exceptions:
            span.record_exception(error)


def _type_of(error: Exception) -> str:
    kind = type(error)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def _as_json(output: dict[str, Any]) -> str:
    # Not pydantic's encoder, which would use up a generator that the next node is to read.
    try:
        return json.dumps(output, ensure_ascii=False, default=repr)
    except (TypeError, ValueError):  # A key that is no string, or a cycle.
        return repr(output)
