"""Textbook graph algorithms, without recursion, so that a graph may be of any depth."""

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from operator import attrgetter
from typing import TypeVar

from .vertices import Vertex

T = TypeVar("T")

forward: Callable[[Vertex], list[Vertex]] = attrgetter("out")
backward: Callable[[Vertex], list[Vertex]] = attrgetter("into")


def reachable(
    starts: Iterable[T], edges: Callable[[T], Iterable[T]], avoiding: Container[T] = ()
) -> Iterator[T]:
    """`starts` and all that they lead to, nearest first."""
    queue = [each for each in dict.fromkeys(starts) if each not in avoiding]
    seen = set(queue)
    for each in queue:
        yield each
        for following in edges(each):
            if following not in seen and following not in avoiding:
                seen.add(following)
                queue.append(following)


def descent(start: T, edges: Callable[[T], Iterable[T]]) -> Iterator[tuple[T, T]]:
    """`start` and all that it leads to, depth first, each with the one that it was found from."""
    yield start, start
    seen, trail = {start}, [(start, iter(edges(start)))]
    while trail:
        for each in trail[-1][1]:
            if each not in seen:
                seen.add(each)
                yield each, trail[-1][0]
                trail.append((each, iter(edges(each))))
                break
        else:
            trail.pop()


def postorder(starts: Iterable[T], edges: Callable[[T], Iterable[T]]) -> list[T]:
    order: list[T] = []
    seen: set[T] = set()
    trail: list[T] = []
    ahead = [iter(starts)]
    while ahead:
        for each in ahead[-1]:
            if each not in seen:
                seen.add(each)
                trail.append(each)
                ahead.append(iter(edges(each)))
                break
        else:
            ahead.pop()
            if trail:
                order.append(trail.pop())
    return order


def components(edges: dict[T, list[T]]) -> list[list[T]]:
    """The strongly connected components (Kosaraju), each before all that it leads to."""
    reverse: dict[T, list[T]] = {each: [] for each in edges}
    for source, targets in edges.items():
        for target in targets:
            reverse[target].append(source)
    placed: set[T] = set()
    found = []
    for each in reversed(postorder(edges, edges.__getitem__)):
        if each not in placed:
            found.append(list(reachable([each], reverse.__getitem__, placed)))
            placed.update(found[-1])
    return found


def dominators(entry: Vertex) -> dict[Vertex, Vertex]:
    """For each vertex, the last one that all routes to it share (Lengauer and Tarjan).

    Each vertex is listed after its dominator.
    """
    parents = dict(descent(entry, forward))
    order = list(parents)
    semi = {vertex: number for number, vertex in enumerate(order)}
    above, best = dict(parents), {vertex: vertex for vertex in order}
    links: dict[Vertex, Vertex] = {}
    buckets: dict[Vertex, list[Vertex]] = {}

    def lowest(vertex: Vertex) -> Vertex:
        trail, top = [], vertex
        while links.get(top) in links:
            trail.append(top)
            top = links[top]
        for each in reversed(trail):
            if semi[best[links[each]]] < semi[best[each]]:
                best[each] = best[links[each]]
            links[each] = links[top]
        return best[vertex]

    for vertex in reversed(order[1:]):
        semi[vertex] = min([semi[lowest(source)] for source in vertex.into])
        buckets.setdefault(order[semi[vertex]], []).append(vertex)
        links[vertex] = parent = parents[vertex]
        for each in buckets.pop(parent, ()):
            above[each] = low if semi[low := lowest(each)] < semi[each] else parent
    for vertex in order:
        if above[vertex] is not order[semi[vertex]]:
            above[vertex] = above[above[vertex]]
    return above


Masks = dict[Vertex, int]


@dataclass(frozen=True)
class Having:
    """The vertices whose mask has `bit`."""

    masks: Masks
    bit: int

    def __contains__(self, vertex: object) -> bool:
        return isinstance(vertex, Vertex) and bool(self.masks.get(vertex, 0) & self.bit)


class Upstream:
    """Finds which of many goals each vertex can reach, with a bit for each goal."""

    def __init__(self, entry: Vertex) -> None:
        self.order = postorder([entry], forward)
        self.ranks = {vertex: rank for rank, vertex in enumerate(self.order)}

    def spread(self, seeds: Masks, barred: Masks, fence: Container[Vertex] = ()) -> Masks:
        """Hands each seed's bits to all that leads to it, except by edges into `fence`.

        A vertex neither takes nor hands on the bits that are `barred` from it.

        Edges that go round a loop wait until no others are left, and then go outermost first.
        Sweeping the whole graph instead would take one sweep for each of a row of loops that
        overlap. A turn below `len(order)` is a vertex's rank; one above counts down from `last`.
        """
        masks, order, ranks = dict(seeds), self.order, self.ranks
        last = 2 * len(order) - 1
        turns = sorted(ranks[vertex] for vertex in seeds)
        due = set(turns)
        while turns:
            due.remove(turn := heappop(turns))
            vertex = order[rank := min(turn, last - turn)]
            for source in () if vertex in fence else vertex.into:
                known = masks.get(source, 0)
                mask = masks[vertex] & ~barred[source] if source in barred else masks[vertex]
                if (mask := mask | known) == known:
                    continue
                if turn == rank and ranks[source] <= rank:
                    later = last - rank
                else:
                    masks[source], later = mask, ranks[source]
                if later not in due:
                    due.add(later)
                    heappush(turns, later)
        return masks
