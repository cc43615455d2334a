"""A journal's values as plain data for people to read. No class is looked up or built."""

import json
from base64 import b64decode
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Self


class Elided(str):
    """Stands for something that a record points to and does not hold."""

    place: Sequence[Any] = ()  # In the call's arguments.
    span: slice | None = None  # The items that it is of the list there.

    def at(self, place: Sequence[Any], span: slice | None = None) -> Self:
        self.place, self.span = place, span
        return self


def readable(data: Any) -> Any:
    if type(data) is list:
        return [readable(each) for each in data]
    if type(data) is not dict:
        return data
    if "$" not in data:
        return {key: readable(each) for key, each in data.items()}
    inner: Any = data.get("v")
    match data["$"]:
        case "dict":
            rest = {"…": Elided(f"the rest of {spelled(data['of'])}")} if "of" in data else {}
            return rest | fields(inner)
        case "object" if data["of"].rpartition(".")[2] == "ArmOnly":
            return readable(inner["value"])
        case "list" | "set" | "tuple" | "frozenset" | "row" | "enum" | "object":
            return readable(inner)
        case "ref":
            return Elided(f"… unchanged from {spelled(inner)}").at(inner)
        case "slice":
            words = f"… {inner[1]} earlier items of {spelled(data['of'])}"
            return Elided(words).at(data["of"], slice(inner[0], inner[0] + inner[1]))
        case "more":
            return Elided(f"… the text of {spelled(data['of'])}, then:\n{inner}")
        case "again":
            return Elided("… the same object as above")
        case "error":
            return f"{data['of']}: {inner}" if inner else data["of"]
        case "int":
            return int(inner, 16) if len(inner) < 1000 else inner
        case "bytes":
            return repr(b64decode(inner))
        case "datetime" | "time":
            return inner[0]
        case "timedelta":
            return str(timedelta(*inner))
    return readable(inner)


def fields(pairs: list[Any]) -> dict[str, Any]:
    return {as_text(readable(key), indent=None): readable(value) for key, value in pairs}


def spelled(place: list[Any]) -> str:
    """A place in a call's arguments, such as `messages[3]`."""
    return str(place[0]) + "".join(f"[{step!r}]" for step in place[1:])


def as_text(value: Any, indent: int | None = 2) -> str:
    """Text as it is, and anything else as JSON, on one line if it is short."""
    if isinstance(value, str):
        return value
    line = json.dumps(value, ensure_ascii=False)
    if indent is None or len(line) <= 60:
        return line
    return json.dumps(value, ensure_ascii=False, indent=indent)
