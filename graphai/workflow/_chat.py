"""One streamed request to an OpenAI-compatible server."""

import json
import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import anyio

from .._extras import extra
from ._outcome import TRANSIENT, Outcome, failed
from ._visit import Visit

if TYPE_CHECKING:
    from openai import AsyncOpenAI

WAITS: tuple[float, ...] = (1, 2, 4)
"""Between the tries of one request. A node's own retries come on top."""

Message = dict[str, Any]

_TOO_LONG = re.compile(r"context.(size|length|window)|prompt is too long", re.IGNORECASE)


class ModelFailure(Exception):
    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.reason)
        self.outcome = outcome


class TooLong(ModelFailure):
    """The request does not fit the model's context window."""


def _host() -> str:
    with suppress(ValueError):
        return urlsplit(os.environ.get("OPENAI_BASE_URL") or "//api.openai.com").hostname or ""
    return ""


def server_problem() -> str | None:
    if not _host():
        return "OPENAI_BASE_URL is not a URL. Set it to one such as http://127.0.0.1:8080/v1."
    if os.environ.get("OPENAI_API_KEY") or _host() in ("127.0.0.1", "::1", "localhost"):
        return None
    return (
        "This workflow asks a model, but OPENAI_API_KEY is not set. Set it, or point "
        "OPENAI_BASE_URL at a local server."
    )


def open_client() -> "AsyncOpenAI":
    with extra("workflow"):  # Only now, as it takes longer to import than a file takes to check.
        from openai import AsyncOpenAI

    if problem := server_problem():
        raise ModelFailure(failed(problem, no_server=True))
    return AsyncOpenAI(
        api_key=os.environ.get("OPENAI_API_KEY") or "none",
        base_url=os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1",
        max_retries=0,
        timeout=None,
    )


def token_limit(count: int) -> dict[str, int]:
    # OpenAI's reasoning models refuse the old name, and many other servers ignore the new one.
    hosted = _host().endswith((".openai.com", ".openai.azure.com"))
    return {"max_completion_tokens" if hosted else "max_tokens": count} if count else {}


async def complete(client: "AsyncOpenAI", request: dict[str, Any], visit: Visit) -> Message:
    """The assistant's message. A transient fault is tried again, even in mid-stream."""
    # A file name may hold lone surrogates, which no client can send.
    request = json.loads(json.dumps(request, ensure_ascii=False).encode(errors="replace"))
    waits = iter(WAITS)
    while True:
        visit.heard()
        try:
            return await _stream(client, request, visit)
        except Exception as error:
            problem = _explained(error, request["model"])
            if not problem.outcome.retryable or (wait := next(waits, None)) is None:
                raise problem from error
            wait = max(wait, _retry_after(error))
        await visit.ctx.emit("model_retry", {"reason": str(problem), "wait": wait})
        await anyio.sleep(wait)


async def _stream(client: "AsyncOpenAI", request: dict[str, Any], visit: Visit) -> Message:
    text: list[str] = []
    calls: dict[Any, dict[str, Any]] = {}
    finished = False
    async with await client.chat.completions.create(**request, stream=True) as stream:
        async for chunk in stream:
            visit.heard()
            for choice in (chunk.choices or [])[:1]:
                finished = finished or bool(choice.finish_reason)
                if choice.delta is None:
                    continue
                if piece := choice.delta.content or choice.delta.refusal:
                    text.append(piece)
                    await visit.ctx.token(piece)
                for part in choice.delta.tool_calls or ():
                    _add_part(calls, part)
    if not finished:
        raise ConnectionError("the reply broke off before its end")
    message: Message = {"role": "assistant", "content": "".join(text)}
    return message | {"tool_calls": list(calls.values())} if calls else message


def _add_part(calls: dict[Any, dict[str, Any]], part: Any) -> None:
    function = {"name": "", "arguments": ""}
    new = {"id": part.id or f"call_{len(calls)}", "type": "function", "function": function}
    call = calls.setdefault(part.id if part.index is None else part.index, new)
    for key in function:
        call["function"][key] += getattr(part.function, key, None) or ""


def _explained(error: Exception, model: str) -> ModelFailure:
    status, body = getattr(error, "status_code", None), getattr(error, "body", None)
    said = body.get("message") if isinstance(body, dict) else None
    said = " ".join(str(said or error or type(error).__name__).split())[:300].removesuffix(".")
    if _TOO_LONG.search(said):
        return TooLong(failed(f"The prompt is too long for {model!r}: {said}.", "budget_exhausted"))
    if status is None:
        reason = f"No reply from the model server at {_host()}: {said}. Check OPENAI_BASE_URL."
    else:
        fix = {401: " Check OPENAI_API_KEY.", 404: f" Does it have the model {model!r}?"}
        reason = f"The model server answered {status}: {said}.{fix.get(status, '')}"
    if getattr(error, "code", None) == "insufficient_quota":
        return ModelFailure(failed(reason, "budget_exhausted", no_server=True))
    if status is None or status in (408, 409, 429) or status >= 500:
        return ModelFailure(failed(reason, TRANSIENT, retryable=True, no_server=True))
    return ModelFailure(failed(reason, no_server=status in (401, 402, 403, 404)))


def _retry_after(error: Any) -> float:
    with suppress(AttributeError, KeyError, ValueError):
        return min(60, float(error.response.headers["retry-after"]))
    return 0
