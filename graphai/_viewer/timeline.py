"""The lanes of a run, and a clock that skips the stretches in which it stood still."""

from bisect import bisect_right
from typing import NamedTuple

from .history import Call, History
from .places import Turns, in_order

_SHORTEST_FOLD = 1.0
_FOLD_WIDTH = 0.03  # Of the time in which calls ran.


class Lane(NamedTuple):
    label: str
    depth: int
    calls: list[Call]


def lanes(history: History) -> list[Lane]:
    """The main path, then each arm and branch after the lane that it came from."""
    grouped: dict[Turns, list[Call]] = {(): []}
    for call in sorted(history.shown, key=lambda call: call.started):
        turns = call.place.lane
        grouped.setdefault(turns, []).append(call)
        for depth, turn in enumerate(turns[:-1], 1):
            if turn.kind != "subgraph":
                grouped.setdefault(turns[:depth], [])
    return [
        Lane(_label(history, turns, calls), sum(t.kind != "subgraph" for t in turns), calls)
        for turns, calls in sorted(grouped.items(), key=lambda pair: in_order(pair[0]))
    ]


def _label(history: History, turns: Turns, calls: list[Call]) -> str:
    if not turns:
        return "main"
    turn, name = turns[-1], ""
    for call in calls:
        if call.place.step >= 0:
            inside = call.place.turns[len(turns) :]
            name = inside[0].node if inside else call.node
            break
    if turn.kind == "branch":
        return f"branch {name or f'of {turn.node}'}"
    labels = history.arm_labels.get((turns[:-1], turn.step), [])
    label = labels[turn.number] if turn.number < len(labels) else ""
    return f"[{turn.number}] {label or name}".rstrip()


class Fold(NamedTuple):
    at: float
    width: float
    seconds: float


class Clock:
    """Turns a time into a position. Without folds, a day's pause would squash every call."""

    def __init__(self, history: History) -> None:
        self.origin = reached = history.started
        self.busy, gaps = 0.0, []
        for call in sorted(history.calls, key=lambda call: call.started):
            if call.started > reached:
                gaps.append((reached, call.started))
            self.busy += max(0, call.ended - max(reached, call.started))
            reached = max(reached, call.ended)
        width = max(self.busy * _FOLD_WIDTH, 0.001)
        self.folds: list[Fold] = []
        self._ends: list[float] = []
        self._skipped = [0.0]
        for start, end in gaps:
            if end - start > max(_SHORTEST_FOLD, 3 * width):
                self.folds.append(Fold(self.position(start), width, end - start))
                self._ends.append(end)
                self._skipped.append(self._skipped[-1] + end - start - width)
        self.span = max(self.position(reached), 0.001)

    def position(self, time: float) -> float:
        return round(time - self.origin - self._skipped[bisect_right(self._ends, time)], 6)
