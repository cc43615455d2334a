"""The `graphai` command. Each subcommand imports what it needs, so that `--help` starts fast."""

import io
import sys

from ..errors import GraphError
from ._exits import Exit, complain

__all__ = ["main"]


def main() -> None:
    """Runs the command that `sys.argv` spells, and exits with its code."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        from ._app import app

        app(prog_name="graphai")
    except GraphError as error:  # What goes wrong in a run is reported with the run.
        complain(str(error))
        sys.exit(Exit.BAD_INPUT)
