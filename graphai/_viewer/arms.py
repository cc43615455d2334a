"""The arms that a call opens, which no record or event lists. What is in doubt is left out."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .._records import Send
from .links import Link, Links
from .places import Turns
from .values import Elided

_LONGEST = 80


class Arm(NamedTuple):
    node: str  # Its first. Either may be empty.
    label: str = ""


class Arms:
    """Follows a run's outputs in order, as objects or in their readable form."""

    def __init__(
        self, links: Links, input: Mapping[str, Any], replaced: Iterable[str] = ()
    ) -> None:
        """A resume gave new values to the keys in `replaced`."""
        self._links = links
        self._unknown = {*links.reduced, *replaced}
        self.deciding = {"choices", *(link.over for link in links.of_kind("map"))}
        self._lists: dict[str, tuple[Turns, list[Any]]] = {}  # The last write, and where it was.
        self._note((), input)

    def forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._lists.pop(key, None)

    def after(self, turns: Turns, node: str, output: Mapping[str, Any]) -> dict[int, Arm]:
        """By index. It is empty if the call opens none, or there is no telling."""
        links, ways = self._links, self._links.ways(node)
        choices = self._whole(turns, output.get("choices")) or []
        self._note(turns, output)
        if node in links.routers and "choices" in output:
            return {
                index: _chosen(choice)
                for index, choice in enumerate(choices)
                if not (isinstance(choice, str) and links.joins(node, choice))
            }
        if node in links.routers:
            ways = links.ways_to(node, output.get("choice"))
        if len(ways) == 1 and ways[0].kind == "map":
            return self._items(turns, ways[0])
        if node in links.routers or node in links.inner:
            return {}
        if node in links.selects:
            chosen = set(map(_text, choices))
            ways = [way for way in ways if way.to in chosen]
        elif len(ways) < 2:
            return {}
        # A node's own place in a join has an index, but is no arm.
        return {index: Arm(way.to) for index, way in enumerate(ways) if way.kind != "join"}

    def _items(self, turns: Turns, way: Link) -> dict[int, Arm]:
        return {
            index: Arm(way.to, "" if type(item) is int and item == index else _label(item))
            for index, item in enumerate(self._seen(turns, way.over) or ())
        }

    def _note(self, turns: Turns, output: Mapping[str, Any]) -> None:
        # All are read before any is written, since an output points into the call's arguments.
        lists = {key: self._whole(turns, value) for key, value in output.items()}
        for key, items in lists.items():
            if items is None or key in self._unknown:
                self._lists.pop(key, None)
            else:
                self._lists[key] = turns, items

    def _seen(self, turns: Turns, key: str) -> list[Any] | None:
        """The list under `key`, if it was last written on this path.

        An outer path's will not do. An arm's item or payload may have the same key, and a branch
        has the values as they were when it began.
        """
        where, items = self._lists.get(key, ((), None))
        since = turns[len(where) :]
        own = turns[: len(where)] == where and all(turn.kind == "subgraph" for turn in since)
        return items if own else None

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


def _text(value: Any) -> str:
    return str(value) if isinstance(value, str | int) and not isinstance(value, Elided) else ""


def _label(item: Any) -> str:
    if isinstance(item, str | int):
        return _text(item)[:_LONGEST]
    for key in ("name", "label"):
        label = item.get(key) if isinstance(item, Mapping) else getattr(item, key, None)
        if isinstance(label, str | int):
            return _label(label)
    return ""


def _chosen(choice: Any) -> Arm:
    if isinstance(choice, Send):
        return Arm(_text(choice.node), _label(choice.label or choice.payload))
    if isinstance(choice, Mapping):
        return Arm(_text(choice.get("node")), _label(choice.get("label") or choice.get("payload")))
    return Arm(_text(choice))
