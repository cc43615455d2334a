"""A dict that knows the union of its entries' masks, without a look at each entry."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from .._plan.loops import union

K = TypeVar("K")
V = TypeVar("V")


class Tally(dict[K, V]):
    """Counts the masks that have each bit. Digit n of every count is in the nth int.

    Only setting and deleting an item keep the counts.
    """

    def __init__(self, entries: Mapping[K, V], mask_of: Callable[[K, V], int]) -> None:
        self.mask_of = mask_of
        self.digits = [0]
        for key, value in entries.items():
            self[key] = value

    def __setitem__(self, key: K, value: V) -> None:
        if key not in self:
            if self.digits[-1]:
                self.digits.append(0)
            self._carry(self.mask_of(key, value), adding=True)
        super().__setitem__(key, value)

    def __delitem__(self, key: K) -> None:
        self._carry(self.mask_of(key, self.pop(key)), adding=False)

    def _carry(self, bits: int, adding: bool) -> None:
        position = 0
        while bits:
            before = self.digits[position]
            after = self.digits[position] = before ^ bits
            bits &= before if adding else after
            position += 1

    def union(self) -> int:
        return union(self.digits)
