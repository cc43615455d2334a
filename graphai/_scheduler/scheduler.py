"""The scheduler: told that a call finished or failed, it says what runs next.

A driver calls `path.at` while `path.running`, reports with `record`, `advance` and `settle` or
with `fail`, and then acts on `orders`. Nothing here depends on the order of a set.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from .._plan import faults
from .._plan.nesting import Kind, Nest
from .._plan.plan import Plan
from .._plan.vertices import Join, Map, Route, Step, Vertex
from .._values.layers import NOTHING, Values
from .._values.merges import Merge
from ..errors import (
    GraphCompileError,
    GraphError,
    MaxStepsError,
    StoreError,
    add_note,
)
from . import arms, failures, joins
from .ledger import Ledger
from .observer import Observer, patient
from .tree import Fork, Meeting, Path, Scope, is_direct, new_path


class Scheduler(Ledger):
    __slots__ = ("done", "error", "failed_at", "failures", "max_steps", "observer", "root")

    def __init__(self, plan: Plan, values: Values) -> None:
        self.plan = plan
        self.max_steps = plan.max_steps
        self.orders = []
        self.changed = []
        self.freed = []
        self.done = False
        self.error: Exception | None = None
        self.failed_at = ""
        self.observer: Observer | None = None
        self.failures: list[Path] = []  # The arms that were collected.
        self.root = root = new_path(values, plan.nest, plan.masks, plan.entry, None)
        root.running = True

    # What a driver calls.

    def record(self, path: Path, output: Any) -> Route:
        """Writes a call's output. If this raises, the call has failed."""
        step: Step = path.at
        if step.trusting and type(output) is dict:
            writes: Mapping[str, Any] = output
            route = step.onward
        else:
            writes, route = step.read(output)
            if step.selects:
                return route
            if type(output) is not dict or not step.is_router:
                output = step.shown(output, writes, path.values)
        if writes:
            path.values.write(step.name, writes, step.takes)
        path.previous = step.name
        path.output = output
        path.steps += 1
        path.arrivals = None
        return route

    def advance(self, path: Path, to: Route) -> None:
        """Moves `path` on. `settle` must follow if this leaves anything `changed` or `freed`."""
        if type(to) is not Step:
            if type(to) is Join:
                return self._arrive(path, to)
            if type(to) is list:
                return self._fork(path, path.at, to, path.at.is_router)
            return self._map(path, to) if type(to) is Map else self._end(path)
        if path.returning and to.way_back is not None and to.way_back.bit & path.returning:
            return self._arrive(path, to.way_back)
        path.at = to
        if path.steps >= self.max_steps and not to.selects:
            return self._fail(path, _too_many_steps(self.max_steps, to), to)
        if to.is_end and self.plan.main and (nest := path.nest.ungathered) is not None:
            return self._fail(path, GraphCompileError(faults.ungathered(nest.fork)), to)
        if path.scope is not None and (path.reach[to.id] != path.mask or path.spent):
            self.recount(path, path.reach[to.id] & ~path.spent)
        if not path.running and (path.busy or self.acquire(path)):
            path.running = True
            self.orders.append(path)
        return None

    def fail(self, path: Path, error: Exception) -> None:
        self._fail(path, error, path.at)
        self.settle()

    def collects(self, path: Path) -> bool:
        """Whether the run would go on if `path` failed now."""
        return failures.catcher(path, path.at, self.plan.reach, self.observer) is not None

    def fails_alone(self, path: Path) -> bool:
        """Whether a failure of `path` would cancel nothing and decide no race."""
        reach = self.plan.reach
        if failures.catcher(path, path.at, reach, self.observer) is not path:
            return False
        return not reach.needy or (not failures.races(path, path.mask) and patient(self.observer))

    def rest(self, path: Path) -> None:
        """Gives up the slot of a path that backs off or waits for an answer."""
        self.release(path)
        self.settle()

    def abort(self) -> None:
        """Ends the run where it stands."""
        self.done = True
        self.drop(self.root)
        self.changed.clear()
        self.freed.clear()

    # Moving and forking.

    def _map(self, path: Path, vertex: Map) -> None:
        try:
            items = arms.items_of(vertex, path.values)
        except GraphError as error:
            return self._fail(path, error, vertex)
        return self._fork(path, vertex, items, True)

    def _end(self, path: Path) -> None:
        if not path.at.is_end and self.plan.main:
            self._fail(path, GraphCompileError(faults.dead_end(path.at.name)), path.at)
        elif path.fork is None:
            path.running, self.done = False, True
        else:
            self._arrive(path, self.plan.reach.end)

    def _fork(self, path: Path, vertex: Vertex, ways: Sequence[Any], dynamic: bool) -> None:
        if dynamic and len(ways) == 1 and arms.leaves_at_once(path, vertex, ways[0]):
            return self.advance(path, ways[0][0])
        path.at, path.running = vertex, False
        if path.scope is not None:
            self.count(path.scope, path.mask, -1)
        path.mask = 0
        if path.scope is None or path.scope.nest is not path.nest:
            path.scope = Scope(path)
        # A fork outside a router's loop leads into a new round of it, not back to the old one.
        returning = path.returning and path.returning & self.plan.reach.ways_back(vertex)
        if dynamic and type(vertex) is Step and vertex.way_back is not None:
            returning |= vertex.way_back.bit
        reach = path.reach if returning == path.returning else self.plan.reach.table(returning)
        fork = path.child = Fork(path, vertex, ways, dynamic, returning, reach)
        if type(vertex) is Map:
            fork.alike = arms.in_common(vertex, path)
        for mask, count in arms.unopened(fork).items():
            self.count(path.scope, mask, count)
        if self.observer is not None:
            self.observer.forked(fork)
        fork.roomy = fork.width <= fork.free and (path.fork is None or path.fork.roomy)
        if ways:
            return self.freed.append(fork)
        return self._skip(fork)

    def _skip(self, fork: Fork) -> None:
        """Sends an empty fork straight to the join that gathers it."""
        vertex, path = fork.vertex, fork.parent
        kind = (
            Kind.ITEM if isinstance(vertex, Map) else Kind.CHOICE if fork.dynamic else Kind.STATIC
        )
        found = path.nest.closers(vertex, kind)
        if not found and not self.plan.main:
            return self._stand_in(fork, self.plan.reach.end, path.nest)
        if problem := faults.no_way_on(vertex, found):
            return self._fail(path, GraphError(problem), vertex)
        nests = (path.nest.arm(vertex, way, kind) for way in vertex.out)
        nest = next(each for each in nests if found[0] in each.gatherers)
        return self._stand_in(fork, found[0], nest if fork.dynamic else path.nest)

    def _stand_in(self, fork: Fork, join: Join, nest: Nest) -> None:
        """Has the forking node arrive at `join` in place of its arms."""
        parent = fork.parent
        values = Values(parent.values.rules, parent.values)
        path = new_path(values, nest, fork.reach, fork.vertex, fork, fork.width)
        path.first, path.mask = join, join.bit
        self.count(path.scope, path.mask, 1)
        self.acquire(path)
        self._arrive(path, join)

    def _fill(self, fork: Fork) -> None:
        while fork.queue and fork.free > 0:
            path = fork.queue.popleft()
            if path.status == "succeeded" and self.acquire(path):
                if path.running:
                    self.orders.append(path)
                else:
                    self.advance(path, path.at)
        stop = fork.opened + fork.free  # A slot that comes free meanwhile waits for the joins.
        while stop > fork.opened < fork.width:
            arm = arms.open_arm(fork)
            if not arm.busy:  # A fork with arms to open has kept its own path's slot.
                arm.busy = True
                fork.active += 1
                fork.free -= 1
            if arm.at.ordinary and not arm.spent and arm.steps < self.max_steps:
                arm.running = True  # It has its slot and its count, and nothing can stop it.
                self.orders.append(arm)
            else:
                self.advance(arm, arm.at)
        if not (fork.roomy or fork.active) and fork.parent.child is fork:
            self.release(fork.parent)

    def settle(self) -> None:
        """Fires every join that is ready, innermost first, and only then hands out free slots."""
        while True:
            if self.changed:
                if len(self.changed) > 1:
                    self.changed.sort(key=lambda scope: scope.nest.depth)
                scope = self.changed.pop()
                key = joins.next_ready(scope, self.plan.reach, self.observer)
                if key is not None:
                    meeting = scope.meetings[key]
                    del scope.meetings[key]
                    self._fire(scope, meeting)
                    if scope.meetings:
                        self.changed.append(scope)
                elif self.plan.reach.needy:
                    self._check_needs(scope)
            elif self.freed:
                self._fill(self.freed.pop(0))
            else:
                return

    # Joining.

    def _arrive(self, path: Path, join: Join) -> None:
        if path.spent and join.bit & path.spent and path.status == "succeeded":
            path.status, join = "cancelled", self.plan.reach.end
        succeeded = path.status == "succeeded"
        scope, nest = path.scope, path.nest.after[join]
        key: Join | Fork = join
        if join.single:
            if not succeeded:
                # The join may be there for a fork that this static arm never got to open.
                nest = nest if path.fork is None or path.fork.dynamic else path.nest
            elif path.closer is not None and path.closer is not join and path.nest.in_vain(join):
                error = GraphCompileError(faults.nothing_to_gather(join, path.closer))
                return self._fail(path, error, join)
        elif join.returns:
            key = joins.fork_of(path, join.out[0])
            nest = key.parent.nest
        path.at = join
        path.running = False
        if nest is path.nest:
            if succeeded and (scope is None or scope.nest is not nest):
                return self._pass(path, join)
        else:
            # A large map keeps no more of an arm than the join needs.
            path.gathered = True
            path.values.close()
            if not self.plan.shows_upstream:
                path.output = NOTHING
        while scope is not None and scope.nest.depth > nest.depth:
            scope = scope.parent
        assert scope is not None
        meeting = scope.meetings.get(key)
        if meeting is None:
            meeting = scope.meetings[key] = Meeting(join)
        meeting.paths[path] = None
        mask = path.reach[join.waiting]
        if join.need or path.spent or not succeeded:
            mask &= ~path.spent if succeeded else path.mask
            meeting.arrived += succeeded and not is_direct(path)
            meeting.mixed = True
            self.changed.append(scope)
        if mask:  # It moves to the join's scope, where it may hold up later joins.
            self.count(scope, mask, 1)
        self.count(path.scope, path.mask, -1)
        path.scope, path.mask = scope, mask
        return None if path.fork is None or path.fork.roomy else self.release(path)

    def _pass(self, path: Path, join: Join) -> None:
        if join is self.plan.reach.end:
            self.done = True
        elif join.need and join.need > 1:
            self._fail(path, GraphError(faults.too_few(join, 1)), join)
        else:
            path.arrivals = path.arrivals or ()
            self._go_on(path, join)

    def _go_on(self, path: Path, join: Join) -> None:
        if self.observer is not None:
            self.observer.joined(path, join)
        if join.returns:
            path.returning &= ~join.bit
            path.reach = self.plan.reach.table(path.returning)
        self.advance(path, join.out[0])

    def _fire(self, scope: Scope, meeting: Meeting) -> None:
        join, reach = meeting.join, self.plan.reach
        if join.need:
            if meeting.arrived < join.need:
                return self._fall_short(scope, meeting, meeting.arrived)
            self._cut_off(scope, meeting)
        arrivals = [*meeting.paths]
        arrivals.sort(key=joins.in_arm_order)
        succeeded = kept = arrivals
        if meeting.mixed:
            kept = [path for path in arrivals if path.status != "cancelled"]
            succeeded = [path for path in arrivals if path.status == "succeeded"]
        if join is reach.end:
            fork = self.root.child
            self.orders.append(self.root)
        elif succeeded:
            fork = joins.meeting_fork(meeting, scope, arrivals[0])
        else:
            for path in arrivals:
                self._arrive(path, failures.next_join(path, path.mask, reach))
            return None
        if fork is None:
            return self._pass(arrivals[0], join)
        path = fork.parent
        joins.detach(meeting, fork)
        if join is reach.end or not (fork.members or fork.broken or fork.opened < fork.width):
            path.child = None
            path.scope = scope.parent if scope.anchor is path else scope
            writes = joins.writes_of(kept, path.values)
        else:
            # The merged values get a frozen layer, as other routes may carry the same objects.
            layer, writes = Merge(path.values, [each.values for each in kept]), []
            path = new_path(Values(layer.rules, layer), scope.nest, fork.reach, join.out[0], fork)
            path.first, path.place, path.scope = None, succeeded[0].place, scope
        path.at = join
        path.arrivals = fork, arrivals
        if path.scope is not None:
            self.replace(arrivals, path)
        joins.take_over(path, succeeded or arrivals, join, reach)
        try:
            path.values.absorb(writes)
        except GraphError as error:
            return self._fail(path, error, join)
        return self._pass(path, join) if join is reach.end else self._go_on(path, join)

    def _cut_off(self, scope: Scope, meeting: Meeting) -> None:
        """Deals with the paths that a `need` join does not wait for."""
        join, paths = meeting.join, []
        for path in scope.anchor.subtree():
            paths.append(path)
            while (fork := path.child) is not None and fork.opened < fork.width:
                fork.enqueue(arms.open_arm(fork))
        needless: set[Path] = set()
        for path in reversed(paths):
            if path.child is not None:
                if needless.issuperset(path.child.members):
                    needless.add(path)
            elif path.mask & join.bit and path.at not in join.escapes:
                needless.add(path)
        for path in paths:
            if path in needless and path.fork is not None and path.fork.parent not in needless:
                self.drop(path)
                self.release(path)
                path.scope, path.child, path.at = scope, None, join
                self.count(scope, path.mask, 1)
                meeting.paths[path] = None
            elif path.mask & join.bit:
                path.spent |= join.bit
                self.recount(path, path.mask & ~join.bit)

    def _check_needs(self, scope: Scope) -> None:
        for meeting in scope.meetings.values():
            if meeting.join.need:
                possible = joins.can_arrive(scope, meeting)
                if possible is not None and possible < meeting.join.need:
                    return self._fall_short(scope, meeting, possible)
        return None

    def _fall_short(self, scope: Scope, meeting: Meeting, possible: int) -> None:
        paths = list(meeting.paths)
        failed = [arms.result_of(path, {}, path) for path in paths if path.error]
        error = GraphError(faults.too_few(meeting.join, possible), failures=failed)
        error.__cause__ = failed[-1].error if failed else None
        fork = joins.meeting_fork(meeting, scope, paths[0])
        self._fail(fork.parent if fork else paths[0], error, meeting.join)

    # Failing.

    def _fail(self, path: Path, error: Exception, at: Vertex) -> None:
        reach = self.plan.reach
        if isinstance(at, Step):
            add_note(error, f"Raised in node {at.name!r}", f"{arms.whereabouts(path)}.")
        fatal = isinstance(error, GraphCompileError | StoreError)
        arm = None if fatal else failures.catcher(path, at, reach, self.observer)
        if arm is None or (fork := arm.fork) is None:
            self.error, self.failed_at = error, at.name
            self.abort()
            return self.orders.append(self.root)
        mask = failures.mask_at(path, at, reach)
        self.drop(arm)
        arm.status, arm.error, arm.mask, arm.child = "failed", error, mask, None
        arm.values = Values(arm.values.rules, fork.parent.values)
        self.count(arm.scope, mask, 1)
        self.failures.append(arm)
        self.orders.append(arm)
        fork.failures.append(arm)
        join = failures.next_join(arm, mask, reach)
        self._arrive(arm, join)
        if join.need or len(fork.failures) < fork.width - fork.direct:
            return None
        rivals = failures.rivals(arm, join, mask)
        if fork.vertex.options.on_error == "settle" and not rivals:
            return self._stand_in(fork, join if failures.closes(join, arm) else reach.end, arm.nest)
        return self._fail(fork.parent, failures.all_failed(fork, join, rivals), fork.vertex)


def _too_many_steps(limit: int, step: Step) -> MaxStepsError:
    return MaxStepsError(
        f"A path reached {step.name!r} after max_steps={limit} nodes. If its loop should run that "
        "long, raise the limit with Graph(max_steps=...).",
        max_steps=limit,
    )
