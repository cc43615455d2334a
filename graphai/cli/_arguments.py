"""The command line: its subcommands, their options and their help."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any, NoReturn

from ..errors import suggestion
from ._exits import BadInput, Exit


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"needs a whole number of at least 1, not {text!r}")
    return int(text)


def _flag(help: str) -> dict[str, Any]:
    return {"action": "store_true", "help": help}


def _one(metavar: str, help: str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, **more}


def _many(metavar: str, help: str) -> dict[str, Any]:
    return _one(metavar, f"{help} Repeatable.", action="append", default=[])


_RUN = "A run's id, the start of one, or 'last'."
_SHORT = {"--input": "-i", "--quiet": "-q", "--output": "-o"}
_OPTIONS = {
    "target": _one("TARGET", "A workflow file, module:graph or file.py:graph."),
    "run": _one("RUN", _RUN),
    "past": _one("RUN", f"{_RUN} Default: last.", nargs="?", default="last"),
    "--allow": _many("write,shell", "What a workflow's agents may do without asking."),
    "--answer": _many("[ID=]TEXT", "An answer, or ID:=JSON. One question needs no id."),
    "--call": _one("NODE|ID", "Print the output, attempts and error of these calls."),
    "--deps": _one("MODULE:NAME", "The object that nodes get as ctx.deps."),
    "--dot": _flag("Print DOT, not Mermaid."),
    "--dry-run": _flag("Call no model and no command."),
    "--graph": _one("MODULE:GRAPH", "With --temporal: the run's graph."),
    "--input": _many("KEY=TEXT", "An input, or KEY:=JSON."),
    "--json": _flag("Print the result as JSON."),
    "--limit": _one("N", "The most to list. Default: 20.", type=_count, default=20),
    "--model": _one("NAME", "The model for every node of a workflow."),
    "--name": _one("NAME", "The application on Temporal. Default: graphai.", default="graphai"),
    "--no-store": _flag("Keep no journal."),
    "--nodes": _one("MODULE:DICT", "Python functions to stand for a workflow's nodes, by id."),
    "--open": _flag("Open the page in a browser."),
    "--output": _one("FILE", "The file to write.", type=Path),
    "--quiet": _flag("Show no progress."),
    "--retry-failed": _flag("Also rerun arms whose failure was collected."),
    "--run-id": _one("ID", "Default: a random id."),
    "--slots": _one("N", "Activities to run at once. Default: 100.", type=_count, default=100),
    "--status": _one("WORD", "Such as paused, failed or interrupted."),
    "--store": _one(
        "PATH|URL",
        "A SQLite file or postgresql:// URL. Default: $GRAPHAI_STORE, else .graphai/runs.db.",
    ),
    "--strict": _flag("Treat warnings as errors."),
    "--temporal": _one("HOST:PORT", "The Temporal server, whose workers do the work."),
    "--workdir": _one("DIR", "Where a workflow's tools and commands work. Default: here."),
}
_FLAGS = {name: each for name, each in _OPTIONS.items() if name.startswith("-")}
_FLAGS |= {short: _FLAGS[name] for name, short in _SHORT.items()}
_COMMANDS = {
    "run": (
        "Run a workflow file or a graph.",
        "target --input --model --allow --nodes --workdir --dry-run --json --quiet --store "
        "--no-store --run-id --temporal --name",
    ),
    "resume": (
        "Go on with a run that stopped, failed or paused.",
        "run --answer --retry-failed --model --allow --json --quiet --store --temporal --name "
        "--graph",
    ),
    "check": ("Find the faults of a workflow file or a graph.", "target --input --nodes --strict"),
    "draw": (
        "Print a diagram, or write an .svg, .png, .pdf, .dot or .mmd file.",
        "target --output --dot --input --nodes",
    ),
    "runs": ("List stored runs, newest first.", "--status --limit --json --store"),
    "show": ("Print what happened in a run.", "past --call --json --store"),
    "view": ("Write a run as one HTML page, run-ID.html.", "past --output --open --store"),
    "worker": ("Serve a graph's runs on Temporal.", "target --temporal --name --deps --slots"),
}
_CLASHES = {
    "--temporal": ("--store", "--no-store", "--allow", "--model", "--retry-failed"),
    "--no-store": ("--store",),
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}. See `{self.prog} --help`.")


def parse(words: list[str]) -> Namespace:
    """The subcommand is under `command`."""
    top = _Parser(
        prog="graphai",
        description="Run graphs and workflow files, watch them, and look back at their runs.",
        epilog="Exit codes: 0 finished, 1 failed, 2 bad input, 3 paused, 130 interrupted.",
    )
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (summary, names) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for each in names.split():
            command.add_argument(*filter(None, [_SHORT.get(each), each]), **_OPTIONS[each])
    if not words:
        top.exit(Exit.BAD_INPUT, top.format_help())
    if words[0] in _FLAGS:
        top.error(f"{words[0]} goes after the command")
    options, unknown = top.parse_known_args(_joined(words))
    if unknown:
        word, known = unknown[0].partition("=")[0], _COMMANDS[options.command][1].split()
        hint = suggestion(word, (each for each in known if each.startswith("-")))
        raise BadInput(f"`graphai {options.command}` does not take {word!r}.{hint}")
    given = {f"--{key.replace('_', '-')}" for key, value in vars(options).items() if value}
    for option, others in _CLASHES.items():
        if option in given and (clashing := given.intersection(others)):
            raise BadInput(f"{min(clashing)} does not go with {option}.")
    return options


def _joined(words: list[str]) -> list[str]:
    """Ties a value that starts with a dash to its option, or argparse would refuse it."""
    joined: list[str] = []
    for word in words:
        last = joined[-1] if joined else ""
        if word.startswith("-") and word not in _FLAGS and "metavar" in _FLAGS.get(last, ()):
            word = f"{joined.pop()}={word}"
        name, _, value = word.partition("=")
        if name in _FLAGS and value == "--":  # argparse would make an empty list of it.
            raise BadInput(f"{name} needs a value, and '--' is none.")
        joined.append(word)
    return joined
