"""One contender's process: reads row names, and answers each with one sample as a line of JSON."""

import asyncio
import gc
import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing
from importlib import import_module, metadata
from itertools import groupby
from types import ModuleType
from typing import TextIO

from .measures import Outcome, WrongResult
from .rows import ROWS, Row

TIMEOUT_SECONDS = 60


async def outcomes(contender: ModuleType, row: Row) -> AsyncIterator[Outcome]:
    """Build the row's graph once and sample it on demand. An outcome with no value is the last."""
    build = getattr(contender, row.shape, None)
    if build is None:
        yield Outcome(mark="-")
        return
    try:
        async with aclosing(row.measure(build(*row.args), row.case)) as samples:
            while True:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    value = await anext(samples)
                yield Outcome(value)
    except WrongResult as wrong:
        yield Outcome(mark="wrong", problem=str(wrong))
    except Exception as error:
        yield Outcome(mark="error", problem=f"{type(error).__name__}: {error}")


async def serve(contender: ModuleType, replies: TextIO) -> None:
    # Blocking the loop here is deliberate: a worker must be idle while another is timed.
    for name, requests in groupby(sys.stdin, str.strip):
        async with aclosing(outcomes(contender, ROWS[name])) as samples:
            for _ in requests:
                print(json.dumps(await anext(samples)), file=replies, flush=True)


def main() -> None:
    name = sys.argv[2]
    # Keep the pipe for replies alone: whatever a contender prints goes to stderr.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    contender = import_module(f"benchmarks.contenders.{name.replace('-', '_')}")
    # Otherwise every full collection would charge a contender for the size of its imports.
    gc.collect()
    gc.freeze()
    version = "asyncio as the floor" if name == "floor" else f"{name} {metadata.version(name)}"
    print(json.dumps(version), file=replies, flush=True)
    asyncio.run(serve(contender, replies))
