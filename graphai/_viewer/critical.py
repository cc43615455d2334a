"""The critical path: the chain of calls that decided when a run ended.

It is traced backwards from the call that ended last. Each call waited for whichever ended last
before it began, among those that it can wait for:

- an earlier step of its own path, with the arms, subgraphs and branches of that step;
- for the destination of a join, a source in another arm of its fork;
- for the first call of an arm, the last of an arm ahead of it, which freed a `max_parallel` slot.
"""

from .history import Call, History
from .places import Position, Turns

# Arms that never wait run one after another even with slots to spare. That is no chain.
_BRIEF = 0.005


def critical_path(history: History) -> list[Call]:
    calls = sorted(history.calls, key=lambda call: call.ended)
    first: dict[Turns, Call] = {}
    last: dict[Turns, Call] = {}
    for call in calls:
        for depth in range(len(call.place.turns)):
            arm = call.place.turns[: depth + 1]
            first.setdefault(arm, call)
            last[arm] = call

    def waited(call: Call, earlier: Call) -> bool:
        mine, theirs = _way(call), _way(earlier)
        pairs = enumerate(zip(mine, theirs, strict=False))
        depth = next((depth for depth, (a, b) in pairs if a != b), None)
        if depth is None:  # The same call, before the run was resumed.
            return True
        (own, own_number), (other, other_number) = mine[depth], theirs[depth]
        if own != other:
            return other < own
        if call.place.turns[depth].kind != "arm":
            return False
        if history.links.joins(earlier.node, call.node) and depth == len(call.place.lane) - 1:
            return True
        arm, ahead = call.place.turns[: depth + 1], earlier.place.turns[: depth + 1]
        opens = first[arm] is call and other_number < own_number
        return opens and last[ahead] is earlier and earlier.ended - first[ahead].started > _BRIEF

    path = calls[-1:]
    for earlier in reversed(calls[:-1]):
        if earlier.ended <= path[-1].started and waited(path[-1], earlier):
            path.append(earlier)
    return path[::-1]


def _way(call: Call) -> list[tuple[Position, int]]:
    return [*((turn.position, turn.number) for turn in call.place.turns), (call.place.position, 0)]
