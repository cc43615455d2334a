"""Puts questions to the person at the terminal, one at a time, while other arms go on."""

import os
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

import anyio

from .._records import Question
from ._ending import plain
from ._questions import objection, wording
from ._streams import say


def attended() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


class Terminal:
    def __init__(self) -> None:
        self.set_aside: Callable[[], AbstractContextManager[None]] = nullcontext
        self._turn = anyio.Lock()

    async def ask(self, asked: Question) -> str:
        question = plain(asked.question)
        async with self._prompt(wording(asked.node, question)):
            while reason := objection(question, answer := await _line("> ")):
                say(reason)
            return answer

    async def confirm(self, text: str) -> bool:
        async with self._prompt(text):
            return (await _line("Allow? [y/N] ")).lower() in ("y", "yes")

    @asynccontextmanager
    async def _prompt(self, text: str) -> AsyncIterator[None]:
        async with self._turn:
            with self.set_aside():
                _drop_typed_ahead()
                say(f"\n{text}")
                try:
                    yield
                finally:
                    say("")


def _drop_typed_ahead() -> None:
    """What was typed before a question appeared is no answer to it."""
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


async def _line(prompt: str) -> str:
    print(prompt, end="", file=sys.stderr, flush=True)
    if sys.platform == "win32":
        line = await anyio.to_thread.run_sync(sys.stdin.readline, abandon_on_cancel=True)
    else:
        # No thread: one left over from a cancelled question would take the next one's answer.
        await anyio.wait_readable(sys.stdin.fileno())
        line = os.read(sys.stdin.fileno(), 65536).decode(sys.stdin.encoding, "replace")
    if not line:  # Ctrl-D, which stops the run as Ctrl-C does.
        signal.raise_signal(signal.SIGINT)
        await anyio.sleep_forever()
    return line.strip()
