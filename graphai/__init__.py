"""Async graphs for agent code: forks into joins, routers, maps and side branches."""

from ._driver.context import Context
from ._driver.stream import Stream
from ._fence import fence
from ._options import Retry
from ._records import ArmOnly, ArmResult, Overwrite, Question, Send, reducer
from ._result import Result
from .callback import Callback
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
from .store import open_store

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
