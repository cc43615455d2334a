"""The loops of a plan, one inside another, and the order that they give its joins.

Join K is later than J if J leads to K without going round a loop that holds both. To find that,
each loop is opened by cutting the edges that go round it, and what remains is searched for loops
again.

Searching every vertex again at each depth would be quadratic. So a loop is kept as *blocks*, which
are known to be strongly connected, and a block is taken apart only when an edge in it is cut.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import NamedTuple

from .topology import Having, Masks, components, descent, reachable
from .vertices import Join, Step, Vertex

Edge = tuple[Vertex, Vertex]
Ways = dict[Vertex, list[Vertex]]


def back_bit(vertex: Vertex) -> int:
    return vertex.way_back.bit if isinstance(vertex, Step) and vertex.way_back else 0


def own_bit(vertex: Vertex) -> int:
    """The bit of a join, or of the way back to a router."""
    return vertex.bit if isinstance(vertex, Join) else back_bit(vertex)


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


@dataclass(eq=False)
class Loop:
    blocks: list[Vertex]
    bits: int = 0  # Of its joins, and of the ways back to its routers.
    earlier: int = 0  # What all its joins are later than.
    ways_back: int = 0  # To those routers whose innermost loop is this one or one around it.
    entries: set[Vertex] = field(default_factory=set)
    edges: list[Edge] = field(default_factory=list)  # Those that are inside none of its blocks.


class _Merger(NamedTuple):
    blocks: list[Vertex]
    edges: list[Edge]
    size: int
    bits: int


class _Blocks:
    """Disjoint sets whose mergers can be undone, last first. Each goes by one of its vertices."""

    def __init__(self) -> None:
        self._above: dict[Vertex, Vertex] = {}
        self.mergers: dict[Vertex, list[_Merger]] = {}

    def of(self, vertex: Vertex) -> Vertex:
        while vertex in self._above:
            vertex = self._above[vertex]
        return vertex

    def bits(self, block: Vertex) -> int:
        return mergers[-1].bits if (mergers := self.mergers.get(block)) else own_bit(block)

    def _size(self, block: Vertex) -> int:
        return mergers[-1].size if (mergers := self.mergers.get(block)) else 1

    def build(self, vertices: list[Vertex]) -> Vertex:
        """Makes one block of a loop, by way of the cycles below each vertex of a depth-first tree.

        This is Havlak's nesting. An edge counts from the lowest vertex that is above both its ends.
        """
        members = set(vertices)
        numbers: dict[Vertex, int] = {}
        spanned: dict[Vertex, list[Edge]] = {}
        trail: list[Vertex] = []
        for vertex, parent in descent(vertices[0], lambda v: filter(members.__contains__, v.out)):
            while trail and trail[-1] is not parent:
                trail.pop()
            trail.append(vertex)
            edges = [(to, (vertex, to)) for to in vertex.out if to in numbers]
            numbers[vertex], spanned[vertex] = len(numbers), []
            edges += [(source, (source, vertex)) for source in vertex.into if source in numbers]
            for other, edge in edges:
                depth = bisect_right(trail, numbers[other], key=numbers.__getitem__)
                spanned[trail[depth - 1]].append(edge)
        into: dict[Vertex, list[Edge]] = {}
        for vertex in reversed(spanned):
            for edge in spanned[vertex]:
                into.setdefault(self.of(edge[1]), []).append(edge)
            if vertex in into:
                cycle = list(reachable([vertex], lambda b: [self.of(s) for s, _ in into[b]]))
                self._merge(cycle, [edge for block in cycle for edge in into.pop(block)])
        return self.of(vertices[0])

    def _merge(self, blocks: list[Vertex], edges: list[Edge]) -> None:
        size, bits = sum(map(self._size, blocks)), union(map(self.bits, blocks))
        blocks.remove(largest := max(blocks, key=self._size))
        self._above.update(dict.fromkeys(blocks, largest))
        self.mergers.setdefault(largest, []).append(_Merger(blocks, edges, size, bits))

    def expose(self, edge: Edge, loop: Loop) -> None:
        """Takes the blocks of `loop` apart until `edge` is inside none."""
        while (block := self.of(edge[0])) is self.of(edge[1]) and self.mergers.get(block):
            merger = self.mergers[block].pop()
            for each in merger.blocks:
                del self._above[each]
            loop.blocks += merger.blocks
            loop.edges += merger.edges


class Loops:
    """Sets `earlier` on each of the plan's own joins.

    `parts` are the graph's components in order, and `among` finds the joins in a mask.
    """

    def __init__(self, parts: list[list[Vertex]], among: Callable[[int], Iterable[Join]]) -> None:
        self.innermost: dict[Vertex, Loop] = {}  # For each router on a cycle.
        self.ways_back: Masks = {}
        self._among = among
        self._blocks = _Blocks()
        self._cut: set[Edge] = set()
        self._leaving = 0  # The routers with an edge out of the loop that they are now in.
        ways = {vertex: vertex.out for part in parts for vertex in part}
        edges = [(source, to) for source in ways for to in source.out]
        whole = Loop([], entries={vertex for vertex in ways if vertex.id == 0}, edges=edges)
        loops = self._divide(whole, parts, ways)
        for loop in loops:
            loop.blocks, loop.edges = [self._blocks.build(loop.blocks)], []
        for loop in loops:
            ways = self._opened(loop)
            loops += self._divide(loop, components(ways), ways)
            loop.blocks, loop.edges = [], []
        del self._blocks, self._cut

    def around(self, router: Vertex) -> Having:
        """The vertices of the innermost loop of `router`."""
        return Having(self.ways_back, back_bit(router))

    def _divide(self, outer: Loop, parts: list[list[Vertex]], ways: Ways) -> list[Loop]:
        """Orders the `parts` of an opened loop, and returns those that are loops."""
        inner: dict[Vertex, Loop] = {}
        before = dict.fromkeys(ways, outer.earlier)
        for part in parts:
            earlier, own = before[head := part[0]], 0
            if len(part) > 1 or head in ways[head] or self._blocks.mergers.get(head):
                earlier, own = union(map(before.__getitem__, part)), self._bits(part)
                inner.update(dict.fromkeys(part, Loop(part, own, earlier)))
            elif isinstance(head, Join):
                head.earlier, own = earlier, head.bit
            elif bit := back_bit(head):
                self.innermost[head] = outer
                outer.ways_back |= bit
            earlier = earlier | own if own else earlier
            for block in part:
                for to in ways[block]:
                    before[to] = before[to] | earlier if before[to] else earlier
        for block in ways if outer.ways_back else ():
            if block in inner:
                inner[block].ways_back = outer.ways_back
            else:
                self.ways_back[block] = outer.ways_back
        if inner:
            self._hand_down(outer, inner)
        return list(dict.fromkeys(inner.values()))

    def _bits(self, blocks: list[Vertex]) -> int:
        return union(filter(None, map(self._blocks.bits, blocks)))

    def _hand_down(self, outer: Loop, inner: dict[Vertex, Loop]) -> None:
        entries = list(outer.entries)
        for source, to in outer.edges:
            loop = inner.get(self._blocks.of(source))
            if loop is not None and loop is inner.get(self._blocks.of(to)):
                loop.edges.append((source, to))
            else:
                entries.append(to)
                self._leaving |= back_bit(source)
        for entry in entries:
            if loop := inner.get(self._blocks.of(entry)):
                loop.entries.add(entry)

    def _opened(self, loop: Loop) -> Ways:
        """The ways between the blocks of `loop`, without the edges that go round it.

        With one way in, those are the edges to it. A router that sends a path back into one arm of
        a fork makes several ways in, some of them joins, and its own edge is then the one to cut.
        """
        block_of, blocks = self._blocks.of, set(loop.blocks)

        def inner(edges: Iterable[Edge]) -> list[Edge]:
            uncut = (edge for edge in edges if edge not in self._cut)
            return [edge for edge in uncut if blocks.issuperset(map(block_of, edge))]

        entering = inner((source, to) for to in loop.entries for source in to.into)
        to_steps = [(source, to) for source, to in entering if not isinstance(to, Join)]
        leaving = (back.out[0] for back in self._among(loop.bits & self._leaving))
        cut = (
            (entering if len(loop.entries) == 1 and to_steps else [])
            or [(source, to) for source, to in to_steps if source.is_router]
            or to_steps
            or inner((router, to) for router in leaving for to in router.out)
            or entering
        )
        self._cut.update(cut)
        for edge in cut:
            self._blocks.expose(edge, loop)
        ways: Ways = {block: [] for block in loop.blocks}
        for source, to in loop.edges:
            if (source, to) not in self._cut:
                ways[block_of(source)].append(block_of(to))
        return ways
