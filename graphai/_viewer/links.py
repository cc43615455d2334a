"""A graph's links, read back from the description of its wiring that every run records."""

import re
from ast import literal_eval
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

_NAME = r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_WAY = r"(?:may choose|has way \d+ to) "
_FORMS = {
    "join": re.compile(rf"{_WAY}the join of \[.*\] into {_NAME}"),
    "map": re.compile(rf"{_WAY}a map of {_NAME} over {_NAME}"),
    "choice": re.compile(rf"may choose {_NAME}"),
    "edge": re.compile(rf"has way \d+ to {_NAME}"),
    "branch": re.compile(rf"has branch \d+ to {_NAME}"),
    "subgraph": re.compile(rf"is a subgraph that starts at {_NAME}"),
    "reducer": re.compile(rf"reduces {_NAME}"),
}


class Link(NamedTuple):
    kind: str
    to: str
    over: str = ""  # A map's key.


class Links:
    def __init__(self, wiring: Mapping[str, Sequence[str]]) -> None:
        self.out = {name: list(_links(facts)) for name, facts in wiring.items()}
        self.reduced = {link.to for link in self.out.pop("", ())}

    def joins(self, source: str, destination: str) -> bool:
        return Link("join", destination) in self.out.get(source, ())

    def ways(self, node: str) -> list[Link]:
        """Where the path of `node` itself may go."""
        return [link for link in self.out.get(node, ()) if link.kind not in ("branch", "subgraph")]


def _links(facts: Sequence[str]) -> Iterator[Link]:
    for fact in facts:
        for kind, form in _FORMS.items():
            if found := form.match(fact):
                yield Link(kind, *map(literal_eval, found.groups()))
                break
