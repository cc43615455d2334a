"""The shadows of the arguments of the calls in progress.

Arms may share an object. Its one shadow then shows it as the journal has it, and moves on with each
record that changes it, so that the records fit together in the order they are replayed.
"""

from collections.abc import Mapping
from typing import Any

from .shadows import Shadow, shadow


class Watch:
    def __init__(self) -> None:
        self._open: dict[int, Shadow] = {}
        self._takers: dict[int, int] = {}
        self._last: dict[str, Shadow] = {}  # By name: the next call's is usually much the same.

    def begin(self, arguments: Mapping[str, Any]) -> None:
        """Pair it with `end`, unless it raises."""
        made = {
            key: self._open.get(id(value)) or shadow(value, self._last.get(key))
            for key, value in arguments.items()
        }
        for key, each in made.items():
            if type(each) is Shadow:
                number = id(each.source)
                self._open[number] = self._last[key] = each
                self._takers[number] = self._takers.get(number, 0) + 1

    def before(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {key: self._open.get(id(value), value) for key, value in arguments.items()}

    def end(self, arguments: Mapping[str, Any], changed: bool = False) -> None:
        """`changed` says that changes in place have been recorded."""
        for number in map(id, arguments.values()):
            if self._takers.get(number) == 1:
                del self._takers[number], self._open[number]
            elif number in self._takers:
                self._takers[number] -= 1
                if changed:
                    self._open[number] = shadow(self._open[number].source, self._open[number])
