"""Workflow files, in Fabro's dialect of Graphviz DOT, as graphs. Needs the `workflow` extra."""

from ._errors import WorkflowError, WorkflowFailed, WorkflowWarning
from ._load import load, preflight

__all__ = ["WorkflowError", "WorkflowFailed", "WorkflowWarning", "load", "preflight"]
