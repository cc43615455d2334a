"""The body of a call's record: its output or error, and what it changed in place."""

from collections.abc import Mapping
from typing import Any

from .decoder import Decoder
from .encoder import Encoder
from .shadows import Changes


def of_output(encoder: Encoder, node: str, changed: Changes, output: Any) -> dict[str, Any]:
    who = f"Node {node!r}"
    body: dict[str, Any] = {}
    if changed:
        body["changed"] = encoder.changes(who, changed)
    if isinstance(output, (dict, Mapping)):
        body["output"] = encoder.fields(who, output)
    elif output is not None:
        body["value"] = encoder.field(who, "choice", output)
    return body


def output_of(decoder: Decoder, body: Mapping[str, Any]) -> Any:
    """The call's output. Its changes in place wait for `decoder.apply`."""
    decoder.changes(body.get("changed", []))
    return decoder.fields(body["output"]) if "output" in body else decoder.value(body.get("value"))
