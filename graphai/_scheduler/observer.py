"""What a host may hear from the scheduler, and be asked."""

from typing import Protocol

from .._plan.vertices import Join
from .tree import Fork, Path


class Observer(Protocol):
    def forked(self, fork: Fork) -> None: ...

    def joined(self, path: Path, join: Join) -> None: ...

    def patient(self) -> bool:
        """False for a run that 0.2.0 or earlier began, which must replay as it ran.

        Those releases went on, or failed, at once where this is asked.
        """


def patient(observer: Observer | None) -> bool:
    return observer is None or observer.patient()
