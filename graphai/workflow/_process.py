"""Runs a script in a process group of its own."""

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import anyio

MAX_OUTPUT = 1_000_000


class Finished(NamedTuple):
    code: int
    output: str
    errors: str


async def run_process(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: str, heard: Callable[[], None]
) -> Finished:
    """If this is cancelled, the whole group is killed. `heard` is called when there is output."""
    # Files, because a pipe would stay open for as long as a server that the script started.
    with TemporaryFile() as given, TemporaryFile() as output, TemporaryFile() as errors:
        given.write(stdin.encode(errors="replace"))
        given.seek(0)
        process = await anyio.open_process(
            argv,
            stdin=given,
            stdout=output,
            stderr=errors,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
        try:
            size = -1
            while process.returncode is None:
                if size != (size := _size(output) + _size(errors)):
                    heard()
                with anyio.move_on_after(0.1):
                    await process.wait()
        except BaseException:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
        finally:
            with anyio.CancelScope(shield=True):
                await process.aclose()
        return Finished(process.returncode, _tail(output), _tail(errors))


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _tail(file: IO[bytes]) -> str:
    skipped = max(_size(file) - MAX_OUTPUT, 0)
    text = os.pread(file.fileno(), MAX_OUTPUT, skipped).decode(errors="replace")
    return f"[{skipped:,} bytes left out]\n{text}" if skipped else text
