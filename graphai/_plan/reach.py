"""Which joins a path can still arrive at, as a bitmask for each vertex.

A route through a later join does not count, because whatever takes that route waits there for the
earlier one. Join K is later than J if J leads to K without going round a loop that holds both. To
find that, each loop is opened by cutting the edges that go round it, and what remains is searched
for loops again.

K may be inside an arm that J is outside of, and then it does not wait for J. That takes a J that is
not between K and the last vertex that all routes to K share. A route to J through such a K sets a
second, *far* bit, which makes J wait until the path is at K and its scope is known.
"""

from collections.abc import Iterator
from functools import cached_property, partial

from .topology import backward, components, dominators, forward, postorder, reachable
from .vertices import Join, Step, Vertex

MOVING = 1
"""Set for a path that is not waiting at a join."""

Edges = dict[Vertex, list[Vertex]]


class Reach:
    def __init__(self, vertices: list[Vertex]) -> None:
        self.vertices = vertices
        self.joins: list[Join] = []
        self.looping: set[Vertex] = set()  # On a cycle.
        self.routed: set[Vertex] = set()  # On a cycle with a router.
        self.loops: dict[Vertex, frozenset[Vertex]] = {}  # Each router's innermost.
        self._ways_back: dict[Vertex, int] = {}
        self._tables: dict[int, list[int]] = {}
        self._bits = MOVING
        self.end = self._numbered(Join("the end"))
        for vertex in vertices:
            if isinstance(vertex, Join):
                self._numbered(vertex)
        self.needy = [join for join in self.joins if join.need]
        self._widening = {join: self._study_need(join) for join in self.needy}
        self._order_joins()
        explicit = [join for join in self.joins[1:] if not join.returns]
        self.may_be_in_vain = len(explicit) > 1 and any(join.single for join in explicit)
        self._note_shared_joins()
        self.end.earlier = ~self.end.bit
        self._far = self._bits.bit_length()  # The shift from a join's bit to its far bit.
        for join in self.joins:
            join.awaits = join.bit if join.need else join.bit | join.bit << self._far

    @cached_property
    def dominators(self) -> dict[Vertex, Vertex]:
        return dominators(self.vertices[0])

    def table(self, returning: int) -> list[int]:
        """Masks by vertex id, for paths that must wait at the ways back in `returning`."""
        if returning not in self._tables:
            self._tables[returning] = self._solve(returning)
        return self._tables[returning]

    def first(self, mask: int) -> Iterator[Join]:
        """The joins in `mask` that are later than no other in it."""
        joins = [join for join in self.joins if join.bit & mask]
        mask = sum(join.bit for join in joins)
        return (join for join in joins if not join.earlier & mask)

    def ways_back(self, vertex: Vertex) -> int:
        """The bits of the ways back to those routers whose loop holds `vertex`."""
        if vertex not in self._ways_back:
            backs = (join for join in self.joins if join.returns)
            self._ways_back[vertex] = sum(j.bit for j in backs if vertex in self.loops[j.out[0]])
        return self._ways_back[vertex]

    def _bit(self) -> int:
        self._bits <<= 1
        return self._bits

    def _numbered(self, join: Join) -> Join:
        join.bit, join.waiting = self._bit(), len(self.vertices) + len(self.joins)
        self.joins.append(join)
        return join

    def _study_need(self, join: Join) -> list[Vertex]:
        join.widens = self._bit()
        ends = [vertex for vertex in self.vertices if not vertex.out]
        join.escapes = set(reachable(ends, backward, {join}))
        forks = [vertex for vertex in reachable(join.into, backward, {join}) if vertex.may_fork]
        return list(reachable(forks, backward, {join}))

    def _order_joins(self) -> None:
        levels: list[Edges] = [{vertex: vertex.out for vertex in self.vertices}]
        for edges in levels:
            before = dict.fromkeys(edges, 0)
            for part in components(edges):
                earlier = own = 0
                for vertex in part:
                    earlier |= before[vertex]
                    own |= vertex.bit if isinstance(vertex, Join) else 0
                if len(part) > 1 or part[0] in edges[part[0]]:
                    levels.append(_opened(part, edges))
                    own |= self._note_loop(part, own)
                for vertex in part:
                    if isinstance(vertex, Join):
                        vertex.earlier |= earlier
                    for following in edges[vertex]:
                        before[following] |= earlier | own

    def _note_loop(self, loop: list[Vertex], joins: int) -> int:
        """Gives each router in `loop` its way back, and returns the bits of those."""
        self.looping.update(loop)
        routers = [vertex for vertex in loop if isinstance(vertex, Step) and vertex.is_router]
        if routers:
            self.routed.update(loop)
        bits, members = 0, frozenset(loop)
        for router in routers:
            if router.way_back is None:
                router.way_back = self._numbered(Join(router.name))
                router.way_back.out, router.way_back.returns = [router], True
            # Inner loops come last, and the innermost is the one that arms come back by.
            router.way_back.earlier, self.loops[router] = joins, members
            bits |= router.way_back.bit
        return bits

    def _note_shared_joins(self) -> None:
        """A way back waits only for its router's arms, so it holds nobody back from other paths."""
        for back in self.joins:
            if back.returns and back.earlier:
                loop = self.loops[back.out[0]]
                entries = [each for each in loop if each.id == 0 or not loop.issuperset(each.into)]
                others = reachable(entries, partial(_within, loop), back.out)
                back.earlier &= ~sum(each.bit for each in others if isinstance(each, Join))

    @cached_property
    def _unheld(self) -> dict[Vertex, int]:
        """For each join in a router's loop, the earlier ones that it may not wait for."""
        joins = [join for join in self.joins if join in self.routed and join.earlier]
        if not joins:
            return {}
        below = {each: each.bit if isinstance(each, Join) else 0 for each in self.vertices}
        for back in (join for join in self.joins if join.returns):
            below[back.out[0]] |= back.bit
        for vertex in postorder(self.vertices[:1], forward):
            below[self.dominators[vertex]] |= below[vertex]
        return {join: join.earlier & ~below[self.dominators[join]] for join in joins}

    def _solve(self, returning: int) -> list[int]:
        masks = [MOVING | self.end.bit] * len(self.vertices)
        order = postorder(self.vertices[:1], forward)
        changed = len(self.joins) > 1
        while changed:
            changed = False
            for vertex in order:
                mask = masks[vertex.id]
                for following in vertex.out:
                    mask |= _entering(following, masks, returning)
                if isinstance(vertex, Join):
                    far = (mask | mask >> self._far) & self._unheld.get(vertex, 0)
                    mask = self._without(mask, vertex.earlier) | vertex.bit | far << self._far
                if mask != masks[vertex.id]:
                    masks[vertex.id], changed = mask, True
        for join, vertices in self._widening.items():
            for vertex in vertices:
                masks[vertex.id] |= join.widens
        for join in self.joins:
            ahead = masks[(join.out[0] if join.returns else join).id] if join.out else 0
            masks.append(self._without(ahead, join.earlier | join.bit) & ~MOVING)
        return masks

    def _without(self, mask: int, bits: int) -> int:
        return mask & ~(bits | bits << self._far)


