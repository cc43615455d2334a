"""Textbook graph algorithms, without recursion, so that a graph may be of any depth."""

from collections.abc import Callable, Container, Iterable, Iterator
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
    """For each vertex, the last one that all routes to it share (Cooper, Harvey and Kennedy)."""
    order = postorder([entry], forward)
    rank = {vertex: position for position, vertex in enumerate(order)}
    above = {entry: entry}
    changed = True
    while changed:
        changed = False
        for vertex in reversed(order[:-1]):
            shared, *others = [each for each in vertex.into if each in above]
            for other in others:
                while other is not shared:
                    if rank[other] < rank[shared]:
                        other = above[other]
                    else:
                        shared = above[shared]
            if above.get(vertex) is not shared:
                above[vertex], changed = shared, True
    return above
