"""What a sound store will not do, and why."""

from typing import Literal

from ..errors import StoreError

Reason = Literal[
    "bad name", "unknown run", "used id", "held", "open turn", "later turn", "abandoned", "answered"
]


class RefusedError(StoreError):
    """The request does not fit the runs in the store. Nothing is wrong with the database."""

    reason: Reason


def refusal(reason: Reason, message: str) -> RefusedError:
    return RefusedError(message, reason=reason)
