"""Where the arms of a file's forks meet."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import TypeVar

from .._plan.topology import postorder, reachable
from ._spec import Stage, Workflow

MAX_FORK_DEPTH = 8

T = TypeVar("T", bound=Hashable)


def distances(firsts: Iterable[T], onward: Callable[[T], Iterable[T]]) -> dict[T, int]:
    """All that can be reached, nearest first."""
    found = dict.fromkeys(firsts, 0)
    queue = list(found)
    for each in queue:
        for other in onward(each):
            if other not in found:
                found[other] = found[each] + 1
                queue.append(other)
    return found


def joins_of(workflow: Workflow, forks: list[Stage], former: bool) -> list[str | None]:
    """Each fork's join, or None if its arms never meet. `former` finds those that 0.1.0 did."""
    closing = {fork.id: _closing_joins(workflow, fork) for fork in forks}
    # Not past a join at first, where an edge back into the arms would make them seem to meet there.
    near = _Arms(workflow, closing)
    far = _Arms(workflow, dict.fromkeys(closing, ()))

    def join_of(fork: Stage) -> str | None:
        joins = closing[fork.id]
        if len(fork.heads) == 1 and joins:  # A lone arm meets no other.
            return joins[0]
        return join if not former and (join := near.meeting(fork)) in joins else far.meeting(fork)

    return list(map(join_of, forks))


def _closing_joins(workflow: Workflow, fork: Stage) -> list[str]:
    """The joins that the arms lead to and that no fork in them has taken, nearest first."""
    stages = workflow.stages

    def onward(place: tuple[str, int]) -> list[tuple[str, int]]:
        stage = stages[place[0]]
        depth = place[1] + {"parallel": 1, "parallel.fan_in": -1}.get(stage.kind, 0)
        going = stage is not fork and 0 <= depth <= MAX_FORK_DEPTH
        return [(target, depth) for target in stage.targets if going]

    places = reachable([(head, 0) for head in fork.heads], onward)
    return [n for n, depth in places if not depth and stages[n].kind == "parallel.fan_in"]


class _Arms:
    """Which arms reach each node, short of their own fork and its `stops`.

    Each arm is a bit, and all are carried along the edges together, as a walk for each would go to
    the end of the file.
    """

    def __init__(self, workflow: Workflow, stops: Mapping[str, Collection[str]]) -> None:
        self.workflow, stages = workflow, workflow.stages
        self.own: dict[str, int] = defaultdict(int)  # By fork.
        self.reaching: dict[str, int] = defaultdict(int)
        self.stopping: dict[str, int] = defaultdict(int)
        bit = 1
        for fork, joins in stops.items():
            for head in stages[fork].heads:
                self.own[fork] |= bit
                self.reaching[head] |= bit
                bit <<= 1
            for name in fork, *joins:
                self.stopping[name] |= self.own[fork]
        order, before = postorder(list(self.reaching), lambda name: stages[name].targets), None
        while self.reaching != before:
            before = dict(self.reaching)
            order.reverse()  # With the edges and against them in turn, for rows of loops.
            for name in order:
                for target in stages[name].targets:
                    self.reaching[target] |= self.reaching[name] & ~self.stopping[name]

    def meeting(self, fork: Stage) -> str | None:
        """Where the arms first meet. Of several such nodes a join is first, and the exit last."""
        stages, own = self.workflow.stages, self.own[fork.id]

        def onward(name: str) -> list[str]:
            return [] if self.stopping[name] & own else stages[name].targets

        def common(name: str) -> bool:
            return self.reaching[name] & own == own and name != fork.id and name not in fork.heads

        def rank(name: str) -> tuple[bool, bool]:
            return stages[name].kind != "parallel.fan_in", name == self.workflow.exit

        passed = reachable(fork.heads, lambda name: [] if common(name) else onward(name))
        firsts = sorted(filter(common, passed), key=rank)
        best = [name for name in firsts if rank(name) == rank(firsts[0])]
        if len(best) < 2:
            return next(iter(best), None)
        reach = [distances([head], onward) for head in fork.heads]
        return min(best, key=lambda name: (max(each[name] for each in reach), name))
