"""A run as server-sent events, from Starlette or FastAPI."""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import fields
from math import inf
from typing import Any

import anyio

from ._driver.stream import Stream
from ._extras import extra
from ._log import log
from .callback import server_sent
from .errors import GraphError
from .events import Asked, Custom, Event, RunFailed, RunFinished, RunPaused, Token

with extra("asgi"):
    from starlette.background import BackgroundTask
    from starlette.responses import Response
    from starlette.types import Receive, Scope, Send

__all__ = ["EventStreamResponse", "Render", "detailed", "public"]

Render = Callable[[Event], Mapping[str, Any] | None]
"""The JSON object that a client gets for an event, or None to keep the event from it."""

_UNBUFFERED = {"cache-control": "no-store, no-transform", "x-accel-buffering": "no"}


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
    """Runs `stream`, and sends what `render` makes of each event. A disconnect cancels the run.

    The status goes out before the run has ended, so a failure is logged and is the last event.
    A comment is sent after `keep_alive` silent seconds, so that proxies keep the connection.
    """

    media_type = "text/event-stream"

    def __init__(
        self,
        stream: Stream,
        *,
        render: Render = public,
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
        self._stream, self._render, self._keep_alive = stream, render, keep_alive or inf
        self.status_code, self.background = status_code, background
        self.init_headers(headers)
        for name, value in _UNBUFFERED.items():
            self.headers.setdefault(name, value)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def tell(kind: str, **message: Any) -> None:
            try:
                await send({"type": f"http.response.{kind}", **message})
            except OSError as error:
                raise _Gone from error

        async def hear_disconnect() -> None:
            # A failed write would tell too, but a silent run would go on until its next one.
            while (await receive())["type"] != "http.disconnect":
                pass
            group.cancel_scope.cancel()

        async with anyio.create_task_group() as group:
            group.start_soon(hear_disconnect)
            with suppress(_Gone):
                await tell("start", status=self.status_code, headers=self.raw_headers)
                ending = await self._relay(lambda body: tell("body", body=body, more_body=True))
                await tell("body", body=ending, more_body=False)
            group.cancel_scope.cancel()
        if self.background is not None:
            await self.background()

    async def _relay(self, write: Callable[[bytes], Awaitable[None]]) -> bytes:
        """Writes all but the ending, which it returns once the run has stopped."""
        messages = _Messages(self._render)
        try:
            async with self._stream as run:
                events, due = aiter(run), anyio.current_time() + self._keep_alive
                while True:
                    body = b": keep-alive\n\n"
                    with anyio.CancelScope(deadline=due):
                        if (event := await anext(events, None)) is None:
                            break
                        body = messages.take(event)
                    if body:
                        await write(body)
                        due = anyio.current_time() + self._keep_alive
            return messages.ending()
        except _Gone:
            raise
        except Exception as error:
            return messages.failure(error)


class _Gone(Exception):
    """The client has left. Unlike the server's `OSError`, it cannot be a node's failure."""


class _Messages:
    """Turns one run's events into bytes."""

    def __init__(self, render: Render) -> None:
        self._render = render
        self._run_id = ""
        self._asked: set[str] = set()
        self._last: Event | None = None

    def take(self, event: Event) -> bytes:
        self._run_id = event.run_id
        if isinstance(event, RunFinished | RunFailed | RunPaused):
            self._last = event
            return b""
        if isinstance(event, Asked):
            self._asked.add(event.id)
        return self._encode(event)

    def ending(self) -> bytes:
        last, unheard = self._last, []
        if isinstance(last, RunPaused):  # A question from before a resume may still be open.
            unheard = [
                Asked(self._run_id, each.node, "", each.id, each.question)
                for each in last.questions
                if each.id not in self._asked
            ]
        return b"".join(self._encode(event) for event in [*unheard, last] if event is not None)

    def failure(self, error: Exception) -> bytes:
        log("error", "streamed run failed", error, run_id=self._run_id)
        try:
            return self._encode(RunFailed(self._run_id, "", "", error))
        except Exception:  # A broken `render` must not leave the client without an ending.
            return server_sent({"type": "error"})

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
