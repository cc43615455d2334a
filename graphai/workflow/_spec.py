"""A workflow as it is once read and checked. Nothing here changes during a run."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from .. import Node
from ._conditions import Condition
from ._errors import Place
from ._schemas import Schema
from ._scripts import Script

Confirm = Callable[[str], Awaitable[bool]]


@dataclass(frozen=True)
class Settings:
    """The caller's side of a workflow."""

    model: str | None
    allow: frozenset[str]
    confirm: Confirm | None
    dry_run: bool
    workdir: Path


@dataclass(frozen=True)
class Edge:
    target: str
    place: Place
    label: str
    condition: Condition | None
    weight: int
    fidelity: str
    thread: str
    restarts: bool
    freeform: bool

    @property
    def for_failure(self) -> bool:
        return self.condition is not None and self.condition.awaits_failure


@dataclass(frozen=True)
class Backoff:
    attempts: int
    delay: float = 5
    factor: float = 2


@dataclass(frozen=True)
class Ask:
    """What a node wants of a model."""

    prompt: str
    model: str
    effort: str
    max_tokens: int
    fidelity: str
    thread: str
    own_thread: bool
    repairs: int
    max_turns: int
    project_memory: bool


@dataclass
class Stage:
    """A node of the file. `Node` is the graph's word."""

    id: str
    place: Place
    kind: str
    label: str
    edges: list[Edge]
    backoff: Backoff
    timeout: float
    max_visits: int
    on_failure: str
    retry_targets: list[str]
    goal_gate: bool
    allow_partial: bool
    random: bool
    # What only some kinds have.
    ask: Ask | None = None
    schema: Schema | None = None
    must_route: bool = False
    script: Script | None = None
    stdin: str = ""
    duration: float = 0
    question_type: str = ""
    default_choice: str = ""
    for_each: str = ""
    max_parallel: int = 4
    heads: dict[str, Edge] = field(default_factory=dict)
    """A fork's edges to the first nodes of its arms."""
    join: str = ""
    arms: set[str] = field(default_factory=set)
    """The nodes that a fork's arms may run."""
    child: "Workflow | None" = None
    python: Node[Any] | None = None

    @property
    def conditions(self) -> list[Condition]:
        return [edge.condition for edge in self.edges if edge.condition]

    @cached_property
    def targets(self) -> list[str]:
        """Where it may lead when it does not fail."""
        named = [edge.target for edge in self.edges] + [self.default_choice]
        return list(dict.fromkeys(filter(None, named)))


@dataclass
class Workflow:
    stages: dict[str, Stage]
    start: str
    exit: str
    goal: str
    attributes: Mapping[str, str]
    retry_targets: list[str]
    stall_timeout: float
    settings: Settings
    reached: list[str] = field(default_factory=list)
    distance: Mapping[str, int] = field(default_factory=dict)
    """From each node to the exit."""
    gate_retries: dict[str, str] = field(default_factory=dict)
    """Where each goal gate sends a run that reaches the exit with it unmet."""
    detour: str = ""
    """The graph node that takes such a run there, where the gates have many retry targets."""

    @cached_property
    def gates(self) -> list[Stage]:
        return [stage for stage in self.stages.values() if stage.goal_gate]

    @cached_property
    def gate_targets(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.retry_target, self.gates))))

    @cached_property
    def _edge_fidelities(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {name: set() for name in self.stages}
        for edge in (edge for stage in self.stages.values() for edge in stage.edges):
            found[edge.target].add(edge.fidelity)
        return found

    def fidelities(self, stage: Stage) -> set[str]:
        """Those that a model node may have, by whichever edge it is reached."""
        return {stage.ask.fidelity if stage.ask else "", *self._edge_fidelities[stage.id]} - {""}

    def entry(self, name: str) -> str:
        """The graph node that an edge to `name` leads to."""
        return f"{name}.enter" if name in self.stages and self.stages[name].child else name

    def retry_target(self, stage: Stage) -> str | None:
        return next(iter(stage.retry_targets + self.retry_targets), None)
