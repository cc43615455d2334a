"""A run as server-sent events, from Starlette or FastAPI."""

import re
from collections.abc import Callable, Mapping
from dataclasses import fields
from math import inf
from typing import Any, Literal

import anyio
from anyio.abc import TaskGroup

from ._driver.stream import Stream
from ._extras import extra
from ._log import log
from .callback import server_sent
from .errors import GraphError, check_option
from .events import Asked, Custom, Event, RunFailed, RunFinished, RunPaused, Token
from .store import RefusedError

with extra("asgi"):
    from starlette.background import BackgroundTask
    from starlette.exceptions import HTTPException
    from starlette.responses import Response
    from starlette.types import Receive, Scope, Send

__all__ = ["EventStreamResponse", "Render", "detailed", "public"]

Render = Callable[[Event], Mapping[str, Any] | None]
"""The JSON object that a client gets for an event, or None to keep the event from it."""

_UNBUFFERED = {"cache-control": "no-store, no-transform", "x-accel-buffering": "no"}
_ENDINGS = (RunFinished, RunFailed, RunPaused)
_STATUSES = {"bad name": 400, "unknown run": 404}  # The store's other refusals are conflicts.


def public(event: Event) -> dict[str, Any] | None:
    """Tokens, custom events, questions and a bare ending. No values, and no word of an error."""
    source = {"node": event.node, "call_id": event.call_id}
    match event:
        case Token():
            return {"type": "token", **source, "text": event.text}
        case Custom():
            return {"type": "custom", **source, "name": event.name, "data": event.data}
        case Asked():
            asked = {"run_id": event.run_id, "id": event.id, "question": event.question}
            return {"type": "question", "node": event.node, **asked}
        case RunFinished():
            return {"type": "end"}
        case RunFailed():
            return {"type": "error"}
        case RunPaused():
            return {"type": "paused"}
    return None


def detailed(event: Event) -> dict[str, Any]:
    """Every event with all its fields, values and error messages included. For trusted clients."""
    kind = re.sub(r"(?<=.)(?=[A-Z])", "_", type(event).__name__).lower()
    message: dict[str, Any] = {"type": (public(event) or {"type": kind})["type"]}
    for field in fields(event):
        value = getattr(event, field.name)
        if isinstance(value, Exception):
            value = {"type": type(value).__name__, "message": str(value)}
        message[field.name] = dict(value) if isinstance(value, Mapping) else value
    return message


class EventStreamResponse(Response):
    """Runs `stream`, and sends what `render` makes of each event.

    The status waits for the run to start, so a refused request raises an `HTTPException`. A later
    failure is logged and is the last event. When the client leaves, a run with a store goes on and
    any other is cancelled, unless `on_disconnect` says otherwise. A comment is sent after
    `keep_alive` silent seconds, so that proxies keep the connection.
    """

    media_type = "text/event-stream"

    def __init__(
        self,
        stream: Stream,
        *,
        render: Render = public,
        on_disconnect: Literal["cancel", "finish"] | None = None,
        keep_alive: float | None = 15,
        status_code: int = 200,
        headers: Mapping[str, str] | None = None,
        background: BackgroundTask | None = None,
    ) -> None:
        if not isinstance(stream, Stream):
            raise GraphError(
                f"EventStreamResponse takes graph.stream(input), not a {type(stream).__name__}."
            )
        if keep_alive is not None and not (isinstance(keep_alive, int | float) and keep_alive > 0):
            raise GraphError(
                f"keep_alive must be a number of seconds above 0, or None, not {keep_alive!r}."
            )
        on_disconnect = on_disconnect or ("finish" if stream.stored else "cancel")
        check_option("on_disconnect", on_disconnect, ("cancel", "finish"))
        self._outlives_client = on_disconnect == "finish"
        self._stream, self._render, self._keep_alive = stream, render, keep_alive or inf
        self.status_code, self.background = status_code, background
        self.init_headers(headers)
        for name, value in _UNBUFFERED.items():
            self.headers.setdefault(name, value)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = None
        async with anyio.create_task_group() as group:
            client = _Client(send, None if self._outlives_client else group.cancel_scope)
            refused = await self._serve(client, receive, group)
            group.cancel_scope.cancel()
        if refused is not None:  # Out here, since the group would wrap it.
            raise _for_http(refused)
        if self.background is not None:
            await self.background()

    async def _serve(
        self, client: "_Client", receive: Receive, group: TaskGroup
    ) -> Exception | None:
        """Returns the error, having sent nothing, if the run never started."""
        messages = _Messages(self._render)
        try:
            async with self._stream as run:
                feed = run.__aiter__()
                if events := await feed.batch():
                    messages.run_id = events[0].run_id
                    await client.send("start", status=self.status_code, headers=self.raw_headers)
                    # No sooner: Starlette's middleware takes a missing status for a crash.
                    group.start_soon(client.watch, receive)
                    group.start_soon(client.keep_alive, self._keep_alive)
                while events:
                    if not client.gone:
                        messages.add(events)
                    if body := messages.take():
                        await client.send("body", body=body, more_body=True)
                    events = await feed.batch()
            messages.end()
        except Exception as error:
            if not messages.run_id:
                return error
            messages.fail(error)
        # Only now, so that a client that has heard the ending finds the run let go.
        await client.send("body", body=messages.take(), more_body=False)
        return None


