"""A run in the background of its reader."""

from collections.abc import Coroutine
from contextvars import copy_context
from functools import partial
from typing import Any, Self

from anyio.lowlevel import cancel_shielded_checkpoint

from .._channel import Channel
from .._loop import asyncio_loop
from .._result import Result
from ..errors import GraphError, Paused
from ..events import Event, Listener
from .tasks import open_tasks


class Feed(Channel[Event]):
    """A listener that the run waits for whenever it falls behind."""

    __call__ = Channel.put

    def __init__(self, also: Listener | None) -> None:
        super().__init__(limit=256)
        self.also = [] if also is None else [also]

    async def batch(self) -> list[Event]:
        """All that is unread, once there is some. It is empty only when the run has ended."""
        first = await anext(self, None)
        events = [] if first is None else [first, *self.items]
        self.items.clear()
        return events


class Stream:
    """The events of one run. Leaving the block cancels the run if it is still going.

    Iteration ends however the run does. Its error is raised by `result`, or else on leaving the
    block. A pause is no failure, so only `result` raises `Paused`.
    """

    def __init__(
        self, run: partial[Coroutine[Any, Any, Result]], on_event: Listener | None
    ) -> None:
        self._run = run
        self._channel = Feed(on_event)
        self._outcome: Result | Exception | None = None
        self._entered = self._begun = self._reported = False

    @property
    def stored(self) -> bool:
        """Whether the run has a store."""
        return self._run.keywords.get("store") is not None

    @property
    def result(self) -> Result:
        """What `execute` would have returned or raised."""
        if self._outcome is None:
            state = "is still going" if self._entered else "has not started"
            state = "was cancelled" if self._channel.closed else state
            raise GraphError(f"The run {state}. Read its events to the end to get a result.")
        if isinstance(self._outcome, Exception):
            self._reported = True
            raise self._outcome
        return self._outcome

    async def _produce(self, _: None) -> None:
        self._begun = True
        try:
            self._outcome = await self._run(on_event=self._channel)
        except Exception as error:
            self._outcome, self._reported = error, isinstance(error, Paused)
        finally:
            self._channel.close()

    def __aiter__(self) -> Feed:
        if not self._entered:
            raise GraphError("Use `async with graph.stream(input) as run`, and iterate over run.")
        return self._channel

    async def __aenter__(self) -> Self:
        if self._entered:
            raise GraphError("A stream runs once. Call graph.stream again for another run.")
        self._entered = True
        self._channel.loop = asyncio_loop()
        self._tasks = await open_tasks().__aenter__()
        self._tasks.start(self._produce, None, copy_context())
        return self

    async def __aexit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        try:
            if not self._begun:  # A run that never began would never close its callback.
                await cancel_shielded_checkpoint()
        finally:
            # In this order, because closing lets go of the nodes that the reader was holding back.
            self._tasks.cancel(None)
            self._channel.close()
            await self._tasks.__aexit__(kind, error, trace)
        if error is None and isinstance(self._outcome, Exception) and not self._reported:
            raise self._outcome
