"""How a node's work ended, and how a reply says so."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from json import JSONDecodeError
from typing import Any

from ..errors import listing
from ._schemas import Invalid, scan
from ._scope import public

OUTCOMES = ("succeeded", "partially_succeeded", "failed", "skipped")
ROUTING = ("outcome", "failure_reason", "preferred_next_label", "suggested_next_ids")
TRANSIENT = "transient_infra"

_SPELLINGS = {each: each for each in OUTCOMES}
_SPELLINGS |= {"success": "succeeded", "partial_success": "partially_succeeded"}
_SPELLINGS |= {"fail": "failed", "failure": "failed", "retry": "failed"}
_TYPES = {
    "outcome": (str, "a string"),
    "failure_reason": (str, "a string"),
    "preferred_next_label": (str, "a string"),
    "suggested_next_ids": (list, "an array"),
    "context_updates": (dict, "an object"),
}
_GAPS = ("...", "…", "<", "|")
# Not `{"outcome": result}`, which is ordinary code that a reply may quote.
_BEGINNING = re.compile(
    rf'\{{\s*(?!"outcome"\s*:\s*(?!(?i:{"|".join(_SPELLINGS)}|null|none)\b)[A-Za-z_])'
    rf'"(?:{"|".join(_TYPES)})"\s*:'
)


@dataclass
class Outcome:
    status: str = "succeeded"
    updates: dict[str, Any] = field(default_factory=dict)
    label: str = ""
    suggested: list[str] = field(default_factory=list)
    jump: str = ""
    """The node to go to, whatever the edges say."""
    reason: str = ""
    failure_class: str = ""
    retryable: bool = False
    timed_out: bool = False
    no_server: bool = False
    """Whether the model server is out of reach or refuses us, as it would the next node."""
    cause: Exception | None = None

    @property
    def failed(self) -> bool:
        return self.status == "failed"


def failed(reason: str, failure_class: str = "deterministic", **more: Any) -> Outcome:
    return Outcome("failed", reason=reason, failure_class=failure_class, **more)


def declared(fields: Mapping[str, Any]) -> Outcome:
    """The outcome that a routing object declares."""
    for key, (kind, words) in _TYPES.items():
        if not isinstance(fields.get(key), kind | None):
            raise Invalid(f"{key} must be {words}")
    word = (fields.get("outcome") or "succeeded").strip().lower()
    if word not in _SPELLINGS:
        raise Invalid(f"outcome must be one of {listing(OUTCOMES)}, not {word[:40]!r}")
    outcome = Outcome(_SPELLINGS[word])
    if outcome.failed:
        reason = fields.get("failure_reason") or "It declared a failure, and gave no reason."
        outcome = failed(reason, retryable=word == "retry")
    outcome.label = fields.get("preferred_next_label") or ""
    outcome.suggested = [str(each) for each in fields.get("suggested_next_ids") or ()]
    # Text from outside must not reach the run's own bookkeeping.
    outcome.updates = public(fields.get("context_updates") or {})
    return outcome


def routing_in(text: str) -> Outcome | None:
    """What the last JSON object in `text` with a routing field declares."""
    last: dict[str, Any] | JSONDecodeError | None = None
    for start, found in scan(text):
        if isinstance(found, dict):
            last = last if found.keys().isdisjoint(_TYPES) else found
        # To skip a broken one could turn a failure into a success. Prose about one has gaps.
        elif _BEGINNING.match(found.doc, start) and not found.doc.startswith(_GAPS, found.pos):
            last = found
    if isinstance(last, JSONDecodeError):
        raise Invalid(f"its routing object is broken JSON ({last.msg})")
    return declared(last) if last else None


def required_routing(text: str) -> Outcome:
    if (outcome := routing_in(text)) is None:
        raise Invalid(f"it holds no JSON object with any of {listing(_TYPES)}")
    return outcome


def routing_schema(arrays: list[str]) -> dict[str, Any]:
    """The JSON Schema of a routing object that writes each key in `arrays`."""
    updates = {
        "type": "object",
        "properties": {key: {"type": "array", "items": {}} for key in arrays},
        "required": arrays,
        "additionalProperties": True,
    }
    properties = {
        "outcome": {"enum": list(OUTCOMES)},
        "failure_reason": {"type": "string"},
        "preferred_next_label": {"type": "string"},
        "suggested_next_ids": {"type": "array", "items": {"type": "string"}},
        "context_updates": updates,
    }
    required = ["context_updates" if arrays else "outcome"]
    return {"type": "object", "properties": properties, "required": required}
