"""The lanes of a run, and a clock that skips the stretches in which it stood still."""

from bisect import bisect_right
from typing import NamedTuple

from .history import Call, History
from .places import Turns
from .unfinished import Due

_SHORTEST_FOLD = 1.0
_FOLD_WIDTH = 0.03  # Of the time in which calls ran.


class Lane(NamedTuple):
    label: str
    depth: int
    calls: list[Call]
    due: list[str]  # The nodes that it had come to, and did not finish.


def lanes(history: History, due: list[Due]) -> list[Lane]:
    """The main path, then each arm and branch after the lane that it came from."""
    grouped: dict[Turns, list[Call | Due]] = {(): []}
    parts: list[Call | Due] = [*sorted(history.shown, key=lambda call: call.started), *due]
    for each in parts:
        turns = each.place.lane
        grouped.setdefault(turns, []).append(each)
        for depth, turn in enumerate(turns[:-1], 1):
            if turn.kind != "subgraph":
                grouped.setdefault(turns[:depth], [])
    return [
        Lane(
            _label(history, turns, grouped[turns]),
            sum(turn.kind != "subgraph" for turn in turns),
            [each for each in grouped[turns] if isinstance(each, Call)],
            [each.node for each in grouped[turns] if isinstance(each, Due)],
        )
        for turns in sorted(grouped, key=lambda turns: [(t.position, t.number) for t in turns])
    ]


def _label(history: History, turns: Turns, parts: list[Call | Due]) -> str:
    if not turns:
        return "main"
    turn, name = turns[-1], ""
    for each in parts:
        if each.place.step >= 0:
            inside = each.place.turns[len(turns) :]
            name = inside[0].node if inside else each.node
            break
    if turn.kind == "branch":
        return f"branch {name or f'of {turn.node}'}"
    arm = history.forks.get((turns[:-1], turn.step), {}).get(turn.number)
    return f"[{turn.number}] {(arm and arm.label) or name}".rstrip()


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
