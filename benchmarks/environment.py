"""Installs the peers apart from the project, because graphai-lib has our import name."""

import os
import subprocess
import sys
from pathlib import Path

from .contenders import PEERS

HERE = Path(__file__).parent
VENV = HERE / ".venv"
PINS = HERE / "peers.txt"


def interpreter(contender: str) -> str:
    """The Python that runs `contender`, with the peers installed first if they are out of date."""
    if contender not in PEERS:
        return sys.executable
    python = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp = VENV / "installed.txt"
    wanted = f"{sys.version}\n{PINS.read_text()}"
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        print("Installing the peers into benchmarks/.venv", file=sys.stderr)
        subprocess.run(["uv", "venv", "-q", "--clear", "-p", sys.executable, VENV], check=True)
        subprocess.run(["uv", "pip", "sync", "-q", "-p", python, PINS], check=True)
        stamp.write_text(wanted)
    return str(python)
