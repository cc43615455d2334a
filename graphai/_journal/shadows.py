"""Shadows: what a value held before a call, to tell afterwards what the call changed in place.

Python does not report such a change, so finding one takes a look at every part. Parts are compared
by identity, since `==` misses a 1 that became True, a key that moved and an item swapped for its
copy. To do that at the speed of C, containers are checked in blocks, against flat lists of what
they held. A shadow never changes once made, and the next one shares the blocks that still fit.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from gc import get_referents
from itertools import chain, compress, count, islice, repeat
from operator import is_, is_not, not_
from typing import Any

from .._values.isolation import SCALARS, equal
from .parts import (
    Place,
    Step,
    attributes,
    contents,
    holds_others,
    leads,
    refill,
    step_to,
    values_of,
)

Changes = list[tuple[Place, Any, Any]]
"""Each container that no longer holds the same parts: a place of it, itself, and what it held."""

Recorded = Callable[[int], Any]
"""Gives by id the parts that a container must be shown with, whatever it holds now, or None."""

_Cell = tuple[Any, Any, int, Step]
"""A container, a shallow copy, the id of one that it is in (0 for the top), and its step there."""

_BLOCK = 64
_GROUPS: dict[type, type] = {list: list, set: list, dict: dict}  # Any other is an `object`.
_flat = chain.from_iterable


class Shadow:
    """`parts` is a shallow copy of `source`, and `inside` has the containers below it, by id."""

    def __init__(self, source: Any, parts: Any) -> None:
        self.source = source
        self.parts = parts
        self.inside: dict[int, _Cell] = {}
        self.added: list[int] = []  # Those that it did not get from an earlier shadow.
        self.looped = False  # Whether `source` is inside itself.
        self.has_text = False  # Whether a part may be a string.
        self._links: dict[tuple[int, Step], int] = {}  # Each further step that leads to one.
        self._blocks: list[_Block] = []
        self._steps: dict[int, dict[int, Step]] = {}

    def parts_of(self, number: int) -> Any:
        """What the container with that id held, or None."""
        if number == id(self.source):
            return self.parts
        return self.inside[number][1] if number in self.inside else None

    def steps_to(self, number: int) -> Place:
        steps = []
        while number in self.inside:
            _, _, number, step = self.inside[number]
            steps.append(step)
        return tuple(reversed(steps))

    def places(self, number: int) -> list[Place]:
        """The steps to it, then others. If two records stored it, a replay has one at each."""
        ways: list[tuple[int, Place]] = [(number, ())]
        seen = set()
        for each, below in ways if self._links else ():
            while each in self.inside and each not in seen:
                seen.add(each)
                ways += [(above, (step, *below)) for above, step in self._links_to.get(each, ())]
                _, _, each, step = self.inside[each]
                below = step, *below
        return [self.steps_to(each) + below for each, below in ways]

    @cached_property
    def _links_to(self) -> dict[int, list[tuple[int, Step]]]:
        found: dict[int, list[tuple[int, Step]]] = {}
        for link, number in self._links.items():
            found.setdefault(number, []).append(link)
        return found

    def _link(self, above: int, step: Step, number: int) -> None:
        """Notes another step to a container, unless it leads back up or to nothing that changes."""
        source, parts, *first = self.inside[number]
        if first == [above, step] or (
            isinstance(source, tuple) and SCALARS.issuperset(map(type, parts))
        ):
            return
        outer = above
        while outer and outer != number:
            outer = self.inside[outer][2]
        if not outer:
            self._links[above, step] = number

    def step_of(self, value: Any, parts: Any) -> Step | None:
        """Where `value` is in `parts`, which are those of one of its containers."""
        kind: type = type(value)
        if holds_others(kind) and self.parts_of(id(value)) is None:
            return None
        if id(parts) not in self._steps:  # Most are asked once, for one new item, so index later.
            self._steps[id(parts)] = {}
            if not any(map(is_, values_of(parts), repeat(value))):
                return None
        if not (index := self._steps[id(parts)]):
            steps = map(step_to, count(), parts) if type(parts) is dict else count()
            index.update(zip(map(id, values_of(parts)), steps, strict=False))
        return index.get(id(value))

    def changed(self) -> list[int]:
        """The ids of the containers that no longer hold the same parts."""
        plain = type(self.source) is dict or type(self.parts) is list
        same = _same(self.parts, self.source if plain else attributes(self.source))
        return self.changed_below() if same else [id(self.source), *self.changed_below()]

    def changed_below(self) -> list[int]:
        return [number for block in self._blocks for number in block.changed(self.inside)]

    def found(self, name: str, numbers: list[int]) -> Changes:
        inside, top = self.inside, (self.source, self.parts)
        return [
            ((name, *steps), *inside.get(each, top)[:2])
            for each in numbers
            for steps in self.places(each)
        ]

    def moved(self, edits: Mapping[int, "Edit"], recorded: Recorded) -> "Shadow":
        """Its successor, which has these edits, each under the id of its container."""
        edited, top = edits.keys() & self.inside.keys(), edits.get(id(self.source))
        starts = {each: edits[each].first_new(self.inside[each][1]) for each in edited}
        if top is not None:
            starts[0] = top.first_new(self.parts)
        if not starts:
            return self

        def known(number: int) -> Any:
            held = edits[number].parts if number in edits else self.parts_of(number)
            return recorded(number) if held is None else held

        parts = known(id(self.source))
        if -1 in starts.values():
            return Shadow(self.source, parts)._explore({0: 0}, known)
        made = self._copy(self.source, parts)
        for each in edited:
            source, _, above, step = self.inside[each]
            made.inside[each] = source, edits[each].parts, above, step
        for at, block in enumerate(self._blocks if edited else ()):
            if not edited.isdisjoint(block.numbers):
                made._blocks[at] = _Block(block.group, block.numbers)
        return made._explore(starts, known)

    def _copy(self, source: Any, parts: Any) -> "Shadow":
        made = Shadow(source, parts)
        made.inside, made._blocks = self.inside.copy(), self._blocks.copy()
        made.looped, made.has_text, made._links = self.looped, self.has_text, self._links.copy()
        return made

    def _explore(self, starts: Mapping[int, int], recorded: Recorded) -> "Shadow":
        """Takes in what is below the containers with these ids, each from a position on."""
        inside, top, todo = self.inside, (self.source, self.parts), list(starts.items())
        groups: dict[type, list[int]] = {}
        for above, start in todo:
            source, parts = inside.get(above, top)[:2]
            keyed = type(parts) is dict
            if start:
                parts = dict(islice(parts.items(), start, None)) if keyed else parts[start:]
            kinds = set(map(type, parts.values() if keyed else parts))
            if not above and str in kinds:
                self.has_text = True
            if kinds <= SCALARS or type(source) is set:
                continue
            for at, (key, value) in enumerate(parts.items() if keyed else enumerate(parts), start):
                kind: type = type(value)
                if kind in SCALARS or not holds_others(kind):
                    continue
                if (number := id(value)) in inside:
                    self._link(above, step_to(at, key), number)
                    continue
                if value is self.source:
                    self.looped = True
                    continue
                if (held := recorded(number)) is None:
                    held = value.copy() if kind is dict else contents(value)
                inside[number] = value, held, above, key if type(key) is str else at
                self.added.append(number)
                if kind is not dict or not SCALARS.issuperset(map(type, held.values())):
                    todo.append((number, 0))
                if not isinstance(value, tuple):
                    groups.setdefault(_GROUPS.get(kind, object), []).append(number)
        for group, numbers in groups.items():
            self._file(group, numbers)
        return self

    def _file(self, group: type, numbers: list[int]) -> None:
        """A block is merged only with as many more, or a history would redo it at each step."""
        blocks = self._blocks
        for at in reversed(range(len(blocks))):
            if blocks[at].group is group:
                if len(blocks[at].numbers) > min(len(numbers), _BLOCK - 1):
                    break
                numbers = blocks.pop(at).numbers + numbers
        for start in range(0, len(numbers), _BLOCK):
            blocks.append(_Block(group, numbers[start : start + _BLOCK]))


class _Block:
    """The ids of some containers of one group. All the shadows that share it show them alike.

    `get_referents` is the quickest way to the values of many dicts, and gives their keys too unless
    those are plain strings. Equal dicts with the same values in the same order have their keys in
    the same order too, unless two values are equal. So most need no look at their keys.
    """

    __slots__ = ("group", "items", "keyed", "keys", "looks", "numbers", "old", "sizes", "sources")

    def __init__(self, group: type, numbers: list[int]) -> None:
        self.group, self.numbers = group, numbers
        self.looks = 0  # Many get none or one, so little is worked out before it pays.

    def changed(self, inside: Mapping[int, _Cell]) -> Sequence[int]:
        if self.looks in (0, 4):
            self._lay_out(inside)
        self.looks += 1
        now = tuple(map(attributes, self.sources)) if self.group is object else self.sources
        if self.group is list:
            same = list(map(len, now)) == self.sizes and all(map(is_, _flat(now), self.items))
        else:
            same = (
                _same(self.items, get_referents(*now))
                and equal(now, self.old)
                and (not self.keys or all(map(is_, _flat(compress(now, self.keyed)), self.keys)))
            )
        return () if same else list(compress(self.numbers, map(not_, map(_same, self.old, now))))

    def _lay_out(self, inside: Mapping[int, _Cell]) -> None:
        sources, old, _, _ = zip(*map(inside.__getitem__, self.numbers), strict=True)
        self.sources, self.old = sources, old
        if self.group is list:
            self.items, self.sizes = list(_flat(old)), list(map(len, old))
        else:
            self.keyed = list(map(_may_repeat, old)) if self.looks else [True] * len(old)
            self.items, self.keys = get_referents(*old), list(_flat(compress(old, self.keyed)))


def _may_repeat(parts: dict[Any, Any]) -> bool:
    values = parts.values()
    return not SCALARS.issuperset(map(type, values)) or len(set(values)) < len(parts)


def _same(old: Any, now: Any) -> bool:
    return len(now) == len(old) and leads(old, now)


class Edit:
    """What a container holds now that the journal has its change."""

    def __init__(self, container: Any) -> None:
        self.parts = contents(container)
        self._old, self._first = None, 0  # The many shadows that hold it mostly ask the same.

    def first_new(self, old: Any) -> int:
        """From where it may hold other containers than `old`, or -1 if one may be gone or moved."""
        if old is not self._old:
            self._old, self._first = old, _first_new(old, self.parts)
        return self._first


def _first_new(old: Any, new: Any) -> int:
    if leads(old, new):
        return len(old)
    gone = values_of(old)
    if len(new) >= len(old) and (type(old) is list or all(map(is_, old, new))):
        gone = compress(gone, map(is_not, gone, values_of(new)))
    return 0 if SCALARS.issuperset(map(type, gone)) else -1


def shadow(
    value: Any,
    recorded: Recorded = lambda number: None,
    earlier: Shadow | None = None,
    trusted: bool = False,
) -> Any:
    """`earlier` is the shadow of something that `value` may be, or may have grown from.

    If it is `trusted`, what is inside it is taken to fit without a look.
    """
    kind: type = type(value)
    if kind in SCALARS or not holds_others(kind):
        return value
    if (parts := recorded(id(value))) is None:
        parts = contents(value)
    if (
        earlier is None
        or not earlier.inside
        or earlier.looped
        or kind is not type(earlier.source)
        or id(value) in earlier.inside
        or not leads(earlier.parts, parts)
        or (not trusted and earlier.changed_below())
    ):
        return Shadow(value, parts)._explore({0: 0}, recorded)
    if earlier.source is value and len(parts) == len(earlier.parts):
        return earlier
    return earlier._copy(value, parts)._explore({0: len(earlier.parts)}, recorded)


def changes(before: Mapping[str, Any]) -> Changes:
    """`before` holds a shadow of each argument."""
    shadows = ((key, each) for key, each in before.items() if type(each) is Shadow)
    return [change for key, each in shadows for change in each.found(key, each.changed())]


def undo(found: Changes) -> None:
    for _, source, parts in found:
        refill(source, parts)
