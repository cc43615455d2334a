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
from ..errors import GraphError, Paused
from . import _imports, _inputs, _questions
from ._ending import Ending, Outcome, outcome_of
from ._exits import BadInput
from ._logs import configure_logs
from ._signals import stopped_by_signals
from ._streams import say
from ._target import Target
from ._terminal import Terminal, attended
from ._text import one_line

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

        try:
            asyncio.run(work())
        except RuntimeError as error:  # All that the SDK raises for, say, an unknown namespace.
            raise self._refusal(error) from None

    def _refusal(self, error: Exception) -> GraphError:
        if isinstance(error, GraphError):
            return error
        return BadInput(f"Temporal at {self.address}: {one_line(str(error))}")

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
        async def attend(client: Any) -> Result:
            work = await prepare(client)
            say(f"Run {run_id} of {self.target.name}, on its workers at {self.address}")
            return await work(name=self.name, on_ask=Terminal().ask if attended() else None)

        async def follow() -> Outcome:
            client = await self._connect()
            outcome = await outcome_of(attend(client), last_words)
            if isinstance(outcome, Exception) and not await _explains(client, run_id, outcome):
                raise self._refusal(outcome)
            return outcome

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


async def _explains(client: Any, run_id: str, error: Exception) -> bool:
    """Whether `error` is how the run ended, and no fault of the request, such as a wrong id."""
    from temporalio.service import RPCError

    if isinstance(error, Paused | BadInput):
        return isinstance(error, Paused)
    try:
        status = (await client.get_workflow_handle(run_id).describe()).status
    except RPCError:
        return False
    return status.name not in ("RUNNING", "COMPLETED")
