"""How the command ends."""

from enum import IntEnum

from ..errors import GraphError


class Exit(IntEnum):
    """A run that a signal stopped exits with 128 plus the signal's number."""

    FINISHED = 0
    FAILED = 1
    BAD_INPUT = 2
    PAUSED = 3
    UNREAD = 141  # What a shell reports of a program that SIGPIPE ended.


class BadInput(GraphError):
    """Something on the command line is wrong."""
