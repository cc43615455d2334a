import functools
import os
import subprocess
import sys
from pathlib import Path

import anyio

from graphai import node

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_script(name, *args, scratch):
    """Run an example as a user would, in `scratch`/cwd and with its temp files in `scratch`."""
    (scratch / "cwd").mkdir(exist_ok=True)
    return subprocess.run(
        [sys.executable, "-W", "error", EXAMPLES / name, *map(str, args)],
        cwd=scratch / "cwd",
        env={**os.environ, "TMPDIR": str(scratch), "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )


def watched(original, calls, *, seconds=0, **options):
    """Copy an async node to take `seconds` and add (name, start, arguments) to `calls`."""

    @functools.wraps(original.fn)
    async def wrapper(**arguments):
        calls.append((original.name, anyio.current_time(), arguments))
        await anyio.sleep(seconds)
        return await original.fn(**arguments)

    return node(wrapper, **options)


def starts(calls):
    return sorted((name, time) for name, time, _ in calls)
