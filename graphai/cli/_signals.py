"""Turns Ctrl-C and its kin into a cancellation, so that the run is recorded and cleans up."""

import asyncio
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from ._text import clean

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")
_ECHO = 0.5  # A wrapper such as `timeout` may pass on a signal that this process also got.
_SHOW_CURSOR = "\x1b[?25h"


@contextmanager
def stopped_by_signals(last_words: str) -> Iterator[list[int]]:
    """The first signal cancels the block and is put in the list.

    A later Ctrl-C ends the process at once, for a node that blocks the loop or will not stop. The
    journal needs no closing.
    """
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    received: list[int] = []
    numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
    # One that is ignored stays so: that is how nohup works.
    before = {n: each for n in numbers if (each := signal.getsignal(n)) is not signal.SIG_IGN}
    inside, first = True, 0.0

    def cancel() -> None:
        if inside:
            task.cancel()

    def handle(number: int, frame: object) -> None:
        nonlocal first
        if not received:
            first = monotonic()
            received.append(number)
            loop.call_soon_threadsafe(cancel)
        elif number == signal.SIGINT and monotonic() - first > _ECHO:
            with suppress(OSError):
                os.write(2, f"{_SHOW_CURSOR * os.isatty(2)}\n{clean(last_words)}\n".encode())
            os._exit(128 + number)

    for number in before:
        signal.signal(number, handle)
    try:
        yield received
    except asyncio.CancelledError:
        if not received:
            raise
        task.uncancel()
    finally:
        inside = False
        for number, handler in before.items():
            signal.signal(number, handler)
