"""Shows a run on stderr as it goes: a live tree at a terminal, and plain lines anywhere else."""

import asyncio
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from time import monotonic

from .. import events
from .._extras import extra
from ._lines import lines
from ._streams import results, say
from ._text import counted, described, duration, one_line
from ._tree import Tree

with extra("cli"):
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

_FRAME = 0.1
_ARMS = 12


class Silent:
    def hear(self, event: events.Event) -> None:
        pass

    @asynccontextmanager
    async def shown(self) -> AsyncIterator[None]:
        yield

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Leaves the terminal to a question."""
        yield


class Plain(Silent):
    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    def hear(self, event: events.Event) -> None:
        self.tree.hear(event)
        if isinstance(event, events.Forked):
            say(f"forked    {one_line(event.node)}  {counted(event.arms, 'arm')}")
        elif isinstance(event, events.Retrying):
            title = one_line(self.tree.title(self.tree.step(event.call_id, event.node)))
            reason = f"attempt {event.attempt} failed with {one_line(described(event.error))}"
            say(f"retrying  {title}  in {duration(event.delay)}  {reason}")
        elif type(event).__name__.startswith("Node"):
            self._call(event)

    def _call(self, event: events.Event) -> None:
        step = self.tree.step(event.call_id, event.node)
        if self.tree.hides(step):
            return
        if step.state == "running":
            return say(f"started   {one_line(self.tree.title(step))}")
        parts = [
            f"{step.state:<9} {one_line(self.tree.title(step))}",
            duration(step.ended - step.started),
            counted(step.tokens, "token") if step.tokens else "",
            one_line(step.error),
        ]
        return say("  ".join(filter(None, parts)))


class Animated(Silent):
    def __init__(self, tree: Tree, console: Console) -> None:
        self.tree = tree
        self._console = console
        self._live: Live | None = None
        self._began = monotonic()

    def hear(self, event: events.Event) -> None:
        self.tree.hear(event)

    @asynccontextmanager
    async def shown(self) -> AsyncIterator[None]:
        self._start()
        # A task, and not Rich's thread, which would read the tree while it changes.
        painter = asyncio.create_task(self._paint())
        try:
            yield
        finally:
            painter.cancel()
            self._stop()
            self._print(lines(self.tree, most=_ARMS))

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        self._stop()
        self._print(self._lines())
        try:
            yield
        finally:
            self._start()

    def _start(self) -> None:
        # A new one each time: one that is restarted erases as many lines as it last drew.
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._live.start()

    def _stop(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None

    def _lines(self) -> list[Text]:
        return lines(self.tree, most=_ARMS, height=max(1, self._console.height - 3))

    def _print(self, rows: list[Text]) -> None:
        if rows:
            self._console.print(_block(rows), no_wrap=True, overflow="ellipsis")

    async def _paint(self) -> None:
        while True:
            began = monotonic()
            if self._live is not None:
                tokens = f" · {counted(self.tree.tokens, 'token')}" if self.tree.tokens else ""
                foot = Text(f"{duration(began - self._began)}{tokens} · Ctrl-C stops", "dim")
                self._live.update(_block([*self._lines(), foot]), refresh=True)
            # However large the tree, drawing takes a tenth of the run's time at most.
            await asyncio.sleep(max(_FRAME, 9 * (monotonic() - began)))


def _block(rows: list[Text]) -> Text:
    return Text("\n", no_wrap=True, overflow="ellipsis").join(rows)


def progress(tree: Tree) -> Silent:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    fancy = console.encoding.startswith("utf") and not console.is_dumb_terminal
    if fancy and results().isatty() and sys.stderr.isatty():
        return Animated(tree, console)
    return Plain(tree)
