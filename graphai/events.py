"""What happens in a run, as `graph.stream` and listeners see it.

The objects that an event carries are the run's own, not copies: read them, but do not change them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ._records import Question
from .errors import BranchError

__all__ = [
    "Asked",
    "BranchFailed",
    "Custom",
    "Event",
    "Forked",
    "Joined",
    "Listener",
    "NodeCancelled",
    "NodeFailed",
    "NodeFinished",
    "NodePaused",
    "NodeStarted",
    "Retrying",
    "RunCancelled",
    "RunFailed",
    "RunFinished",
    "RunPaused",
    "RunStarted",
    "Token",
]


@dataclass(frozen=True)
class Event:
    """`node` and `call_id` are empty in an event about the whole run."""

    run_id: str
    node: str
    call_id: str


Listener = Callable[[Event], object]
"""Called at once, in the task where the event happens."""


@dataclass(frozen=True)
class RunStarted(Event):
    pass


@dataclass(frozen=True)
class RunFinished(Event):
    result: Mapping[str, Any]


@dataclass(frozen=True)
class RunFailed(Event):
    error: Exception


@dataclass(frozen=True)
class RunPaused(Event):
    questions: list[Question]


@dataclass(frozen=True)
class RunCancelled(Event):
    pass


@dataclass(frozen=True)
class NodeStarted(Event):
    """Once for each call, however many attempts it takes."""


@dataclass(frozen=True)
class NodeFinished(Event):
    output: Mapping[str, Any]


@dataclass(frozen=True)
class NodeFailed(Event):
    """The call failed for good. The run goes on if a fork collects it."""

    error: Exception


@dataclass(frozen=True)
class NodeCancelled(Event):
    pass


@dataclass(frozen=True)
class NodePaused(Event):
    """The call stopped for an answer, and starts again from its top when the run is resumed."""


@dataclass(frozen=True)
class Asked(Event):
    id: str
    question: Any


@dataclass(frozen=True)
class Retrying(Event):
    """`attempt` failed, so any tokens that it sent are void. The next starts in `delay` seconds."""

    attempt: int
    error: Exception
    delay: float


@dataclass(frozen=True)
class Forked(Event):
    """`node` opened `arms` arms. The call ids of arm i start with `f"{prefix}{i}/"`."""

    arms: int
    prefix: str


@dataclass(frozen=True)
class Joined(Event):
    """A join fired, and its destination `node` is next. `arms` includes those that failed."""

    arms: int


@dataclass(frozen=True)
class BranchFailed(Event):
    error: BranchError


@dataclass(frozen=True, init=False)
class Token(Event):
    text: str

    def __init__(self, run_id: str, node: str, call_id: str, text: str) -> None:
        # A frozen dataclass's own __init__ would be half the cost of streaming a token.
        fields = self.__dict__
        fields["run_id"], fields["node"], fields["call_id"] = run_id, node, call_id
        fields["text"] = text


@dataclass(frozen=True)
class Custom(Event):
    """What a node passed to `ctx.emit`."""

    name: str
    data: Any
