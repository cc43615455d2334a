"""The picture of a stored run's graph, made without the graph."""

import json
import re
from collections.abc import Iterator
from html import escape
from xml.etree import ElementTree

from .._draw.dot import to_dot
from .._draw.looks import Kind
from .._draw.pictures import render
from .._draw.sketch import printable, sketch
from .._wiring import Wiring
from ..errors import GraphError
from .history import History, is_helper

LABEL = "graphai.drawing"
Paths = list[tuple[str, ...]]

_MOST_DRAWN = 2_000
_PATIENCE = 10  # Seconds. A few hundred nodes with crossing edges take Graphviz minutes.
_HELPER = {"shape": "point", "width": "0.07", "height": "0.07", "label": ""}
_LINES = {"branch": "dotted", "subgraph": "dotted"}
_ELEMENTS = {"svg", "g", "path", "polygon", "polyline", "ellipse", "text"}
_ATTRIBUTES = {
    "cx", "cy", "d", "fill", "font-family", "font-size", "points", "rx", "ry", "stroke",
    "stroke-dasharray", "stroke-width", "text-anchor", "transform", "viewBox", "x", "y",
}  # fmt: skip


def to_store(graph: Wiring, *, is_workflow: bool) -> dict[str, str]:
    """The labels to keep with a run."""
    whole = sketch(graph)
    shapes = [shape for part in whole.family() for shape in part.shapes]
    nodes = [shape for shape in shapes if shape.path]
    if len(nodes) > _MOST_DRAWN:
        return {}
    extra = {shape: {"id": f"shape{number}"} for number, shape in enumerate(nodes)}
    for shape in shapes if is_workflow else ():  # Its file says nothing of helpers and options.
        if shape.path and is_helper(shape.path[-1]):
            extra[shape] = _HELPER
        shape.label = "for each" if shape.kind is Kind.MAP else shape.label.partition("\n")[0]
    stored = {"dot": to_dot(whole, extra), "paths": [shape.path for shape in nodes]}
    return {LABEL: json.dumps(stored)}


def picture(history: History) -> tuple[str, Paths | None, list[str]]:
    """SVG in which `data-shape` numbers the nodes, their paths if it shows nesting, and names.

    Raises `GraphError` if Graphviz is missing, fails or is slow, or the graph is too large.
    """
    paths: Paths | None = None
    if LABEL in history.info.labels and not history.rewired:
        stored = json.loads(history.info.labels[LABEL])
        source, paths = stored["dot"], [tuple(path) for path in stored["paths"]]
        names = [path[-1] for path in paths]
    else:
        source, names = "\n".join(_from_links(history)), list(history.links.out)
    if len(names) > _MOST_DRAWN:
        raise GraphError(f"A graph of more than {_MOST_DRAWN:,} nodes is listed, not drawn.")
    svg = render(source, "svg", _PATIENCE)
    return "".join(_inert(ElementTree.fromstring(svg))), paths, names


def _from_links(history: History) -> Iterator[str]:
    ids = {name: f"shape{number}" for number, name in enumerate(history.links.out)}
    yield 'digraph { nodesep=0.35 ranksep=0.3 edge [color="#475569" arrowsize=0.7]'
    yield 'node [fontname="Helvetica,Arial,sans-serif" fontsize=12 height=0.4 shape=box]'
    for name, links in history.links.out.items():
        label = json.dumps(printable(name).replace("&", "&amp;"), ensure_ascii=False)
        yield f'{ids[name]} [id={ids[name]} label={label} style="filled,rounded"]'
        for link in links:
            if link.to in ids:
                width = 2.5 if link.kind == "map" else 1
                style = _LINES.get(
                    link.kind, "dashed" if name in history.links.routers else "solid"
                )
                yield f"{ids[name]} -> {ids[link.to]} [style={style} penwidth={width}]"
    yield "}"


def _inert(element: ElementTree.Element) -> Iterator[str]:
    """Keeps only shapes and text. The source came from a store, and DOT can hold links."""
    tag = element.tag.rpartition("}")[2]
    if tag not in _ELEMENTS:
        return
    kept = {k: v for k, v in element.items() if k in _ATTRIBUTES and "url" not in v.lower()}
    if found := re.fullmatch(r"shape(\d+)", element.get("id", "")):
        kept["data-shape"] = found[1]
    if tag == "g":
        kept["data-kind"] = element.get("class", "")
    yield f"<{tag}" + "".join(f' {key}="{escape(value)}"' for key, value in kept.items()) + ">"
    yield escape(element.text or "") if tag == "text" else ""
    for child in element:
        yield from _inert(child)
    yield f"</{tag}>"
