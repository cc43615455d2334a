"""JSON data back to values. It builds only what `Classes` lists, and imports nothing."""

from collections.abc import Mapping
from typing import Any

from .classes import STANDARD_ERRORS, Classes
from .parts import attributes, follow, refill
from .scalars import READERS


class Decoder:
    """It serves one record, whose parts it must be given in the order they were encoded."""

    def __init__(
        self,
        classes: Classes,
        arguments: Mapping[str, Any] | None = None,
        lent: Mapping[int, Any] | None = None,
    ) -> None:
        """`lent` has objects to use for some of those in the record, by their numbers."""
        self.classes = classes
        self.arguments = arguments or {}
        self.lent = lent or {}
        self._built: list[Any] = []
        self._changes: list[tuple[Any, Any]] = []

    def fields(self, pairs: list[Any]) -> dict[Any, Any]:
        return {self.value(key): self.value(value) for key, value in pairs}

    def changes(self, changes: list[Any]) -> None:
        """Reads changes in place. They wait for `apply`, since places are those before the call."""
        for place, content in changes:
            target = follow(self.arguments, place)
            self._changes.append((target, self._content(content)))

    def apply(self) -> None:
        for target, content in self._changes:
            refill(target, content)

    def value(self, data: Any) -> Any:
        if type(data) is list:
            return self._filled([], data)
        if type(data) is not dict:
            return data
        tag, inner = data.get("$"), data.get("v")
        match tag:
            case None | "dict":
                return self._filled({}, data)
            case "list":
                return self._filled([], data)
            case "set":
                return self._filled(set(), inner)
            case "object":
                return self._filled(object.__new__(self.classes.named(data["of"])), inner)
            case "tuple":
                return tuple(self._content(inner))
            case "frozenset":
                return frozenset(self._content(inner))
            case "row":
                return tuple.__new__(self.classes.named(data["of"]), self._content(inner))
            case "enum":
                return self.classes.named(data["of"])(self.value(inner))
            case "ref":
                return follow(self.arguments, data["v"])
            case "more":
                return follow(self.arguments, data["of"]) + inner
            case "again":
                return self._built[data["v"]]
            case "error":
                return self._error(data)
        return READERS[tag](inner)

    def _filled(self, empty: Any, data: Any) -> Any:
        made = self.lent.get(len(self._built), empty)
        self._built.append(made)  # First, as its content may lead back to it.
        refill(empty, self._content(data))
        return made

    def _content(self, data: Any) -> Any:
        if type(data) is list:
            return [self.value(each) for each in data]
        if "$" not in data:
            return {key: self.value(each) for key, each in data.items()}
        if data["$"] == "dict":
            old = follow(self.arguments, data["of"]) if "of" in data else {}
            return (old if isinstance(old, dict) else attributes(old)) | self.fields(data["v"])
        items: list[Any] = []
        for each in data["v"]:
            if type(each) is dict and each.get("$") == "slice":
                start, length = each["v"]
                items += follow(self.arguments, each["of"])[start : start + length]
            else:
                items.append(self.value(each))
        return items

    def _error(self, data: dict[str, Any]) -> Exception:
        name, base = data["of"], STANDARD_ERRORS.get(data["base"], Exception)
        known = self.classes.knows(name) and issubclass(self.classes.named(name), base)
        if "whole" in data and (name == data["base"] or known):
            arguments, details = Decoder(self.classes).value(data["whole"])
            if name == data["base"]:
                error = base(*arguments)
            else:
                error = base.__new__(self.classes.named(name))
                error.args = tuple(arguments)
            vars(error).update(details)
            return error
        shown = {"__str__": lambda _: data["v"], "__repr__": lambda _: data["repr"]}
        stand_in: Any = type(name, (self.classes.named(name) if known else base,), shown)
        made: Exception = base.__new__(stand_in)
        made.args = (data["v"],)
        return made
