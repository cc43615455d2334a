import json
import os
import shutil
import subprocess
from itertools import pairwise

import pytest

from graphai import Graph, node, router

needs_dot = pytest.mark.skipif(
    shutil.which("dot") is None and os.environ.get("CI") != "true",
    reason="needs Graphviz's dot program",
)

AWKWARD_NAMES = [
    'say "hi"',
    "back\\slash\\",
    '\\" -> x [label="',
    "\\N \\G \\l \\n",
    "<b>bold</b>",
    "<img src=x onerror=alert(1)>",
    "two\nlines",
    "end",
    "node",
    "n0",
    "%% comment",
    "%%{init: {'theme': 'dark'}}%%",
    "a --> b; c|d",
    "{a|b} [c] (d)",
    "&lt; &amp; &#65; #quot; #35;",
    "`code` **bold** _slant_ __init__ snake_case",
    "1. item",
    "fa:fa-car $$x^2$$",
    "direction LR",
    "style a:#f00;",
    "résumé 検索 🙂",
    "\ufb02\xb0\xb060\xb6\xdf",
]


def nodes(*names):
    return [node(lambda: None, name=name) for name in names]


def a_router(name, **options):
    return router(lambda: None, name=name, **options)


def chain(*links):
    graph = Graph().set_start_node(links[0]).set_end_node(links[-1])
    for source, destination in pairwise(links):
        graph.add_edge(source, destination)
    return graph


def laid_out(source):
    """What Graphviz makes of DOT text: its nodes and frames by the text it draws, and its edges."""
    done = subprocess.run(["dot", "-Tjson"], input=source.encode(), capture_output=True, check=True)
    assert done.stderr == b""
    layout = json.loads(done.stdout)
    return {text(each): each for each in layout.get("objects", [])}, layout.get("edges", [])


def text(drawn):
    return "\n".join(op["text"] for op in drawn.get("_ldraw_", []) if op["op"] == "T")
