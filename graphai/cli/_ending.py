"""Reports how a run ended: its values on stdout, and everything else on stderr."""

from collections.abc import Sequence
from dataclasses import dataclass
from traceback import format_exception
from typing import Any

from .._log import _from_user
from .._records import Question
from .._result import Result
from .._viewer.history import is_bookkeeping, is_internal
from .._viewer.values import as_text
from ..errors import GraphError, MissingInputError, Paused
from ._exits import Exit, complain, say
from ._questions import SHORT_ID, wording
from ._text import counted, described, duration, labelled, one_line, print_json

_MOST_LISTED = 10


def plain(value: Any) -> Any:
    """Any value as JSON data."""
    from pydantic_core import to_jsonable_python

    for bytes_mode in "utf8", "base64":
        try:
            return to_jsonable_python(value, fallback=repr, bytes_mode=bytes_mode)
        except (ValueError, TypeError):
            continue
    return value if isinstance(value, str) else repr(value)


@dataclass
class Ending:
    """`resume` and `view` are commands, and are None for a run with no journal."""

    run_id: str
    is_workflow: bool
    json: bool
    resume: str | None
    view: str | None

    def finished(self, result: Result, seconds: float) -> int:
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
                    print(labelled(key, as_text(value)))
        return Exit.FINISHED

    def failed(self, error: Exception) -> int:
        if not isinstance(error, GraphError) and (trace := _from_user(error)):
            say("".join(format_exception(None, error, trace)).rstrip())
        else:
            complain("\n".join([described(error), *getattr(error, "__notes__", ())]))
        if "cannot be stored" in str(error):
            say("To run without a journal, pass --no-store.")
        self._print("failed", error=described(error), resume=self.resume)
        if isinstance(error, MissingInputError):
            say(f"If it is an input, pass --input {error.key}=VALUE.")
            return Exit.BAD_INPUT
        say(f"Run {self.run_id} failed.")
        if self.resume:
            say(f"Once the cause is fixed, go on with: {self.resume}")
        return Exit.FAILED

    def paused(self, pause: Paused) -> int:
        questions: Sequence[Question] = pause.questions
        for each in questions[:_MOST_LISTED]:
            say(f"\nQuestion {each.id[:SHORT_ID]}\n{wording(each.node, plain(each.question))}")
        answer = "TEXT" if len(questions) == 1 else "ID=TEXT"
        say(f"\nRun {self.run_id} is paused at {counted(len(questions), 'question')}.")
        say(f"Go on with: {self.resume} --answer {answer}")
        listed = [{"id": q.id, "node": q.node, "question": plain(q.question)} for q in questions]
        self._print("paused", questions=listed, resume=self.resume)
        return Exit.PAUSED

    @property
    def last_words(self) -> str:
        onward = f"Go on with: {self.resume}" if self.resume else "It kept no journal."
        return f"Run {self.run_id} was stopped.\n{onward}"

    def stopped(self, signal: int) -> int:
        say(self.last_words)
        self._print("cancelled", resume=self.resume)
        return 128 + signal

    def _print(self, status: str, **fields: Any) -> None:
        if self.json:
            print_json({"run": self.run_id, "status": status, **fields})
