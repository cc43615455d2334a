"""Which joins a path can still arrive at, as a bitmask for each vertex.

A route through a later join does not count, because whatever takes that route waits there for the
earlier one. `loops.py` says which join is later.

A later join K may be inside an arm that J is outside of, and then it does not wait for J. That
takes a J that is not between K and the last vertex that all routes to K share. A route to J through
such a K sets a second, *far* bit, which makes J wait until the path is at K and its scope is known.

An arm that comes back to the router that forked it waits at the *way back*, a join that is later
than the joins in the router's loop that only the router leads to. So such an arm has other masks.
They are not solved anew for each router, but cut down from those of the whole plan.
"""

from collections.abc import Container, Iterator
from functools import cached_property, partial

from .loops import Loop, Loops, back_bit, own_bit, union
from .memo import Memo
from .topology import Having, Masks, Upstream, components, dominators, reachable
from .vertices import Join, Step, Vertex

MOVING = 1
"""Set for a path that is not waiting at a join."""

Table = list[int] | dict[int, int]


class Reach:
    __slots__ = ("__dict__", "end", "may_be_in_vain", "needy")  # For speed, as in `Plan`.

    def __init__(self, vertices: list[Vertex]) -> None:
        self.vertices = vertices
        self.joins: list[Join] = []
        self.looping: set[Vertex] = set()  # On a cycle.
        self.routed: set[Vertex] = set()  # On a cycle with a router.
        self._owners: list[Join | None] = [None]  # Of each bit.
        self.end = self._numbered(Join("the end"))
        explicit = [self._numbered(vertex) for vertex in vertices if isinstance(vertex, Join)]
        self.needy = [join for join in explicit if join.need]
        for join in self.needy:
            join.widens = self._bit(None)
        self.may_be_in_vain = len(explicit) > 1 and any(join.single for join in explicit)
        parts = components({vertex: vertex.out for vertex in vertices})
        for part in parts:
            if len(part) > 1 or part[0] in part[0].out:
                self._note_loop(part)
        self._far = len(self._owners)  # The shift from a join's bit to its far bit.
        for join in self.joins:
            join.awaits = join.bit if join.need else self._both(join.bit)
        self._all = union(join.bit for join in self.joins)
        self._backs = union(join.bit for join in self.joins if join.returns)
        self.end.earlier = ~self.end.bit
        self.loops = Loops(parts if len(self.joins) > 1 else [], self._among)
        self._order_ways_back()
        self._masks = self._solve(self._all, ())
        self._study_needs()
        self._rounds = Memo(self._round)
        self._returns = Memo(self._return)
        self._tables = Memo(self._table)

    @cached_property
    def dominators(self) -> dict[Vertex, Vertex]:
        return dominators(self.vertices[0])

    @cached_property
    def upstream(self) -> Upstream:
        return Upstream(self.vertices[0])

    def table(self, returning: int) -> Table:
        """Masks by vertex id, for paths that must wait at the ways back in `returning`."""
        return self._tables[returning]

    def first(self, mask: int) -> Iterator[Join]:
        """The joins in `mask` that are later than no other in it."""
        mask &= self._all
        return (join for join in self._among(mask) if not join.earlier & mask)

    def held(self, mask: int) -> int:
        """The bits of the joins that wait for a path with `mask`."""
        return (mask | mask >> self._far) & self._all

    def ways_back(self, vertex: Vertex) -> int:
        """The bits of the ways back to those routers whose loop holds `vertex`."""
        return self.loops.ways_back.get(vertex, 0)

    def always_passes(self, router: Vertex, vertex: Vertex) -> bool:
        """Whether it is plain that `router` cannot go round its loop without `vertex` in it."""
        entered_once = len(self.loops.innermost[router].entries) == 1
        return entered_once and bool(self._below[vertex] & back_bit(router)) and self._once(router)

    # Numbering and ordering the joins.

    def _bit(self, owner: Join | None) -> int:
        self._owners.append(owner)
        return 1 << len(self._owners) - 1

    def _both(self, bits: int) -> int:
        return bits | bits << self._far

    def _among(self, mask: int) -> Iterator[Join]:
        while mask:
            mask ^= (bit := mask & -mask)
            if join := self._owners[bit.bit_length() - 1]:
                yield join

    def _numbered(self, join: Join) -> Join:
        join.bit, join.waiting = self._bit(join), len(self.vertices) + len(self.joins)
        self.joins.append(join)
        return join

    def _note_loop(self, loop: list[Vertex]) -> None:
        self.looping.update(loop)
        routers = [vertex for vertex in loop if isinstance(vertex, Step) and vertex.is_router]
        if routers:
            self.routed.update(loop)
        for router in routers:
            router.way_back = self._numbered(Join(router.name))
            router.way_back.out, router.way_back.returns = [router], True

    def _order_ways_back(self) -> None:
        """A way back waits only for its router's arms, so it holds nobody back from other paths."""
        reentering = Memo[Loop, int](lambda loop: union(self._above[v] for v in loop.entries))
        for back in self._among(self._backs):
            router = back.out[0]
            loop = self.loops.innermost[router]
            if joins := loop.bits & ~self._backs:
                back.earlier = joins & self._below[router]
            # A route that leaves the loop and comes in again is another path's.
            if back.earlier and len(loop.entries) > 1 and reentering[loop] & back.bit:
                within = partial(_within, self.loops.around(router))
                others = reachable(loop.entries, within, back.out)
                back.earlier &= ~union(map(own_bit, others))

    @cached_property
    def _below(self) -> Masks:
        """The joins and ways back that all routes reach through a vertex."""
        below = {vertex: own_bit(vertex) for vertex in self.vertices}
        for vertex, shared in reversed(self.dominators.items()):
            below[shared] |= below[vertex]
        return below

    @cached_property
    def _above(self) -> Masks:
        """The ways back to the routers that all routes pass before a vertex."""
        above = {self.vertices[0]: 0}
        for vertex, shared in list(self.dominators.items())[1:]:
            above[vertex] = above[shared] | back_bit(shared)
        return above

    # The masks.

    def _solve(self, bits: int, fence: Container[Vertex]) -> Masks:
        """The routes to the joins in `bits` that take no edge into `fence`."""
        joins = [join for join in self._among(bits) if join.out]
        if not joins:
            return {}
        spread = partial(self.upstream.spread, fence=fence)
        # A way back starts at its router, since a router can always get round to itself.
        seeds: Masks = {join.out[0] if join.returns else join: join.bit for join in joins}
        barred: Masks = {join: join.earlier for join in joins if join.into}
        masks = spread(seeds, barred)
        # For each join in a router's loop, the earlier ones that it may not wait for.
        unheld = {
            join: earlier & ~self._below[self.dominators[join]]
            for join, earlier in barred.items()
            if earlier and join in self.routed and join.out[0] not in fence
        }
        if unheld:
            barred |= {join: barred[join] & ~passing for join, passing in unheld.items()}
            either = spread(seeds, barred)
            turned = {join: either.get(join.out[0], 0) & unheld[join] for join in unheld}
            for vertex, far in spread(turned, barred).items():
                masks[vertex] = masks.get(vertex, 0) | far << self._far
        return masks

    def _study_needs(self) -> None:
        if not self.needy:
            return
        spread = self.upstream.spread
        own: Masks = {join: join.widens for join in self.needy}
        forks = {vertex: mask for vertex, mask in spread(own, {}).items() if vertex.may_fork}
        for vertex, widens in spread(forks, own).items():
            self._masks[vertex] = self._masks.get(vertex, 0) | widens
        ends = (vertex for vertex in self.vertices if not vertex.out)
        escapes = spread(dict.fromkeys(ends, union(own.values())), own)
        for join in self.needy:
            join.escapes = Having(escapes, join.widens)

    def _round(self, loop: Loop) -> Masks:
        return self._solve(loop.bits, loop.entries)

    def _once(self, router: Vertex) -> bool:
        """Whether each way round from `router` to itself goes through an entry of its loop."""
        loop = self.loops.innermost[router]
        ahead = (self._rounds[loop].get(way, 0) for way in router.out if way not in loop.entries)
        return not union(ahead) & back_bit(router)

    def _return(self, back: Join) -> tuple[Masks, int]:
        """The routes to the joins before `back` that avoid its router, and the bits that need none.

        Such routes are within one round of the loop, so the routers of a loop can share them. A far
        route may go on through the router, and so counts anywhere if it does from there.
        """
        router = back.out[0]
        loop = self.loops.innermost[router]
        masks = self._rounds[loop]
        if not self._once(router):
            masks = self._solve(loop.bits, {router, *loop.entries})
        return masks, ~self._both(back.earlier) | masks[router] >> self._far << self._far

    def _table(self, returning: int) -> Table:
        """With a way back, a table fills in as it is read, for an arm sees few of the vertices."""
        backs = [back for back in self._among(returning) if back.earlier]
        mask_at = partial(self._mask_at, ~self._both(self._backs & ~returning), backs)
        if returning:
            return Memo(mask_at)
        return list(map(mask_at, range(len(self.vertices) + len(self.joins))))

    def _mask_at(self, wanted: int, backs: list[Join], index: int) -> int:
        if index >= len(self.vertices):
            join = self.joins[index - len(self.vertices)]
            if join is self.end:
                return 0
            ahead = self._mask_at(wanted, backs, (join.out[0] if join.returns else join).id)
            return ahead & ~(self._both(join.earlier | join.bit) | MOVING | self.end.bit)
        vertex = self.vertices[index]
        mask = self._masks.get(vertex, 0) & wanted
        for back in backs:
            masks, anywhere = self._returns[back]
            routes = masks.get(vertex, 0)
            before_router = routes & back.bit and vertex is not back.out[0]
            mask &= anywhere if before_router else anywhere | routes
        return mask | (MOVING | self.end.bit)


def _within(loop: Container[Vertex], vertex: Vertex) -> list[Vertex]:
    return [way for way in vertex.out if way in loop]
