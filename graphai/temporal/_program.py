"""What a client, a workflow and a worker must agree on: the graph, and how values travel."""

import json
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any

from .._journal import outcomes
from .._journal.decoder import Decoder
from .._journal.encoder import Encoder, dumps
from .._journal.known import known_of
from .._plan.plan import Plan
from .._plan.vertices import Step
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
        known = known_of(self.plan)
        self.classes = known.classes
        # A run replays only on the wiring that it began with, so each wiring has its own queue.
        shape = known.wiring, [_pacing(plan) for plan in self.plans]
        self.queue = f"{name}-{sha256(dumps(shape).encode()).hexdigest()[:12]}"

    def encode(self, who: str, values: Mapping[str, Any]) -> list[Any]:
        return Encoder(self.classes).fields(who, values)

    def decode(self, fields: list[Any]) -> dict[str, Any]:
        return Decoder(self.classes).fields(fields)

    def output(self, reply: Mapping[str, Any], arguments: Mapping[str, Any]) -> Any:
        """Changes `arguments` as a call did on its worker, and gives its output."""
        decoder = Decoder(self.classes, arguments)
        output = outcomes.output_of(decoder, reply)
        decoder.apply()
        return output

    def encode_apart(self, who: str, values: Mapping[str, Any]) -> Iterator[list[Any]]:
        """Each key, with fields that hold only its value and so can be decoded on their own."""
        return ([key, self.encode(who, {key: value})] for key, value in values.items())

    def pack_error(self, error: Exception) -> bytes:
        """Any error fits: if not whole, then as its name and the start of its text."""
        notes = [str(note) for note in getattr(error, "__notes__", [])]
        try:
            return pack("The error", {"error": [Encoder(self.classes).error(error), notes]})
        except GraphError:
            short = GraphError(
                f"{type(error).__name__}, too large for Temporal to carry: {str(error)[:1000]}"
            )
            short.__notes__ = [note[:1000] for note in notes[:20]]
            return self.pack_error(short)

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


def _pacing(plan: Plan) -> list[Any]:
    """What the order of a workflow's commands depends on, besides the wiring."""
    limits = [[vertex.name, repr(vertex.options.max_parallel)] for vertex in plan.vertices]
    return [plan.max_steps, limits, [_hosted(step) for step in plan.steps]]


def _hosted(step: Step) -> list[Any]:
    node = step.node
    facts: list[Any] = [[spec.wait, spec.condition is None] for spec, _ in step.branches]
    if node.subgraph is not None:  # Any other node's attempts are a worker's affair.
        facts += [repr(node.timeout), node.retry and node.retry.attempts, node.fallback is None]
    return facts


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
