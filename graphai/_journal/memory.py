"""A conversation's memory: the final values of its last turn, each turn storing what was new."""

import json
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from typing import Any

from .._values.writes import Rules, Write, fold
from .classes import Classes
from .decoder import Decoder
from .encoder import Encoder, dumps


def recall(classes: Classes, bodies: Iterable[str]) -> dict[str, Any]:
    pieces: dict[str, list[Any]] = {}
    for body in map(json.loads, bodies):
        decoder = Decoder(classes)
        kept = {key: pieces[key] for key in body["kept"]}
        for key, more in decoder.fields(body["added"]).items():
            kept[key] = pieces[key]
            kept[key].append(more)
        pieces = kept | {key: [value] for key, value in decoder.fields(body["set"]).items()}
    return {key: _joined(each) for key, each in pieces.items()}


def _joined(pieces: list[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    return "".join(pieces) if type(pieces[0]) is str else list(chain.from_iterable(pieces))


def remember(classes: Classes, before: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    def same(key: str, old: Any, new: Any) -> bool:
        # As stored, since `==` cannot tell 1 from True, nor one order of keys from another.
        texts = {dumps(Encoder(classes).field("The result", key, each)) for each in (old, new)}
        return len(texts) == 1

    kept, added, replaced = [], {}, {}
    for key, value in now.items():
        old: Any = before.get(key)
        grew = type(old) in (list, str) and type(value) is type(old) and 0 < len(old) < len(value)
        if key in before and not grew and same(key, old, value):
            kept.append(key)
        elif grew and same(key, old, value[: len(old)]):
            added[key] = value[len(old) :]
        else:
            replaced[key] = value
    encoder = Encoder(classes)
    fields = encoder.fields("The result", added), encoder.fields("The result", replaced)
    return dumps({"kept": kept, "added": fields[0], "set": fields[1]})


def carried(
    rules: Rules,
    memory: Mapping[str, Any],
    carry: Collection[str],
    input: Mapping[str, Any],
    defaulted: Collection[str],
) -> dict[str, Any]:
    """A turn's first values. The keys in `defaulted` have only their schema's default."""
    values = dict(input)
    for key, old in memory.items():
        if key in rules.reducers or key in carry:
            if key not in input or key in defaulted:
                values[key] = old
            elif key in rules.reducers:
                values[key] = fold(rules.reducers[key], old, [Write(key, input[key], "the input")])
    return values
