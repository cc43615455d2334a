"""The calls that a run had come to, but that have no record.

The journal has only calls that ended. The wiring says what follows the last of each path, and that
call is running or waiting, was cancelled or killed, or never began. Which joins end an arm only the
scheduler knows, so where there is doubt nothing is named, and the path is not taken for done.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .history import Call, History
from .links import Link
from .places import Place, Position, Turn, Turns


class Due(NamedTuple):
    place: Place
    node: str  # Empty if the path may go on, but there is no telling.


def unfinished(history: History) -> list[Due]:
    found = _Paths(history).due()
    return [due._replace(node="") if history.hides(due.node) else due for due in found]


class _Paths:
    def __init__(self, history: History) -> None:
        self.history, self.links = history, history.links
        self.last: dict[Turns, tuple[Position, Call]] = {}  # The call is there, or inside that.
        self.routers: dict[Turns, set[str]] = defaultdict(set)  # Those that each path called.
        for call in history.current:
            if call.node in self.links.routers:
                self.routers[call.place.turns].add(call.node)
            for turns, position in call.place.outward(past_branches=False):
                if turns not in self.last or position > self.last[turns][0]:
                    self.last[turns] = position, call
        self.forks = {(t[:-1], t[-1].step) for t in self.last if t and t[-1].kind == "arm"}
        self.split = {turns for turns, _ in self.forks} | set(self.routers)

    def due(self) -> Iterator[Due]:
        if not self.last and self.links.start:
            yield Due(Place((), 0), self.links.start)
        for turns, (position, call) in self.last.items():
            own, step = call.place.turns == turns, position[0] + 1
            if own and (call.raised or call.place.step < 0):
                continue
            if own and call.opens in self.history.forks and not self._only_choice(call):
                self.forks.add(call.opens)
            elif (node := self._next(turns)) or (node == "" and not self._closed(call, turns)):
                yield Due(Place(turns, step), node)
        for (turns, step), arms in self.history.forks.items():
            for index, arm in arms.items() if (turns, step) in self.forks else ():
                path = (*turns, Turn("arm", step, index))
                if path not in self.last and not self._returns(arm.node, path):
                    yield Due(Place(path, step), arm.node)

    def _only_choice(self, call: Call) -> str:
        """A router's, for which it may open no fork."""
        choice = call.output.get("choice") or call.output.get("choices")
        if isinstance(choice, list) and len(choice) == 1:
            [choice] = choice
        return choice if call.node in self.links.routers and isinstance(choice, str) else ""

    def _returns(self, node: str, arm: Turns) -> bool:
        """Arms that come back to the router that forked them join there."""
        return any(node in self.routers[arm[:depth]] for depth in range(len(arm)))

    def _ended(self, turns: Turns) -> str | None:
        """The node of a path's last part, unless that is a fork or is not over."""
        call = self.last[turns][1]
        if call.place.turns == turns:
            return None if call.raised else call.node
        inside = call.place.turns[: len(turns) + 1]
        last = self._ended(inside) if inside[-1].kind == "subgraph" else None
        over = last is not None and last in self.links.ends and not self.links.ways(last)
        return inside[-1].node if over else None

    def _next(self, turns: Turns) -> str | None:
        """The node that a path goes on to. None if it goes no further, and empty if in doubt."""
        call = self.last[turns][1]
        if (node := self._ended(turns)) is None:
            turn = call.place.turns[len(turns)]
            # A subgraph's own path tells how far it is.
            return "" if turn.kind == "arm" else None
        ways = self.links.ways(node)
        if not ways or (call.output.get("success") is False and _is_branch(call.place.turns)):
            return None
        if node in self.links.routers:
            ways = self.links.ways_to(node, self._only_choice(call))
        if len(ways) != 1 or ways[0].kind == "map" or node in self.links.ends:
            return ""
        return self._through(ways[0], turns) if turns and turns[-1].kind == "arm" else ways[0].to

    def _through(self, way: Link, arm: Turns) -> str | None:
        if way.kind == "edge":
            if not self._returns(way.to, arm):
                return way.to
            return "" if way.to in self.routers[arm] else None
        gathers = way.claims or (way.single and way.to not in self.links.routers)
        return None if gathers or arm not in self.split else ""

    def _closed(self, call: Call, path: Turns) -> bool:
        """Whether the run has gone on beyond `path`, which `call` is on or inside."""
        return self.history.info.status == "finished" or any(
            len(turns) < len(path) and self.last[turns][0] > position
            for turns, position in call.place.outward(past_branches=False)
        )


def _is_branch(turns: Turns) -> bool:
    """Whether a path is part of a branch's own pipeline."""
    return [turn.kind for turn in turns if turn.kind != "arm"][-1:] == ["branch"]
