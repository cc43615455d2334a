"""A run as a tree of paths, forks and calls, which grows from events or from stored calls."""

from dataclasses import dataclass, field
from time import time

from .. import events
from .._viewer.arms import Arm, Arms
from .._viewer.history import History, is_helper, reported_failure
from .._viewer.places import Turns, place_of, turns_of
from .._viewer.unfinished import unfinished
from ._text import described

_TAIL = 120
_ENDS = {events.NodeCancelled: "cancelled", events.NodePaused: "paused"}


@dataclass(eq=False)
class Step:
    """A call. A stored subgraph has no record of its own, and so no `state`."""

    node: str
    turns: Turns
    state: str = ""
    started: float = 0.0
    ended: float = 0.0
    attempt: int = 1
    error: str = ""  # Its own, or that of the attempt before.
    tokens: int = 0
    tail: str = ""
    inner: "Path | None" = None  # A subgraph's latest attempt.
    branches: "dict[int, Path]" = field(default_factory=dict)


@dataclass(eq=False)
class Fork:
    width: int | None = None
    known: dict[int, Arm] = field(default_factory=dict)
    arms: "dict[int, Path]" = field(default_factory=dict)

    def label(self, index: int) -> str:
        return self.known[index].label if index in self.known else ""


@dataclass(eq=False)
class Path:
    """Its parts are keyed by step and node. A fork's node is empty, so it sorts first."""

    parts: dict[tuple[int, str], Step | Fork] = field(default_factory=dict)
    in_doubt: bool = False  # Whether it may have gone on after them.

    def step(self, number: int, node: str, turns: Turns) -> Step:
        found = self.parts.get((number, node))
        if not isinstance(found, Step):
            found = self.parts[number, node] = Step(node, turns)
        return found

    def fork(self, number: int) -> Fork:
        found = self.parts.get((number, ""))
        if not isinstance(found, Fork):
            found = self.parts[number, ""] = Fork()
        return found


class Tree:
    def __init__(self, is_workflow: bool, arms: Arms | None = None) -> None:
        """`arms` names the arms that events tell of."""
        self.root = Path()
        self.is_workflow = is_workflow
        self.tokens = 0
        self._arms = arms
        self._steps: dict[str, Step] = {}
        self._opened: dict[str, dict[int, Arm]] = {}

    def hides(self, step: Step) -> bool:
        return self.is_workflow and is_helper(step.node) and step.state != "failed"

    def recall(self, history: History) -> None:
        """Adds the stored calls, of which a resumed run sends no events."""
        for call in history.current:
            if call.place.step < 0 or (call.place.selects and not call.failed):
                continue
            step = self._path(call.place.turns).step(call.place.step, call.node, call.place.turns)
            step.state, step.error = "failed" if call.failed else "finished", call.error or ""
            step.attempt = max(step.attempt, call.place.attempt, len(call.attempts) + 1)
            if not (step.inner or call.place.attempt):  # A subgraph's records are of moments.
                step.started, step.ended = call.started, call.ended
        for (turns, number), arms in history.forks.items():
            fork = self._path(turns).fork(number)
            fork.width, fork.known = len(arms), arms

    def expect(self, history: History) -> None:
        """Adds the calls that a stored run had come to."""
        for place, node in unfinished(history):
            path = self._path(place.turns)
            if node:
                path.step(place.step, node, place.turns).state = "unfinished"
            else:
                path.in_doubt = True

    def hear(self, event: events.Event) -> None:
        if isinstance(event, events.Forked):
            *turns, last = turns_of(f"{event.prefix}0/")
            fork = self._path(tuple(turns)).fork(last.step)
            arms = self._opened.pop(event.call_id, {})
            fork.width, fork.known = event.arms, arms if len(arms) == event.arms else {}
        elif isinstance(event, events.NodeStarted):
            step = self.step(event.call_id, event.node)
            step.state, step.started, step.attempt, step.error = "running", time(), 1, ""
        elif event.call_id in self._steps:
            self._update(self._steps[event.call_id], event)

    def _update(self, step: Step, event: events.Event) -> None:
        match event:
            case events.Token(text=text):
                self.tokens += 1
                step.tokens += 1
                step.tail = (step.tail + str(text))[-_TAIL:]
            case events.Retrying(attempt=attempt, error=error):
                step.attempt, step.error = attempt + 1, described(error)
                step.tokens, step.tail, step.inner = 0, "", None
            case events.NodeFinished(output=output):
                reason = reported_failure(step.node, output) if self.is_workflow else None
                step.state, step.error = "failed" if reason else "finished", reason or ""
                step.ended = time()
                if arms := self._arms:
                    lists = {key: output[key] for key in arms.deciding if key in output}
                    self._opened[event.call_id] = arms.after(step.turns, step.node, lists)
                    arms.forget(lists)  # A later call may change them in place, unheard.
            case events.NodeFailed(error=error):
                step.state, step.error, step.ended = "failed", described(error), time()
            case events.NodeCancelled() | events.NodePaused():
                step.state, step.ended = _ENDS[type(event)], time()

    def step(self, call_id: str, node: str) -> Step:
        if call_id not in self._steps:
            turns, number, *_ = place_of(call_id, node)
            self._steps[call_id] = self._path(turns).step(number, node, turns)
        return self._steps[call_id]

    def title(self, step: Step) -> str:
        """A call's name, with enough around it to stand alone on a line."""
        words, arms = [], ""
        for depth, turn in enumerate(step.turns):
            if turn.kind == "arm":
                label = self._path(step.turns[:depth]).fork(turn.step).label(turn.number)
                arms += f" [{turn.number}] {label}".rstrip()
            else:
                words.append(f"{turn.node}/" if turn.kind == "subgraph" else f"{turn.node} > ")
        return "".join(words) + step.node + arms

    def _path(self, turns: Turns) -> Path:
        path = self.root
        for depth, turn in enumerate(turns):
            if turn.kind == "arm":
                path = path.fork(turn.step).arms.setdefault(turn.number, Path())
                continue
            step = path.step(turn.step, turn.node, turns[:depth])
            if turn.kind == "branch":
                path = step.branches.setdefault(turn.number, Path())
            else:
                if step.inner is None or step.attempt < turn.number:
                    step.inner, step.attempt = Path(), turn.number
                    step.state = "" if step.state == "failed" else step.state
                path = step.inner
        return path
