"""A workflow's context, as it is kept in a run's values.

The main path writes plain values. An arm or a child workflow must not write to its parent, so it
writes to a frame: `internal.frames` is a stack of them, which forks and child nodes push and pop.
The context is the values with each frame's updates laid over them.
"""

from collections.abc import Mapping
from typing import Any

from .. import ArmOnly

FRAMES = "internal.frames"
ITEMS = "internal.items"
ITEM = "internal.item"
VISITS = "internal.visits"
GATES = "internal.gates"
"""The latest outcome of each goal gate that was visited."""
UNHANDLED = "internal.unhandled"
"""The reason of each failure that nothing has dealt with."""
HISTORY = "internal.history"
EDGE = "internal.edge"
"""The fidelity and thread of the edge just taken."""
CHILD_FAILURE = "internal.child_failure"
CLEARED = "internal.cleared"
"""A value cannot be deleted, so a restart sets keys to None and lists them here."""

ENGINE = ("outcome", "preferred_label", "failure_class", "failure_reason", "current_node")

# A graph gives these names a meaning of its own, so as values they go by "context.NAME".
_RESERVED = ("choice", "choices", "ctx", "arms", "state")


class Scope:
    def __init__(self, values: Mapping[str, Any], frames: list[dict[str, Any]] | None = None):
        self.frames: list[dict[str, Any]] = values.get(FRAMES, []) if frames is None else frames
        self.context = dict(values)
        for name in _RESERVED:
            if f"context.{name}" in values:
                self.context[name] = self.context.pop(f"context.{name}")
        for frame in self.frames:
            self.context.update(frame["updates"])
        for key in self.context.get(CLEARED, ()):
            if self.context.get(key) is None:
                self.context.pop(key, None)

    @property
    def fork(self) -> str:
        """The fork that this is an arm of, in the same file."""
        return self.frames[-1]["fork"] if self.frames else ""

    def table(self, key: str) -> dict[str, Any]:
        return dict(self.context.get(key) or {})

    def written(self, updates: dict[str, Any]) -> dict[str, Any]:
        """All that the innermost frame holds, once it has `updates`."""
        return {**self.frames[-1]["updates"], **updates} if self.frames else {}

    def output(self, updates: dict[str, Any], opening: dict[str, Any] | None = None) -> Any:
        """What a node returns to write `updates`, and then to push the frame `opening`."""
        frames = list(self.frames)
        if frames:
            frames[-1] = frames[-1] | {"updates": self.written(updates)}
            updates = {key: ArmOnly(value) for key, value in public(updates).items()} | {
                "outcome": updates["outcome"]  # Harmless: whatever pops the frame writes its own.
            }
        output = as_values(updates)
        if opening is not None:
            frames.append(opening)
        if frames or self.context.get(FRAMES):
            output[FRAMES] = frames
        return output


def as_values(context: Mapping[str, Any]) -> dict[str, Any]:
    return {f"context.{k}" if k in _RESERVED else k: v for k, v in context.items()}


def kept(updates: Mapping[str, Any]) -> dict[str, Any]:
    """What nodes wrote to a frame, without what a restart has cleared since."""
    cleared = set(updates.get(CLEARED, ()))
    return {k: v for k, v in public(updates).items() if v is not None or k not in cleared}


def public(context: Mapping[str, Any]) -> dict[str, Any]:
    """What nodes wrote, without what the engine did."""
    return {
        key: value
        for key, value in context.items()
        if (name := key.removeprefix("context.")) not in ENGINE
        and not name.startswith(("internal.", "graph."))
    }
