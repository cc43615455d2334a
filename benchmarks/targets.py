"""What graphai must reach on a row. `judge` gives the figure as text and whether it passes.

`figures` maps each row run so far to its contenders' valid figures, and has graphai's for `row`.
The verdict is None when the figure to compare with was not measured.
"""

from dataclasses import dataclass

from .contenders import PEERS

Figures = dict[str, dict[str, float]]
Verdict = tuple[str, bool] | None


@dataclass(frozen=True)
class Faster:
    """At least `times` as fast as `peer`, or by default the fastest peer that ran."""

    times: float
    peer: str | None = None

    def __str__(self) -> str:
        return f"≥ {self.times}x as fast as {self.peer or 'any peer'}"

    def judge(self, row: str, figures: Figures) -> Verdict:
        ran = figures[row]
        rivals = [name for name in ([self.peer] if self.peer else PEERS) if name in ran]
        if not rivals:
            return None
        fastest = min(rivals, key=ran.__getitem__)
        ratio = ran[fastest] / ran["graphai"]
        return f"{ratio:.2f}x ({fastest})", ratio >= self.times


@dataclass(frozen=True)
class NearFloor:
    """At most `times` the floor's figure."""

    times: float

    def __str__(self) -> str:
        return f"≤ {self.times}x the floor"

    def judge(self, row: str, figures: Figures) -> Verdict:
        if "floor" not in figures[row]:
            return None
        ratio = figures[row]["graphai"] / figures[row]["floor"]
        return f"{ratio:.2f}x", ratio <= self.times


@dataclass(frozen=True)
class Growth:
    """At most `times` graphai's own figure on the earlier row `base`."""

    times: float
    base: str

    def __str__(self) -> str:
        return f"≤ {self.times}x {self.base}"

    def judge(self, row: str, figures: Figures) -> Verdict:
        if "graphai" not in figures.get(self.base, {}):
            return None
        ratio = figures[row]["graphai"] / figures[self.base]["graphai"]
        return f"{ratio:.2f}x", ratio <= self.times


@dataclass(frozen=True)
class UnderBytes:
    limit: int

    def __str__(self) -> str:
        return f"< {self.limit:,} B"

    def judge(self, row: str, figures: Figures) -> Verdict:
        ratio = figures[row]["graphai"] / self.limit
        return f"{ratio:.2f}x", ratio < 1


@dataclass(frozen=True)
class All:
    """Every one of `targets`."""

    targets: tuple["Target", ...]

    def __str__(self) -> str:
        return ", ".join(map(str, self.targets))

    def judge(self, row: str, figures: Figures) -> Verdict:
        verdicts = [target.judge(row, figures) for target in self.targets]
        if None in verdicts:
            return None
        return ", ".join(ratio for ratio, _ in verdicts), all(met for _, met in verdicts)


Target = Faster | NearFloor | Growth | UnderBytes | All
