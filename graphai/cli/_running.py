"""`run` and `resume`: load, check, run and report."""

import asyncio
import os
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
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
from .._viewer.history import History
from .._viewer.links import Links
from ..events import Event, RunStarted
from ..graph import Graph
from . import _inputs, _questions
from ._ending import Ending, Outcome, outcome_of
from ._exits import BadInput
from ._logs import configure_logs
from ._progress import Silent, progress
from ._stores import Location
from ._streams import say
from ._target import Target
from ._terminal import Terminal, attended
from ._tree import Tree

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
    def given(cls, store: str | None, allow: list[str], json: bool, quiet: bool) -> Self:
        words = [word.strip() for each in allow for word in each.split(",")]
        return cls(Location.given(store), tuple(dict.fromkeys(words)), json, quiet)


def begin(target: Target, settings: Settings, run_id: str | None, *, journaled: bool) -> int:
    if run_id is not None and (run_id in ("", "last") or run_id.startswith("-")):
        raise BadInput(f"--run-id cannot be {run_id!r}: no other command could name that run.")
    stay = _Stay(target, settings, run_id or os.urandom(4).hex(), journaled)
    graph = stay.graph
    input = {} if target.is_workflow else _inputs.for_graph(graph, target.inputs)
    options: dict[str, Any] = {"run_id": stay.run_id}
    if journaled:
        picture = drawing.to_store(graph, is_workflow=target.is_workflow)
        options["labels"] = target.labels() | picture
    return stay.run(partial(graph.execute, input, **options), stay.display(input, None))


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
    work = partial(stay.graph.resume, stay.run_id, answers=given, retry_failed=retry_failed)
    return stay.run(work, stay.display({}, history))


def _preflight(graph: Graph) -> None:
    from ..workflow import preflight

    with extra("workflow"):  # It is slow to import, so a workflow leaves that to its first call.
        if find_spec("openai") is None:
            raise ModuleNotFoundError(name="openai")
    preflight(graph)


class _Stay:
    """A run's time in this process. Making one finds every fault that needs no work."""

    def __init__(self, target: Target, settings: Settings, run_id: str, journaled: bool) -> None:
        self.target, self.settings = target, settings
        self.run_id, self.journaled = run_id, journaled
        self.repeated = f" --allow {','.join(settings.allow)}" if settings.allow else ""
        self.terminal = Terminal() if attended() else None
        self.began: float | None = None
        confirm = self.terminal.confirm if self.terminal else None
        self.graph, _ = target.load(settings.allow, confirm)
        if target.is_workflow and not target.dry_run:
            _preflight(self.graph)
        self.plan = self.graph._planned()

    def display(self, input: dict[str, Any], past: History | None) -> Silent:
        if self.settings.quiet:
            return Silent()
        # No event tells of a change in place, so a list that some node takes names no arms.
        taken = self.plan.taken
        fixed = {} if taken is None else {k: v for k, v in input.items() if k not in taken}
        tree = Tree(self.target.is_workflow, Arms(Links(describe(self.plan)), fixed))
        if past is not None:
            tree.recall(past)
        return progress(tree)

    def run(self, work: Work, display: Silent) -> int:
        configure_logs()
        location, journaled = self.settings.location, self.journaled
        ending = Ending(
            self.run_id,
            self.target.is_workflow,
            self.settings.json,
            resume=location.command("resume", self.run_id) + self.repeated if journaled else None,
            view=location.command("view", self.run_id) if journaled else None,
        )
        outcome: Outcome
        try:
            outcome = asyncio.run(self._watch(work, display, ending.last_words))
        except SystemExit as stop:
            outcome = stop
        if self.began is None and isinstance(outcome, Exception):
            raise location.reworded(outcome, self.run_id)
        return ending.report(outcome, monotonic() - (self.began or 0))

    async def _watch(self, work: Work, display: Silent, last_words: str) -> Outcome:
        settings, terminal = self.settings, self.terminal
        if terminal is not None:
            terminal.set_aside = display.set_aside

        def hear(event: Event) -> None:
            if isinstance(event, RunStarted):
                self.began = monotonic()
                if not settings.quiet:  # After `kill -9`, this line is all that names the run.
                    say(f"Run {self.run_id} of {self.target.name}")
            display.hear(event)

        opened = settings.location.open(create=True) if self.journaled else nullcontext()
        async with opened as store, display.shown():
            on_ask = terminal.ask if terminal else None
            return await outcome_of(work(store=store, on_event=hear, on_ask=on_ask), last_words)
