"""Writes a graph in Graphviz's DOT language."""

from collections.abc import Iterator, Mapping

from .looks import INKS, PAINTS, TEXT, VIOLET, Kind, Line
from .sketch import Arrow, Shape, Sketch, printable

Attributes = Mapping[str, str]
Extra = Mapping[Shape, Attributes]

_FONT = {"fontname": "Helvetica,Arial,sans-serif", "fontcolor": TEXT}
# A plain node and a plain edge, so that most lines of a large graph are short.
_DEFAULTS = {
    "graph": _FONT | {"compound": "true", "nodesep": "0.35", "ranksep": "0.3", "pad": "0.15"},
    "node": _FONT
    | {"fontsize": "12", "height": "0.4", "margin": "0.15,0.05"}
    | {"shape": "box", "style": "filled,rounded"}
    | {"fillcolor": PAINTS[Kind.NODE].fill, "color": PAINTS[Kind.NODE].stroke},
    "edge": _FONT | {"fontsize": "10", "arrowsize": "0.7", "color": INKS[Line.EDGE]},
}
_SMALL = {"fontsize": "10", "height": "0.26", "width": "0.6", "margin": "0.1,0.03"}
_SHAPES = {
    Kind.START: {"shape": "circle", "width": "0.14", "height": "0.14", "fixedsize": "true"},
    Kind.NODE: {"shape": "box", "style": "filled,rounded"},
    Kind.SIDE: {"shape": "box", "style": "filled,rounded,dashed"},
    Kind.ROUTER: {"shape": "hexagon", "margin": "0.04,0.04"},
    Kind.SUBGRAPH: {"style": "filled,rounded", "labeljust": "l", "fontsize": "12"},
    Kind.FORK: _SMALL | {"shape": "trapezium", "margin": "0,0"},
    Kind.SELECT: _SMALL | {"shape": "trapezium", "margin": "0,0", "style": "filled,dashed"},
    Kind.MAP: _SMALL | {"shape": "box3d", "margin": "0.12,0.07"},
    Kind.JOIN: _SMALL | {"shape": "invtrapezium", "margin": "0,0"},
}
_WAITED = {"style": "dotted", "penwidth": "1.5"}
_LINES = {
    Line.EDGE: {},
    Line.CHOICE: {"style": "dashed"},
    Line.ARM: {"penwidth": "1.6"},
    Line.SELECTED: {"penwidth": "1.6", "style": "dashed"},
    Line.ITEMS: {"color": f"{VIOLET}:invis:{VIOLET}", "arrowsize": "0.9"},
    Line.BRANCH: _WAITED,
    Line.DETACHED: _WAITED | {"arrowhead": "odot"},
    Line.ON_ERROR: _WAITED,
    Line.DETACHED_ON_ERROR: _WAITED | {"arrowhead": "odot"},
    Line.IGNORED: {"arrowhead": "tee"},
}
# Graphviz reads backslash escapes and HTML entities even in a quoted string.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"})


def to_dot(whole: Sketch, extra: Extra | None = None) -> str:
    """`extra` adds or replaces Graphviz attributes. A subgraph's go to its frame."""
    lines = [f"{what}{_listed(attributes)}" for what, attributes in _DEFAULTS.items()]
    lines += _shapes(whole, extra or {})
    lines += [_arrow(arrow) for part in whole.family() for arrow in part.arrows]
    return "digraph graphai {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def _shapes(part: Sketch, extra: Extra) -> Iterator[str]:
    for shape in part.shapes:
        fill, stroke = PAINTS[shape.kind]
        attributes = {"label": shape.label, "fillcolor": fill, "color": stroke, "style": "filled"}
        attributes |= _SHAPES[shape.kind]
        if shape.is_end:
            attributes["penwidth"] = "2.5"
        attributes.update(extra.get(shape, {}))
        if shape.inner is None:
            yield f"{shape.id}{_listed(attributes, _DEFAULTS['node'])}"
            continue
        yield f"subgraph cluster_{shape.id} {{"
        yield from (f"    {line}" for line in _shapes(shape.inner, extra))
        # Last, or the frames inside this one would inherit them.
        yield f"    graph{_listed(attributes)}"
        yield "}"


def _arrow(arrow: Arrow) -> str:
    tail, head, ink = arrow.tail, arrow.head, INKS[arrow.line]
    attributes = {"color": ink} | _LINES[arrow.line]
    if arrow.label:
        padded = "\n".join(f" {line} " for line in arrow.label.split("\n"))
        attributes |= {"label": padded, "fontcolor": ink}
    # An arrow cannot touch a frame, so it joins shapes inside and is cut off at the border.
    if tail is not head:
        if tail.inner is not None:
            attributes |= {"ltail": f"cluster_{tail.id}", "minlen": "2"}
        if head.inner is not None:
            attributes |= {"lhead": f"cluster_{head.id}", "minlen": "2"}
    return f"{_exit(tail).id} -> {_entry(head).id}{_listed(attributes, _DEFAULTS['edge'])}"


def _entry(shape: Shape) -> Shape:
    return shape if shape.inner is None else shape.inner.shapes[0]


def _exit(shape: Shape) -> Shape:
    if shape.inner is None:
        return shape
    nodes = [each for each in shape.inner.shapes if each.path]
    return _exit([each for each in nodes if each.is_end or each is nodes[0]][-1])


def _listed(attributes: Attributes, defaults: Attributes | None = None) -> str:
    pairs = [
        f'{key}="{printable(text).translate(_ESCAPES)}"'
        for key, text in attributes.items()
        if not defaults or defaults.get(key) != text
    ]
    return f" [{', '.join(pairs)}]" if pairs else ""
