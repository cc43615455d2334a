"""Async graphs for agent code: forks into joins, routers, maps and side branches."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._fence import fence
from ._options import Retry
from ._records import ArmOnly, ArmResult, Overwrite, Question, Send, reducer
from ._result import Result
from .errors import (
    AllArmsFailedError,
    BranchError,
    ConflictError,
    GraphCompileError,
    GraphError,
    MaxStepsError,
    MissingInputError,
    NodeTimeoutError,
    Paused,
    StoreError,
)
from .graph import Graph
from .nodes import Node, node, router

if TYPE_CHECKING:
    from ._driver.context import Context
    from ._driver.stream import Stream
    from .callback import Callback
    from .store import open_store
else:
    # Together these would double the time that the import takes.
    _LATER = {
        "Context": "._driver.context",
        "Stream": "._driver.stream",
        "Callback": ".callback",
        "open_store": ".store",
    }

    def __getattr__(name: str) -> Any:
        if name not in _LATER:
            raise AttributeError(f"module 'graphai' has no attribute {name!r}")
        return getattr(import_module(_LATER[name], __name__), name)


__all__ = [
    "AllArmsFailedError",
    "ArmOnly",
    "ArmResult",
    "BranchError",
    "Callback",
    "ConflictError",
    "Context",
    "Graph",
    "GraphCompileError",
    "GraphError",
    "MaxStepsError",
    "MissingInputError",
    "Node",
    "NodeTimeoutError",
    "Overwrite",
    "Paused",
    "Question",
    "Result",
    "Retry",
    "Send",
    "StoreError",
    "Stream",
    "fence",
    "node",
    "open_store",
    "reducer",
    "router",
]
