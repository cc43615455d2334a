"""The `ctx` parameter."""

from typing import TYPE_CHECKING, Any

from .._log import logger
from .._scheduler.tree import Path

if TYPE_CHECKING:
    from .flow import Flow


class Context:
    """What a node may know about its call."""

    def __init__(self, flow: "Flow", path: Path, attempt: int) -> None:
        self.run_id: str = flow.run.id
        self.deps: Any = flow.run.deps
        """What the caller passed as `deps`. No node or model can set it."""
        self.node: str = path.at.name
        self.attempt = attempt
        """Counted from 1."""
        self.call_id: str = flow.prefix + path.call_id
        """Unique in the run, the same for each attempt, and the same under any timing."""

    @property
    def log(self) -> Any:
        """A structlog logger whose lines carry the run id and node."""
        return logger(run_id=self.run_id, node=self.node, call_id=self.call_id)
