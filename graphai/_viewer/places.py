"""Where a call is in its run, read from its id.

An id is `STEP:node` after one turn for each thing that the call is inside: `STEP.ARM/` for a fork,
`STEP:node#ATTEMPT/` for a subgraph and `STEP:node>N/` for a branch. A branch's condition is `?`,
and a subgraph's failed attempt is `STEP:node#ATTEMPT`.
"""

import re
from typing import Literal, NamedTuple

_TURN = re.compile(r"(\d+)(?:\.(\d+)|:(.*?)([#>])(\d+))/", re.DOTALL)


class Turn(NamedTuple):
    kind: Literal["arm", "subgraph", "branch"]
    step: int
    number: int
    node: str = ""  # The subgraph, or the branch's source.


Turns = tuple[Turn, ...]


class Place(NamedTuple):
    turns: Turns
    step: int  # -1 for a branch's condition.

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
    if not found or not re.fullmatch(r"(#\d+)?", tail):
        return Place(turns_of(call_id), -1)
    prefix, slash, step = head.rpartition("/")
    return Place(turns_of(prefix + slash), int(step) if step.isdecimal() else 0)


def in_order(turns: Turns) -> list[tuple[int, bool, int]]:
    """A sort key. A fork has the number of the step after it, and so comes first."""
    return [(turn.step, turn.kind != "arm", turn.number) for turn in turns]
