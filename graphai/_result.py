"""What a run returns."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ._records import ArmResult
from ._values.schema import Schema
from ._values.writes import Write, conflict
from .errors import BranchError, GraphError


class Result(dict[str, Any]):
    """A run's final values. A key in conflict is not among them: reading it raises."""

    __slots__ = ("__dict__", "_scratch", "branch_errors", "failures")

    branch_errors: list[BranchError]
    """Under `graph.background()`, this list may still grow after the run."""
    failures: list[ArmResult]
    """The arms whose failure was collected, in arm order."""
    _scratch: dict[str, Any]
    _schema: Any = None
    _conflicts: Mapping[str, list[Write]] = {}

    @cached_property
    def run_id(self) -> str:
        # Drawn when first read, as the system call is a tenth of a short run. Threads may race.
        run_id: str = vars(self).setdefault("run_id", os.urandom(16).hex())
        return run_id

    def __getstate__(self) -> object:
        self.run_id  # noqa: B018  (or a copy would draw another)
        return super().__getstate__()

    @property
    def conflicts(self) -> dict[str, list[Any]]:
        """For each key that arms disagree about, their values in arm order."""
        return {key: [w.value for w in writes] for key, writes in self._conflicts.items()}

    @property
    def state(self) -> Any:
        """The run's scratch dict or, with a schema, the final values as an instance of it."""
        if self._schema is None:
            return self._scratch
        schema = Schema(self._schema)
        try:
            return schema.instance(schema.read(self))
        except KeyError as error:
            raise GraphError(
                f"The run ended with no value for {schema.cls.__name__}'s field {error}."
            ) from None

    def __missing__(self, key: str) -> Any:
        raise conflict(key, self._conflicts[key])

    def get(self, key: str, default: Any = None, /) -> Any:
        return self[key] if key in self or key in self._conflicts else default
