"""Callbacks: a run's tokens, buffered for a reader, in the formats of graphai-lib."""

from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Any, Generic, TypeVar

from ._channel import Channel
from .errors import ClosedCallbackError

__all__ = ["Callback", "ClosedCallbackError", "EventCallback", "GraphEvent", "GraphEventType"]

T = TypeVar("T")


class GraphEventType(StrEnum):
    START = "start"
    END = "end"
    START_NODE = "start_node"
    END_NODE = "end_node"
    CALLBACK = "callback"


@dataclass(slots=True)
class GraphEvent:
    type: GraphEventType | str
    identifier: str
    token: str | None = None
    params: dict[str, Any] | None = None

    def encode(self, charset: str = "utf-8") -> bytes:
        """This event as one server-sent event, which no text in it can break out of."""
        fields = {"type": self.type, "identifier": self.identifier}
        return server_sent(fields | {"token": self.token, "params": self.params}, charset)


def server_sent(fields: Mapping[str, Any], charset: str = "utf-8") -> bytes:
    """`fields` as one line of JSON that a browser can parse."""
    encode = _encoder(charset)
    text = encode(fields)
    if "NaN" in text or "Infinity" in text:  # Python writes these, but JSON has neither.
        from json import loads

        text = encode(loads(text, parse_constant=lambda _: None))
    # JSON leaves these raw, and some clients split lines at them.
    text = text.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")
    return f"data: {text}\n\n".encode(charset, "backslashreplace")


@cache
def _encoder(charset: str) -> Callable[[Any], str]:
    from json import JSONEncoder

    ascii_only = not charset.lower().startswith("utf")
    return JSONEncoder(ensure_ascii=ascii_only, separators=(",", ":"), default=_plain).encode


def _plain(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)


class _Buffer(Channel[T]):
    def refuse(self) -> None:
        raise ClosedCallbackError("This callback is closed. Make a new one for each run.")


class _Buffered(Generic[T]):
    """It keeps what no reader has taken, without limit, and serves one run."""

    def __init__(self, identifier: str = "graphai") -> None:
        self.identifier = identifier
        self.current_node_name: str | None = None
        self.active = True
        """Whether the end of the current node is marked, as its start was."""
        self._channel: Channel[T] = _Buffer()
        self._put = self._channel.put

    @property
    def closed(self) -> bool:
        return self._channel.closed

    def aiter(self) -> AsyncIterator[T]:
        """All that is sent, up to and including the end marker."""
        return self._channel

    def __aiter__(self) -> AsyncIterator[T]:
        return self.aiter()

    async def close(self) -> None:
        """Sends the end marker, once however often it is called."""
        if not self.closed:
            self._put(self._end())
            self._channel.close()

    def _end(self) -> T:
        raise NotImplementedError


class Callback(_Buffered[str]):
    """Tokens as text, between markers such as `<graphai:search:start:>` and `<graphai:END:>`."""

    def __init__(
        self,
        identifier: str = "graphai",
        special_token_format: str = "<{identifier}:{token}:{params}>",
    ) -> None:
        super().__init__(identifier)
        self.special_token_format = special_token_format

    def __call__(self, token: str, node_name: str | None = None) -> None:
        self._put(token)

    async def acall(self, token: str, node_name: str | None = None) -> None:
        self._put(token)

    async def start_node(self, node_name: str, active: bool = True) -> None:
        self.current_node_name, self.active = node_name, active
        if active:
            self._put(self._marker(f"{node_name}:start"))
            self._put(self._marker(node_name))

    async def end_node(self, node_name: str) -> None:
        if self.active:
            self._put(self._marker(f"{node_name}:end"))

    def _end(self) -> str:
        return self._marker("END")

    def _marker(self, name: str) -> str:
        identifier = self.identifier or ""
        return self.special_token_format.format(identifier=identifier, token=name, params="")


class EventCallback(_Buffered[GraphEvent]):
    """Tokens and markers as `GraphEvent`s."""

    def __call__(
        self,
        token: str | None = None,
        type: GraphEventType | str = GraphEventType.CALLBACK,
        identifier: str | None = None,
        params: dict[str, Any] | None = None,
    ) -> None:
        self._put(GraphEvent(type, identifier or self.identifier, token, params))

    async def acall(
        self,
        token: str | None = None,
        type: GraphEventType | str = GraphEventType.CALLBACK,
        identifier: str | None = None,
        params: dict[str, Any] | None = None,
    ) -> None:
        self._put(GraphEvent(type, identifier or self.identifier, token, params))

    async def start_node(self, node_name: str, active: bool = True) -> None:
        self.current_node_name, self.active = node_name, active
        if active:
            self._put(GraphEvent(GraphEventType.START_NODE, self.identifier, node_name))

    async def end_node(self, node_name: str) -> None:
        if self.active:
            self._put(GraphEvent(GraphEventType.END_NODE, self.identifier, node_name))

    def _end(self) -> GraphEvent:
        return GraphEvent(GraphEventType.END, self.identifier)
