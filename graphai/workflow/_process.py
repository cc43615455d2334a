"""Runs a script in a process group of its own.

Output goes through pipes, because `>/dev/stderr` would empty a file and a runaway script would fill
the disk. A script ends when it exits, even if a server that it started still holds the pipes.
"""

import os
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryFile
from typing import IO, Any

import anyio

MAX_OUTPUT = 1_000_000

_LAST_WORDS = 0.2
"""The seconds left to a process that passes a script's output on, as in `exec > >(tee log)`."""


class Output:
    """The end of one of a script's streams."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self.skipped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        excess = max(len(self._kept) - MAX_OUTPUT, 0)
        del self._kept[:excess]
        self.skipped += excess

    def __str__(self) -> str:
        text = self._kept.decode(errors="replace")
        return f"[{self.skipped:,} bytes left out]\n{text}" if self.skipped else text


class Process:
    """`heard` is called when there is output."""

    def __init__(self, heard: Callable[[], None]) -> None:
        self.output, self.errors, self._heard = Output(), Output(), heard

    async def run(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: str) -> int:
        """The exit status. If this is cancelled, or we are killed, so is the whole group."""
        with (
            TemporaryFile() as given,
            _pipe() as (output, stdout),
            _pipe() as (errors, stderr),
            _guard() as guard,
        ):
            given.write(stdin.encode(errors="replace"))
            given.seek(0)
            streams: dict[str, Any] = {"stdin": given, "stdout": stdout, "stderr": stderr}
            process = await anyio.open_process(
                argv, cwd=cwd, env=env, start_new_session=True, **streams
            )
            try:
                guard.write(b"%d\n" % process.pid)
                stdout.close()
                stderr.close()
                async with anyio.create_task_group() as group:
                    group.start_soon(self._follow, output, self.output)
                    group.start_soon(self._follow, errors, self.errors)
                    code = await process.wait()
                    group.cancel_scope.deadline = anyio.current_time() + _LAST_WORDS
            except BaseException:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
            finally:
                with anyio.CancelScope(shield=True):
                    await process.aclose()
            _let_go(output, self.output)
            _let_go(errors, self.errors)
            return code

    async def _follow(self, pipe: FileIO, output: Output) -> None:
        while _take(pipe, output):
            self._heard()
            await anyio.wait_readable(pipe)


@contextmanager
def _pipe() -> Iterator[tuple[FileIO, FileIO]]:
    ours, theirs = os.pipe()
    with FileIO(ours) as reading, FileIO(theirs, "w") as writing:
        os.set_blocking(ours, False)
        yield reading, writing


def _take(pipe: FileIO, output: Output) -> bool:
    """Reads what is there, and says whether more may come."""
    data = pipe.read(MAX_OUTPUT)
    output.add(data or b"")
    return data != b""


def _let_go(pipe: FileIO, output: Output) -> None:
    """What still writes to `pipe` would die of SIGPIPE once we close it, so `cat` takes over."""
    if _take(pipe, output):
        os.set_blocking(pipe.fileno(), True)
        _shell("exec 3<&0; cat <&3 &", pipe).wait()


@contextmanager
def _guard() -> Iterator[IO[bytes]]:
    """Kills the group whose id is written to it if we die, as a resume will start it again."""
    with _shell("read group && { read _; kill -9 -$group; }", PIPE) as guard:
        assert guard.stdin is not None
        try:
            yield guard.stdin
        finally:
            guard.kill()


def _shell(script: str, stdin: FileIO | int) -> Popen[bytes]:
    return Popen(
        script, 0, shell=True, stdin=stdin, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
    )
