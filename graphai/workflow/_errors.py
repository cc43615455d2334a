"""What can go wrong with a workflow, and where in its file."""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from ..errors import GraphError


class WorkflowError(GraphError):
    """A workflow's file, inputs or settings are wrong. Nothing has run."""


class WorkflowFailed(GraphError):
    """A run failed at `node`, or passed it with a failure that nothing dealt with."""

    node: str
    reason: str
    updates: dict[str, Any]
    """What the node's arm had written, if it was in one."""
    failure_class: str = ""
    no_server: bool = False


class WorkflowWarning(UserWarning):
    """A workflow loads, but may not do what its author meant."""


@dataclass(frozen=True)
class Place:
    file: str
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def error(self, cause: str) -> WorkflowError:
        return WorkflowError(f"{self}: {cause}")


class Notes(dict[str, str]):
    """A load's warnings, one for each topic."""

    def add(self, place: Place, text: str, topic: str = "") -> None:
        self.setdefault(topic or f"{place}{text}", f"{place}: {text}")


@lru_cache
def misspelling(word: str, known: tuple[str, ...]) -> str:
    """Stricter than `suggestion`, for where a file may also use Graphviz's own words."""
    close = get_close_matches(word.lower(), known, 1, 0.85)
    return f" Did you mean {close[0]!r}?" if close else ""


def failure(node: str, reason: str, **details: Any) -> WorkflowFailed:
    details.setdefault("updates", {})
    return WorkflowFailed(f"Node {node!r} failed: {reason}", node=node, reason=reason, **details)
