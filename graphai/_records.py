"""The small values that nodes hand to a run and get back from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

Reducer = Callable[[Any, Any], Any]
Status = Literal["succeeded", "failed", "cancelled"]


@dataclass(frozen=True, slots=True)
class Send:
    """A router's choice of an arm that starts at `node` and sees `payload` and nothing else."""

    node: Any
    payload: Any
    label: str | None = None


@dataclass(frozen=True, slots=True)
class Overwrite:
    """Replaces a key's value where a plain write would go through its reducer."""

    value: Any


@dataclass(frozen=True, slots=True)
class ArmOnly:
    """Returned under a key, it shows in the arm's `output` at the join, and is never a value."""

    value: Any


@dataclass(frozen=True, slots=True)
class reducer:
    """Declares a field's reducer: `Annotated[list[str], reducer(fn)]`."""

    fn: Reducer

    def __call__(self, current: Any, new: Any) -> Any:
        return self.fn(current, new)


@dataclass(frozen=True, slots=True)
class Question:
    """What `node` passed to `ctx.ask`. An answer to `id` fits no other call or question."""

    id: str
    node: str
    question: Any


@dataclass(frozen=True, slots=True)
class ArmResult:
    """How one arm ended. `node` is its first node, and `output` all that it wrote."""

    node: str
    index: int
    item: Any
    label: str
    status: Status
    output: dict[str, Any]
    error: Exception | None
