"""One attempt at one node: what its work may see, and the clocks that it runs against."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from typing import Any

import anyio

from .. import Context
from ._scope import Scope
from ._spec import Stage, Workflow


class Visit:
    def __init__(
        self, workflow: Workflow, stage: Stage, scope: Scope, ctx: Context, state: Any = None
    ) -> None:
        self.workflow, self.stage, self.scope, self.ctx = workflow, stage, scope, ctx
        self.settings, self.context, self.state = workflow.settings, scope.context, state
        self.updates: dict[str, Any] = {}
        """What the node writes however it ends, even at its timeout."""
        self._due = anyio.current_time() + (stage.timeout or inf)
        self.clock = anyio.CancelScope(deadline=self._due)

    @property
    def stalled(self) -> bool:
        """Whether it is silence that stops the clock, and not the node's timeout."""
        return self.clock.deadline < self._due

    def heard(self) -> None:
        """Starts or restarts the wait for the next sign of life."""
        quiet = anyio.current_time() + (self.workflow.stall_timeout or inf)
        self.clock.deadline = min(self._due, quiet)

    @contextmanager
    def waiting_for_a_person(self) -> Iterator[None]:
        began, self.clock.deadline = anyio.current_time(), inf
        try:
            yield
        finally:
            self._due += anyio.current_time() - began
            self.heard()
