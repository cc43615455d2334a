"""Runs a graph on a Temporal cluster: a run is a workflow, and its calls are activities."""

from .._extras import extra

with extra("temporal"):
    from ._client import check, execute, questions, resume
    from ._worker import worker

__all__ = ["check", "execute", "questions", "resume", "worker"]
