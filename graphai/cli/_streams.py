"""A command's result goes to stdout, and all else to stderr. No terminal obeys either."""

import io
import os
import sys
from typing import TextIO

from ._exits import BadInput, Exit
from ._text import as_json, clean

_reserved: TextIO | None = None


def prepare() -> None:
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:  # As after `>&-`.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def reserve_stdout() -> None:
    """From now on, whatever else writes to stdout, even a child process, reaches stderr."""
    global _reserved
    own = sys.stdout
    _reserved = os.fdopen(os.dup(own.fileno()), "w", encoding=own.encoding, errors=own.errors)
    os.dup2(sys.stderr.fileno(), own.fileno())
    sys.stdout = sys.stderr


def results() -> TextIO:
    return _reserved or sys.stdout


def emit(text: str) -> None:
    try:
        print(clean(text), file=results(), flush=True)
    except OSError as error:
        _discard(results())
        if isinstance(error, BrokenPipeError):
            sys.exit(Exit.UNREAD)
        raise BadInput(f"Cannot write to stdout: {error.strerror}.") from None


def emit_json(data: object) -> None:
    emit(as_json(data))


def say(text: str) -> None:
    try:
        print(clean(text), file=sys.stderr, flush=True)
    except OSError:  # A run must not fail because its watcher has left.
        _discard(sys.stderr)


def complain(text: str) -> None:
    say(f"error: {text}")


def _discard(stream: TextIO) -> None:
    # Or what is left in its buffer fails again at exit, which changes the exit code.
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
