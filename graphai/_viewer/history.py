"""What happened in a stored run, from its records alone."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..store import Record, RunInfo
from .arms import Arms
from .links import Links
from .places import Place, Turns, place_of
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
    failed: bool = False
    error: str | None = None
    output: dict[str, Any] = field(default_factory=dict)
    changed: dict[str, Any] = field(default_factory=dict)
    attempts: list[tuple[float, str]] = field(default_factory=list)  # Those that failed earlier.
    superseded: bool = False  # Whether it ran again after a resume.


@dataclass
class Asked:
    id: str
    node: str
    question: Any
    answered: bool = False
    answer: Any = None


def is_helper(node: str) -> bool:
    """Whether a node of a workflow's graph is one that the file does not name."""
    return "." in node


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
    def __init__(self, info: RunInfo, records: list[Record]) -> None:
        start = json.loads(records[0].body)
        self.info = info
        self.is_workflow = info.labels.get("graphai.kind") == "workflow"
        self.started, self.ended = records[0].started, records[-1].ended
        self.input = fields(start["input"])
        self.wiring = start["wiring"]
        self.rewired = False
        self.calls: list[Call] = []
        self.latest: dict[str, Call] = {}
        self.questions: dict[str, Asked] = {}
        self.error: str | None = None
        self.failed_at = ""
        self._overridden: set[str] = set()
        for record in records[1:]:
            self._read(record)
        if info.status != "failed":
            self.error, self.failed_at = None, ""

    def _read(self, record: Record) -> None:
        body = json.loads(record.body)
        match record.kind:
            case "call" | "failure":
                self._add(self._call(record, body))
            case "question":
                self.questions[record.call_id] = Asked(record.call_id, record.node, readable(body))
            case "answer" if asked := self.questions.get(record.call_id):
                asked.answered, asked.answer = True, readable(body)
            case "wiring":
                self.wiring, self.rewired = body, True
            case "values":
                self._overridden.update(fields(body))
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
            call.error = readable(body["error"])
        elif self.is_workflow:
            call.error = reported_failure(call.node, call.output)
        call.failed = call.error is not None
        return call

    def _add(self, call: Call) -> None:
        if earlier := self.latest.get(call.id):
            earlier.superseded = True
        self.latest[call.id] = call
        self.calls.append(call)

    @property
    def given(self) -> dict[str, Any]:
        """The input. That of a workflow goes into its templates, and is kept in a label."""
        return {**self.input, **json.loads(self.info.labels.get("graphai.inputs", "{}"))}

    @property
    def waiting(self) -> list[Asked]:
        """The questions that the run needs answered."""
        if self.info.status in ("finished", "abandoned"):
            return []
        return [each for each in self.questions.values() if not each.answered]

    @cached_property
    def links(self) -> Links:
        return Links(self.wiring)

    @cached_property
    def shown(self) -> list[Call]:
        """The calls, less a workflow's helpers unless they failed."""
        hides = self.is_workflow
        return [call for call in self.calls if call.failed or not (hides and is_helper(call.node))]

    def visible(self, values: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in values.items() if not (self.is_workflow and is_internal(k))}

    def notable(self, values: dict[str, Any]) -> dict[str, Any]:
        """What is worth a person's time."""
        if not self.is_workflow:
            return values
        return {k: v for k, v in values.items() if v != "" and not is_bookkeeping(k)}

    @cached_property
    def arm_labels(self) -> dict[ForkKey, list[str]]:
        """For each fork whose arms the records spell out, their labels."""
        return self.follow(Arms(self.links, self.input))

    def follow(self, arms: Arms) -> dict[ForkKey, list[str]]:
        found = {}
        for call in self.calls:
            arms.forget([*self._overridden, *(key.partition("[")[0] for key in call.changed)])
            if labels := arms.after(call.place.turns, call.node, call.output):
                found[call.place.turns, call.place.step + 1] = labels
        return found
