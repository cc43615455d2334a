"""The shadows of the arguments of the calls in progress, and of the scratch `state`.

Each shows its value as the journal has it. An object may be in several at once, at any depth. They
all show it alike, and move on together with each record that changes it, so that the records fit
together in the order they are replayed.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from . import shadows
from .shadows import Changes, Shadow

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
        self._intact_at: dict[int, int] = {}
        self._last: dict[str, Shadow] = {}  # By name: the next call's is usually much the same.

    def begin(self, arguments: Arguments) -> None:
        """Pair it with `end`, unless it raises."""
        self._list()
        made = {key: self._shadow(key, value) for key, value in arguments.items()}
        for key, each in made.items():
            if type(each) is Shadow:
                number = id(each.source)
                if number not in self._open:
                    self._unlisted.add(number)
                self._open[number] = self._last[key] = each
                self._takers[number] = self._takers.get(number, 0) + 1

    def _shadow(self, key: str, value: Any) -> Any:
        if id(value) in self._open:
            return self._open[id(value)]
        return shadows.shadow(value, self._last.get(key), self.trusting, self._parts)

    def _parts(self, number: int) -> Any:
        """Another call may have changed a common part, which the journal has yet to hear of."""
        holders = self._holders.get(number)
        return self._open[next(iter(holders))].find(number)[1].parts if holders else None

    def before(self, arguments: Arguments) -> dict[str, Any]:
        return {key: self._open.get(id(value), value) for key, value in arguments.items()}

    def shared(self, arguments: Arguments) -> bool:
        return any(self._takers.get(id(value), 0) > 1 for value in arguments.values())

    def overlap(self, whole: Any, arguments: Arguments) -> bool:
        """Whether something that can change is both in `whole` and in the arguments of a call."""
        if (outer := self._open.get(id(whole))) is None or not outer.inside:
            return False
        return any(
            not isinstance(outer.find(number)[1].source, tuple)
            for each in self.before(arguments).values()
            if type(each) is Shadow
            for common in (
                outer.inside.keys() & {id(each.source)},
                outer.inside.keys() & each.inside.keys(),
            )
            for number in common
        )

    def within(self, whole: Any, name: str, found: Changes) -> Changes:
        """The changes to parts of `whole`, by their places in it."""
        if (outer := self._open.get(id(whole))) is None:
            return []
        numbers = dict.fromkeys(id(each.source) for _, each in found)
        places = (outer.find(number) for number in numbers if number in outer.inside)
        return [((name, *steps), each) for steps, each in places]

    def now(self) -> int:
        self._clock += 1
        return self._clock

    def changes(self, arguments: Arguments, ended: int = 0) -> Changes:
        """What a call has changed. If it has `ended`, any look since that time serves it too."""
        found: Changes = []
        ended = ended or self.now()
        for key, value in arguments.items():
            number = id(value)
            if number in self._open and self._intact_at.get(number, 0) < ended:
                if changed := shadows.changes({key: self._open[number]}):
                    found += changed
                else:
                    self._intact_at[number] = self._clock
        return found

    def end(self, arguments: Arguments) -> None:
        for number in map(id, arguments.values()):
            if self._takers.get(number, 0) > 1:
                self._takers[number] -= 1
            elif self._takers.pop(number, 0):
                closed = self._open.pop(number)
                self._intact_at.pop(number, 0)
                if number in self._unlisted:
                    self._unlisted.remove(number)
                else:
                    self._leave(number, {number, *closed.inside})

    def end_unless_changed(self, arguments: Arguments) -> bool:
        """Returns whether they have changed."""
        if not (changed := bool(self.changes(arguments))):
            self.end(arguments)
        return changed

    def recorded(self, found: Changes) -> None:
        """Moves every shadow on, now that the journal has these changes."""
        self._list()
        newer = shadows.renewed(found, self._parts)
        numbers = {number for each in newer for number in self._holders.get(each, ())}
        moved = {number: shadows.patched(self._open[number], newer) for number in numbers}
        for key, last in self._last.items():
            same = self._open.get(id(last.source)) is last and id(last.source) in moved
            self._last[key] = moved[id(last.source)] if same else shadows.patched(last, newer)
        for number, new in moved.items():
            old, self._open[number] = self._open[number], new
            self._enter(number, new.inside.keys() - old.inside.keys())
            self._leave(number, old.inside.keys() - new.inside.keys() - {number})

    def take_back(self, arguments: Arguments) -> None:
        """Ends a call that will start again, and undoes what it alone can have changed."""
        found = self.changes(arguments)
        self.end(arguments)
        self._list()
        shadows.undo([each for each in found if id(each[1].source) not in self._holders])

    def _list(self) -> None:
        while self._unlisted:
            number = self._unlisted.pop()
            self._enter(number, [number, *self._open[number].inside])

    def _enter(self, holder: int, containers: Iterable[int]) -> None:
        for each in containers:
            self._holders.setdefault(each, set()).add(holder)

    def _leave(self, holder: int, containers: Iterable[int]) -> None:
        for each in containers:
            self._holders[each].remove(holder)
            if not self._holders[each]:
                del self._holders[each]
