"""Structured programs, and what each of their nodes does. The graph and the model share this.

A program is a list of blocks, and a block may hold programs. A node's whole behaviour follows from
its stamp, a digest of all it was given. It adds that stamp to the reducer key `log`, so a value
that is lost, repeated, misplaced or taken from another item changes every call after it.
"""

from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from graphai import Overwrite
from tests.property.harness import LONGEST_CALL, digest

ATTEMPTS = 3
BACKOFF = 5
TIMEOUT = LONGEST_CALL + 1


class Boom(Exception):
    pass


class Seen(NamedTuple):
    """All that one attempt of a node was given."""

    node: str
    item: str
    log: tuple
    turns: tuple
    x: str | None
    attempt: int

    @property
    def stamp(self):
        return f"{self.node}:{digest(self):08x}"

    def dice(self, purpose):
        return Random(digest(self, purpose))


@dataclass
class Branch:
    body: list
    wait: bool = True
    on: str = "success"
    conditional: bool = False

    def wanted(self, output):
        return not self.conditional or digest(output["turns"]) % 3 > 0


@dataclass
class Step:
    name: str
    writes: str = ""
    reads_x: bool = False
    overwrites: bool = False
    trouble: str = ""  # "raises" or "hangs", on about half of its attempts
    retries: bool = False
    falls_back: bool = False
    declines: bool = False  # In a pipeline: returns `success: False` on about half of its calls
    branches: list[Branch] = field(default_factory=list)

    def fate(self, seen):
        return self.trouble if self.trouble and seen.dice("fate").random() < 0.5 else ""

    def output(self, seen):
        log = [seen.stamp]
        output = {
            "log": Overwrite(log) if self.overwrites else log,
            "turns": {"last": seen.stamp},
        }
        if seen.x is not None:
            output["x"] = seen.x  # Returned as it came, which is no write.
        if self.declines and seen.dice("success").random() < 0.5:
            output["success"] = False
        return output | dict.fromkeys(self.writes, seen.stamp)

    def fallback(self, error):
        return {"log": [f"{self.name}:fallback"], "turns": {"last": self.name}}


class Pick(NamedTuple):
    """One arm to start: which body it runs and, for a map or a `Send`, on what item."""

    body: int
    item: str | None = None


class Move(NamedTuple):
    """What a block's head decides. With no `picks`, and unless it `forks`, the block is over."""

    picks: list[Pick]
    forks: bool
    writes: dict
    leaves_as_list: bool = False


@dataclass
class Split:
    """A head, the bodies it may start, and the join after them.

    A body that ends in another split has no join of its own, and shares this one: a flat join.
    """

    head: Step
    bodies: list[list]
    on_error: str = "raise"
    max_parallel: int | None = None
    need: int | None = None
    names_fork: bool = False

    @property
    def flat(self):
        return any(is_open(body[-1]) for body in self.bodies)


@dataclass
class Fork(Split):
    joins_head: bool = False
    selects: bool = False

    def move(self, seen):
        return Move(self.select(seen.stamp), True, {})

    def select(self, stamp):
        picks = [Pick(index) for index in range(len(self.bodies))]
        if not self.selects:
            return picks
        dice = Random(stamp)
        return sorted(dice.sample(picks, dice.randint(1, len(picks))))


@dataclass
class Map(Split):
    fewest: int = 0

    def move(self, seen):
        count = seen.dice("items").randint(self.fewest, 3)
        items = [f"{seen.stamp}/{index}" for index in range(count)]
        return Move([Pick(0, item) for item in items], True, {"items": items})


@dataclass
class Choice(Split):
    """A router whose options meet again. Unless `joined`, they do so by plain edges."""

    fewest: int = 0
    lists: str = "sometimes"  # How often it returns `choices`; or "never", or "always".
    skips: bool = False
    joined: bool = True

    def move(self, seen):
        dice = seen.dice("choice")
        if self.lists == "always" or (self.lists == "sometimes" and dice.random() < 0.6):
            return Move(several(self, seen, dice.randint(self.fewest, 3)), True, {})
        if self.skips and dice.random() < 0.3:
            return Move([], False, {})
        return Move([Pick(dice.randrange(len(self.bodies)))], False, {})


@dataclass
class Agent(Split):
    """A router whose tools come back to it, by a join or by plain edges."""

    joined: bool = True

    def move(self, seen):
        dice = seen.dice("tools")
        again, writes = count_turn(seen)
        if not again:
            return Move([], False, writes, leaves_as_list=dice.random() < 0.5)
        if dice.random() < 0.3:
            return Move([Pick(dice.randrange(len(self.bodies)))], False, writes)
        return Move(several(self, seen, dice.randint(1, 3)), True, writes)


@dataclass
class Loop:
    """A body, then a router (its `head`) that may send the path round again."""

    head: Step
    bodies: list[list]

    def move(self, seen):
        again, writes = count_turn(seen)
        return Move([Pick(0)] if again else [], False, writes)


@dataclass
class Subgraph:
    name: str
    bodies: list[list]


@dataclass
class Program:
    body: list
    schema: bool = False
    on_conflict: str = "raise"
    seats: int | None = None  # How many attempts the one `limit` of all its nodes lets in at once


def several(block, seen, count):
    """Names and `Send`s, with repeats."""
    dice = seen.dice("several")
    return [
        Pick(dice.randrange(len(block.bodies)), dice.choice([None, f"{seen.stamp}/{index}"]))
        for index in range(count)
    ]


def count_turn(seen):
    turn = dict(seen.turns).get(seen.node, 0)
    again = seen.dice("turn").random() < (0.85, 0.4, 0)[turn]
    return again, {"turns": {seen.node: turn + 1 if again else 0, "last": seen.stamp}}


def is_open(block):
    """Whether the block ends in several paths or nodes, which the next block has to gather."""
    return isinstance(block, Fork | Map | Choice)


def entry(body):
    """The name of a body's first node."""
    block = body[0]
    if isinstance(block, Loop):
        return entry(block.bodies[0])
    return block.head.name if isinstance(block, Split) else block.name


def walk(body):
    """Every block in a body at any depth, side branches and subgraphs included."""
    for block in body:
        yield block
        for inner in getattr(block, "bodies", []):
            yield from walk(inner)
        for branch in getattr(getattr(block, "head", block), "branches", []):
            yield from walk(branch.body)
