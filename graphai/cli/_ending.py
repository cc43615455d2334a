"""Reports how a run ended: its values on stdout, and everything else on stderr."""

import sys
from collections.abc import Awaitable, Iterator
from dataclasses import asdict, dataclass, fields, is_dataclass
from traceback import format_exception
from typing import Any

from .._log import _from_user
from .._records import Question
from .._result import Result
from .._viewer.history import is_bookkeeping, is_internal
from .._viewer.values import as_text
from ..errors import GraphError, MissingInputError, Paused
from ._advice import advised
from ._exits import Exit
from ._questions import listed
from ._signals import stopped_by_signals
from ._streams import complain, emit, emit_json, say
from ._text import counted, described, duration, labelled, one_line

_MOST_LISTED = 10

Outcome = Result | Exception | SystemExit | int
"""A run's result or error, or what stopped it: a node's exit, or the number of a signal."""


async def outcome_of(run: Awaitable[Result], last_words: str) -> Outcome:
    with stopped_by_signals(last_words) as received:
        try:
            return await run
        except Exception as error:
            return error
    return received[0]


def plain(value: Any) -> Any:
    """Any value as JSON data."""
    from pydantic_core import to_jsonable_python

    for bytes_mode in "utf8", "base64":
        try:
            return to_jsonable_python(_unread(value), fallback=repr, bytes_mode=bytes_mode)
        except (ValueError, TypeError, RecursionError):
            continue
    return value if isinstance(value, str) else repr(value)


def _unread(value: Any) -> Any:
    """Names each iterator, such as a generator or a file, which pydantic would read to its end."""
    if is_dataclass(type(value)) and not hasattr(value, "__pydantic_serializer__"):
        value = {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, dict):
        return {key: _unread(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_unread(each) for each in value]
    return repr(value) if isinstance(value, Iterator) else value


@dataclass
class Ending:
    """`resume` and `view` are commands, and are None for a run with no journal."""

    run_id: str
    is_workflow: bool
    json: bool
    resume: str | None
    view: str | None

    def report(self, outcome: Outcome, seconds: float) -> int:
        """Returns the exit code."""
        match outcome:
            case int(signal):
                say(self.last_words)
                self._print("cancelled", resume=self.resume)
                return 128 + signal
            case SystemExit(code=code):  # That code, which may be 0, is not the run's.
                complain(cause := f"A node called sys.exit({code!r}) before the run's end.")
                say(self.last_words)
                self._print("cancelled", error=cause, resume=self.resume)
                return Exit.FAILED
            case Paused(run_id=self.run_id):  # Not that of another run, which a node began.
                return self._paused(outcome)
            case Exception():
                return self._failed(outcome)
        return self._finished(outcome, seconds)

    @property
    def last_words(self) -> str:
        onward = f"\nGo on with: {self.resume}" if self.resume else ""
        return f"Run {self.run_id} was stopped.{onward}"

    def _finished(self, result: Result, seconds: float) -> int:
        sys.set_int_max_str_digits(0)  # The limit is for input, and these values are the run's own.
        values = {
            str(key): plain(value)
            for key, value in result.items()
            if not (self.is_workflow and is_internal(key))
        }
        failures = [
            {"node": arm.node, "arm": arm.label, "error": described(arm.error)}
            for arm in result.failures
            if arm.error is not None
        ]
        branches = [{"node": e.node, "error": described(e.error)} for e in result.branch_errors]
        for noun, failed in ("arm", failures), ("branch", branches):
            for each in failed[:_MOST_LISTED]:
                which = f"{noun} {each['arm']} of" if "arm" in each else f"a {noun} at"
                say(one_line(f"warning: {which} {each['node']} failed: {each['error']}", 400))
            if len(failed) > _MOST_LISTED:
                say(f"warning: and {len(failed) - _MOST_LISTED:,} more")
        say(f"Run {self.run_id} finished in {duration(seconds)}.")
        if self.view:
            say(f"Look at it with: {self.view}")
        self._print("finished", values=values, failures=failures, branch_errors=branches)
        if not self.json:
            for key, value in values.items():
                # A workflow's arms are long, and the node after their join has summed them up.
                if not (self.is_workflow and (is_bookkeeping(key) or key == "parallel.results")):
                    emit(labelled(key, as_text(value)))
        return Exit.FINISHED

    def _failed(self, error: Exception) -> int:
        if not isinstance(error, GraphError) and (trace := _from_user(error)):
            say("".join(format_exception(None, error, trace)).rstrip())
        else:
            complain("\n".join([advised(error), *getattr(error, "__notes__", ())]))
        say(f"Run {self.run_id} failed.")
        if missing := isinstance(error, MissingInputError) and error.key:
            say(f"If it is an input, pass --input {missing}=VALUE.")
        elif self.resume:
            say(f"Once the cause is fixed, go on with: {self.resume}")
        self._print("failed", error=advised(error), resume=self.resume)
        return Exit.BAD_INPUT if missing else Exit.FAILED

    def _paused(self, pause: Paused) -> int:
        questions = [Question(each.id, each.node, plain(each.question)) for each in pause.questions]
        for each in questions[:_MOST_LISTED]:
            say(listed(each))
        if len(questions) > _MOST_LISTED:
            say(f"\nAnd {len(questions) - _MOST_LISTED:,} more, which --json lists.")
        answer = "TEXT" if len(questions) == 1 else "ID=TEXT"
        say(f"\nRun {self.run_id} is paused at {counted(len(questions), 'question')}.")
        say(f"Go on with: {self.resume} --answer {answer}")
        self._print("paused", questions=list(map(asdict, questions)), resume=self.resume)
        return Exit.PAUSED

    def _print(self, status: str, **more: Any) -> None:
        if self.json:
            emit_json({"run": self.run_id, "status": status, **more})
