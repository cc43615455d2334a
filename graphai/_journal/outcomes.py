"""The body of a call's record: its output or error, and what it changed in place."""

from collections.abc import Mapping
from typing import Any

from .classes import Classes
from .decoder import Decoder
from .encoder import Encoder


def of_output(
    classes: Classes, node: str, before: Mapping[str, Any], output: Any
) -> dict[str, Any]:
    """`before` holds a shadow of each value that the call took."""
    encoder, who = Encoder(classes, before), f"Node {node!r}"
    body: dict[str, Any] = {}
    if before:
        body["took"] = list(before)
    if changes := encoder.changes(who):
        body["changed"] = changes
    if isinstance(output, dict | Mapping):
        body["output"] = encoder.fields(who, output)
    elif output is not None:
        body["value"] = encoder.field(who, "choice", output)
    return body


def output_of(classes: Classes, body: Mapping[str, Any], arguments: Mapping[str, Any]) -> Any:
    """Changes `arguments` as the call did, and gives its output."""
    decoder = Decoder(classes, arguments)
    decoder.changes(body.get("changed", []))
    output = (
        decoder.fields(body["output"]) if "output" in body else decoder.value(body.get("value"))
    )
    decoder.apply()
    return output
