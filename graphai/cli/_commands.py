"""Hands each subcommand to the module that does its work. Each returns its exit code, if not 0."""

import os
from argparse import Namespace
from collections.abc import Callable

from ._exits import BadInput
from ._streams import reserve_stdout


def run(options: Namespace) -> int:
    from ._target import Target

    target = Target.named(
        options.target,
        options.input,
        options.model,
        options.nodes,
        options.workdir,
        options.dry_run,
    )
    if options.json:
        reserve_stdout()
    if target.dry_run and not target.is_workflow:
        from ._static import rehearse

        rehearse(target, options.json)
        return 0
    if options.temporal is not None:
        from ._cluster import Cluster

        return Cluster(options.temporal, options.name, target).begin(options.run_id, options.json)
    from ._running import Settings, begin

    settings = Settings.given(options.store, options.allow, options.json, options.quiet)
    return begin(target, settings, options.run_id, journaled=not options.no_store)


def resume(options: Namespace) -> int:
    if (options.temporal is None) != (options.graph is None):
        raise BadInput("--temporal and --graph go together.")
    if options.json:
        reserve_stdout()
    if options.temporal is not None:
        from ._cluster import Cluster
        from ._target import Target

        cluster = Cluster(options.temporal, options.name, Target.named(options.graph))
        return cluster.go_on(options.run, options.answer, options.json)
    from ._running import Settings, go_on

    settings = Settings.given(options.store, options.allow, options.json, options.quiet)
    return go_on(options.run, settings, options.answer, options.retry_failed, options.model)


def worker(options: Namespace) -> None:
    from ._cluster import Cluster
    from ._target import Target

    address = options.temporal or os.environ.get("TEMPORAL_ADDRESS") or "127.0.0.1:7233"
    Cluster(address, options.name, Target.named(options.target)).serve(options.deps, options.slots)


def check(options: Namespace) -> None:
    from ._static import check
    from ._target import Target

    reserve_stdout()
    check(Target.named(options.target, options.input, nodes=options.nodes), options.strict)


def draw(options: Namespace) -> None:
    from ._static import draw
    from ._target import Target

    reserve_stdout()
    target = Target.named(options.target, options.input, nodes=options.nodes)
    draw(target, options.output, options.dot)


def runs(options: Namespace) -> None:
    from ._show import list_runs
    from ._stores import Location

    list_runs(Location.given(options.store), options.status, options.limit, options.json)


def show(options: Namespace) -> None:
    from ._show import show
    from ._stores import Location

    show(Location.given(options.store), options.past, options.call, options.json)


def view(options: Namespace) -> None:
    from ._stores import Location
    from ._view import view

    view(Location.given(options.store), options.past, options.output, options.open)


COMMANDS: dict[str, Callable[[Namespace], int | None]] = {
    each.__name__: each for each in (run, resume, worker, check, draw, runs, show, view)
}
