"""What the paths, pipelines and subgraphs of one run have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .._log import log
from .._records import Question
from .._result import Result
from .background import Background
from .tasks import Tasks

if TYPE_CHECKING:
    from .._channel import Channel
    from ..events import Event, Listener
    from .journal import Journal
    from .replay import Replay


class Run:
    # What most runs never set.
    listeners: Sequence[Listener] = ()
    channel: Channel[Event] | None = None  # A stream's, whose reader sets the pace.
    callback: Any = None
    detached: Tasks | None = None
    watched = False  # Whether every call must go the long way, to be heard or recorded.
    journal: Journal | None = None
    on_ask: Callable[[Question], Any] | None = None
    questions: Sequence[Question] = ()
    spell: Callable[[Any], str] = staticmethod(repr)  # How a question is known again.
    patient = True  # See `Observer.patient`.
    over = False

    def __init__(self, deps: Any, background: Background | None) -> None:
        self.deps = deps
        self.background = background
        self.result = result = Result()
        self.branch_errors = result.branch_errors = []
        self.failures = result.failures = []

    @cached_property
    def id(self) -> str:
        return self.result.run_id

    @property
    def replay(self) -> Replay | None:
        """The replay in progress, if any."""
        replay = self.journal and self.journal.replaying
        return replay if replay and not replay.over.is_set() else None

    @cached_property
    def shown(self) -> set[str]:
        """The keys that a node saw through `arms`."""
        return set()

    def listen(self, listeners: Iterable[Listener | None]) -> None:
        from .stream import Feed

        self.listeners = [each for each in listeners if each is not None]
        self.watched = True
        if isinstance(feed := self.listeners[-1], Feed):
            self.channel = feed
            self.listeners[-1:] = [*feed.also, feed.put]

    def emit(self, event: Event) -> None:
        for listener in self.listeners:
            try:
                listener(event)
            except Exception as error:  # Watching a run must not change it.
                self.log("error", "listener failed", event.node, error)

    def log(
        self, level: str, message: str, node: str, error: BaseException | None = None, **fields: Any
    ) -> None:
        log(level, message, error, run_id=self.id, node=node, **fields)
