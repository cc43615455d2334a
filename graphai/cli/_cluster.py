"""`worker`, and `run` and `resume` with `--temporal`."""

import asyncio
import os
import shlex
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from time import monotonic
from typing import Any

from .. import temporal
from .._result import Result
from ..errors import Paused
from . import _imports, _inputs, _questions
from ._ending import Ending, Outcome, outcome_of
from ._exits import BadInput
from ._logs import configure_logs
from ._signals import stopped_by_signals
from ._streams import say
from ._target import Target
from ._terminal import Terminal, attended

Work = Callable[..., Awaitable[Result]]
"""Follows the run, given `name` and `on_ask`."""


class Cluster:
    """A graph on a Temporal server."""

    def __init__(self, address: str, name: str, target: Target) -> None:
        if target.is_workflow:
            raise BadInput(f"Temporal runs a module:graph, and {target.name} is a workflow file.")
        self.address, self.name, self.target = address, name, target
        self.graph, _ = target.load()
        temporal.check(self.graph)
        configure_logs()

    async def _connect(self) -> Any:
        from temporalio.client import Client
        from temporalio.envconfig import ClientConfig

        options = ClientConfig.load_client_connect_config()
        options["target_host"] = self.address
        try:
            return await Client.connect(**options)
        except (RuntimeError, ValueError) as error:
            raise BadInput(f"Cannot connect to Temporal at {self.address}: {error}") from None

    def serve(self, deps: str | None, slots: int) -> None:
        options: dict[str, Any] = {
            "deps": deps and _imports.find(deps),
            "max_concurrent_activities": slots,
        }

        async def work() -> None:
            worker = temporal.worker(await self._connect(), self.graph, name=self.name, **options)
            with stopped_by_signals("The worker was stopped."):
                async with worker:
                    say(f"Serving {self.target.name} on the task queue {worker.task_queue}.")
                    await asyncio.Event().wait()

        asyncio.run(work())

    def begin(self, run_id: str | None, json: bool) -> int:
        run_id = run_id or os.urandom(8).hex()
        input = _inputs.for_graph(self.graph, self.target.inputs)

        async def prepare(client: Any) -> Work:
            return partial(temporal.execute, client, self.graph, input, run_id=run_id)

        return self._follow(run_id, json, prepare, cancels=True)

    def go_on(self, run_id: str, answers: Sequence[str], json: bool) -> int:
        async def prepare(client: Any) -> Work:
            given = {}
            if answers:
                waiting = await temporal.questions(client, self.graph, run_id, name=self.name)
                given = _questions.answers(answers, waiting)
            return partial(temporal.resume, client, self.graph, run_id, answers=given)

        return self._follow(run_id, json, prepare, cancels=False)

    def _follow(
        self, run_id: str, json: bool, prepare: Callable[[Any], Awaitable[Work]], cancels: bool
    ) -> int:
        async def follow() -> Outcome:
            work = await prepare(await self._connect())
            say(f"Run {run_id} of {self.target.name}, on its workers at {self.address}")
            on_ask = Terminal().ask if attended() else None
            return await outcome_of(work(name=self.name, on_ask=on_ask), last_words)

        words = ["graphai", "resume", run_id, "--temporal", self.address]
        words += ["--graph", self.target.name, *["--name", self.name] * (self.name != "graphai")]
        resume, began = shlex.join(words), monotonic()
        last_words = f"Stopped following run {run_id}."
        outcome = asyncio.run(follow())
        if isinstance(outcome, int) and not cancels:
            say(f"It goes on. Follow it with: {resume}")
            return 128 + outcome
        # On Temporal, a run that has ended is over.
        ending = Ending(run_id, False, json, resume if isinstance(outcome, Paused) else None, None)
        return ending.report(outcome, monotonic() - began)
