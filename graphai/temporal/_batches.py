"""Sends a workflow's calls as activities, within Temporal's limits.

A slow call gets an activity of its own, so that it holds up no other. Calls of a node that has
proved quick share one, since an activity would cost more than they do. All that decides this comes
from the workflow's history, so a replay decides the same.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

from ..errors import GraphCompileError, GraphError
from ._activity import ACTIVITY
from ._program import unpack

QUICK = 0.005  # Seconds that a call may take, for its node to count as quick.
CROWDING = 0.001  # What each further call may add to that.
PATIENCE = 3  # Seconds that a call may be held back for a batch to gather.
MOST_CALLS = 500  # In a batch.
MOST_BYTES = 1_000_000  # In a batch of several.
MOST_PENDING = 500  # Temporal allows 2,000.
MESSAGE = 1_500_000  # Sent in one workflow task before the last batch. Temporal allows 4 MB in all.
OVERHEAD = 600  # Added to each call's bytes in that count, for the time that preparing it takes.
FORK_BUDGET = 3_000  # The activities that one node of a fork may use, at up to 6 events each.
HISTORY = 48_000, 42_000_000  # Events and bytes. Temporal ends a run at 51,200 or 50 MB.


class Request:
    def __init__(self, build: Callable[[], bytes], width: int) -> None:
        self.build = build
        self.payload = b""
        self.least = min(-(-width // FORK_BUDGET), MOST_CALLS)  # The smallest batch it may go in.
        self.alone = False
        self.overdue = False
        self.reply: asyncio.Future[Any] = asyncio.get_running_loop().create_future()


class Batches:
    def __init__(self, heartbeat: float, batching: bool) -> None:
        self.heartbeat = timedelta(seconds=heartbeat)
        self.batching = batching
        self.queues: dict[str, deque[Request]] = {}
        self.pending: dict[str, int] = {}
        self.seconds: dict[str, float] = {}
        self.reply_bytes: dict[str, int] = {}

    @property
    def idle(self) -> bool:
        return not (self.queues or any(self.pending.values()))

    async def call(self, node: str, build: Callable[[], bytes], width: int = 1) -> Any:
        """`width` is how many calls like this one the forks around it will make.

        `build` makes the payload only when it is sent. That bounds the work of a workflow task,
        which Temporal fails, each time it is tried, if it takes too long.
        """
        request = Request(build, width if self.batching else 1)
        self.queues.setdefault(node, deque()).append(request)
        return await request.reply

    async def run(self) -> None:
        """A condition is looked at only when all else waits, so a wave of calls is seen whole."""
        task, sent = 0, 0
        while True:
            await workflow.wait_condition(lambda: any(map(self._due, self.queues)))
            while (node := next(filter(self._due, self.queues), None)) is not None:
                if task != (length := workflow.info().get_current_history_length()):
                    task, sent = length, 0
                sent += self._send(node)
                if sent > MESSAGE:
                    await workflow.sleep(0.001)  # Ends this workflow task.

    async def watch(self) -> None:
        """Frees the calls that are held back behind activities that turn out to be slow."""
        while True:
            await workflow.wait_condition(lambda: any(map(self._held, self.queues)))
            firsts = {node: queue[0] for node, queue in self.queues.items()}
            await workflow.sleep(PATIENCE)
            for node, queue in self.queues.items():
                if queue[0] is firsts.get(node) and self._held(node):
                    queue[0].overdue = True
                    self.seconds.pop(node, None)

    def _quick(self, node: str) -> bool:
        return self.batching and self.seconds.get(node, QUICK) < QUICK

    def _held(self, node: str) -> bool:
        queue, pending = self.queues[node], self.pending.get(node, 0)
        if queue[0].overdue:
            return False
        if self._quick(node):  # While two batches are out, the next gathers.
            return pending >= 2 and len(queue) < self._most(node)
        return pending > 0 and len(queue) < self._most(node)

    def _due(self, node: str) -> bool:
        return sum(self.pending.values()) < MOST_PENDING and not self._held(node)

    def _most(self, node: str) -> int:
        """The size of a full batch. A call whose reply does not fit in has to be made again."""
        wanted = MOST_CALLS if self._quick(node) else self.queues[node][0].least
        return max(1, min(wanted, MOST_BYTES // self.reply_bytes.get(node, 1)))

    def _gather(self, node: str) -> list[Request]:
        """Takes the next batch from a node's queue."""
        queue, most, size = self.queues[node], self._most(node), 0
        batch: list[Request] = []
        while queue and len(batch) < most:
            request = queue[0]
            if _ready(node, request):
                size += len(request.payload)
                if batch and (request.alone or batch[0].alone or size > MOST_BYTES):
                    break
                batch.append(request)
            queue.popleft()
        if not queue:
            del self.queues[node]
        return batch

    def _send(self, node: str) -> int:
        if not (batch := self._gather(node)):
            return 0
        handle = workflow.start_activity(
            ACTIVITY,
            b"\n".join(request.payload for request in batch),
            result_type=bytes,
            summary=node if len(batch) == 1 else f"{node} x{len(batch)}",
            start_to_close_timeout=timedelta(days=3650),
            heartbeat_timeout=self.heartbeat,
            # A node's failure is a reply, so this retries only what was lost with a worker.
            retry_policy=RetryPolicy(timedelta(seconds=0.1), maximum_attempts=10),
        )
        self.pending[node] = self.pending.get(node, 0) + 1
        handle.add_done_callback(partial(self._received, node, batch))
        for request in batch:
            request.reply.add_done_callback(partial(_cancel_if_unwanted, handle, batch))
        return sum(len(request.payload) + OVERHEAD for request in batch)

    def _received(self, node: str, batch: list[Request], handle: "asyncio.Future[bytes]") -> None:
        self.pending[node] -= 1
        if handle.cancelled():
            return
        if (lost := handle.exception()) is not None:
            for request in batch:
                if not request.reply.done():
                    error = GraphError(f"No worker could finish node {node!r}: {lost.__cause__}")
                    request.reply.set_exception(error)
            return
        seconds, *lines = handle.result().split(b"\n")
        self.seconds[node] = float(seconds) - CROWDING * (len(batch) - 1)
        self.reply_bytes[node] = max(map(len, lines))
        for request, line in zip(batch, lines, strict=True):
            if request.reply.done():
                continue
            reply = unpack(line)
            if "alone" in reply:  # Its output did not fit in with the others.
                request.alone = True
                self.queues.setdefault(node, deque()).append(request)
            else:
                request.reply.set_result(reply)


def _ready(node: str, request: Request) -> bool:
    """Builds a request's payload, unless it is unwanted. If that fails, so does its call."""
    if request.reply.done():
        return False
    try:
        _check_history(node)
        request.payload = request.payload or request.build()
    except Exception as error:
        request.reply.set_exception(error)
        return False
    return True


def _check_history(node: str) -> None:
    info = workflow.info()
    events, size = HISTORY
    if info.get_current_history_length() > events or info.get_current_history_size() > size:
        raise GraphCompileError(
            f"At node {node!r}, one fork, branch or subgraph has nearly filled Temporal's history "
            "of 51,200 events or 50 MB. Split its work into several, or pass smaller values."
        )


def _cancel_if_unwanted(handle: "asyncio.Task[bytes]", batch: list[Request], reply: Any) -> None:
    if reply.cancelled() and not handle.cancelling() and all(each.reply.done() for each in batch):
        handle.cancel()
