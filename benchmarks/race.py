"""Runs one row across the contenders' worker processes.

Only one worker runs at a time, and they take turns sample by sample, so a noisy moment on the
machine falls on all of them. The best sample is kept, since noise only ever adds.
"""

import json
import os
import subprocess
import time
from pathlib import Path

from .measures import Outcome
from .rows import Row

# A slow contender stops sampling a row once it has had this much time and this many samples.
BUDGET_SECONDS = 2
MIN_SAMPLES = 3

# -I keeps the checkout off the front of sys.path, where its graphai/ would shadow graphai-lib.
LAUNCH = "import sys; sys.path.append(sys.argv[1]); from benchmarks.worker import main; main()"
ROOT = Path(__file__).parent.parent

# The peers' tracing and dashboards are opt-in through these variables.
TRACING = ("LANGCHAIN_", "LANGSMITH_", "LOGFIRE_", "OTEL_", "SYNAPSEKIT_")


class Worker:
    """The handle on one contender's long-lived process; `worker.py` is the other end."""

    def __init__(self, name: str, python: str) -> None:
        self.name = name
        self._process = subprocess.Popen(
            [python, "-I", "-c", LAUNCH, ROOT, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={key: value for key, value in os.environ.items() if not key.startswith(TRACING)},
            text=True,
        )

    def version(self) -> str:
        """Wait for the worker to start. Call this once, before any sample."""
        return self._read()

    def sample(self, row: Row) -> Outcome:
        print(row.name, file=self._process.stdin, flush=True)
        return Outcome(*self._read())

    def close(self) -> None:
        self._process.terminate()
        self._process.communicate()

    def _read(self):
        if line := self._process.stdout.readline():
            return json.loads(line)
        raise SystemExit(f"The {self.name} worker exited; see its error above.")


def race(row: Row, workers: list[Worker], rounds: int) -> dict[str, Outcome]:
    """Each contender's best outcome. One wrong sample discards all its others."""
    best = {worker.name: Outcome(mark="not run") for worker in workers}
    spent = {worker: 0.0 for worker in workers if not row.only or worker.name in row.only}
    for taken in range(1, min(rounds, row.max_rounds or rounds) + 1):
        for worker in list(spent):
            began = time.perf_counter()
            new, old = worker.sample(row), best[worker.name]
            spent[worker] += time.perf_counter() - began
            if new.value is None or old.value is None or new.value < old.value:
                best[worker.name] = new
            if new.value is None or (taken >= MIN_SAMPLES and spent[worker] > BUDGET_SECONDS):
                del spent[worker]
    return best
