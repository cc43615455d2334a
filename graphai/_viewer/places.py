"""Where a call is in its run, read from its id. docs/journal-format.md spells out the ids."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

_TURN = re.compile(r"(\d+)(?:\.(\d+)|:(.*?)([#>])(\d+))/", re.DOTALL)
_ATTEMPT = re.compile(r"(?:#(\d+))?")

Position = tuple[int, ...]
"""Sorts what happens on one path: by step, and then in the order below."""

_SELECT, _FORK, _SUBGRAPH, _CALL, _BRANCH = range(5)


class Turn(NamedTuple):
    """Something that a call is inside."""

    kind: Literal["arm", "subgraph", "branch"]
    step: int  # A fork has the number of the step after it.
    number: int  # Of the arm, the attempt or the branch.
    node: str = ""  # The subgraph, or the branch's source.

    @property
    def position(self) -> Position:
        if self.kind == "subgraph":
            return self.step, _SUBGRAPH, self.number
        return self.step, _FORK if self.kind == "arm" else _BRANCH


Turns = tuple[Turn, ...]
"""Stands for a path."""


class Place(NamedTuple):
    turns: Turns
    step: int  # -1 for a branch's condition.
    attempt: int = 0  # If this is the end of a subgraph's failed attempt.
    selects: bool = False  # Whether this is a fork's `select`, which takes no step of its own.

    @property
    def position(self) -> Position:
        if self.attempt:
            return self.step, _SUBGRAPH, self.attempt, 1
        return self.step, _SELECT if self.selects else _CALL

    def outward(self, *, past_branches: bool) -> Iterator[tuple[Turns, Position]]:
        """Its own path and then each around that, with where it is on them."""
        yield self.turns, self.position
        for depth in reversed(range(len(self.turns))):
            if self.turns[depth].kind == "branch" and not past_branches:
                return
            yield self.turns[:depth], self.turns[depth].position

    @property
    def lane(self) -> Turns:
        """The innermost arm or branch. A subgraph's steps stay in the lane of its caller."""
        turns = self.turns
        while turns and turns[-1].kind == "subgraph":
            turns = turns[:-1]
        return turns

    @property
    def within(self) -> tuple[str, ...]:
        """The subgraphs around the call."""
        return tuple(turn.node for turn in self.turns if turn.kind == "subgraph")


def turns_of(prefix: str) -> Turns:
    return tuple(
        Turn("arm", int(step), int(arm))
        if arm
        else Turn("subgraph" if mark == "#" else "branch", int(step), int(number), node)
        for step, arm, node, mark, number in _TURN.findall(prefix)
    )


def place_of(call_id: str, node: str) -> Place:
    # From the right, since the call's own name is known and may hold any character.
    head, found, tail = call_id.rpartition(f":{node}")
    if not found or not (attempt := _ATTEMPT.fullmatch(tail)):
        return Place(turns_of(call_id), -1)
    prefix, slash, step = head.rpartition("/")
    number = int(step) if step.isdecimal() else 0
    return Place(turns_of(prefix + slash), number, int(attempt[1] or 0))
