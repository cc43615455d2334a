"""The subcommands and their help. Each hands over at once to the module that does the work."""

from pathlib import Path
from typing import Annotated

from .._extras import extra
from . import _options as shared
from ._exits import BadInput

with extra("cli"):
    from typer import Argument, Exit, Option, Typer

app = Typer(
    help="Run graphs and workflow files, watch them, and look back at their runs.",
    epilog="Exit codes: 0 finished, 1 failed, 2 bad input, 3 paused, 130 interrupted.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # They print local variables, which may hold keys.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def run(
    target: shared.Target,
    inputs: shared.Inputs = None,
    model: shared.Model = None,
    allow: shared.Allow = None,
    nodes: shared.Nodes = None,
    workdir: shared.Workdir = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Call no model and no command.")] = False,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
    store: shared.Store = None,
    no_store: Annotated[bool, Option("--no-store", help="Keep no journal.")] = False,
    run_id: Annotated[str | None, Option(metavar="ID", help="Default: a random id.")] = None,
    temporal: shared.Temporal = None,
    name: shared.Name = "graphai",
) -> None:
    """Run a workflow file or a graph."""
    from ._running import Settings, begin
    from ._target import Target

    chosen = Target.named(target, inputs, model, nodes, workdir, dry_run)
    if temporal is not None and not dry_run:
        from . import _cluster

        _refuse(store=store, allow=allow)
        raise Exit(_cluster.begin(_cluster.Cluster(temporal, name), chosen, run_id, json))
    settings = Settings.given(store, allow, json, quiet)
    raise Exit(begin(chosen, settings, run_id, journaled=not no_store))


@app.command()
def resume(
    run: shared.Run,
    answer: Annotated[
        list[str] | None,
        Option(metavar="[ID=]TEXT", help="An answer, or ID:=JSON. One question needs no id."),
    ] = None,
    retry_failed: Annotated[
        bool, Option("--retry-failed", help="Also rerun arms whose failure was collected.")
    ] = False,
    model: shared.Model = None,
    allow: shared.Allow = None,
    json: shared.Json = False,
    quiet: shared.Quiet = False,
    store: shared.Store = None,
    temporal: shared.Temporal = None,
    name: shared.Name = "graphai",
    graph: Annotated[
        str | None, Option(metavar="MODULE:GRAPH", help="With --temporal: the run's graph.")
    ] = None,
) -> None:
    """Go on with a run that stopped, failed or paused."""
    from ._running import Settings, go_on
    from ._target import Target

    if (temporal is None) != (graph is None):
        raise BadInput("--temporal and --graph go together.")
    if temporal is not None and graph is not None:
        from . import _cluster

        _refuse(store=store, allow=allow, model=model, retry_failed=retry_failed)
        cluster, target = _cluster.Cluster(temporal, name), Target.named(graph, None)
        raise Exit(_cluster.go_on(cluster, target, run, answer or [], json))
    settings = Settings.given(store, allow, json, quiet)
    raise Exit(go_on(run, settings, answer or [], retry_failed, model))


@app.command()
def worker(
    target: Annotated[str, Argument(metavar="TARGET", help="module:graph or file.py:graph.")],
    temporal: Annotated[
        str, Option(metavar="HOST:PORT", envvar="TEMPORAL_ADDRESS", help="The Temporal server.")
    ] = "127.0.0.1:7233",
    name: shared.Name = "graphai",
    deps: Annotated[
        str | None, Option(metavar="MODULE:NAME", help="The object that nodes get as ctx.deps.")
    ] = None,
    slots: Annotated[int, Option(min=1, metavar="N", help="Activities to run at once.")] = 100,
) -> None:
    """Serve a graph's runs on a Temporal cluster."""
    from ._cluster import Cluster, serve
    from ._target import Target

    raise Exit(serve(Cluster(temporal, name), Target.named(target, None), deps, slots))


def _refuse(**options: object) -> None:
    for option, value in options.items():
        if value:
            raise BadInput(f"--{option.replace('_', '-')} does not go with --temporal.")


@app.command()
def check(
    target: shared.Target,
    inputs: shared.Inputs = None,
    nodes: shared.Nodes = None,
    strict: Annotated[bool, Option("--strict", help="Treat warnings as errors.")] = False,
) -> None:
    """Find the faults of a workflow file or a graph."""
    from ._static import check
    from ._target import Target

    check(Target.named(target, inputs, nodes=nodes), strict)


@app.command()
def draw(
    target: shared.Target,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="An .svg, .png, .pdf, .dot or .mmd file."),
    ] = None,
    dot: Annotated[bool, Option("--dot", help="Print DOT, not Mermaid.")] = False,
    inputs: shared.Inputs = None,
    nodes: shared.Nodes = None,
) -> None:
    """Print a diagram, or save it as a picture."""
    from ._static import draw
    from ._target import Target

    draw(Target.named(target, inputs, nodes=nodes), output, dot)


@app.command()
def runs(
    status: Annotated[
        str | None, Option(metavar="WORD", help="Such as paused, failed or interrupted.")
    ] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="The most to list.")] = 20,
    json: shared.Json = False,
    store: shared.Store = None,
) -> None:
    """List stored runs, newest first."""
    from ._past import list_runs
    from ._stores import Location

    list_runs(Location.given(store), status, limit, json)


@app.command()
def show(
    run: shared.Run = "last",
    call: Annotated[
        str | None,
        Option(metavar="NODE|ID", help="Print the output, attempts and error of these calls."),
    ] = None,
    json: shared.Json = False,
    store: shared.Store = None,
) -> None:
    """Print what happened in a run."""
    from ._past import show
    from ._stores import Location

    show(Location.given(store), run, call, json)


@app.command()
def view(
    run: shared.Run = "last",
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Default: run-ID.html.")
    ] = None,
    browse: Annotated[bool, Option("--open", help="Open the page in a browser.")] = False,
    store: shared.Store = None,
) -> None:
    """Write a run as one self-contained HTML page."""
    from ._past import view
    from ._stores import Location

    view(Location.given(store), run, output, browse)
