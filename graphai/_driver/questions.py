"""`ctx.ask` and `ctx.once`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._records import Question
from .._values.isolation import isolate
from .._values.writes import ABSENT
from ..events import Asked
from .pause import Pause
from .tasks import invoke

if TYPE_CHECKING:
    from .calls import Call
    from .context import Context


def _digest(call: "Call", *parts: object) -> str:
    from hashlib import sha256

    # A call that runs again because something before it did has another basis, and is a new call.
    return sha256(ascii((call.id, call.path.basis, *parts)).encode()).hexdigest()[:32]


async def ask(context: "Context", question: Any) -> Any:
    call = context._call
    run, node, journal = call.run, call.step.name, call.run.journal
    text = run.spell(question) if journal is None else journal.text(node, "question", question)
    context._asked.append(text)
    asked = Question(_digest(call, run.id, text, context._asked.count(text)), node, question)
    answer = _known(call, asked.id)
    if answer is not ABSENT:
        return answer
    if journal is not None:
        await journal.note_question(asked, text)
    if run.listeners:
        run.emit(Asked(run.id, node, call.id, asked.id, question))
    if run.on_ask is None:
        context._unanswered.append(asked)
        raise Pause([asked])
    with call.timers_stopped():
        answer = await (call.entry or call.flow).rest(call.path, invoke(run.on_ask, asked))
    return await _keep(call, "answer", asked.id, answer)


async def once(context: "Context", key: str, fn: Callable[[str], Any]) -> Any:
    call = context._call
    name = _digest(call, key)
    result = _known(call, name)
    if result is ABSENT:
        result = await _keep(call, "once", name, await invoke(fn, _digest(call, key, call.run.id)))
    return result


def _known(call: "Call", name: str) -> Any:
    if call.run.journal is not None:
        return call.run.journal.kept(name)
    return isolate(call.remembered.get(name, ABSENT))


async def _keep(call: "Call", kind: str, name: str, value: Any) -> Any:
    if call.run.journal is None:
        call.remembered[name] = isolate(value)
    else:
        await call.run.journal.keep(kind, name, call.step.name, value)
    return value
