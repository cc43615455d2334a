"""The arguments and options that commands share."""

from pathlib import Path
from typing import Annotated

from .._extras import extra

with extra("cli"):
    import rich  # noqa: F401  (so that its absence shows before any work)
    from typer import Argument, Option

Target = Annotated[
    str,
    Argument(metavar="TARGET", help="A workflow file, module:graph or file.py:graph."),
]
Run = Annotated[str, Argument(metavar="RUN", help="A run's id, the start of one, or 'last'.")]
Inputs = Annotated[
    list[str] | None,
    Option("--input", "-i", metavar="KEY=TEXT", help="An input, or KEY:=JSON. Repeatable."),
]
Model = Annotated[
    str | None, Option(metavar="NAME", help="The model for every node of a workflow.")
]
Nodes = Annotated[
    str | None,
    Option(metavar="MODULE:DICT", help="Python functions to stand for a workflow's nodes, by id."),
]
Workdir = Annotated[
    Path | None,
    Option(metavar="DIR", help="Where a workflow's tools and commands work. Default: here."),
]
Allow = Annotated[
    list[str] | None,
    Option(metavar="write,shell", help="What a workflow's agents may do without asking."),
]
Store = Annotated[
    str | None,
    Option(
        metavar="PATH|URL",
        help="A SQLite file or postgresql:// URL. Default: $GRAPHAI_STORE, else .graphai/runs.db.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]
Temporal = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Run on this Temporal cluster's workers.")
]
Name = Annotated[
    str, Option("--name", metavar="NAME", help="Tells applications apart on one Temporal cluster.")
]
