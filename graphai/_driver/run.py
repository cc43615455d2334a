"""What the paths, pipelines and subgraphs of one run have in common."""

import os
from typing import TYPE_CHECKING, Any

from .._log import log
from .._records import ArmResult
from ..errors import BranchError
from .tasks import Tasks

if TYPE_CHECKING:
    from .background import Background


class Run:
    __slots__ = ("background", "branch_errors", "deps", "detached", "failures", "id", "watched")

    def __init__(self, deps: Any, background: "Background | None", watched: bool) -> None:
        self.id = os.urandom(16).hex()
        self.deps = deps
        self.background = background
        self.watched = watched  # Whether anything wants to hear of every call.
        self.detached: Tasks | None = None
        self.branch_errors: list[BranchError] = []
        self.failures: list[ArmResult] = []

    def log(
        self, level: str, message: str, node: str, error: BaseException | None = None, **fields: Any
    ) -> None:
        log(level, message, error, run_id=self.id, node=node, **fields)
