"""How many arms a fork has and what they are called, which no record or event says outright."""

from collections.abc import Iterable, Mapping
from typing import Any

from .._records import Send
from .links import Links
from .places import Turns
from .values import Elided

_LONGEST = 80


class Arms:
    """Follows a run's outputs in order, as objects or in their readable form."""

    def __init__(self, links: Links, input: Mapping[str, Any]) -> None:
        self._links = links
        self._lists: dict[str, tuple[Turns, list[Any]]] = {}  # The last write, and where it was.
        self._note((), input)

    def forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._lists.pop(key, None)

    def after(self, turns: Turns, node: str, output: Mapping[str, Any]) -> list[str] | None:
        """A label, perhaps empty, for each arm that a call opens. None if there is no telling."""
        self._note(turns, output)
        ways = self._links.ways(node)
        if isinstance(choices := output.get("choices"), list | tuple):
            items = self._whole(turns, choices)
            return items and [_send_label(each) for each in items]
        if len(ways) == 1 and ways[0].kind == "map":
            items = self._seen(turns, ways[0].over)
            return items and [
                "" if type(each) is int and each == index else _label(each)
                for index, each in enumerate(items)
            ]
        if len(ways) > 1 and all(way.kind == "edge" for way in ways):
            return [""] * len(ways)
        return None

    def _note(self, turns: Turns, output: Mapping[str, Any]) -> None:
        for key, value in output.items():
            items = None if key in self._links.reduced else self._whole(turns, value)
            if items is None:
                self._lists.pop(key, None)
            else:
                self._lists[key] = turns, items

    def _seen(self, turns: Turns, key: str) -> list[Any] | None:
        """The list under `key`, unless it was last written on another path."""
        where, items = self._lists.get(key, ((), None))
        return items if turns[: len(where)] == where else None

    def _whole(self, turns: Turns, value: Any) -> list[Any] | None:
        """`value` as a list, with what it takes from earlier lists filled in."""
        if isinstance(value, Elided) and len(value.place) == 1:
            return self._seen(turns, value.place[0])
        if not isinstance(value, list | tuple):
            return None
        items: list[Any] = []
        for each in value:
            if not isinstance(each, Elided) or not each.place:
                items.append(each)
                continue
            key, *steps = each.place
            earlier = self._seen(turns, key) or []
            if each.span is None:
                direct = len(steps) == 1 and steps[0] in range(len(earlier))
                items.append(earlier[steps[0]] if direct else each)
            elif steps or len(earlier) < each.span.stop:
                items += [None] * (each.span.stop - each.span.start)
            else:
                items += earlier[each.span]
        return items


def _label(item: Any) -> str:
    if isinstance(item, str | int):
        return "" if isinstance(item, Elided) else str(item)[:_LONGEST]
    for key in ("name", "label"):
        label = item.get(key) if isinstance(item, Mapping) else getattr(item, key, None)
        if isinstance(label, str | int):
            return _label(label)
    return ""


def _send_label(choice: Any) -> str:
    if isinstance(choice, Send):
        return _label(choice.label or choice.payload)
    if isinstance(choice, Mapping):
        return _label(choice.get("label") or choice.get("payload"))
    return ""
