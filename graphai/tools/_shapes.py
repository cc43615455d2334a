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
    """Whether the model ran out of tokens while it wrote this call."""


class Answer(NamedTuple):
    call: Call
    text: str
    failed: bool


def calls_in(reply: Any) -> list[Call]:
    if choices := _get(reply, "choices"):
        return calls_in(choices[0])
    if _get(reply, "message") is not None:
        return _chat_calls(_get(reply, "message"), _get(reply, "finish_reason") == "length")
    if isinstance(output := _get(reply, "output"), list):
        return _response_calls(output)
    if _get(reply, "role") == "assistant":
        return _chat_calls(reply, False) or _anthropic_calls(reply)
    raise GraphError(
        f"sends() takes a model's whole reply or its assistant message, but this "
        f"{type(reply).__name__} has no 'choices' with a message, 'output' or assistant 'role'. "
        "Await the request first, and gather a stream into its final reply."
    )


def _chat_calls(message: Any, cut: bool) -> list[Call]:
    calls = []
    for each in _get(message, "tool_calls") or ():
        function = _get(each, "function") or _get(each, "custom")
        arguments = _get(function, "arguments")
        calls.append(_call("completions", _get(each, "id"), _get(function, "name"), arguments))
    if calls:
        calls[-1]["cut"] = cut
    return calls


def _response_calls(output: list[Any]) -> list[Call]:
    return [
        _call(
            "responses",
            _get(each, "call_id"),
            _get(each, "name"),
            _get(each, "arguments"),
            _get(each, "status") == "incomplete",
        )
        for each in output
        if _get(each, "type") == "function_call"
    ]


def _anthropic_calls(message: Any) -> list[Call]:
    blocks = _get(message, "content")
    if not isinstance(blocks, list | tuple):
        return []
    # The SDK closes half-written JSON, so only the stop reason shows that arguments are missing.
    cut = _get(message, "stop_reason") in ("max_tokens", "model_context_window_exceeded")
    return [
        _call(
            "anthropic",
            _get(each, "id"),
            _get(each, "name"),
            _get(each, "input"),
            cut and each is blocks[-1],
        )
        for each in blocks
        if _get(each, "type") == "tool_use"
    ]


def _call(api: Api, id: Any, name: Any, arguments: Any, cut: bool = False) -> Call:
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else to_json(arguments).decode()
    return Call(api=api, id=id or "", name=str(name or ""), arguments=arguments, cut=cut)


def _get(source: Any, key: str) -> Any:
    return source.get(key) if isinstance(source, Mapping) else getattr(source, key, None)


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
