from graphai import Graph
from graphai._draw.looks import Kind
from graphai._draw.sketch import sketch

from .helpers import a_router, chain, nodes

a, b, c, d, e = nodes(*"abcde")


def arrows(drawn):
    drawn = sketch(drawn) if isinstance(drawn, Graph) else drawn
    return sorted(
        f"{each.tail.label or 'START'} {each.line.name} {each.head.label} {each.label}".strip()
        for each in drawn.arrows
    )


def test_two_ways_out_are_a_fork_and_the_sources_of_a_join_share_it():
    graph = Graph().add_edge(a, b).add_edge(a, c).add_join([b, c], d)
    assert arrows(graph) == [
        "a EDGE fork",
        "b EDGE join",
        "c EDGE join",
        "fork ARM b",
        "fork ARM c",
        "join EDGE d",
    ]
    assert [shape.label for shape in sketch(graph).shapes] == [*"abcd", "fork", "join"]


def test_options_are_shown_where_they_apply():
    pick = a_router("pick", on_error="settle")
    graph = Graph().add_parallel(a, [b, pick], max_parallel=1)
    graph.add_map(b, c, over="files", item="file", on_error="collect")
    graph.add_join([c], d, need=2, fork=b)
    assert {
        shape.kind: shape.label for shape in sketch(graph).shapes if shape.kind != Kind.NODE
    } == {
        Kind.ROUTER: "pick\non_error=settle",
        Kind.FORK: "fork\nmax_parallel=1",
        Kind.MAP: "each file in files\non_error=collect",
        Kind.JOIN: "join\nneed=2\nfork=b",
    }


def test_selected_arms_differ_from_those_that_always_run():
    graph = Graph().add_parallel(a, [b, c], select=lambda: ["b"])
    assert arrows(graph) == ["a EDGE select", "select SELECTED b", "select SELECTED c"]


def test_a_router_has_the_choices_that_go_without_saying():
    graph = Graph().set_start_node(a_router("pick")).add_edge(a, "pick").set_end_node(b)
    assert arrows(graph) == ["START EDGE pick", "a EDGE pick", "pick CHOICE a", "pick CHOICE b"]
    assert len(graph.edges) == 1


def test_each_kind_of_branch_is_told_apart():
    def is_big(output, state):
        return True

    graph = Graph().add_branch(a, b).add_branch(a, c, wait=False, condition=is_big)
    graph.add_branch(a, d, on="error").add_branch(a, e, on="always", condition=lambda *_: True)
    assert arrows(graph) == [
        "a BRANCH b branch",
        "a BRANCH e branch\nalways\nconditional",
        "a DETACHED c detached\nif is_big",
        "a ON_ERROR d branch\non error",
    ]


def test_only_nodes_off_the_main_path_are_side_nodes():
    graph = chain(a, b).add_branch(a, c).add_edge(c, d).add_edge(d, b)
    assert [shape.label for shape in sketch(graph).shapes if shape.kind is Kind.SIDE] == ["c", "d"]


def test_an_edge_out_of_an_end_node_is_marked():
    assert "b IGNORED c never taken" in arrows(chain(a, b).add_edge(b, c))


def test_a_subgraph_is_drawn_as_it_was_wired_when_it_became_a_node():
    pick, f, g, h = a_router("pick", max_parallel=2), *nodes(*"fgh")
    inner = Graph().set_start_node(a).set_end_node(f).add_parallel(a, [b, c], on_error="collect")
    inner.add_join([b, c], pick, need=1).add_edge(pick, d).add_map(d, e, over="xs")
    inner.add_join([e], f).add_branch(d, g, wait=False).add_parallel(g, [h], lambda: ["h"])
    before, outer = arrows(inner), Graph().add_node(inner.as_node("inner"))
    inner.add_edge(a, f)
    assert arrows(sketch(outer).shapes[0].inner) == before


def test_a_graph_used_twice_gets_two_sets_of_shapes():
    inner = chain(a, b)
    whole = sketch(chain(inner.as_node("one"), inner.as_node("two"), a))
    ids = [shape.id for part in whole.family() for shape in part.shapes]
    assert len(set(ids)) == len(ids) == 10
