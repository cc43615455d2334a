import re

import pytest

from graphai import Graph

from .helpers import AWKWARD_NAMES, a_router, chain, nodes

a, b, c = nodes(*"abc")


def statements(graph):
    lines = map(str.strip, graph.to_mermaid().splitlines()[1:])
    return [line for line in lines if not line.startswith(("class", "style", "linkStyle"))]


@pytest.mark.parametrize("name", AWKWARD_NAMES, ids=ascii)
def test_a_name_holds_no_syntax_and_decodes_to_itself(name):
    (statement,) = statements(Graph().add_node(*nodes(name)))
    label = re.fullmatch(r'n0\("(.*)"\)', statement)[1].replace("<br>", "\n")
    bare = re.sub(r"#\d+;", "", label)
    assert not re.search(r"""["'`<>&#%$*\\:;|{}]|\b_|direction\s|\ufb02\xb0|\xb6\xdf""", bare)
    decoded = re.sub(r"#(\d+);", lambda match: chr(int(match[1])), label)
    assert decoded.replace("\u2060", "") == name


def test_an_ordinary_name_is_left_readable():
    assert statements(Graph().add_node(*nodes("find_größe 2"))) == ['n0("find_größe 2")']


def test_a_subgraph_is_a_frame_that_arrows_meet():
    graph = Graph().add_edge(a_router("pick"), chain(a).as_node("end"))
    assert statements(graph) == [
        'n0{{"pick"}}',
        'subgraph n1 ["end"]',
        "direction TB",
        'n2((" "))',
        'n3("a")',
        "end",
        "n0 -.-> n1",
        "n2 --> n3",
    ]


def test_link_colours_go_to_the_links_at_those_positions():
    graph = Graph().add_edge(a, b).add_branch(b, c, wait=False, on="error")
    assert statements(graph)[-2:] == ["n0 --> n1", 'n1 -.-o|"detached<br>on error"| n2']
    assert re.findall("linkStyle .*", graph.to_mermaid()) == ["linkStyle 1 stroke:#dc2626"]
