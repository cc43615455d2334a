"""What a client, a workflow and a worker must agree on: the graph, and how values travel."""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from .._journal import wiring
from .._journal.classes import Classes, hints_of
from .._journal.decoder import Decoder
from .._journal.encoder import Encoder, dumps
from .._plan.plan import Plan
from .._values.writes import Write
from ..errors import GraphCompileError, GraphError
from ..graph import Graph

PAYLOAD = 1_900_000
"""Temporal takes 2 MiB a payload. The rest is room for what is wrapped around the values."""


class Program:
    def __init__(self, graph: Graph, name: str) -> None:
        self.graph = graph
        self.plan = graph._planned()
        self.plans = list(self.plan.everything())
        if faults := list(dict.fromkeys(f for plan in self.plans for f in _local_only(plan))):
            raise GraphCompileError("\n".join(faults))
        self.classes = Classes(hints_of(self.plan))
        # A run replays only on the wiring that it began with, so each wiring has its own queue.
        shape = wiring.describe(self.plan), [_limits(plan) for plan in self.plans]
        self.queue = f"{name}-{sha256(dumps(shape).encode()).hexdigest()[:12]}"

    def encode(self, who: str, values: Mapping[str, Any]) -> list[Any]:
        return Encoder(self.classes).fields(who, values)

    def decode(self, fields: list[Any]) -> dict[str, Any]:
        return Decoder(self.classes).fields(fields)

    def encode_error(self, error: Exception) -> Any:
        return [Encoder(self.classes).error(error), getattr(error, "__notes__", [])]

    def decode_error(self, data: Any) -> Exception:
        error: Exception = Decoder(self.classes).value(data[0])
        error.__notes__ = list(data[1])
        return error


def _local_only(plan: Plan) -> list[str]:
    faults = []
    for step in plan.steps:
        if "state" in step.node.signature.injected and plan.schema is None:
            faults.append(
                f"Node {step.name!r} takes the scratch `state`, which machines cannot share. "
                "Return it as values, or give the graph a schema."
            )
        if step.node.limit is not None:
            faults.append(
                f"Node {step.name!r} has a `limit`, which would hold in one process only. Use "
                "max_parallel, or the worker's max_concurrent_activities."
            )
    return faults


def _limits(plan: Plan) -> list[Any]:
    return [plan.max_steps, *([v.name, repr(v.options.max_parallel)] for v in plan.vertices)]


def pack(who: str, message: Mapping[str, Any]) -> bytes:
    """`message` as a payload. Its lists of fields are searched for the culprit if it is too big."""
    payload = dumps(message).encode()
    if len(payload) > PAYLOAD:
        fields = [pair for key in ("values", "output") for pair in message.get(key, ())]
        largest = max(fields, key=lambda pair: len(dumps(pair)), default=None)
        raise GraphError(
            f"{who} comes to {len(payload):,} bytes, and Temporal takes {PAYLOAD:,}."
            f"{f' The largest value is under {largest[0]!r}.' if largest else ''} Keep large "
            "values in a store that the workers share, and pass a reference."
        )
    return payload


unpack = json.loads


def conflicts_out(conflicts: Mapping[str, list[Write]]) -> dict[str, Any]:
    return {key: [[w.value, w.node] for w in writes] for key, writes in conflicts.items()}


def conflicts_in(conflicts: Mapping[str, Any]) -> dict[str, list[Write]]:
    return {key: [Write(key, *pair) for pair in pairs] for key, pairs in conflicts.items()}
