"""Runs the real command, through pipes or at a pseudo-terminal."""

import json
import os
import re
import select
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "graphai.cli"]
PATIENCE = 180  # Only so that a hang ends.
STYLE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def missing(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def graphai(*arguments, code=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
        **options,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def as_json(*arguments, **options):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(graphai(*arguments, "--json", **options).stdout, parse_constant=refuse)


def refusal(*arguments, **options):
    """The one line that bad input gets."""
    done = graphai(*arguments, code=2, **options)
    [line] = done.stderr.splitlines()
    assert done.stdout == ""
    return line


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def calls():
    log = Path("calls.log")
    return log.read_text().splitlines() if log.exists() else []


def recorded(node):
    return [call for call in as_json("show")["calls"] if call["node"] == node]


def workflow(body, name="flow.fabro"):
    text = f"digraph Flow {{\nstart [shape=Mdiamond]\nexit [shape=Msquare]\n{body}\n}}\n"
    Path(name).write_text(text, encoding="utf-8")
    return name


class Session:
    """The command at a terminal of its own, which turns Ctrl-C into a signal as a real one does."""

    _LOGIN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"

    def __init__(self, *arguments, rows=30, columns=100):
        import termios

        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (rows, columns))
        self.process = subprocess.Popen(
            [sys.executable, "-c", self._LOGIN, *COMMAND, *arguments],
            stdin=slave,
            env=os.environ,  # Without the LINES and COLUMNS that readline sets behind its back.
        )
        os.close(slave)
        self._bytes = b""
        self._seen = 0

    @property
    def raw(self):
        return self._bytes.decode(errors="replace")

    @property
    def text(self):
        """All that was ever written, without styles."""
        return STYLE.sub("", self.raw).replace("\r", "")

    @property
    def screen(self):
        """The lines that are left once those that were erased are gone."""
        rows, at = [""], 0
        for piece in re.split(r"(\x1b\[1A|\x1b\[2K|\n)", self.raw):
            if piece == "\n":
                at += 1
                rows += [""] * (at == len(rows))
            elif piece == "\x1b[1A":
                at = max(0, at - 1)
            else:
                rows[at] = "" if piece == "\x1b[2K" else rows[at] + STYLE.sub("", piece)
        return [line for row in rows if (line := row.replace("\r", "").rstrip())]

    def read(self):
        """False once the terminal has closed."""
        if not select.select([self._master], [], [], 0.1)[0]:
            return True
        try:
            chunk = os.read(self._master, 1 << 16)
        except OSError:
            return False
        self._bytes += chunk
        return bool(chunk)

    def expect(self, pattern):
        deadline = time.monotonic() + PATIENCE
        while not (found := re.compile(pattern).search(self.text, self._seen)):
            assert self.read() and time.monotonic() < deadline, "\n".join(self.screen)
        self._seen = found.end()
        return found

    def type(self, keys):
        os.write(self._master, keys.encode())

    def wait(self):
        eventually(lambda: not self.read())
        return self.process.wait(PATIENCE)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._master)
