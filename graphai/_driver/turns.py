"""Lets recorded calls go on in the order of their records, which is all that a replay knows.

It matters only where a `need` join takes the first arms to arrive. Trio wakes the writers of one
commit in any order, and the end of a subgraph or branch takes a while to reach the arm around it.
"""

from typing import TYPE_CHECKING

import anyio
from anyio.lowlevel import checkpoint

if TYPE_CHECKING:
    from .flow import Flow

_LOOPS_PER_LEVEL = 10


class Turn:
    """Its owner must set `done` as it goes on or is cancelled."""

    def __init__(self, flow: "Flow", ahead: "Turn | None") -> None:
        self.flow = flow
        self.ahead = ahead
        self.done = anyio.Event()

    async def wait(self) -> None:
        # One that was cancelled in the line still knows whom it was behind.
        while (ahead := self.ahead) is not None:
            if not ahead.done.is_set():
                await ahead.done.wait()
            if ahead.ahead is None and ahead.flow is not self.flow:
                for _ in range(_LOOPS_PER_LEVEL * ahead.flow.depth):
                    await checkpoint()
            self.ahead = ahead.ahead
