from datetime import timedelta
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker

from ..graph import Graph
from ._activity import Activities
from ._program import Program
from ._workflow import LONGEST_TASK, PROGRAMS, RunWorkflow


def worker(
    client: Client, graph: Graph, *, name: str = "graphai", deps: Any = None, **options: Any
) -> Worker:
    """A worker for `graph`: enter it with `async with`, or await its `run()`.

    It serves the runs that were started with the same `name` and wiring. Its nodes get `deps`.
    Other options go to Temporal's `Worker`.
    """
    program = Program(graph, name)
    PROGRAMS[program.queue] = program
    # Heartbeats are also how a node hears that its run was cancelled.
    options.setdefault("max_heartbeat_throttle_interval", timedelta(seconds=1))
    activities = [Activities(program, deps).calls]
    made = Worker(
        client, task_queue=program.queue, workflows=[RunWorkflow], activities=activities, **options
    )
    # The SDK takes a workflow task of two seconds for a deadlock, and fails it each time it is
    # tried. Large values on a busy worker take that long. Its only public switch, `debug_mode`,
    # would run workflows on the event loop, where they would stop the heartbeats.
    workflows: Any = getattr(made, "_workflow_worker", None)
    if getattr(workflows, "_deadlock_timeout_seconds", None):
        workflows._deadlock_timeout_seconds = LONGEST_TASK
    return made
