"""A run's state: a tree of paths and forks, and the scopes in which paths wait for each other.

Invariants:
- A path is a leaf, or is suspended above its one open fork.
- Each leaf, and each arm not yet opened, is counted under its mask in its scope and all above it.
  So a join is ready exactly when no mask in its scope has its bit. A mask of 0 is not counted.
- An arm that failed or was cancelled stays in the tree, as a leaf with no writes, until a join
  takes it. That is how it gets into `arms`, and why a fork closes at the same join in any timing.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._plan.nesting import Nest
from .._plan.reach import Table
from .._plan.vertices import Join, Vertex
from .._records import Status
from .._values.layers import NOTHING, Values
from .._values.writes import Rules

UNLIMITED = 1 << 29


def spelled(place: tuple[int, ...]) -> str:
    return ("%d.%d/" * (len(place) // 2)) % place


@dataclass(init=False, repr=False, eq=False, match_args=False, slots=True)
class Path:
    """Made by `new_path`, as a function is cheaper to call than an `__init__`."""

    values: Values
    nest: Nest
    reach: Table
    at: Any
    mask: int
    fork: "Fork | None"
    child: "Fork | None"
    scope: "Scope | None"
    place: tuple[int, ...]  # For each fork above it: the step it opened at, and the arm's index.
    # Where it began. A path that a join made without closing a fork is no arm, and has None.
    first: Vertex | None
    running: bool  # Whether the driver is to call the step it is at.
    busy: bool  # Whether it holds a slot in its fork, or needs none.
    gathered: bool  # Whether it is a dynamic arm at the join where it ends.
    status: Status
    error: Exception | None
    steps: int
    previous: str | None
    output: Mapping[str, Any]
    arrivals: Any  # What the join just before this step gathered.
    returning: int  # The routers whose arms this is among, as bits of their ways back.
    spent: int  # The `need` joins that fired without it.
    closer: Join | None  # The last join that closed a map or Sends.
    # The driver's own. Arms inherit `basis`.
    hosted: bool
    context: Any
    basis: int

    @property
    def call_id(self) -> str:
        """Unique in its run, and the same under any timing."""
        return f"{spelled(self.place)}{self.steps}:{self.at.name}"

    def lineage(self) -> Iterator["Path"]:
        path = self
        while path.fork is not None:
            yield path
            path = path.fork.parent
        yield path

    def subtree(self) -> Iterator["Path"]:
        """This path and all below it, each before its arms."""
        paths = [self]
        for path in paths:
            yield path
            if path.child is not None:
                paths += path.child.members


def new_path(
    values: Values, nest: Nest, reach: Table, at: Any, fork: "Fork | None", index: int = 0
) -> Path:
    path = Path()
    path.values = values
    path.nest = nest
    path.reach = reach
    path.at = path.first = at
    path.mask = reach[at.id]
    path.fork = fork
    path.status = "succeeded"
    path.running = path.hosted = path.gathered = False
    path.child = path.context = path.error = path.arrivals = None
    if fork is None:
        path.place = ()
        path.busy = True
        path.output = NOTHING
        path.scope = path.previous = path.closer = None
        path.steps = path.basis = path.returning = path.spent = 0
        return path
    parent = fork.parent
    fork.members[path] = None
    path.place = fork.place + (index,)  # noqa: RUF005  (twice as fast as unpacking)
    path.busy = fork.roomy
    path.returning = fork.returning
    path.scope = parent.scope
    path.steps = parent.steps
    path.basis = parent.basis
    path.previous = parent.previous
    path.output = parent.output
    path.spent = parent.spent
    path.closer = parent.closer
    return path


class Fork:
    __slots__ = (
        "active", "alike", "broken", "dynamic", "failures", "free", "members", "opened", "parent",
        "place", "queue", "reach", "repeated", "returning", "roomy", "vertex", "ways", "width",
    )  # fmt: skip

    roomy: bool  # Whether no arm can lack a slot, here or in a fork around it, so none is counted.

    def __init__(
        self,
        parent: Path,
        vertex: Vertex,
        ways: Sequence[Any],
        dynamic: bool,
        returning: int,
        reach: Table,
    ) -> None:
        self.parent = parent
        self.place = parent.place + (parent.steps,)  # noqa: RUF005
        self.vertex = vertex
        self.ways = ways  # Items for a map, and choices otherwise.
        self.width = len(ways)
        self.dynamic = dynamic
        self.returning = returning
        self.reach = reach
        self.opened = 0
        self.members: dict[Path, None] = {}
        self.broken = False  # Whether a join further up has taken one of its arms.
        self.failures: list[Path] = []
        self.alike: tuple[Rules, Nest, str] | None = None  # What all arms of a map have in common.
        self.repeated: Mapping[Vertex, int] | None = None
        limit = vertex.options.max_parallel
        self.free = (100 if dynamic else UNLIMITED) if limit is ... else limit or UNLIMITED
        self.active = 0
        self.queue: deque[Path] | None = None  # Paths that wait for a slot.

    @property
    def direct(self) -> int:
        """How many of its ways are the forking node's own place in a join, and so not arms."""
        return sum(self.ways.count((way, None)) for way in self.vertex.joins)

    def enqueue(self, path: Path) -> None:
        self.queue = self.queue or deque()
        self.queue.append(path)


class Meeting:
    """The paths that wait at one join."""

    __slots__ = ("arrived", "join", "mixed", "paths")

    def __init__(self, join: Join) -> None:
        self.join = join
        self.paths: dict[Path, None] = {}
        self.arrived = 0  # For `need`: how many of them are arms that succeeded.
        self.mixed = False  # Whether some of them may not have.


class Scope:
    """The whole run, or one arm of a dynamic fork. Made only once its path forks."""

    __slots__ = ("anchor", "counts", "meetings", "nest", "parent")

    def __init__(self, anchor: Path) -> None:
        self.anchor = anchor
        self.nest = anchor.nest
        self.parent = anchor.scope
        self.counts: dict[int, int] = {}
        self.meetings: dict[Join | Fork, Meeting] = {}


def is_direct(path: Path) -> bool:
    """Whether `path` only stands for the forking node's own place in a join."""
    if type(path.first) is not Join or path.fork is None:
        return False
    return not (path.fork.dynamic and path.nest.left_at(path.first))
