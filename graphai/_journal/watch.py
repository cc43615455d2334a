"""The shadows of the arguments of the calls in progress, and of the scratch `state`.

Each shows its value as the journal has it. An object may be in several at once, at any depth. They
all show it alike, and move on together with each record that changes it, so that the records fit
together in the order they are replayed.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from .._values.isolation import SCALARS
from . import shadows
from .shadows import Changes, Edit, Shadow

Arguments = Mapping[str, Any]


class Watch:
    def __init__(self, trusting: bool) -> None:
        """`trusting` says that no reducer can change an object in place between two calls."""
        self.trusting = trusting
        self._open: dict[int, Shadow] = {}  # This and the rest are by the id of a container.
        self._takers: dict[int, int] = {}
        # The open shadows that each container is in. A call that runs alone is never listed.
        self._holders: dict[int, set[int]] = {}
        self._unlisted: set[int] = set()
        self._clock = 0
        self._looks: dict[int, tuple[int, list[int]]] = {}  # When each was last, and what it found.
        self._last: dict[str, Shadow] = {}  # By name: the next call's is usually much the same.

    def begin(self, arguments: Arguments) -> bool:
        """Returns whether there may be something to watch. If so, pair it with `end`."""
        if SCALARS.issuperset(map(type, arguments.values())):
            return False
        self._list()
        for key, value in arguments.items():
            if type(value) in SCALARS:
                continue
            if (each := self._open.get(number := id(value))) is None:
                each = shadows.shadow(value, self._parts, self._last.get(key), self.trusting)
                if each is value:
                    continue
                self._unlisted.add(number)
            self._open[number] = self._last[key] = each
            self._takers[number] = self._takers.get(number, 0) + 1
        return True

    def _parts(self, number: int) -> Any:
        """Another call may have changed a common part, which the journal has yet to hear of."""
        holders = self._holders.get(number)
        return self._open[next(iter(holders))].parts_of(number) if holders else None

    def before(self, arguments: Arguments) -> dict[str, Any]:
        return {key: self._open.get(id(value), value) for key, value in arguments.items()}

    def large(self, arguments: Arguments) -> bool:
        """Whether a look at them costs more than a turn of the event loop."""
        for value in arguments.values():
            if (each := self._open.get(id(value))) and len(each.parts) + 4 * len(each.inside) > 200:
                return True
        return False

    def overlap(self, whole: Any, arguments: Arguments) -> bool:
        """Whether something that can change is both in `whole` and in the arguments of a call."""
        if (outer := self._open.get(id(whole))) is None or not outer.inside:
            return False
        return any(
            not isinstance(outer.inside[number][0], tuple)
            for each in self.before(arguments).values()
            if type(each) is Shadow
            for common in ({id(each.source)}, each.inside.keys())
            for number in outer.inside.keys() & common
        )

    def within(self, whole: Any, name: str, found: Changes) -> Changes:
        """The changes to parts of `whole`, by their places in it."""
        if (outer := self._open.get(id(whole))) is None:
            return []
        numbers = dict.fromkeys(id(source) for _, source, _ in found)
        return outer.found(name, [number for number in numbers if number in outer.inside])

    def now(self) -> int:
        self._clock += 1
        return self._clock

    def changes(self, arguments: Arguments, ended: int = 0) -> Changes:
        """What a call has changed. If it has `ended`, any look since that time serves it too."""
        found: Changes = []
        for key, value in arguments.items():
            if each := self._open.get(number := id(value)):
                when, changed = self._looks.get(number, (0, []))
                if not 0 < ended <= when:
                    self._looks[number] = self._clock, (changed := each.changed())
                if changed:
                    found += each.found(key, changed)
        return found

    def end(self, arguments: Arguments) -> None:
        for number in map(id, arguments.values()):
            if self._takers.get(number, 0) > 1:
                self._takers[number] -= 1
            elif self._takers.pop(number, 0):
                closed = self._open.pop(number)
                self._looks.pop(number, None)
                if number in self._unlisted:
                    self._unlisted.remove(number)
                else:
                    self._leave(number, [number, *closed.inside])

    def end_unless_changed(self, arguments: Arguments) -> bool:
        """Returns whether they have changed."""
        if not (changed := bool(self.changes(arguments))):
            self.end(arguments)
        return changed

    def recorded(self, found: Changes) -> None:
        """Moves every shadow on, now that the journal has these changes."""
        self._list()
        sources = {id(source): source for _, source, _ in found}
        edits = {number: Edit(source) for number, source in sources.items()}
        numbers = {number for each in edits for number in self._holders.get(each, ())}
        olds = {*map(self._open.__getitem__, numbers), *self._last.values()}
        moved = {old: old.moved(edits, self._parts) for old in olds}
        self._last = {key: moved[last] for key, last in self._last.items()}
        for number in numbers:
            old = self._open[number]
            new = self._open[number] = moved[old]
            self._looks.pop(number, None)
            self._enter(number, new.added)
            if len(new.inside) != len(old.inside) + len(new.added):
                self._leave(number, old.inside.keys() - new.inside.keys())

    def take_back(self, arguments: Arguments) -> None:
        """Ends a call that will start again, and undoes what it alone can have changed."""
        found = self.changes(arguments)
        self.end(arguments)
        self._list()
        shadows.undo([each for each in found if id(each[1]) not in self._holders])

    def _list(self) -> None:
        while self._unlisted:
            number = self._unlisted.pop()
            self._enter(number, [number, *self._open[number].inside])

    def _enter(self, holder: int, containers: Iterable[int]) -> None:
        # Most have one holder, and share a set, which is why a set of one is never changed.
        holders, sole = self._holders, {holder}
        for each in containers:
            if len(others := holders.setdefault(each, sole)) > 1:
                others.add(holder)
            elif others is not sole:
                holders[each] = others | sole

    def _leave(self, holder: int, containers: Iterable[int]) -> None:
        holders = self._holders
        for each in containers:
            if len(holders[each]) > 1:
                holders[each].remove(holder)
            else:
                del holders[each]
