"""The `graphai` command. Each subcommand imports what it needs, so that it starts fast."""

import signal
import sys

from ..errors import GraphError
from . import _streams
from ._advice import advised
from ._arguments import parse
from ._commands import COMMANDS
from ._exits import Exit

__all__ = ["main"]


def main() -> None:
    """Runs the command that `sys.argv` spells, and exits with its code."""
    _streams.prepare()
    try:
        options = parse(sys.argv[1:])
        code = COMMANDS[options.command](options)
    except GraphError as error:  # What goes wrong in a run is reported with the run.
        _streams.complain(advised(error))
        code = Exit.BAD_INPUT
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    sys.exit(code)
