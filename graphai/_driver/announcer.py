"""Passes on what a scheduler does. Listeners hear nothing of a replay: they heard it before."""

from typing import TYPE_CHECKING

from .._plan.vertices import Join
from .._scheduler.tree import Fork, Path, is_direct, spelled
from ..events import Forked, Joined

if TYPE_CHECKING:
    from .flow import Flow


class Announcer:
    def __init__(self, flow: "Flow") -> None:
        self.flow = flow
        self.run = flow.run

    def forked(self, fork: Fork) -> None:
        if not self.run.listeners or self.run.replay:
            return
        path = fork.parent
        place, node = self.flow.prefix + spelled(path.place), path.previous or ""
        # An arm that starts with a map or a select has run no node: the one before it forked.
        caller = next(
            each for each in path.lineage() if not each.place or each.place[-2] < path.steps
        )
        call_id = f"{self.flow.prefix}{spelled(caller.place)}{path.steps - 1}:{node}"
        arms = fork.width - fork.direct
        self.run.emit(Forked(self.run.id, node, call_id, arms, f"{place}{path.steps}."))

    def joined(self, path: Path, join: Join) -> None:
        if self.run.journal is not None:
            self.run.journal.joined(path)
        if not self.run.listeners or self.run.replay:
            return
        arms = sum(not is_direct(each) for each in path.arrivals[1]) if path.arrivals else 1
        call_id = f"{self.flow.prefix}{spelled(path.place)}{path.steps}:{join.name}"
        self.run.emit(Joined(self.run.id, join.name, call_id, arms))

    def patient(self) -> bool:
        return self.run.patient
