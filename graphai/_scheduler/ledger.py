"""The scheduler's books: who can still arrive where, and who holds a slot of `max_parallel`."""

from operator import attrgetter

from .._plan.plan import Plan
from .._plan.reach import MOVING
from .._plan.vertices import Join
from .arms import unopened
from .tree import Fork, Path, Scope, is_direct

_mask = attrgetter("mask")


class Ledger:
    __slots__ = ("changed", "freed", "orders", "plan")

    plan: Plan
    orders: list[Path]  # Paths to start, wake or cancel. The driver empties it.
    changed: list[Scope]  # Scopes in which a join may have become ready.
    freed: list[Fork]  # Forks that may have a slot to give.

    def count(self, scope: Scope | None, mask: int, change: int) -> None:
        while scope is not None and mask:
            counts = scope.counts
            if mask not in counts:
                counts[mask] = change
            elif total := counts[mask] + change:
                counts[mask] = total
            else:
                del counts[mask]
                if scope.meetings:
                    self.changed.append(scope)
            scope = scope.parent

    def recount(self, path: Path, mask: int) -> None:
        self.count(path.scope, mask, 1)
        self.count(path.scope, path.mask, -1)
        path.mask = mask

    def replace(self, arrivals: list[Path], path: Path) -> None:
        """Counts `path`, which goes on from a join, in place of those that arrived there."""
        path.mask = MOVING
        self.count(path.scope, MOVING, 1)
        masks = list(map(_mask, arrivals))
        for mask in dict.fromkeys(masks):
            self.count(path.scope, mask, -masks.count(mask))

    def drop(self, top: Path) -> None:
        """Cancels `top` and all below it, and takes them off the books."""
        for path in top.subtree():
            if (fork := path.child) is not None:
                for mask, count in unopened(fork).items():
                    self.count(path.scope, mask, -count)
                fork.opened, fork.queue = fork.width, None
            else:
                if isinstance(path.at, Join) and path.scope is not None:
                    _leave_meeting(path, path.scope)
                self.count(path.scope, path.mask, -1)
            if path.running:
                self.orders.append(path)
            path.running, path.mask = False, 0
            if path.status == "succeeded":
                path.status = "cancelled"

    def acquire(self, path: Path) -> bool:
        """Gives `path` a slot in each fork above it where it has none, or queues it."""
        idle = path
        while not idle.busy and (fork := idle.fork) is not None:
            if fork.free <= 0 and idle.first is not None:
                fork.enqueue(path)
                return False
            idle = fork.parent
        while path is not idle and (fork := path.fork) is not None:
            path.busy = True
            fork.active += 1
            if path.first is not None:
                fork.free -= 1
            path = fork.parent
        return True

    def release(self, path: Path) -> None:
        """Takes back the slot of `path`, and of each path above it that this leaves idle."""
        while (fork := path.fork) is not None and not fork.roomy and path.busy:
            path.busy = False
            fork.active -= 1
            if path.first is not None:
                fork.free += 1
            if fork.opened < fork.width or fork.queue:
                self.freed.append(fork)
                return
            if fork.active:
                return
            path = fork.parent


def _leave_meeting(path: Path, scope: Scope) -> None:
    for key, meeting in scope.meetings.items():
        if path in meeting.paths:
            del meeting.paths[path]
            if meeting.join.need:
                meeting.arrived -= path.status == "succeeded" and not is_direct(path)
            if not meeting.paths:
                del scope.meetings[key]
            return
