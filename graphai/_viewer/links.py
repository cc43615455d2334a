"""A graph's links, read back from the description of its wiring that every run records.

The description is by name, so it mixes nodes of different subgraphs that have the same one.
"""

import re
from ast import literal_eval
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from .._journal.wiring import NAME
from .._plan.topology import reachable

_WAY = r"(?:may choose|has way \d+ to) "
_TO = rf"(?P<to>{NAME})"
_FORMS = {
    "edge": re.compile(rf"{_WAY}{_TO}"),
    "join": re.compile(
        rf"{_WAY}the join of \[(?:(?P<single>{NAME})|.*)\] into {_TO}(?P<claims>.* with fork=)?"
    ),
    "map": re.compile(rf"{_WAY}a map of {_TO} over (?P<over>{NAME})"),
    "branch": re.compile(rf"has branch \d+ to {_TO}"),
    "subgraph": re.compile(rf"(?:is a subgraph that )?starts at {_TO}"),
    "reducer": re.compile(rf"reduces {_TO}"),
}


class Link(NamedTuple):
    kind: str
    to: str
    over: str = ""  # A map's key.
    single: bool = False  # Whether a join has one source.
    claims: bool = False  # Whether a join names its fork.


class Links:
    def __init__(self, wiring: Mapping[str, Sequence[str]]) -> None:
        self.out = {name: list(_links(facts)) for name, facts in wiring.items()}
        own = self.out.pop("", ())
        self._ways: dict[str, list[Link]] = {}
        self._ways_to: dict[tuple[str, str], list[Link]] = {}
        for name, links in self.out.items():
            for link in links:
                if link.kind not in ("branch", "subgraph"):
                    self._ways.setdefault(name, []).append(link)
                    self._ways_to.setdefault((name, link.to), []).append(link)
        self.start = next((link.to for link in own if link.kind == "subgraph"), "")
        self.reduced = {link.to for link in own if link.kind == "reducer"}
        self.ends = {name for name, facts in wiring.items() if "is an end" in facts}
        self.routers = {
            name
            for name, facts in wiring.items()
            if any(fact.startswith("may choose") for fact in facts)
        }
        self.selects = {
            f"{name}.select"
            for name, links in self.out.items()
            if Link("edge", f"{name}.select") in links
        }

    def of_kind(self, kind: str) -> list[Link]:
        return [link for links in self.out.values() for link in links if link.kind == kind]

    @cached_property
    def inner(self) -> set[str]:
        """The names that subgraphs use."""
        starts = [link.to for link in self.of_kind("subgraph")]
        return set(reachable(starts, lambda name: [link.to for link in self.out.get(name, ())]))

    def joins(self, source: str, destination: str) -> bool:
        return any(way.kind == "join" for way in self.ways_to(source, destination))

    def ways(self, node: str) -> list[Link]:
        """Where the path of `node` itself may go."""
        return self._ways.get(node, [])

    def ways_to(self, node: str, destination: object) -> list[Link]:
        return self._ways_to.get((node, destination), []) if isinstance(destination, str) else []


def _links(facts: Sequence[str]) -> Iterator[Link]:
    for fact in facts:
        for kind, form in _FORMS.items():
            if found := form.match(fact):
                parts = found.groupdict()
                to, over = (_name(parts.get(key, "''")) for key in ("to", "over"))
                yield Link(kind, to, over, bool(parts.get("single")), bool(parts.get("claims")))
                break


def _name(quoted: str) -> str:
    return literal_eval(quoted) if "\\" in quoted else quoted[1:-1]
