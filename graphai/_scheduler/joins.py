"""When a join fires, and what goes on from it."""

from collections.abc import Iterable
from operator import attrgetter

from .._plan.reach import MOVING, Reach
from .._plan.vertices import Join
from .._values.layers import Values
from .._values.outputs import merged
from .._values.writes import Write
from .tree import Fork, Meeting, Path, Scope

in_arm_order = attrgetter("place")


def next_ready(scope: Scope, reach: Reach) -> Join | Fork | None:
    """The key of a meeting in `scope` that nothing else can arrive at."""
    ahead = 0
    for mask in scope.counts:
        ahead |= mask
    waited_at = 0
    for key, meeting in scope.meetings.items():
        if not meeting.join.bit & ahead or meeting.arrived >= (meeting.join.need or _NEVER):
            return key
        waited_at |= meeting.join.bit
    if ahead & MOVING or not waited_at:
        return None
    # Every path waits, and each for another.
    first = next(reach.first(waited_at))
    return next(key for key, meeting in scope.meetings.items() if meeting.join is first)


_NEVER = float("inf")


def can_arrive(scope: Scope, meeting: Meeting) -> int | None:
    """The most arms that a `need` join can get, or None while some may yet fork."""
    join = meeting.join
    coming = [(mask, count) for mask, count in scope.counts.items() if mask & join.bit]
    if any(mask & join.widens for mask, _ in coming):
        return None
    return meeting.arrived + sum(count for _, count in coming)


def _exits(arm: Path, join: Join, scope: Scope, lone: bool) -> bool:
    """Whether `arm`, which holds all that arrive at `join`, ends there."""
    fork = arm.fork
    if fork is None:
        return False
    if arm.nest.depth > scope.nest.depth:
        return True
    if fork.dynamic or arm.first is None or (join.single and not lone):
        return False
    return not arm.nest.geometry.inside(fork.vertex, arm.first, join)


def meeting_fork(arrivals: list[Path], join: Join, scope: Scope) -> Fork | None:
    """The fork whose arms meet at `join`. None if one path just passes through."""
    top, fork = arrivals[0], None
    if len(arrivals) > 1:
        top = _common_ancestor(arrivals)
        fork = top.child
    while top.fork is not None and _exits(top, join, scope, lone=fork is None):
        fork = top.fork
        top = fork.parent
    return fork


def _common_ancestor(arrivals: list[Path]) -> Path:
    parents = list({path.fork.parent: None for path in arrivals if path.fork is not None})
    if len(parents) == 1:
        return parents[0]
    line = list(parents[0].lineage())
    height = {path: position for position, path in enumerate(line)}
    return line[max(next(height[p] for p in each.lineage() if p in height) for each in parents)]


def detach(arrivals: Iterable[Path], fork: Fork) -> None:
    """Takes `arrivals` out of the tree below `fork`, with each path that this leaves no arms."""
    for path in arrivals:
        gone = True
        while (own := path.fork) is not None:
            if gone:
                del own.members[path]
            if own is fork:
                break
            own.broken = True
            gone = not own.members and own.opened == own.width
            path = own.parent


def take_over(path: Path, arrivals: list[Path], join: Join) -> None:
    """Has `path` remember what `arrivals` did."""
    path.previous, path.output = arrivals[-1].previous, arrivals[-1].output
    path.spent = arrivals[0].spent
    still_open = path.nest.ungathered
    for each in arrivals:
        if each.steps > path.steps:
            path.steps = each.steps
        path.spent &= each.spent
        if each.nest.ungathered is not still_open:
            path.closer = join
        elif each.closer is not None and path.closer is not join:
            path.closer = each.closer


def writes_of(arrivals: list[Path], base: Values) -> list[Write]:
    return merged([path.values.route(base) for path in arrivals if path.status != "cancelled"])
