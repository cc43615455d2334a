"""What happened in a stored run, from its records alone."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .._records import Question
from ..store import Record, RunInfo
from .arms import Arm, Arms
from .links import Links
from .places import Place, Position, Turns, place_of
from .values import fields, readable, spelled

ForkKey = tuple[Turns, int]
"""What a fork is inside, and the step that it opened at."""

_BOOKKEEPING = {
    "current_node", "failure_class", "failure_reason", "last_response", "last_stage",
    "parallel.branch_count", "preferred_label",
}  # fmt: skip


@dataclass(eq=False)
class Call:
    id: str
    node: str
    place: Place
    started: float
    ended: float
    raised: bool = False  # A workflow's node may fail without that, and its path go on.
    error: str | None = None
    output: dict[str, Any] = field(default_factory=dict)
    changed: dict[str, Any] = field(default_factory=dict)
    attempts: list[tuple[float, str]] = field(default_factory=list)  # Those that failed earlier.
    superseded: bool = False  # Whether a resume went over this part of the run again.

    @property
    def failed(self) -> bool:
        return self.error is not None

    @property
    def opens(self) -> ForkKey:
        """The fork that would follow it."""
        return self.place.turns, self.place.step + (not self.place.selects)


@dataclass
class Asked:
    id: str
    node: str
    question: Any
    answered: bool = False
    answer: Any = None


def is_helper(node: str) -> bool:
    """Whether a node of a workflow's graph is one that the file does not name."""
    return node.endswith((".join", ".enter", ".leave"))


def is_internal(key: object) -> bool:
    return isinstance(key, str) and key.startswith("internal.")


def is_bookkeeping(key: str) -> bool:
    """Whether a workflow's value only serves its edges, or repeats another."""
    return key in _BOOKKEEPING or key.startswith(("internal.", "graph."))


def reported_failure(node: str, output: Any) -> str | None:
    """The reason, if a workflow's node failed. It says so in its output, and raises nothing."""
    if is_helper(node) or output.get("outcome") != "failed":
        return None
    return str(output.get("failure_reason") or "Its outcome is failed.")


class History:
    def __init__(
        self, info: RunInfo, records: list[Record], waiting: Sequence[Question] = ()
    ) -> None:
        """`waiting` are the questions that the run needs answered."""
        start = json.loads(records[0].body)
        self.info, self.waiting = info, waiting
        self.is_workflow = info.labels.get("graphai.kind") == "workflow"
        self.started, self.ended = records[0].started, records[-1].ended
        self.input = fields(start["input"])
        self._wiring = start["wiring"]
        self.rewired = False
        self.calls: list[Call] = []
        self.questions: dict[str, Asked] = {}
        self.error: str | None = None
        self.failed_at = ""
        self._replaced: set[str] = set()
        for record in records[1:]:
            self._read(record)
        if info.status != "failed":
            self.error, self.failed_at = None, ""
        open_ids = {each.id for each in waiting}
        self.questions = {k: q for k, q in self.questions.items() if q.answered or k in open_ids}
        self.links = Links(self._wiring)
        for call in self.calls:
            if call.node in self.links.selects:
                call.place = call.place._replace(selects=True)
        _mark_superseded(self.calls)

    def _read(self, record: Record) -> None:
        body = json.loads(record.body)
        match record.kind:
            case "call" | "failure":
                self.calls.append(self._call(record, body))
            case "question":
                self.questions[record.call_id] = Asked(record.call_id, record.node, readable(body))
            case "answer" if asked := self.questions.get(record.call_id):
                asked.answered, asked.answer = True, readable(body)
            case "wiring":
                # The graph's own facts, such as the journal's format, are not drawn.
                self.rewired |= body | {"": []} != self._wiring | {"": []}
                self._wiring = body
            case "values":
                self._replaced.update(fields(body))
            case "failed":
                self.error, self.failed_at = readable(body["error"]), record.node

    def _call(self, record: Record, body: dict[str, Any]) -> Call:
        place = place_of(record.call_id, record.node)
        call = Call(record.call_id, record.node, place, record.started, record.ended)
        call.attempts = [(time, error) for time, error in body.get("attempts", ())]
        call.changed = {spelled(at): readable(new) for at, new in body.get("changed", ())}
        call.output = fields(body.get("output", []))
        if "value" in body:
            value = readable(body["value"])
            key = "wanted" if place.step < 0 else "choices" if type(value) is list else "choice"
            call.output = {key: value}
        if record.kind == "failure":
            call.raised, call.error = True, readable(body["error"])
        elif self.is_workflow:
            call.error = reported_failure(call.node, call.output)
        return call

    @property
    def given(self) -> dict[str, Any]:
        """The input. That of a workflow goes into its templates, and is kept in a label."""
        return {**self.input, **json.loads(self.info.labels.get("graphai.inputs", "{}"))}

    def hides(self, node: str) -> bool:
        """Whether the graph's author did not write `node` as one."""
        return node in self.links.selects or (self.is_workflow and is_helper(node))

    @cached_property
    def shown(self) -> list[Call]:
        return [call for call in self.calls if call.failed or not self.hides(call.node)]

    @cached_property
    def current(self) -> list[Call]:
        return [call for call in self.calls if not call.superseded]

    def visible(self, values: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in values.items() if not (self.is_workflow and is_internal(k))}

    def notable(self, values: dict[str, Any]) -> dict[str, Any]:
        """What is worth a person's time."""
        if not self.is_workflow:
            return values
        return {k: v for k, v in values.items() if v != "" and not is_bookkeeping(k)}

    @cached_property
    def forks(self) -> dict[ForkKey, dict[int, Arm]]:
        """Each fork whose arms the records spell out."""
        found, arms = {}, Arms(self.links, self.input, self._replaced)
        for call in self.current:
            arms.forget(key.partition("[")[0] for key in call.changed)
            if call.raised or call.place.step < 0:
                continue
            if opened := arms.after(call.place.turns, call.node, call.output):
                found[call.opens] = opened
        return found


def _mark_superseded(calls: list[Call]) -> None:
    """A record counts no longer once a newer one is at its place, or before that on its path."""
    earliest: dict[Turns, Position] = {}
    for call in reversed(calls):
        place = call.place
        call.superseded = earliest.get(place.turns) == place.position or any(
            earliest.get(turns, position) < position
            for turns, position in place.outward(past_branches=True)
        )
        for turns, position in place.outward(past_branches=False):
            earliest[turns] = min(position, earliest.get(turns, position))
