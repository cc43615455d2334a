"""Which edge a node's outcome selects."""

import random
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ._outcome import Outcome
from ._spec import Edge, Stage

ACCELERATOR = re.compile(r"\[(\w)\]\s*|(\w)\)\s+|(\w) - ")


def plain_label(label: str) -> str:
    label = label.strip().lower()
    return label[match.end() :].strip() if (match := ACCELERATOR.match(label)) else label


def select(stage: Stage, outcome: Outcome, context: Mapping[str, Any]) -> Edge | None:
    holding = [edge for edge in stage.edges if edge.condition and edge.condition.holds(context)]
    if holding:
        return _heaviest(holding)
    if stage.join:  # A fork's other edges are its arms.
        return None
    free = [edge for edge in stage.edges if not edge.condition]
    label = plain_label(outcome.label)
    named = [edge for edge in free if label and plain_label(edge.label) == label]
    # A gate names both, and two of its options may differ only in their keys.
    named.sort(key=lambda edge: stage.kind == "human" and edge.target not in outcome.suggested)
    named += [edge for name in outcome.suggested for edge in free if edge.target == name]
    if named:
        return named[0]
    if not free or (outcome.failed and (stage.on_failure == "exit" or stage.kind == "human")):
        return None
    if stage.random:
        return random.choices(free, [max(edge.weight, 1) for edge in free])[0]
    return _heaviest(free)


def _heaviest(edges: Sequence[Edge]) -> Edge:
    return min(edges, key=lambda edge: (-edge.weight, edge.target))
