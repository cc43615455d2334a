"""Writes a graph as a Mermaid flowchart."""

import re
from collections.abc import Iterator

from .._wiring import Wiring
from .looks import INKS, PAINTS, TEXT, Kind, Line
from .sketch import Arrow, Sketch, printable, sketch

_BRACKETS = {
    Kind.START: ("((", "))"),
    Kind.NODE: ("(", ")"),
    Kind.SIDE: ("(", ")"),
    Kind.ROUTER: ("{{", "}}"),
    Kind.FORK: ("[/", "\\]"),
    Kind.SELECT: ("[/", "\\]"),
    Kind.MAP: ("[[", "]]"),
    Kind.JOIN: ("[\\", "/]"),
}
_LINKS = {
    Line.EDGE: "-->",
    Line.CHOICE: "-.->",
    Line.ARM: "==>",
    Line.SELECTED: "-.->",
    Line.ITEMS: "==>",
    Line.BRANCH: "-.->",
    Line.DETACHED: "-.-o",
    Line.ON_ERROR: "-.->",
    Line.DETACHED_ON_ERROR: "-.-o",
    Line.IGNORED: "--x",
}
# Even in quotes, Mermaid reads HTML, Markdown, comments, icons, formulas and `direction TB`. So all
# ASCII punctuation becomes entities, but for `=` and an underscore inside a word.
_UNSAFE = re.compile(r"[^\w =\x80-\U0010ffff]|(?<![^\W_])_|_(?![^\W_])|(?<=direction)\s")
# Mermaid marks entities with these pairs and decodes them last of all, so no escape hides one.
_INSIDE_MARKER = re.compile("(?<=\ufb02)(?=\xb0)|(?<=\xb6)(?=\xdf)")
_WORD_JOINER = "\u2060"


def to_mermaid(wiring: Wiring) -> str:
    whole = sketch(wiring)
    arrows = [arrow for part in whole.family() for arrow in part.arrows]
    lines = [*_shapes(whole), *map(_arrow, arrows), *_classes(whole), *_link_styles(arrows)]
    return "flowchart TD\n" + "".join(f"    {line}\n" for line in lines)


def _shapes(part: Sketch) -> Iterator[str]:
    for shape in part.shapes:
        if shape.inner is None:
            before, after = _BRACKETS[shape.kind]
            yield f"{shape.id}{before}{_quoted(shape.label)}{after}"
        else:
            yield f"subgraph {shape.id} [{_quoted(shape.label)}]"
            yield "    direction TB"
            yield from (f"    {line}" for line in _shapes(shape.inner))
            yield "end"


def _arrow(arrow: Arrow) -> str:
    label = f"|{_quoted(arrow.label)}|" if arrow.label else ""
    return f"{arrow.tail.id} {_LINKS[arrow.line]}{label} {arrow.head.id}"


def _classes(whole: Sketch) -> Iterator[str]:
    shapes = [shape for part in whole.family() for shape in part.shapes]
    for kind, (fill, stroke) in PAINTS.items():
        if ids := ",".join(shape.id for shape in shapes if shape.kind is kind):
            name = f"is_{kind.name.lower()}"
            dashes = ",stroke-dasharray:4 3" if kind in (Kind.SIDE, Kind.SELECT) else ""
            yield f"classDef {name} fill:{fill},stroke:{stroke},color:{TEXT}{dashes}"
            yield f"class {ids} {name}"
    yield from (f"style {shape.id} stroke-width:3px" for shape in shapes if shape.is_end)


def _link_styles(arrows: list[Arrow]) -> Iterator[str]:
    by_ink: dict[str, list[str]] = {}
    for position, arrow in enumerate(arrows):
        if arrow.line is not Line.EDGE:
            by_ink.setdefault(INKS[arrow.line], []).append(str(position))
    for ink, positions in by_ink.items():
        yield f"linkStyle {','.join(positions)} stroke:{ink}"


def _quoted(text: str) -> str:
    lines = _INSIDE_MARKER.sub(_WORD_JOINER, printable(text)).split("\n")
    escaped = "<br>".join(_UNSAFE.sub(lambda match: f"#{ord(match[0])};", each) for each in lines)
    return f'"{escaped or " "}"'
