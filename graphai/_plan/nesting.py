"""Which open forks a join gathers.

A `Nest` is the chain of dynamic forks that a path is in, with no data of any run. Each chain exists
once for each plan, so every answer is worked out once.
"""

from collections.abc import Callable
from enum import Enum, auto
from functools import cached_property, reduce
from operator import or_

from .reach import Reach
from .topology import backward, forward, reachable
from .vertices import Join, Map, Vertex


class Kind(Enum):
    STATIC = auto()  # Makes no scope. Only questions about a static arm use it.
    CHOICE = auto()  # May leave its router's fork.
    REPEATED = auto()
    ITEM = auto()  # Of a map, or a Send: a join must gather it.


class _Memo(dict[Join, "Nest"]):
    def __init__(self, work_out: Callable[[Join], "Nest"]) -> None:
        self.work_out = work_out

    def __missing__(self, join: Join) -> "Nest":
        self[join] = self.work_out(join)
        return self[join]


class Geometry:
    def __init__(self, reach: Reach) -> None:
        self.reach = reach
        self._inside: dict[tuple[Vertex, Vertex, Join], bool] = {}

    def inside(self, fork: Vertex, first: Vertex, join: Join) -> bool:
        """Whether `join` is the own affair of the arm of `fork` that starts at `first`."""
        key = fork, first, join
        if key not in self._inside:
            self._inside[key] = self._work_out(*key)
        return self._inside[key]

    def _work_out(self, fork: Vertex, first: Vertex, join: Join) -> bool:
        if join is self.reach.end:
            return False
        if join.returns:
            router = join.out[0]
            return router is not fork and router in reachable([first], forward, {fork})
        if not join.single:
            shared = self.reach.dominators[join]
            return shared is not fork and join not in reachable([first], forward, {shared})
        if join not in self.reach.routed:
            return False
        loop = set(reachable(join.out, forward, {fork}))
        loop.intersection_update(reachable(join.into, backward, {fork}))
        return any(v.is_router and v in loop for v in reachable([first], forward, {fork, join}))


class Nest:
    """The outermost nest has no parent, and its fork and first vertex are the plan's entry."""

    def __init__(
        self, geometry: Geometry, parent: "Nest | None", fork: Vertex, first: Vertex, kind: Kind
    ) -> None:
        self.geometry = geometry
        self.parent = parent
        self.fork = fork
        self.first = first
        self.kind = kind
        self.depth: int = parent.depth + 1 if parent else 0
        # The innermost fork that a join must still gather.
        self.ungathered: Nest | None = self if kind is Kind.ITEM else parent and parent.ungathered
        self._children: dict[tuple[Vertex, Vertex, int], Nest] = {}
        self.after = _Memo(self._gather)  # What is still open once a join has gathered its share.

    def arm(self, fork: Vertex, first: Vertex, kind: Kind) -> "Nest":
        key = fork, first, id(kind)  # An enum's own hash is a Python call.
        if key not in self._children:
            self._children[key] = Nest(self.geometry, self, fork, first, kind)
        return self._children[key]

    def chain(self) -> list["Nest"]:
        """The open forks, innermost first."""
        found, nest = [], self
        while nest.parent is not None:
            found.append(nest)
            nest = nest.parent
        return found

    @cached_property
    def _leads_back(self) -> set[Vertex]:
        loop = self.geometry.reach.loops.get(self.fork)
        if loop is None:
            return set()
        enclosing = {nest.fork for nest in self.chain()} - {self.fork}
        back = set(reachable([self.fork], lambda v: loop.intersection(v.into), enclosing))
        return set() if back.isdisjoint(self.fork.out) else back

    def left_at(self, vertex: Vertex) -> bool:
        """Whether an arm at `vertex` has left its router's loop for good."""
        if isinstance(vertex, Join) and vertex.returns:
            vertex = vertex.out[0]
        return (
            self.kind is Kind.CHOICE and bool(self._leads_back) and vertex not in self._leads_back
        )

    def _gather(self, join: Join) -> "Nest":
        if join.fork is not None:
            named = [n for n in self.chain() if n.fork.claimed and n.fork.name == join.fork]
            return (named[0].parent or self) if named else self
        nest = self
        while (outer := nest.parent) is not None:
            if self.geometry.inside(nest.fork, nest.first, join):
                break
            if join is not self.geometry.reach.end and not nest.left_at(join):
                if nest.fork.claimed:
                    break
                if join.single:
                    return outer
            nest = outer
        return nest

    def in_vain(self, join: Join) -> bool:
        """Whether `join` can only be there to gather a fork, and none is open."""
        return (
            join.single
            and join.fork is None
            and join not in self.geometry.reach.routed
            and all(nest.left_at(join) for nest in self.chain())
        )

    def ends_at(self, join: Join, within: "Nest") -> bool:
        """Whether this arm ends at `join`, for a path that has come to be in `within`."""
        after = within.after[join]
        if self.kind is Kind.STATIC and join.fork is not None and not join.single:
            return not self.geometry.inside(self.fork, self.first, join)
        return after.depth < self.depth

    @cached_property
    def gatherers(self) -> list[Join]:
        """The joins at which this arm may end, whichever way its routers go."""
        found: dict[Join, None] = {}

        def onward(place: tuple[Vertex, Nest]) -> list[tuple[Vertex, Nest]]:
            vertex, nest = place
            if self.left_at(vertex) or (vertex is self.fork and self.kind is not Kind.STATIC):
                return []
            if isinstance(vertex, Join):
                if self.ends_at(vertex, nest):
                    found[vertex] = None
                    return []
                nest = nest.after[vertex]
            return nest.onward(vertex, self.depth)

        for _ in reachable([(self.first, self)], onward):
            pass
        if self.kind is not Kind.STATIC:
            return list(found)
        # A static arm ends at a join with one source only if it can get no further.
        earlier = reduce(or_, [join.earlier for join in found], 0)
        return [join for join in found if not (join.single and join.bit & earlier)]

    def onward(self, vertex: Vertex, floor: int) -> list[tuple[Vertex, "Nest"]]:
        """Where a path may be next. Of the routers above `floor` only the last is remembered."""
        if any(nest.fork is vertex for nest in self.chain()[: self.depth - floor]):
            return []
        if isinstance(vertex, Map):
            return [(way, self.arm(vertex, way, Kind.ITEM)) for way in vertex.out]
        places = [(way, self) for way in vertex.out]
        if vertex.is_router:
            below = self.parent if self.depth > floor and self.kind is Kind.CHOICE else self
            places += [(way, (below or self).arm(vertex, way, Kind.CHOICE)) for way in vertex.out]
        return places

    def closers(self, fork: Vertex, kind: Kind) -> list[Join]:
        """The joins that may gather `fork`, if it opens here."""
        joins = dict.fromkeys(j for way in fork.out for j in self.arm(fork, way, kind).gatherers)
        # A join with several sources gathers whatever is still open, so it is no rival to one
        # before it.
        mask = sum(join.bit for join in joins)
        return [join for join in joins if join.single or not join.earlier & mask]
