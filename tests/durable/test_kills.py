"""Real processes get SIGKILL at random moments. GRAPHAI_KILLS=200 sets how often, per database."""

import math
import multiprocessing
import os
import random
import signal
import time
from collections import Counter

import anyio

from graphai import open_store
from tests.durable import victim

KILLS = int(os.environ.get("GRAPHAI_KILLS", "6"))

# Forked from a server that has done the imports, which would take longer than the run.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    [
        victim.__name__,
        "graphai._driver.durable",
        "psycopg",
        "structlog",
        "anyio._backends._asyncio",
        "anyio._backends._trio",
    ]
)


def stay(url, run_id, log, calls=math.inf):
    """One process's go at a run. Returns its outcome, or None if it was killed first.

    The kill comes a random time after it has begun `calls` calls, so that kills fall all over a run
    on a machine of any speed.
    """
    log.write_text("")
    ours, theirs = processes.Pipe(duplex=False)
    backend = random.choice(["asyncio", "trio"])
    process = processes.Process(target=victim.main, args=(url, run_id, log, backend, theirs))
    with ours:
        with theirs:
            process.start()
        try:
            assert ours.poll(60), "the store does not open"
            ours.recv()
            deadline = time.monotonic() + 60
            while log.read_text().count("\n") < calls and not ours.poll(0.001):
                assert time.monotonic() < deadline, "the run hangs"
            time.sleep(random.uniform(0, 0.005 if calls else 0.03))
            return ours.recv() if ours.poll() else None
        finally:
            process.kill()
            process.join()
            assert process.exitcode in (0, -signal.SIGKILL)
            process.close()


def recorded_calls(url, run_id):
    async def read():
        async with open_store(url) as store:
            begun = run_id in [each.id for each in await store.runs()]
            return await store.history(run_id) if begun else []

    return [each.call_id for each in anyio.run(read) if each.kind in ("call", "failure")]


def test_a_run_that_is_killed_ends_the_same_and_repeats_no_recorded_call(store_url, tmp_path):
    log = tmp_path / "calls.log"
    expected = stay(store_url, "undisturbed", log)
    assert "'calls': 1911" in expected
    every_call = Counter(recorded_calls(store_url, "undisturbed"))
    kills = runs = 0
    progress = set()
    while kills < KILLS:
        runs += 1
        run_id, found, recorded = f"run {runs}", None, []
        while found is None:
            calls = max(0, random.randint(-3, 20)) if kills < KILLS else math.inf
            found = stay(store_url, run_id, log, calls)
            assert set(log.read_text().splitlines()).isdisjoint(recorded)
            before, recorded = recorded, recorded_calls(store_url, run_id)
            assert recorded[: len(before)] == before
            if found is None:
                kills += 1
                progress.add(len(recorded))
        assert found == expected
        assert Counter(recorded) == every_call
    print(f"{kills} kills in {runs} runs, at {len(progress)} of {len(every_call) + 1} stages")
