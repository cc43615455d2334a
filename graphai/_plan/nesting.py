"""Which open forks a join gathers.

A `Nest` is the chain of dynamic forks that a path is in, with no data of any run. Each chain exists
once for each plan, so every answer is worked out once.
"""

from collections.abc import Container, Iterator
from enum import Enum, auto
from functools import cached_property
from itertools import islice
from math import inf

from .loops import union
from .memo import Memo
from .reach import Reach
from .topology import Masks, backward, descent, forward, reachable
from .vertices import Join, Map, Vertex


class Kind(Enum):
    STATIC = auto()  # Makes no scope. Only questions about a static arm use it.
    CHOICE = auto()  # May leave its router's fork.
    REPEATED = auto()
    ITEM = auto()  # Of a map, or a Send: a join must gather it.


class Geometry:
    def __init__(self, reach: Reach) -> None:
        self.reach = reach
        self._inside: dict[tuple[Vertex, Vertex, Join], bool] = {}
        self._searches: dict[tuple[Vertex, Vertex], dict[Vertex, int]] = {}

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
            return router is not fork and router in self._search(fork, first, router)
        if not join.single:
            shared = self.reach.dominators[join]
            return shared is not fork and not self._between.get(first, 0) & join.bit
        return join in self.reach.routed and self._loops_back(fork, first, join)

    def _search(self, fork: Vertex, first: Vertex, goal: Vertex) -> dict[Vertex, int]:
        """What an arm can reach, numbered nearest first, at least as far as `goal`.

        Each search goes twice as far as the one before, so that many goals cost no more than one.
        """
        found = self._searches.get((fork, first), {})
        while goal not in found:
            nearest = list(islice(reachable([first], forward, {fork}), 2 * len(found) + 8))
            if len(nearest) == len(found):
                break
            found = self._searches[fork, first] = {each: n for n, each in enumerate(nearest)}
        return found

    @cached_property
    def _between(self) -> Masks:
        """The joins that a vertex can reach without the last vertex that all their routes share."""
        joins: Masks = {join: join.bit for join in self.reach.joins if join.into}
        barred: Masks = {}
        for join, bit in joins.items():
            shared = self.reach.dominators[join]
            barred[shared] = barred.get(shared, 0) | bit
        return self.reach.upstream.spread(joins, barred)

    def _loops_back(self, fork: Vertex, first: Vertex, join: Join) -> bool:
        """Whether `join` is on a cycle without `fork`, with a router that the arm reaches first.

        Such a router is seldom far, so the search covers more of what leads to `join` by stages.
        """
        found = self._search(fork, first, join)
        behind: set[Vertex] = set()
        further = reachable(join.into, backward, {fork})

        def onward(vertex: Vertex) -> set[Vertex]:
            return behind.intersection(vertex.out)

        while join in found and (more := list(islice(further, len(behind) + 8))):
            behind.update(more)
            cycle = set(reachable(onward(join), onward))
            sooner = [each for each in behind if found.get(each, inf) < found[join]]
            if any(v.is_router and v in cycle for v in reachable(sooner, onward, {join})):
                return True
        return False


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
        self.after = Memo(self._gather)  # What is still open once a join has gathered its share.
        self._leads_back = Memo(self._leading_to)

    def arm(self, fork: Vertex, first: Vertex, kind: Kind) -> "Nest":
        key = fork, first, id(kind)  # An enum's own hash is a Python call.
        if key not in self._children:  # Another thread may get here too, and identity counts.
            self._children.setdefault(key, Nest(self.geometry, self, fork, first, kind))
        return self._children[key]

    def chain(self) -> Iterator["Nest"]:
        """The open forks, innermost first."""
        nest = self
        while nest.parent is not None:
            yield nest
            nest = nest.parent

    def _leading_to(self, router: Vertex) -> Container[Vertex] | None:
        """What leads back to `router` short of a fork that is open here, if any arm of it does."""
        reach = self.geometry.reach
        if router not in reach.looping:
            return None
        loop = reach.loops.around(router)
        enclosing = {nest.fork for nest in self.chain() if nest.fork in loop} - {router}
        if not enclosing:
            return loop
        if any(reach.always_passes(router, fork) for fork in enclosing):
            return None
        back = set(reachable([router], lambda v: filter(loop.__contains__, v.into), enclosing))
        return None if back.isdisjoint(router.out) else back

    def left_at(self, vertex: Vertex) -> bool:
        """Whether an arm at `vertex` has left its router's loop for good."""
        if self.kind is not Kind.CHOICE or self.parent is None:
            return False
        if isinstance(vertex, Join) and vertex.returns:
            vertex = vertex.out[0]
        back = self.parent._leads_back[self.fork]
        return back is not None and vertex not in back

    def _gather(self, join: Join) -> "Nest":
        if join.fork is not None:
            named = (n for n in self.chain() if n.fork.claimed and n.fork.name == join.fork)
            return next((nest.parent or self for nest in named), self)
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

    def _ends(self, place: "Place") -> bool:
        vertex, nest = place
        return isinstance(vertex, Join) and not self.left_at(vertex) and self.ends_at(vertex, nest)

    def _next(self, place: "Place") -> list["Place"]:
        """Where this arm may be after `place`."""
        vertex, nest = place
        returned = vertex is self.fork and self.kind is not Kind.STATIC
        if returned or self.left_at(vertex) or self._ends(place):
            return []
        return (nest.after[vertex] if isinstance(vertex, Join) else nest).onward(vertex, self.depth)

    def is_gathered(self) -> bool:
        """Whether there are `gatherers`, which takes one route where listing them takes all."""
        return any(self._ends(place) for place, _ in descent((self.first, self), self._next))

    @cached_property
    def gatherers(self) -> list[Join]:
        """The joins at which this arm may end, whichever way its routers go."""
        ends = filter(self._ends, reachable([(self.first, self)], self._next))
        found = dict.fromkeys(join for join, _ in ends if isinstance(join, Join))
        if self.kind is not Kind.STATIC:
            return list(found)
        # A static arm ends at a join with one source only if it can get no further.
        earlier = union(join.earlier for join in found)
        return [join for join in found if not (join.single and join.bit & earlier)]

    def onward(self, vertex: Vertex, floor: int) -> list["Place"]:
        """Where a path may be next. Of the routers above `floor` only the last is remembered."""
        opened = list(self.chain()) if vertex in self.geometry.reach.looping else []
        if any(nest.fork is vertex for nest in opened[: self.depth - floor]):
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


Place = tuple[Vertex, Nest]
