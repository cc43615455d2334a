"""On random wirings, a plan holds what its rules give when they are applied without shortcuts."""

from collections import Counter
from itertools import islice, permutations, product
from random import Random

from graphai import Graph, node, router
from graphai._plan.loops import back_bit, own_bit, union
from graphai._plan.nesting import Geometry, Kind, Nest
from graphai._plan.reach import MOVING
from graphai._plan.topology import backward, components, forward, reachable
from graphai._plan.vertices import Join


async def idle():
    pass


def reaches():
    for dice in map(Random, range(800)):
        graph, size = Graph(), dice.randint(4, 16)
        for number in range(size):
            graph.add_node(dice.choice([node, router])(name=f"n{number}")(idle))
        for to in range(1, size):
            sources = [dice.randrange(max(0, to - 2), to)]
            sources += dice.choices(range(size), k=dice.choice([0, 0, 1, 2]))
            joined = [f"n{source}" for source in sources if dice.random() < 0.6]
            if joined:
                graph.add_join(joined, f"n{to}")
            for source in sources:
                graph.add_edge(f"n{source}", f"n{to}")  # One that repeats a join's is no more.
        graph.set_start_node("n0").set_end_node(f"n{size - 1}")
        yield graph._planned().reach


def entries_of(loop):
    return {vertex for vertex in loop if vertex.id == 0 or not loop.issuperset(vertex.into)}


def opened(loop, ways):
    inner = {(source, to) for source in loop for to in ways[source] if to in loop}
    entries = entries_of(loop)
    entering = {(source, to) for source, to in inner if to in entries}
    to_steps = {(source, to) for source, to in entering if not isinstance(to, Join)}
    cut = (
        (len(entries) > 1 and {(source, to) for source, to in to_steps if source.is_router})
        or to_steps
        or {(s, to) for s, to in inner if s.is_router and not loop.issuperset(s.out)}
        or entering
    )
    return {source: [to for to in loop if (source, to) in inner - cut] for source in loop}


def test_joins_are_ordered_as_if_each_loop_were_searched_anew():
    for reach in reaches():
        earlier, innermost = Counter(), {}
        levels = [{vertex: vertex.out for vertex in reach.vertices}]
        for ways in levels:
            for part in map(set, components(ways)):
                cyclic = any(part.intersection(ways[vertex]) for vertex in part)
                bits = union(own_bit(v) for v in part if cyclic or isinstance(v, Join))
                for later in set(reachable(part, ways.get)) - part:
                    earlier[later] |= bits
                if cyclic:
                    levels.append(opened(part, ways))
                    innermost |= dict.fromkeys(part, part)
        for join in reach.joins[1:]:
            if join.returns:
                loop = innermost[join.out[0]]
                assert loop == {v for v in reach.vertices if reach.ways_back(v) & join.bit}
                avoided = {*reach.vertices} - loop | {*join.out}
                own = loop.difference(reachable(entries_of(loop), forward, avoided))
                earlier[join] = sum(each.bit for each in own if isinstance(each, Join))
            assert join.earlier == earlier[join]


def swept(reach, returning):
    """The masks, by applying the rule for one edge until nothing changes."""
    shift = reach.end.awaits.bit_length() - reach.end.bit.bit_length()
    masks, former = dict.fromkeys(reach.vertices, MOVING | reach.end.bit), None
    while masks != former:
        former = dict(masks)
        for vertex in reversed(reach.vertices):
            for to in vertex.out:
                back = back_bit(to) & returning
                mask = masks[to] & ~to.way_back.earlier | back if back else masks[to]
                if isinstance(vertex, Join):
                    held = reach._below[reach.dominators[vertex]] if vertex in reach.routed else -1
                    far = (mask | mask >> shift) & vertex.earlier & ~held
                    mask &= ~(vertex.earlier | vertex.earlier << shift)
                    mask |= vertex.bit | far << shift
                masks[vertex] |= mask
    return list(masks.values())


def test_each_table_is_as_if_it_were_solved_on_its_own():
    for reach in reaches():
        backs = [join.bit for join in reach.joins if join.returns]
        for returning in {0, *backs, sum(backs[::2]), sum(backs)}:
            table = reach.table(returning)
            assert [table[vertex.id] for vertex in reach.vertices] == swept(reach, returning)


def test_an_arm_has_left_where_no_route_in_its_loop_leads_back():
    for reach in reaches():
        entry = reach.vertices[0]
        root = Nest(Geometry(reach), None, entry, entry, Kind.STATIC)
        routers = [join.out[0] for join in reach.joins if join.returns]
        for outer, inner in permutations(routers, 2):
            nest = root.arm(outer, outer.out[0], Kind.CHOICE).arm(inner, inner.out[0], Kind.CHOICE)
            outside = {v for v in reach.vertices if not reach.ways_back(v) & back_bit(inner)}
            back = set(reachable([inner], backward, {outer, *outside}))
            left = set() if back.isdisjoint(inner.out) else set(reach.vertices) - back
            assert set(filter(nest.left_at, reach.vertices)) == left


def is_inside(reach, fork, first, join):
    if join.returns:
        return join.out[0] in reachable([first], forward, {fork})
    if not join.single:
        shared = reach.dominators[join]
        return shared is not fork and join not in reachable([first], forward, {shared})
    cycle = {*reachable(join.out, forward, {fork})} & {*reachable(join.into, backward, {fork})}
    return any(v.is_router and v in cycle for v in reachable([first], forward, {fork, join}))


def test_a_join_is_inside_an_arm_as_a_full_search_would_have_it():
    for reach in islice(reaches(), 200):
        inside = Geometry(reach).inside
        arms = [(fork, way) for fork in reach.vertices if fork.may_fork for way in fork.out]
        for arm, join in product(arms, reach.joins[1:]):
            assert inside(*arm, join) == is_inside(reach, *arm, join)
