"""`run` and `resume`: load, check, run and report."""

import asyncio
import os
import shlex
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from time import monotonic
from typing import Any, Self

from .._extras import extra
from .._journal.wiring import describe
from .._result import Result
from .._viewer import drawing
from .._viewer.arms import Arms
from .._viewer.links import Links
from ..errors import Paused, listing, suggestion
from ..events import Event, RunStarted
from ..graph import Graph
from . import _inputs, _questions, _static
from ._ending import Ending
from ._exits import BadInput, Exit, say
from ._logs import configure_logs
from ._progress import progress
from ._signals import stopped_by_signals
from ._stores import Location
from ._target import Target
from ._terminal import Terminal, attended
from ._tree import Tree

_PERMISSIONS = ("write", "shell")

Work = Callable[..., Awaitable[Result]]
"""Runs the graph, given `on_event` and `on_ask`, and `store` if it has one."""


@dataclass(frozen=True)
class Settings:
    """The options that belong to one invocation, and are not kept with the run."""

    location: Location
    allow: tuple[str, ...]
    json: bool
    quiet: bool

    @classmethod
    def given(cls, store: str | None, allow: list[str] | None, json: bool, quiet: bool) -> Self:
        words = [word.strip() for each in allow or () for word in each.split(",")]
        for word in words:
            if word not in _PERMISSIONS:
                hint = suggestion(word, _PERMISSIONS)
                raise BadInput(f"--allow takes {listing(_PERMISSIONS)}, not {word!r}.{hint}")
        return cls(Location.given(store), tuple(dict.fromkeys(words)), json, quiet)


def begin(target: Target, settings: Settings, run_id: str | None, *, journaled: bool) -> int:
    if target.dry_run and not target.is_workflow:
        _static.rehearse(target, settings.json)
        return Exit.FINISHED
    if run_id is not None and (run_id in ("", "last") or run_id.startswith("-")):
        raise BadInput(f"--run-id cannot be {run_id!r}: no other command could name that run.")
    stay = _Stay(target, settings, run_id or os.urandom(4).hex(), journaled)
    graph = stay.graph
    input = {} if target.is_workflow else _inputs.for_graph(graph, target.inputs)
    options: dict[str, Any] = {"run_id": stay.run_id}
    if journaled:
        picture = drawing.to_store(graph, is_workflow=target.is_workflow)
        options["labels"] = target.labels() | picture
    return stay.run(partial(graph.execute, input, **options), stay.tree(input))


def go_on(
    name: str, settings: Settings, answers: Sequence[str], retry_failed: bool, model: str | None
) -> int:
    history = asyncio.run(settings.location.history(name))
    target = Target.of_run(history.info)
    given = _questions.answers(answers, history.waiting)
    try:
        os.chdir(target.directory)
    except OSError as error:
        raise BadInput(
            f"Run {history.info.id!r} began in {target.directory}, and goes on there: "
            f"{error.strerror}."
        ) from None
    stay = _Stay(replace(target, model=model or target.model), settings, history.info.id, True)
    if model:
        stay.repeated += f" --model {shlex.quote(model)}"
    tree = stay.tree(history.input)
    tree.recall(history)
    work = partial(stay.graph.resume, stay.run_id, answers=given, retry_failed=retry_failed)
    return stay.run(work, tree)


def _preflight(graph: Graph) -> None:
    from ..workflow import preflight

    with extra("workflow"):  # It is slow to import, so a workflow leaves that to its first call.
        if find_spec("openai") is None:
            raise ModuleNotFoundError(name="openai")
    preflight(graph)


class _Stay:
    """A run's time in this process. Making one finds every fault that needs no work."""

    def __init__(self, target: Target, settings: Settings, run_id: str, journaled: bool) -> None:
        self.target, self.settings, self.run_id, self.journaled = (
            target,
            settings,
            run_id,
            journaled,
        )
        self.repeated = f" --allow {','.join(settings.allow)}" if settings.allow else ""
        self.terminal = Terminal() if attended() else None
        self.began: float | None = None
        confirm = self.terminal.confirm if self.terminal else None
        with redirect_stdout(sys.stderr):
            self.graph, _ = target.load(settings.allow, confirm)
        if target.is_workflow and not target.dry_run:
            _preflight(self.graph)
        self.links = Links(describe(self.graph._planned()))

    def tree(self, input: dict[str, Any]) -> Tree:
        return Tree(self.target.is_workflow, Arms(self.links, input))

    def run(self, work: Work, tree: Tree) -> int:
        configure_logs()
        location, journaled = self.settings.location, self.journaled
        ending = Ending(
            self.run_id,
            self.target.is_workflow,
            self.settings.json,
            resume=location.command("resume", self.run_id) + self.repeated if journaled else None,
            view=location.command("view", self.run_id) if journaled else None,
        )
        match asyncio.run(self._watch(work, tree, ending.last_words)):
            case int(signal):
                return ending.stopped(signal)
            case Paused() as pause:
                return ending.paused(pause)
            case Exception() as error:
                if self.began is None:  # Such as a run id that is taken, or a run that is held.
                    raise error
                return ending.failed(error)
            case result:
                return ending.finished(result, monotonic() - (self.began or 0))

    async def _watch(self, work: Work, tree: Tree, last_words: str) -> Result | Exception | int:
        """The run's result or error, or the number of the signal that stopped it."""
        settings, terminal = self.settings, self.terminal
        display = progress(tree, quiet=settings.quiet, piped=not sys.stdout.isatty())
        if terminal is not None:
            terminal.set_aside = display.set_aside

        def hear(event: Event) -> None:
            if isinstance(event, RunStarted):
                self.began = monotonic()
                if not settings.quiet:  # After `kill -9`, this line is all that names the run.
                    say(f"Run {self.run_id} of {self.target.name}")
            display.hear(event)

        opened = settings.location.open(create=True) if self.journaled else nullcontext()
        # What nodes print must not spoil the JSON.
        with redirect_stdout(sys.stderr if settings.json else sys.stdout):
            async with opened as store, display.shown():
                with stopped_by_signals(last_words) as received:
                    try:
                        on_ask = terminal.ask if terminal else None
                        return await work(store=store, on_event=hear, on_ask=on_ask)
                    except Exception as error:
                        return error
        return received[0]
