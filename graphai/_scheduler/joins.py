"""When a join fires, and what goes on from it."""

from functools import reduce
from operator import and_, attrgetter

from .._plan.nesting import Kind
from .._plan.reach import MOVING, Reach
from .._plan.vertices import Join, Step, Vertex
from .._values.layers import Values
from .._values.merges import writes_in
from .._values.writes import Write
from .observer import Observer, patient
from .tally import Tally
from .tree import Fork, Meeting, Path, Scope

in_arm_order = attrgetter("place")
_NEVER = float("inf")
_CROWD = 32


def next_ready(scope: Scope, reach: Reach, observer: Observer | None) -> Join | Fork | None:
    """The key of a meeting in `scope` that nothing else can arrive at."""
    ahead = reach.end.bit if len(scope.meetings) > 1 else 0  # The end comes after every join.
    if len(scope.counts) + len(scope.meetings) < _CROWD:
        for mask in scope.counts:
            ahead |= mask
    else:
        counts, meetings = _tallies(scope)
        ahead |= counts.union()
        if ahead & MOVING and not meetings.union() & ~reach.held(ahead):
            return None
    waited_at = 0
    for key, meeting in scope.meetings.items():
        join = meeting.join
        if join.awaits & ahead:
            if meeting.arrived >= (join.need or _NEVER):
                return key
        elif type(key) is not Fork or not (_may_yet_return(key, join) and patient(observer)):
            return key
        waited_at |= join.bit
    if ahead & MOVING or not waited_at:
        return None
    # Every path waits, each for another. But a way back has no need of another fork's arms.
    for key, meeting in scope.meetings.items():
        if type(key) is Fork and not any(p.mask & meeting.join.bit for p in key.parent.subtree()):
            return key
    return _key_of(scope, next(reach.first(waited_at)))


def gatherers(arm: Path) -> list[Join]:
    """The joins at which `arm` may end."""
    if arm.fork is None or arm.first is None:
        return []
    if arm.fork.dynamic:
        back = arm.fork.vertex.way_back if isinstance(arm.fork.vertex, Step) else None
        return [*arm.nest.gatherers, *([back] if back else [])]
    return arm.nest.arm(arm.fork.vertex, arm.first, Kind.STATIC).gatherers


def _may_yet_return(fork: Fork, back: Join) -> bool:
    """Whether an arm that forked outside its router's loop may be gathered, and then come back.

    The masks do not tell, as the arms of such a fork would begin a new round instead.
    """
    for path in fork.parent.subtree():
        inner = path.child
        if inner is None or inner.broken or not back.bit & path.returning & ~inner.returning:
            continue
        if path.reach[inner.vertex.id] & back.awaits and all(map(_may_end, inner.members)):
            return True
    return False


def _may_end(arm: Path) -> bool:
    joins = gatherers(arm)
    return any(path.at is join or path.mask & join.bit for path in arm.subtree() for join in joins)


def _tallies(scope: Scope) -> tuple[Tally[int, int], Tally[Join | Fork, Meeting]]:
    """Spares a crowded scope a look at each of its paths and joins whenever one path moves."""
    if not isinstance(scope.counts, Tally) or not isinstance(scope.meetings, Tally):
        scope.counts = Tally(scope.counts, lambda mask, _: mask)
        # A `need` join may fire while others can arrive, so it gets a bit that nothing holds.
        scope.meetings = Tally(scope.meetings, lambda _, m: MOVING if m.join.need else m.join.bit)
    return scope.counts, scope.meetings


def _key_of(scope: Scope, first: Join) -> Join | Fork:
    return next(key for key, meeting in scope.meetings.items() if meeting.join is first)


def can_arrive(scope: Scope, meeting: Meeting) -> int | None:
    """The most arms that a `need` join can get, or None while some may yet fork."""
    join = meeting.join
    coming = [(mask, count) for mask, count in scope.counts.items() if mask & join.bit]
    if any(mask & join.widens for mask, _ in coming):
        return None
    return meeting.arrived + sum(count for _, count in coming)


def fork_of(path: Path, router: Vertex) -> Fork:
    """The innermost fork of `router` that `path` is in."""
    return next(p.fork for p in path.lineage() if p.fork is not None and p.fork.vertex is router)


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


def meeting_fork(meeting: Meeting, scope: Scope, top: Path) -> Fork | None:
    """The fork whose arms meet, `top` among them. None if one path just passes through."""
    fork = None
    if len(meeting.paths) > 1:
        whole = top.fork is not None and meeting.paths == top.fork.members
        top = top.fork.parent if top.fork and whole else _common_ancestor(top, meeting.paths)
        fork = top.child
    while top.fork is not None and _exits(top, meeting.join, scope, lone=fork is None):
        fork = top.fork
        top = fork.parent
    return fork


def _common_ancestor(one: Path, arrivals: dict[Path, None]) -> Path:
    line = list(one.lineage())
    height = {path: position for position, path in enumerate(line)}
    return line[max(next(height[p] for p in each.lineage() if p in height) for each in arrivals)]


def detach(meeting: Meeting, fork: Fork) -> None:
    """Takes the arrivals out of the tree below `fork`, with each path that this leaves no arms."""
    if meeting.paths == fork.members:
        return fork.members.clear()
    for path in meeting.paths:
        gone = True
        while (own := path.fork) is not None:
            if gone:
                del own.members[path]
            if own is fork:
                break
            own.broken = True
            gone = not own.members and own.opened == own.width
            path = own.parent
    return None


def take_over(path: Path, arrivals: list[Path], join: Join, reach: Reach) -> None:
    """Has `path` remember what `arrivals` did."""
    path.previous, path.output = arrivals[-1].previous, arrivals[-1].output
    for each in arrivals:
        if each.steps > path.steps:
            path.steps = each.steps
    if reach.needy:
        path.spent = reduce(and_, [each.spent for each in arrivals])
    if reach.may_be_in_vain:
        for each in arrivals:
            if each.nest.ungathered is not path.nest.ungathered:
                path.closer = join
                break
            path.closer = each.closer or path.closer


def writes_of(arrivals: list[Path], base: Values) -> list[Write]:
    """In arm order, and each once, however many routes have carried it here."""
    writes: list[Write] = []
    for path in arrivals:
        if path.values.parent is not base:
            return writes_in([each.values for each in arrivals], base)
        writes += path.values.log
    return writes
