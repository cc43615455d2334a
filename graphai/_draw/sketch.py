"""Turns a graph into shapes and arrows, which each format then writes in its own syntax.

Ids are made up here, so a name is only ever the text of a label.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from .._options import ForkOptions
from .._wiring import BranchSpec, JoinSpec, MapSpec, SelectSpec, Way, Wiring, destinations
from .looks import Kind, Line
from .outline import Outline, of_plan, of_wiring

_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(eq=False)
class Shape:
    id: str
    kind: Kind
    label: str
    path: tuple[str, ...] = ()  # A node's name, after those of the subgraphs around it.
    is_end: bool = False
    inner: "Sketch | None" = None


@dataclass(frozen=True)
class Arrow:
    tail: Shape
    head: Shape
    line: Line
    label: str = ""


@dataclass
class Sketch:
    """`shapes` begins with the start, if there is one."""

    shapes: list[Shape] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)

    def family(self) -> Iterator["Sketch"]:
        """This sketch and those of its subgraphs, at any depth."""
        yield self
        for shape in self.shapes:
            if shape.inner is not None:
                yield from shape.inner.family()


def sketch(wiring: Wiring) -> Sketch:
    return _Sketcher(of_wiring(wiring), (), count()).draw()


def printable(text: str) -> str:
    """Spells out control characters other than the newline, and what else XML cannot hold."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


class _Sketcher:
    def __init__(self, outline: Outline, within: tuple[str, ...], ids: Iterator[int]) -> None:
        self.outline = outline
        self.within = within
        self.ids = ids
        self.sketch = Sketch()
        self.nodes: dict[str, Shape] = {}
        self.joins: dict[JoinSpec, Shape] = {}

    def draw(self) -> Sketch:
        outline = self.outline
        start = None if outline.start is None else self._shape(Kind.START, "")
        side = outline.side_nodes()
        for name in outline.nodes:
            self.nodes[name] = self._node(name, name in side)
        if start is not None and outline.start is not None:
            self._arrow(start, self.nodes[outline.start], Line.EDGE)
        for name, shape in self.nodes.items():
            self._ways_out(name, shape)
            for spec in outline.branches.get(name, ()):
                self._arrow(shape, self.nodes[spec.destination], *_branch(spec))
            for way in outline.ignored.get(name, ()):
                for each in destinations(way):
                    self._arrow(shape, self.nodes[each], Line.IGNORED, "never taken")
        return self.sketch

    def _node(self, name: str, on_side: bool) -> Shape:
        node = self.outline.nodes[name]
        if node.is_router:
            shape = self._shape(Kind.ROUTER, name, *_options(self.outline.forks[name]))
        elif node.subgraph is not None:
            shape = self._shape(Kind.SUBGRAPH, name)
            inner = of_plan(node.subgraph.plan)
            shape.inner = _Sketcher(inner, (*self.within, name), self.ids).draw()
        else:
            shape = self._shape(Kind.SIDE if on_side else Kind.NODE, name)
        shape.path, shape.is_end = (*self.within, name), name in self.outline.ends
        return shape

    def _ways_out(self, name: str, tail: Shape) -> None:
        ways, line = self.outline.ways[name], Line.EDGE
        if tail.kind is Kind.ROUTER:
            line = Line.CHOICE
        elif len(ways) > 1:
            fork = self._shape(Kind.FORK, "fork", *_options(self.outline.forks[name]))
            self._arrow(tail, fork, Line.EDGE)
            tail, line = fork, Line.ARM
        for way in ways:
            self._arrow(tail, self._head(way), line)

    def _head(self, way: Way) -> Shape:
        if isinstance(way, str):
            return self.nodes[way]
        if isinstance(way, MapSpec):
            label = f"each {way.item} in {way.over}"
            shape, line = self._shape(Kind.MAP, label, *_options(way.options)), Line.ITEMS
        elif isinstance(way, SelectSpec):
            shape, line = self._shape(Kind.SELECT, "select", *_options(way.options)), Line.SELECTED
        elif way in self.joins:
            return self.joins[way]
        else:
            given = {"need": way.need, "fork": way.fork}
            notes = [f"{key}={value}" for key, value in given.items() if value is not None]
            shape, line = self._shape(Kind.JOIN, "join", *notes), Line.EDGE
            self.joins[way] = shape
        for name in destinations(way):
            self._arrow(shape, self.nodes[name], line)
        return shape

    def _shape(self, kind: Kind, *lines: str) -> Shape:
        shape = Shape(f"n{next(self.ids)}", kind, "\n".join(lines))
        self.sketch.shapes.append(shape)
        return shape

    def _arrow(self, tail: Shape, head: Shape, line: Line, label: str = "") -> None:
        self.sketch.arrows.append(Arrow(tail, head, line, label))


def _options(options: ForkOptions) -> Iterator[str]:
    if options.max_parallel is not ...:
        yield f"max_parallel={options.max_parallel}"
    if options.on_error != "raise":
        yield f"on_error={options.on_error}"


def _branch(spec: BranchSpec) -> tuple[Line, str]:
    words = ["branch" if spec.wait else "detached"]
    if spec.on != "success":
        words.append("on error" if spec.on == "error" else "always")
    if spec.condition is not None:
        name = getattr(spec.condition, "__name__", "<lambda>")
        words.append("conditional" if name == "<lambda>" else f"if {name}")
    if spec.on == "error":
        line = Line.ON_ERROR if spec.wait else Line.DETACHED_ON_ERROR
    else:
        line = Line.BRANCH if spec.wait else Line.DETACHED
    return line, "\n".join(words)
