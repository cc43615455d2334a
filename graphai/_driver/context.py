"""The `ctx` and `callback` parameters."""

from collections.abc import Awaitable, Callable, Generator
from functools import partial
from threading import get_ident
from typing import TYPE_CHECKING, Any

import anyio
from anyio.lowlevel import current_token

from .._log import logger
from .._records import Question
from ..callback import Callback, GraphEventType
from ..errors import GraphError
from ..events import Custom, Event, Token
from . import questions
from .pause import Pause

if TYPE_CHECKING:
    from .calls import Call


class _Done:
    __slots__ = ()
    __await__: Callable[[], Generator[Any, None, None]] = ().__iter__  # type: ignore[assignment]


_DONE: Awaitable[None] = _Done()


class _Later:
    """Unlike a coroutine, it need not be awaited."""

    def __init__(self, wait: Callable[[], Awaitable[None]]) -> None:
        self.wait = wait

    def __await__(self) -> Generator[Any, None, None]:
        return self.wait().__await__()


class Context:
    """What a node may know about its call, and how it speaks to whoever watches the run."""

    def __init__(self, call: "Call", attempt: int) -> None:
        self.run_id: str = call.run.id
        self.deps: Any = call.run.deps
        """What the caller passed as `deps`. No node or model can set it."""
        self.node: str = call.step.name
        self.attempt = attempt
        """Counted from 1."""
        self.call_id: str = call.id
        """Unique in the run, the same for each attempt, and the same under any timing."""
        self._call, self._run = call, call.run
        self._thread, self._loop = get_ident(), current_token()
        self._over = False  # A thread may outlive its attempt, and is not heard after it.
        self._asked: list[str] = []
        self._unanswered: list[Question] = []

    @property
    def log(self) -> Any:
        """A structlog logger whose lines carry the run id and node."""
        return logger(run_id=self.run_id, node=self.node, call_id=self.call_id)

    def token(self, text: str) -> Awaitable[None]:
        """Sends a `Token`. Await it to wait for a slow reader. A plain `def` just calls it."""
        if not self._run.listeners:
            return _DONE
        return self._send(Token(self.run_id, self.node, self.call_id, text))

    def emit(self, name: str, data: Any = None) -> Awaitable[None]:
        """Sends a `Custom` event, as `token` sends a token."""
        if not self._run.listeners:
            return _DONE
        return self._send(Custom(self.run_id, self.node, self.call_id, name, data))

    def ask(self, question: Any) -> Any:
        """Await it for a person's answer. A plain `def` just calls it.

        Unless `on_ask` answers in place, the node stops here, and runs again from its top when the
        run is resumed.
        """
        return self._either_way(partial(questions.ask, self, question))

    def once(self, key: str, fn: Callable[[str], Any]) -> Any:
        """Await it for `fn(idempotency_key)`, which this call's later attempts do not repeat.

        A crash between `fn` and its record does repeat it, with the same idempotency key.
        """
        return self._either_way(partial(questions.once, self, key, fn))

    def _either_way(self, work: Callable[[], Awaitable[Any]]) -> Any:
        if self._over:
            raise GraphError(f"This ctx is from an attempt of {self.node!r} that has ended.")
        return work() if get_ident() == self._thread else self._on_loop(work)

    def _close(self) -> None:
        self._over = True
        # Even if the node caught the pause, or a task group wrapped it.
        if self._unanswered and self._call.path.running:
            raise Pause(self._unanswered)

    def _send(self, event: Event) -> Awaitable[None]:
        if self._over:
            return _DONE
        if get_ident() != self._thread:
            self._on_loop(partial(self._send, event))
            return _DONE
        self._run.emit(event)
        channel = self._run.channel
        if channel is None or len(channel.items) < channel.limit:
            return _DONE
        return _Later(channel.room)

    def _on_loop(self, work: Callable[[], Awaitable[Any]]) -> Any:
        """From another thread: does `work` on the run's event loop, and waits for it."""

        async def hop() -> Any:
            return await work()

        return anyio.from_thread.run(hop, token=self._loop)


class NodeCallback:
    """Sends each token both to the run's events and to the callback that it was given, if any."""

    def __init__(self, context: Context, callback: Any) -> None:
        self._context = context
        self._callback = callback

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        context = self._context
        if context._over:
            return
        if get_ident() != context._thread:
            context._on_loop(partial(self.acall, *args, **kwargs))
            return
        if self._callback is not None and not context._run.over:
            self._callback(*args, **kwargs)
        if context._run.listeners:
            self._as_event(*args, **kwargs)

    async def acall(self, *args: Any, **kwargs: Any) -> None:
        run = self._context._run
        if self._callback is not None and not run.over:
            await self._callback.acall(*args, **kwargs)
        if run.listeners:
            await self._as_event(*args, **kwargs)

    def _as_event(
        self,
        token: Any = None,
        type: Any = GraphEventType.CALLBACK,
        identifier: str | None = None,
        params: dict[str, Any] | None = None,
        node_name: str | None = None,
    ) -> Awaitable[None]:
        # A text callback takes the node's name where an event callback takes the type.
        if params is None and type in (GraphEventType.CALLBACK, self._context.node):
            return self._context.token(token)
        return self._context.emit(str(type), {"token": token, "params": params})

    def __getattr__(self, name: str) -> Any:
        if self._callback is not None:
            return getattr(self._callback, name)
        if name in ("start_node", "end_node", "close"):
            return lambda *args, **kwargs: _DONE
        return self._context.node if name == "current_node_name" else getattr(Callback(), name)
