"""Every error that graphai raises. A node's own exception is raised as it is, never wrapped."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

# Parts of messages, for which the command has advice of its own.
PASS_ON_ASK = "Pass on_ask= to answer in place, or store= to pause the run."
RESUME_A_COPY = ", or resume `store.copy(..., step={})`"
UNSTORABLE = "cannot be stored:"


class GraphError(Exception):
    """The base of all of graphai's errors."""

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.__dict__.update(details)


class GraphCompileError(GraphError, ValueError):
    """The graph is miswired. No `on_error` collects this."""

    @property
    def faults(self) -> list[str]:
        """Each fault, with its fix."""
        return str(self).splitlines()


class MissingInputError(GraphError):
    """A node takes a key that has no value."""

    node: str
    key: str


class NodeTimeoutError(GraphError, TimeoutError):
    """An attempt ran past its node's `timeout`."""

    node: str
    timeout: float


class MaxStepsError(GraphError):
    """One path ran more than `max_steps` nodes."""

    max_steps: int


class ConflictError(GraphError):
    """A key was read while arms disagree about it. `nodes` wrote `values`, in arm order."""

    key: str
    nodes: list[str]
    values: list[Any]


class AllArmsFailedError(GraphError):
    """No arm of a collecting fork succeeded. `failures` holds an `ArmResult` for each."""

    failures: list[Any]


class StoreError(GraphError):
    """A store cannot do what was asked. No `on_error` collects this."""


class Paused(GraphError):
    """A run can do no more until `questions` are answered. Each has `id`, `node` and `question`."""

    run_id: str
    questions: list[Any]


class ClosedCallbackError(GraphError, RuntimeError):
    """A token was sent to a callback that is closed."""


class MissingExtraError(GraphError, ImportError):
    """A feature needs a package that is not installed."""


class BranchError(GraphError):
    """A side pipeline failed at `node`. These are listed in `branch_errors`, not raised."""

    def __init__(self, source: str, destination: str, error: Exception, node: str) -> None:
        Exception.__init__(self, source, destination, error, node)
        self.source = source
        self.destination = destination
        self.error = self.__cause__ = error
        self.node = node

    def __str__(self) -> str:
        return (
            f"The branch from {self.source!r} to {self.destination!r} "
            f"failed at {self.node!r}: {self.error!r}"
        )


def listing(names: Iterable[object]) -> str:
    """Names for a message, cut short where a wide fork would fill the screen."""
    shown = [repr(name) for name in names]
    more = f" and {len(shown) - 40} more" if len(shown) > 40 else ""
    return ", ".join(shown[:40]) + more or "none"


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers near spellings of `name`, or nothing."""
    from difflib import get_close_matches

    close = get_close_matches(str(name), [str(each) for each in known])
    return f" Did you mean {' or '.join(map(repr, close))}?" if close else ""


def unprovided(key: str, known: Collection[str], hint: str = "") -> str:
    """What a `MissingInputError` says after it has named the node."""
    return (
        f"needs {key!r}, but neither the input nor a node before it provides that."
        f"{suggestion(key, known)}{hint} Keys here: {listing(known)}."
    )


def check_count(what: str, value: object) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise GraphCompileError(f"{what} must be a whole number of at least 1, not {value!r}.")


def check_option(what: str, value: object, allowed: tuple[str, ...]) -> None:
    if value not in allowed:
        raise GraphCompileError(f"{what} must be one of {listing(allowed)}, not {value!r}.")


def add_note(error: BaseException, note: str, detail: str = "") -> None:
    # One exception object may be raised many times, and a frozen one takes no notes.
    if not any(known.startswith(note) for known in getattr(error, "__notes__", ())):
        with suppress(AttributeError):
            error.add_note(note + detail)
