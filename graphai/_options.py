"""Options of nodes and forks, checked where they are given."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import EllipsisType
from typing import Literal

from .errors import GraphCompileError, check_count, check_option

OnError = Literal["raise", "collect", "settle"]
MaxParallel = int | EllipsisType | None
"""`...` asks for the default: no limit for a static fork, and 100 for a dynamic one."""


@dataclass(frozen=True)
class Retry:
    """When to try a node again, and how long to wait first.

    The wait after attempt n is `delay * factor ** (n - 1)`, at most `max_delay`; `jitter` takes up
    to half of it off. If `delay` is a function of the error, its answer is used as it is, up to
    `max_delay`. `on` is an exception class, a tuple of them or a predicate.
    """

    attempts: int = 3
    delay: float | Callable[[Exception], float] = 0.5
    factor: float = 2
    max_delay: float = 60
    jitter: bool = True
    on: type[Exception] | tuple[type[Exception], ...] | Callable[[Exception], bool] = Exception

    def __post_init__(self) -> None:
        check_count("Retry's attempts", self.attempts)
        if min(0 if callable(self.delay) else self.delay, self.factor, self.max_delay) < 0:
            raise GraphCompileError("Retry's delay, factor and max_delay cannot be negative.")

    def wait(self, error: Exception, attempt: int) -> float | None:
        """Seconds to wait now that `attempt` has failed, or None to give up."""
        on = self.on
        if attempt >= self.attempts:
            return None
        if not (isinstance(error, on) if isinstance(on, type | tuple) else on(error)):
            return None
        if callable(self.delay):
            return max(0, min(self.delay(error), self.max_delay))
        try:
            wait = min(self.delay * math.pow(self.factor, attempt - 1), self.max_delay)
        except OverflowError:
            wait = self.delay and self.max_delay
        if self.jitter:
            from random import uniform

            return uniform(wait / 2, wait)
        return wait


@dataclass(frozen=True)
class ForkOptions:
    max_parallel: MaxParallel = ...
    on_error: OnError = "raise"

    def with_(self, other: "ForkOptions") -> "ForkOptions":
        """These options, but for those that `other` gives."""
        if other == DEFAULT_FORK:
            return self
        limit = self.max_parallel if other.max_parallel is ... else other.max_parallel
        return ForkOptions(limit, self.on_error if other.on_error == "raise" else other.on_error)

    def checked(self, node: str) -> "ForkOptions":
        if self.max_parallel not in (..., None):
            check_count(f"max_parallel of {node!r}", self.max_parallel)
        check_option(f"on_error of {node!r}", self.on_error, ("raise", "collect", "settle"))
        return self


DEFAULT_FORK = ForkOptions()