def _for_http(error: Exception) -> Exception:
    """A request's own fault gets a status. Messages stay in the log, as they may quote values."""
    if isinstance(error, RefusedError):
        status, detail = _STATUSES.get(error.reason, 409), str(error.reason)
    elif type(error) is GraphError:  # Its subclasses are the faults of a graph or a database.
        status, detail = 400, "bad request"
    else:
        return error
    log("warning", "request refused", status=status, reason=str(error))
    refused = HTTPException(status, detail)
    refused.__cause__ = error
    return refused


class _Client:
    """The other end of a response. Its leaving cancels `scope`, if there is one."""

    def __init__(self, send: Send, scope: anyio.CancelScope | None) -> None:
        self._send, self._scope = send, scope
        self._turn = anyio.Lock(fast_acquire=True)
        self._quiet_since = inf  # So it is during a write, and after the last.
        self.gone = False

    async def watch(self, receive: Receive) -> None:
        # Only some servers fail a write to a client that has left, and a silent run makes none.
        while (await receive())["type"] != "http.disconnect":
            pass
        self._leave()

    async def keep_alive(self, seconds: float) -> None:
        while not self.gone:
            if self._quiet_since + seconds <= (now := anyio.current_time()):
                await self.send("body", body=b": keep-alive\n\n", more_body=True)
            else:
                await anyio.sleep_until(min(self._quiet_since, now) + seconds)

    async def send(self, kind: str, **message: Any) -> None:
        self._quiet_since = inf
        async with self._turn:
            try:
                if not self.gone:
                    await self._send({"type": f"http.response.{kind}", **message})
            except OSError:
                self._leave()
        if message.get("more_body", True) and not self._turn.locked():
            self._quiet_since = anyio.current_time()

    def _leave(self) -> None:
        self.gone = True
        if self._scope is not None:
            self._scope.cancel()


class _Messages:
    """Turns one run's events into bytes."""

    def __init__(self, render: Render) -> None:
        self.run_id = ""
        self._render = render
        self._unsent = bytearray()
        self._asked: set[str] = set()
        self._last: Event | None = None

    def take(self) -> bytes:
        body = bytes(self._unsent)
        self._unsent.clear()
        return body

    def add(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, _ENDINGS):
                self._last = event
                continue
            if isinstance(event, Asked):
                self._asked.add(event.id)
            self._unsent += self._encode(event)

    def end(self) -> None:
        if isinstance(self._last, RunPaused):  # A question from before a resume may still be open.
            unheard = [each for each in self._last.questions if each.id not in self._asked]
            self.add(
                [Asked(self.run_id, each.node, "", each.id, each.question) for each in unheard]
            )
        if self._last is not None:
            self._unsent += self._encode(self._last)

    def fail(self, error: Exception) -> None:
        wanted = isinstance(error, RefusedError) and error.reason == "abandoned"
        log("info" if wanted else "error", "streamed run failed", error, run_id=self.run_id)
        try:
            self._unsent += self._encode(RunFailed(self.run_id, "", "", error))
        except Exception:  # A broken `render` must not leave the client without an ending.
            self._unsent += server_sent({"type": "error"})

    def _encode(self, event: Event) -> bytes:
        message = self._render(event)
        try:
            return b"" if message is None else server_sent(message)
        except (TypeError, ValueError) as error:
            source = f" of node {event.node!r}" if event.node else ""
            raise GraphError(
                f"A {type(event).__name__} event{source} holds something that is not JSON. Send "
                f"plain data, a dataclass or a pydantic model, or convert it with render=. {error}"
            ) from error
