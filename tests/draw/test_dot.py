import runpy
from pathlib import Path
from xml.etree import ElementTree

import pytest

from graphai import Graph
from graphai._draw.dot import to_dot
from graphai._draw.pictures import render
from graphai._draw.sketch import sketch

from .helpers import AWKWARD_NAMES, a_router, chain, laid_out, needs_dot, nodes

pytestmark = needs_dot
IMAGES = Path(__file__).parents[2] / "docs" / "images"
a, b, c = nodes(*"abc")


def svg_lines(svg):
    return [each.text for each in ElementTree.fromstring(svg).iterfind(".//{*}text")]


@pytest.mark.parametrize("name", AWKWARD_NAMES, ids=ascii)
def test_a_name_stays_text_on_a_node_a_router_and_a_frame(name):
    for named in *nodes(name), a_router(name), chain(b).as_node(name):
        lines = svg_lines(render(chain(a, named).to_dot(), "svg"))
        assert [line for line in lines if line not in ("a", "b")] == name.split("\n")


def test_what_xml_cannot_hold_is_spelled_out():
    graph = chain(*nodes("\0\x1b\r\ud800\uffff"))
    assert svg_lines(render(graph.to_dot(), "svg")) == [r"\x00\x1b\r\ud800\uffff"]


def test_each_kind_has_its_own_outline():
    shapes, _ = laid_out(runpy.run_path(str(IMAGES / "make.py"))["research"]().to_dot())
    labels = "ask", "audit", "review", "fork", "select", "join", "each url in urls\nmax_parallel=4"
    assert len({(shapes[label]["shape"], shapes[label]["style"]) for label in labels}) == 7


@pytest.mark.parametrize(
    ("graph", "labels"),
    [
        (Graph(), set()),
        (Graph().add_node(a), {"a"}),
        (Graph().add_edge(a, a), {"a"}),
        (Graph().set_start_node(a_router("pick")), {"", "pick"}),
        (chain(a).add_node(b), {"", "a", "b"}),
        (Graph().set_start_node(a).add_map(a, b, "xs"), {"", "a", "b", "each item in xs"}),
        (Graph().add_join([a], b, need=3), {"a", "b", "join\nneed=3"}),
    ],
)
def test_a_miswired_graph_is_drawn(graph, labels):
    assert set(laid_out(graph.to_dot())[0]) == labels


def test_arrows_stop_at_the_frame_of_a_subgraph():
    shapes, edges = laid_out(chain(a, chain(b).as_node("inner"), c).to_dot())
    frame = shapes["inner"]
    assert shapes["b"]["_gvid"] in frame["nodes"]
    assert [each["tail"] for each in edges if each.get("lhead")] == [shapes["a"]["_gvid"]]
    assert [each["head"] for each in edges if each.get("ltail")] == [shapes["c"]["_gvid"]]


def test_a_subgraph_may_loop_to_itself_and_lack_an_end():
    inner = Graph().set_start_node(a).as_node("inner")
    _, edges = laid_out(Graph().add_edge(inner, inner).to_dot())
    assert len(edges) == 2


def test_extra_attributes_reach_only_their_own_shape():
    whole = sketch(chain(a, chain(chain(b, c).as_node("core")).as_node("shell")))
    named = {shape.label: shape for part in whole.family() for shape in part.shapes}
    extra = {named[name]: {"fillcolor": "red", "penwidth": "9"} for name in ("a", "shell", "c")}
    shapes, _ = laid_out(to_dot(whole, extra))
    assert {name for name in shapes if shapes[name]["fillcolor"] == "red"} == {"a", "shell", "c"}
    assert shapes["core"]["penwidth"] == "2.5"


@pytest.mark.parametrize("name", ["review_folder", "research"])
def test_the_pictures_in_the_docs_show_todays_graphs(name):
    graph = runpy.run_path(str(IMAGES / "make.py"))[name]()
    drawn, kept = render(graph.to_dot(), "svg"), (IMAGES / f"{name}.svg").read_bytes()
    assert sorted(svg_lines(drawn)) == sorted(svg_lines(kept)), "run docs/images/make.py"