def _within(loop: frozenset[Vertex], vertex: Vertex) -> frozenset[Vertex]:
    return loop.intersection(vertex.out)


def _entering(vertex: Vertex, masks: list[int], returning: int) -> int:
    back = vertex.way_back if isinstance(vertex, Step) else None
    if back is not None and back.bit & returning:
        return masks[vertex.id] & ~back.earlier | back.bit
    return masks[vertex.id]


def _opened(loop: list[Vertex], edges: Edges) -> Edges:
    """`loop` without the edges that go round it.

    With one way in, those are the edges to it. A router that sends a path back into one arm of a
    fork makes several ways in, some of them joins, and its own edge is then the one to cut.
    """
    members = set(loop)
    inner = [(source, to) for source in loop for to in edges[source] if to in members]
    entries = {each for each in loop if each.id == 0 or not members.issuperset(each.into)}
    entering = [(source, to) for source, to in inner if to in entries]
    to_steps = [(source, to) for source, to in entering if not isinstance(to, Join)]
    cut = set(
        (entering if len(entries) == 1 and to_steps else [])
        or [(source, to) for source, to in to_steps if source.is_router]
        or to_steps
        or [(s, to) for s, to in inner if s.is_router and not members.issuperset(s.out)]
        or entering
    )
    opened: Edges = {vertex: [] for vertex in loop}
    for source, to in inner:
        if (source, to) not in cut:
            opened[source].append(to)
    return opened
