"""`worker`, and `run` and `resume` with `--temporal`."""

import asyncio
import os
import shlex
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from time import monotonic
from typing import Any

from .. import temporal
from .._result import Result
from ..errors import Paused
from ..graph import Graph
from . import _imports, _inputs, _questions
from ._ending import Ending
from ._exits import BadInput, Exit, say
from ._logs import configure_logs
from ._signals import stopped_by_signals
from ._target import Target
from ._terminal import Terminal, attended


@dataclass(frozen=True)
class Cluster:
    address: str
    name: str

    async def connect(self) -> Any:
        from temporalio.client import Client
        from temporalio.envconfig import ClientConfig

        options = ClientConfig.load_client_connect_config()
        options["target_host"] = self.address
        try:
            return await Client.connect(**options)
        except (RuntimeError, ValueError) as error:
            raise BadInput(f"Cannot connect to Temporal at {self.address}: {error}") from None


def _graph(target: Target) -> Graph:
    if target.is_workflow:
        raise BadInput(f"Temporal runs a module:graph, and {target.name} is a workflow file.")
    with redirect_stdout(sys.stderr):
        graph = target.load()[0]
    configure_logs()
    return graph


def serve(cluster: Cluster, target: Target, deps: str | None, slots: int) -> int:
    graph = _graph(target)
    options: dict[str, Any] = {
        "deps": deps and _imports.find(deps),
        "max_concurrent_activities": slots,
    }

    async def work() -> None:
        worker = temporal.worker(await cluster.connect(), graph, name=cluster.name, **options)
        with stopped_by_signals("The worker was stopped."):
            async with worker:
                say(f"Serving {target.name} on the task queue {worker.task_queue}.")
                await asyncio.Event().wait()

    asyncio.run(work())
    return Exit.FINISHED


def begin(cluster: Cluster, target: Target, run_id: str | None, json: bool) -> int:
    graph, run_id = _graph(target), run_id or os.urandom(8).hex()
    input = _inputs.for_graph(graph, target.inputs)

    async def work(client: Any, **options: Any) -> Result:
        return await temporal.execute(client, graph, input, run_id=run_id, **options)

    return _follow(cluster, target, graph, run_id, json, work, cancels=True)


def go_on(cluster: Cluster, target: Target, run_id: str, answers: Sequence[str], json: bool) -> int:
    graph = _graph(target)

    async def work(client: Any, **options: Any) -> Result:
        given = {}
        if answers:
            waiting: Any = await temporal.questions(client, graph, run_id, name=cluster.name)
            given = _questions.answers(answers, waiting)
        return await temporal.resume(client, graph, run_id, answers=given, **options)

    return _follow(cluster, target, graph, run_id, json, work, cancels=False)


def _follow(
    cluster: Cluster,
    target: Target,
    graph: Graph,
    run_id: str,
    json: bool,
    work: Callable[..., Awaitable[Result]],
    cancels: bool,
) -> int:
    temporal.check(graph)
    words = ["graphai", "resume", run_id, "--temporal", cluster.address, "--graph", target.name]
    resume = shlex.join(words + ["--name", cluster.name] * (cluster.name != "graphai"))
    ending, began = Ending(run_id, False, json, resume, None), monotonic()

    async def follow() -> Result | Exception | int:
        client = await cluster.connect()
        say(f"Run {run_id} of {target.name}, on the workers of that graph at {cluster.address}")
        with stopped_by_signals(f"Stopped following run {run_id}.") as received:
            try:
                on_ask = Terminal().ask if attended() else None
                return await work(client, name=cluster.name, on_ask=on_ask)
            except BadInput:
                raise
            except Exception as error:
                return error
        return received[0]

    outcome = asyncio.run(follow())
    if isinstance(outcome, Paused):
        return ending.paused(outcome)
    if isinstance(outcome, int):
        say(f"Run {run_id} was cancelled." if cancels else f"It goes on. Follow it with: {resume}")
        return 128 + outcome
    ending.resume = None  # On Temporal, a run that has ended is over.
    if isinstance(outcome, Exception):
        return ending.failed(outcome)
    return ending.finished(outcome, monotonic() - began)
