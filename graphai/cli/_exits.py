"""How the command ends."""

import sys
from contextlib import suppress
from enum import IntEnum

from ..errors import GraphError
from ._text import clean


class Exit(IntEnum):
    """A run that a signal stopped exits with 128 plus the signal's number."""

    FINISHED = 0
    FAILED = 1
    BAD_INPUT = 2
    PAUSED = 3


class BadInput(GraphError):
    """Something on the command line is wrong."""


def say(text: str) -> None:
    """Everything but a command's result goes to stderr."""
    with suppress(OSError):  # A run must not fail because its watcher has left.
        print(clean(text), file=sys.stderr, flush=True)


def complain(text: str) -> None:
    say(f"error: {text}")
