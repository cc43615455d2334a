"""One streamed request to an OpenAI-compatible server."""

import json
import os
import re
import sys
from contextlib import suppress
from functools import cache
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

_TOO_LONG = re.compile(
    r"context.(size|length|window|limit)|prompt is too long|input (token count|length)",
    re.IGNORECASE,
)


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


def _key() -> str:
    return os.environ.get("OPENAI_API_KEY", "").strip()


def server_problem() -> str | None:
    if not _host():
        return "OPENAI_BASE_URL is not a URL. Set it to one such as http://127.0.0.1:8080/v1."
    if not (_key().isascii() and _key().isprintable()):
        return "OPENAI_API_KEY holds a character that no key has. Copy it again."
    if _key() or _host() in ("127.0.0.1", "::1", "localhost"):
        return None
    return (
        "This workflow asks a model, but OPENAI_API_KEY is not set. Set it, or point "
        "OPENAI_BASE_URL at a local server."
    )


def open_client() -> "AsyncOpenAI":
    with extra("workflow"):  # Only now, as it takes longer to import than a file takes to check.
        from openai import AsyncOpenAI, DefaultAsyncHttpxClient

    if problem := server_problem():
        raise ModelFailure(failed(problem, no_server=True))
    return AsyncOpenAI(
        api_key=_key() or "none",
        base_url=os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1",
        max_retries=0,
        timeout=None,
        http_client=DefaultAsyncHttpxClient(verify=_tls(DefaultAsyncHttpxClient)),
    )


@cache
def _tls(client: type) -> Any:
    """The default context of the SDK's HTTP library, which is httpx or httpx2 by its version.

    Loading the certificates is most of the work of a model node, and it blocks the event loop.
    """
    return sys.modules[client.__mro__[1].__module__].create_ssl_context()


def token_limit(count: int) -> dict[str, int]:
    # OpenAI's reasoning models refuse the old name, and many other servers ignore the new one.
    hosted = _host().endswith((".openai.com", ".azure.com"))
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
        except ModelFailure:
            raise
        except Exception as error:
            problem = _explained(error, request["model"])
            # Servers differ in the modes and schemas that they take. The prompt asks for JSON too.
            invalid = getattr(error, "status_code", None) in (400, 422)
            if invalid and not isinstance(problem, TooLong) and request.pop("response_format", 0):
                continue
            if not problem.outcome.retryable or (wait := next(waits, None)) is None:
                raise problem from error
            wait = max(wait, _retry_after(error))
        await visit.ctx.emit("model_retry", {"reason": str(problem), "wait": wait})
        await anyio.sleep(wait)


async def _stream(client: "AsyncOpenAI", request: dict[str, Any], visit: Visit) -> Message:
    text: list[str] = []
    thoughts: list[str] = []
    calls, finish, refused = _Calls(), "", False
    async with await client.chat.completions.create(**request, stream=True) as stream:
        async for chunk in stream:
            visit.heard()
            for choice in (chunk.choices or [])[:1]:
                finish = choice.finish_reason or finish
                if choice.delta is None:
                    continue
                refused = refused or bool(choice.delta.refusal)
                if isinstance(thought := getattr(choice.delta, "reasoning_content", None), str):
                    thoughts.append(thought)
                if piece := choice.delta.content or choice.delta.refusal:
                    text.append(piece)
                    await visit.ctx.token(piece)
                for part in choice.delta.tool_calls or ():
                    calls.add(part)
    content = "".join(text)
    if finish in ("", "error"):
        raise ConnectionError("the reply broke off before its end")
    if refused:
        raise ModelFailure(failed(f"The model refused: {content[:300]}"))
    if finish == "content_filter":
        raise ModelFailure(failed("The server's content filter stopped the reply."))
    limited = visit.stage.ask and visit.stage.ask.max_tokens
    if finish == "length" and not (calls.all or (limited and content.strip())):
        reason = "The model ran out of tokens before it had answered. Set a higher max_tokens."
        raise ModelFailure(failed(reason, "budget_exhausted"))
    message: Message = {"role": "assistant", "content": content}
    if thoughts and "tools" in request:  # DeepSeek must have them back.
        message["reasoning_content"] = "".join(thoughts)
    return message | {"tool_calls": calls.all} if calls.all else message


class _Calls:
    """Some servers give every tool call the index 0, or none, so a new id begins a call too."""

    def __init__(self) -> None:
        self.all: list[dict[str, Any]] = []
        self._latest: dict[int | None, dict[str, Any]] = {}

    def add(self, part: Any) -> None:
        call = self._latest.get(part.index)
        named = part.id and getattr(part.function, "name", None)
        if call is None or (named and part.id != call["id"]):
            call = {"id": part.id or f"call_{len(self.all)}", "type": "function"}
            call["function"] = {"name": "", "arguments": ""}
            self._latest[part.index] = call
            self.all.append(call)
        for key in call["function"]:
            call["function"][key] += getattr(part.function, key, None) or ""
        if signature := getattr(part, "extra_content", None):  # Gemini must have it back.
            call["extra_content"] = signature


def _explained(error: Exception, model: str) -> ModelFailure:
    status, body = getattr(error, "status_code", None), getattr(error, "body", None)
    code = getattr(error, "code", None)
    said = body.get("message") if isinstance(body, dict) else body
    # The SDK says only "Connection error", and its cause says which.
    said = str(said or error.__cause__ or error) or str(error) or type(error).__name__
    if len(_key()) > 8:  # A shorter one is a placeholder, and may be a word of the message.
        said = said.replace(_key(), "[key]")
    said = " ".join(said.split())[:300].removesuffix(".")
    if code == "context_length_exceeded" or (status != 429 and _TOO_LONG.search(said)):
        return TooLong(failed(f"The prompt is too long for {model!r}: {said}.", "budget_exhausted"))
    if status is None and body:
        reason = f"The model server broke off its reply: {said}."
    elif status is None:
        reason = f"No reply from the model server at {_host()}: {said}. Check OPENAI_BASE_URL."
    else:
        fix = {401: " Check OPENAI_API_KEY.", 404: f" Does it have the model {model!r}?"}
        reason = f"The model server answered {status}: {said}.{fix.get(status, '')}"
    if code == "insufficient_quota":
        return ModelFailure(failed(reason, "budget_exhausted", no_server=True))
    if status is None or status in (408, 409, 429) or status >= 500:
        return ModelFailure(failed(reason, TRANSIENT, retryable=True, no_server=True))
    return ModelFailure(failed(reason, no_server=status in (401, 402, 403, 404)))


def _retry_after(error: Any) -> float:
    with suppress(AttributeError, KeyError, ValueError):
        return min(60, float(error.response.headers["retry-after"]))
    return 0
