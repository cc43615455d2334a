"""Lets recorded calls go on in the order of their records, which is all that a replay knows.

Order decides which arms win a `need` join, and which failure cancels the others. Trio wakes the
writers of one commit in any order, and the end of a subgraph or branch takes a while to reach the
arm around it.
"""

from typing import TYPE_CHECKING

import anyio
from anyio.lowlevel import checkpoint

if TYPE_CHECKING:
    from .flow import Flow

_LOOPS_PER_LEVEL = 10


class Turn:
    """Its owner must call `end` as it goes on or is cancelled."""

    __slots__ = ("ahead", "decisive", "ended", "flow", "waking")

    def __init__(self, flow: "Flow", ahead: "Turn | None", decisive: bool) -> None:
        self.flow = flow
        self.ahead = ahead
        self.decisive = decisive  # Whether going on may cancel other arms.
        self.ended = False
        self.waking: anyio.Event | None = None

    def end(self) -> None:
        self.ended = True
        if self.waking is not None:
            self.waking.set()

    async def wait(self) -> None:
        # One that was cancelled in the line still knows whom it was behind.
        while (ahead := self.ahead) is not None:
            if not ahead.ended:
                ahead.waking = ahead.waking or anyio.Event()
                await ahead.waking.wait()
            if ahead.decisive and ahead.ahead is None and ahead.flow is not self.flow:
                for _ in range(_LOOPS_PER_LEVEL * ahead.flow.depth):
                    await checkpoint()
            self.ahead = ahead.ahead
