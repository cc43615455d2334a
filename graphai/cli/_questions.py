"""How a question reads, and which answers fit it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._records import Question
from .._viewer.values import as_text
from ..errors import listing
from ._exits import BadInput
from ._inputs import pair
from ._text import clean, one_line

_SHORT_ID = 8
_YES_NO = re.compile("y|yes|n|no", re.IGNORECASE)


def _options(question: Any) -> list[tuple[str, str]] | None:
    """The keys and labels, if this is a human gate's question."""
    if not isinstance(question, Mapping) or "text" not in question:
        return None
    try:
        return [(str(option["key"]), str(option["label"])) for option in question["options"]]
    except (KeyError, TypeError):
        return None


def _bare(key: str, label: str) -> str:
    key = re.escape(key)
    return re.sub(rf"^(\[{key}\]|{key}\)|{key} -)\s*", "", label, flags=re.IGNORECASE)


def wording(node: str, question: Any) -> str:
    options = _options(question)
    if options is None:
        return f"{one_line(node)} asks: {clean(as_text(question))}"
    context = clean(str(question.get("context") or "")).strip()
    rows = [f"  | {line}".rstrip() for line in context.splitlines()]
    rows.append(f"{one_line(node)} asks: {clean(str(question['text']))}")
    rows += [f"  [{one_line(key)}] {one_line(_bare(key, label))}" for key, label in options]
    if question.get("freeform") and options:
        rows.append("  Or answer in your own words.")
    return "\n".join(rows)


def listed(asked: Question) -> str:
    return f"\nQuestion {asked.id[:_SHORT_ID]}\n{wording(asked.node, asked.question)}"


def objection(question: Any, answer: Any) -> str | None:
    """Why a gate should not get `answer`."""
    options = _options(question)
    if options is None:
        return None
    if not isinstance(answer, str) or not answer.strip():
        return "A gate needs some text for its answer."

    def meant(word: str) -> list[str]:
        word = word.strip().casefold()
        named = [
            full for k, full in options if word in (full.casefold(), _bare(k, full).casefold())
        ]
        return named[:1] or [label for key, label in options if word == key.casefold()]

    if len(labels := meant(answer)) > 1:
        return f"{answer!r} could mean {listing(labels)}. Answer with the whole label."
    if _YES_NO.fullmatch(answer.strip()) and len(options) == 2:
        return None  # Only the gate knows whether it takes these, and it asks again if not.
    if question.get("freeform") or not options or labels or all(map(meant, answer.split(","))):
        return None
    return f"{answer!r} is not an option. Answer with one of {listing(k for k, _ in options)}."


def answers(texts: Sequence[str], waiting: Sequence[Question]) -> dict[str, Any]:
    """Reads `--answer`. An answer is kept for good, so each is checked before any is given."""
    found = {}
    for text in texts:
        name = text.partition("=")[0].removesuffix(":")
        meant = [each for each in waiting if len(name) >= 4 and each.id.startswith(name)]
        if len(meant) == 1 and "=" in text:
            asked, answer = meant[0], pair("--answer", text)[1]
        elif not waiting:
            raise BadInput("This run has no unanswered question. Resume it without --answer.")
        elif len(waiting) == 1 and not re.match(rf"[0-9a-f]{{{_SHORT_ID},}}:?=", text):
            asked, answer = waiting[0], text
        else:
            ids = listing(each.id[:_SHORT_ID] for each in waiting)
            raise BadInput(f"Write --answer ID=TEXT, where ID is one of {ids}.")
        if asked.id in found:
            raise BadInput(f"Question {asked.id[:_SHORT_ID]} is answered twice. Give one answer.")
        if reason := objection(asked.question, answer):
            raise BadInput(reason)
        found[asked.id] = answer
    return found
