"""Human gates: a question whose options are the node's edges."""

import re
from itertools import count
from typing import Any

from ._edges import ACCELERATOR, plain_label
from ._outcome import Outcome, failed
from ._spec import Edge, Stage
from ._visit import Visit

_TRIES = 3
_YES_NO = {"y": 0, "yes": 0, "n": 1, "no": 1}


async def ask_person(visit: Visit) -> Outcome:
    stage, context = visit.stage, visit.context
    question = {
        "text": stage.label,
        "context": context.get(f"response.{context.get('last_stage')}") or "",
        "options": [{"key": _key(edge), "label": _label(edge)} for edge in _options(stage)],
        "freeform": _freeform(stage) is not None,
    }
    # A resumed run is given the recorded answers again, so it goes past those that failed it.
    rounds, gave_up = count(), list[str]()
    while True:
        outcome = await _ask(visit, question)
        if outcome.failed:
            await visit.ctx.once(f"gave up {next(rounds)}", gave_up.append)
        if gave_up or not outcome.failed:
            return outcome


async def _ask(visit: Visit, question: dict[str, Any]) -> Outcome:
    stage = visit.stage
    for _ in range(_TRIES):
        answer = await visit.ctx.ask(question)
        if answer is None or not (text := str(answer).strip()):
            return failed("Nobody answered it.")
        # The first option is usually the approval, which a slip of the hand must not give.
        problem, chosen = "is not one of the options", _chosen(stage, text)
        if edge := chosen[0] if chosen else _freeform(stage):
            outcome = _selected(chosen) if chosen else _said(edge, text)
            after = outcome.updates | {"outcome": "succeeded", "preferred_label": outcome.label}
            if edge.condition is None or edge.condition.holds(visit.context | after):
                return outcome
            problem = "cannot be chosen now"
        question = question | {"text": f"{text[:80]!r} {problem}. {stage.label}"}
    return failed(f"None of {_TRIES} answers was one of its options.")


def first_option(stage: Stage) -> Outcome:
    return _selected((_options(stage) or stage.edges)[:1])


def default_choice(stage: Stage) -> Outcome:
    edges = [edge for edge in stage.edges if edge.target == stage.default_choice]
    outcome = _selected(edges[:1]) if edges else Outcome()
    outcome.jump = stage.default_choice
    return outcome


def _options(stage: Stage) -> list[Edge]:
    freeform = _freeform(stage)
    return [edge for edge in stage.edges if edge is not freeform]


def _freeform(stage: Stage) -> Edge | None:
    marked = [edge for edge in stage.edges if edge.freeform]
    return next(iter(marked or (stage.edges if stage.question_type == "freeform" else ())), None)


def _label(edge: Edge) -> str:
    return edge.label.strip() or edge.target


def _key(edge: Edge) -> str:
    match = ACCELERATOR.match(_label(edge))
    return "".join(match.groups("")) if match else _label(edge)[0]


def _chosen(stage: Stage, text: str) -> list[Edge]:
    if edge := _matching(stage, text):
        return [edge]
    parts = text.split(",") if stage.question_type == "multi_select" else []
    found = [edge for part in parts if (edge := _matching(stage, part))]
    return found if len(found) == len(parts) else []


def _matching(stage: Stage, text: str) -> Edge | None:
    options, text = _options(stage), text.strip().lower()
    by_label = [e for e in options if text in (_label(e).lower(), plain_label(_label(e)))]
    by_key = [edge for edge in options if text == _key(edge).lower()]
    if stage.question_type in ("yes_no", "confirmation") and text in _YES_NO and not by_key:
        by_key = _yes_then_no(options)[_YES_NO[text] :][:1]
    found = by_label or by_key
    return found[0] if len({edge.target for edge in found}) == 1 else None


def _yes_then_no(options: list[Edge]) -> list[Edge]:
    """An option that says which it is, by its first word or its own key, is taken at its word."""
    place = {"yes": -1, "no": 1}

    def meaning(edge: Edge) -> str:
        word = re.split(r"\W", plain_label(_label(edge)))[0]
        key = _key(edge).lower() if ACCELERATOR.match(_label(edge)) else ""
        return word if word in place else {"y": "yes", "n": "no"}.get(key, "")

    ordered = sorted(options, key=lambda edge: place.get(meaning(edge), 0))
    return ordered[:1] + sorted(ordered[1:], key=lambda edge: meaning(edge) != "no")


def _said(edge: Edge, text: str) -> Outcome:
    updates = {"selected": "freeform", "label": text, "text": text}
    return Outcome(updates=_keys(updates), suggested=[edge.target])


def _selected(edges: list[Edge]) -> Outcome:
    keys, labels = ",".join(map(_key, edges)), ", ".join(map(_label, edges))
    updates = _keys({"selected": keys, "label": labels, "text": ""})
    return Outcome(updates=updates, label=_label(edges[0]), suggested=[edges[0].target])


def _keys(updates: dict[str, str]) -> dict[str, str]:
    return {f"human.gate.{key}": value for key, value in updates.items()}
