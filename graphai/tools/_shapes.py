"""Tool calls and their answers as each API shapes them, read from SDK objects or plain dicts."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypedDict

from pydantic_core import to_json

from ..errors import GraphError

Api = Literal["completions", "responses", "anthropic"]


class Call(TypedDict):
    """Plain data, as it travels in a `Send` and a store may keep it."""

    api: Api
    id: str
    name: str
    arguments: str
    """JSON text, not yet checked."""
    cut: bool
    """Whether the reply broke off during this call, or its provider says not to act on it."""


class Answer(NamedTuple):
    call: Call
    text: str
    failed: bool


# Why a model stopped, where its last call may be incomplete, and where no call may run.
_CUT = ("length", "max_tokens", "model_context_window_exceeded")
_VOID = ("content_filter", "refusal", "schema_enforcement_failed")


def calls_in(reply: Any) -> list[Call]:
    if choices := _get(reply, "choices"):
        return calls_in(choices[0])
    if _get(reply, "message") is not None:
        return _chat_calls(_get(reply, "message"), _get(reply, "finish_reason", ""))
    if isinstance(output := _get(reply, "output"), list):
        return _response_calls(output, _get(_get(reply, "incomplete_details"), "reason"))
    if _get(reply, "role") == "assistant":
        return _chat_calls(reply, "") or _anthropic_calls(reply)
    raise GraphError(
        f"sends() takes a model's whole reply or its assistant message, but this "
        f"{type(reply).__name__} has no 'choices' with a message, 'output' or assistant 'role'. "
        "Await the request first, and gather a stream into its final reply."
    )


def _chat_calls(message: Any, reason: str | None) -> list[Call]:
    calls = []
    for each in _get(message, "tool_calls") or ():
        function = _get(each, "function") or _get(each, "custom")
        name, arguments = _get(function, "name"), _get(function, "arguments")
        calls.append(_call("completions", _get(each, "id"), name, arguments, reason in _VOID))
    # A stream that broke off has no reason. Half of the arguments would not parse, but none would.
    if calls and (reason in _CUT or (reason is None and not calls[-1]["arguments"])):
        calls[-1]["cut"] = True
    return calls


def _response_calls(output: list[Any], reason: str | None) -> list[Call]:
    return [
        _call(
            "responses",
            _get(each, "call_id"),
            _get(each, "name"),
            _get(each, "arguments"),
            reason in _VOID or _get(each, "status") in ("incomplete", "in_progress"),
        )
        for each in output
        if _get(each, "type") == "function_call"
    ]


def _anthropic_calls(message: Any) -> list[Call]:
    blocks, reason = _get(message, "content"), _get(message, "stop_reason", "")
    if not isinstance(blocks, list | tuple):
        return []
    # The SDK closes half-written JSON, so only the reason, or a broken stream's lack of one, tells.
    return [
        _call(
            "anthropic",
            _get(each, "id"),
            _get(each, "name"),
            _get(each, "input"),
            reason in _VOID or (reason in (*_CUT, None) and each is blocks[-1]),
        )
        for each in blocks
        if _get(each, "type") == "tool_use"
    ]


def _call(api: Api, id: Any, name: Any, arguments: Any, cut: bool) -> Call:
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else to_json(arguments).decode()
    return Call(api=api, id=id or "", name=str(name or ""), arguments=arguments, cut=cut)


def _get(source: Any, key: str, absent: Any = None) -> Any:
    return source.get(key, absent) if isinstance(source, Mapping) else getattr(source, key, absent)


def messages_for(answers: Iterable[Answer]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    blocks = []
    for call, text, failed in answers:
        if call["api"] == "completions":
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
        elif call["api"] == "responses":
            messages.append({"type": "function_call_output", "call_id": call["id"], "output": text})
        else:
            block = {"type": "tool_result", "tool_use_id": call["id"], "content": text}
            blocks.append({**block, "is_error": failed})
    if blocks:  # Anthropic wants all of a round's results in one message.
        messages.append({"role": "user", "content": blocks})
    return messages
