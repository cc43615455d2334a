"""The options that few runs use, and their checks."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from .._plan.plan import Plan
from .._records import Question
from ..errors import GraphError, listing, suggestion
from .run import Run

if TYPE_CHECKING:
    from ..events import Listener
    from ..store import Store
    from .durable import Durable


class MoreOptions(TypedDict, total=False):
    on_ask: Callable[[Question], Any] | None
    store: "Store | None"
    # For a new run.
    run_id: str | None
    conversation: str | None
    carry: Collection[str]
    abandon: bool
    labels: Mapping[str, str] | None
    # For one that goes on.
    resume: str
    answers: Mapping[str, Any] | None
    retry_failed: bool
    values: Mapping[str, Any] | None


class RunOptions(MoreOptions, total=False):
    state: dict[str, Any] | None
    deps: Any
    on_event: "Listener | None"


_BEGINNING = ("conversation", "carry", "abandon", "labels")
_RESUMING = ("answers", "retry_failed", "values")


async def apply_options(
    run: Run,
    plan: Plan,
    formers: Iterable[Plan],
    given: Any,
    input: Any,
    state: dict[str, Any],
    options: dict[str, Any],
) -> tuple[dict[str, Any], "Durable | None"]:
    """Returns the run's first values. `input` is what the caller has `given`, completed."""
    for name in options:
        if name not in MoreOptions.__optional_keys__:
            raise TypeError(
                f"A run has no option {name!r}.{suggestion(name, RunOptions.__annotations__)}"
            )
    resuming = "resume" in options
    name = options.pop("resume" if resuming else "run_id", None)
    if name is not None or resuming:
        if not isinstance(name, str) or not name:
            raise GraphError(f"A run's id is a string that is not empty, and {name!r} is not.")
        run.result.run_id = name
    run.on_ask, store = options.pop("on_ask", None), options.pop("store", None)
    options = {name: value for name, value in options.items() if value or value == ""}
    misplaced = [name for name in options if name not in (_RESUMING if resuming else _BEGINNING)]
    if resuming and given is not None:
        raise GraphError("A resumed run has its input already. To change a value, pass values=.")
    if misplaced:
        purpose = "a new run" if resuming else "resuming a run"
        raise GraphError(f"{listing(misplaced)} can be given only for {purpose}.")
    if store is None:
        if options or resuming:
            raise GraphError(f"{next(iter(options), 'resume')} needs store=.")
        return input, None
    from .durable import Durable

    durable = Durable(run, plan, store)
    run.watched = True
    if resuming:
        return await durable.resume(state, formers, **options), durable
    defaulted = [] if plan.schema is None else plan.schema.defaulted(given)
    return await durable.begin(input, defaulted, state, **options), durable
