"""From a parse tree to nodes and edges, with defaults and subgraph classes applied."""

import re
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import Any

from ._attributes import Attributes
from ._errors import Place
from ._files import Text
from ._syntax import parse

MAX_NODES = 1_000
MAX_EDGES = 5_000

_ESCAPES = {'"': '"', "\\": "\\", "n": "\n", "t": "\t"}


@dataclass
class DotNode:
    id: str
    place: Place
    attributes: Attributes
    inherited: list[str] = field(default_factory=list)
    """The classes that its subgraphs give it."""

    @property
    def classes(self) -> list[str]:
        return [*self.attributes.text("class").replace(",", " ").split(), *self.inherited]

    @property
    def shape(self) -> str:
        return self.attributes.text("shape", "box")


@dataclass
class DotEdge:
    source: str
    target: str
    place: Place
    attributes: Attributes


_Defaults = dict[str, Attributes]


class Document:
    def __init__(self, source: Text) -> None:
        self.place = source.place
        self.attributes = Attributes()
        self.nodes: dict[str, DotNode] = {}
        self.edges: list[DotEdge] = []
        defaults = {"graph": self.attributes, "node": Attributes(), "edge": Attributes()}
        body: Any = parse(source).children[-1]
        for statement in body.children:
            if statement.data == "chain":
                self._chain(statement, defaults)
            else:
                self._set(statement, defaults)

    def _text(self, name: Any) -> Text:
        first = name.children[0]
        place = Place(self.place.file, first.line, first.column)
        if first.type == "WORD":
            return Text(str(first), place)
        parts = (
            re.sub(r'\\(["\\nt])', lambda m: _ESCAPES[m[1]], each[1:-1]) for each in name.children
        )
        return Text("".join(parts), place)

    def _settings(self, settings: list[Any]) -> Attributes:
        pairs = (map(self._text, each.children) for each in settings)
        return Attributes({key.text: value for key, value in pairs})

    def _set(self, statement: Any, defaults: _Defaults) -> None:
        if statement.data == "setting":
            defaults["graph"].update(self._settings([statement]))
        else:
            kind, attributes = statement.children
            defaults[kind.lower()].update(self._settings(attributes.children))

    def _chain(self, chain: Any, defaults: _Defaults) -> list[Text]:
        """Adds a node or edge statement, and returns the nodes that it mentions."""
        *ends, listed = chain.children
        attributes = self._settings(listed.children if listed else [])
        groups = [self._group(end, defaults) for end in ends]
        for name in groups[0] if len(groups) == 1 else ():
            self.nodes[name.text].attributes.update(attributes)
        for sources, targets in pairwise(groups):
            for source, target in product(sources, targets):
                if len(self.edges) == MAX_EDGES:
                    raise source.place.error(f"A workflow may have at most {MAX_EDGES:,} edges.")
                merged = Attributes(defaults["edge"] | attributes)
                self.edges.append(DotEdge(source.text, target.text, source.place, merged))
        return [name for group in groups for name in group]

    def _group(self, end: Any, defaults: _Defaults) -> list[Text]:
        if end.data == "subgraph":
            return self._subgraph(end.children[-1], defaults)
        names = [self._text(each) for each in end.children if each.data == "name"]
        for name in names:
            if not name.text:
                raise name.place.error("A node's id cannot be empty.")
            if name.text not in self.nodes:
                if len(self.nodes) == MAX_NODES:
                    raise name.place.error(f"A workflow may have at most {MAX_NODES:,} nodes.")
                self.nodes[name.text] = DotNode(name.text, name.place, Attributes(defaults["node"]))
        return names

    def _subgraph(self, body: Any, outer: _Defaults) -> list[Text]:
        defaults = {kind: Attributes(outer[kind]) for kind in ("node", "edge")}
        defaults["graph"] = Attributes()
        # A subgraph's defaults cover its whole body, even what stands above them.
        for statement in body.children:
            if statement.data != "chain":
                self._set(statement, defaults)
        chains = (each for each in body.children if each.data == "chain")
        names = {n.text: n for chain in chains for n in self._chain(chain, defaults)}
        label = defaults["graph"].text("label").strip().lower().replace(" ", "-")
        if label := re.sub(r"[^\w-]|_", "", label):
            for name in names:
                self.nodes[name].inherited.append(label)
        return list(names.values())
