"""Draws a tree as lines of text. Run data only ever goes into `Text`, which reads no markup."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from time import time

from .._extras import extra
from ._text import counted, duration, one_line
from ._tree import Fork, Path, Step, Tree

with extra("cli"):
    from rich.text import Text

STYLES = {
    "running": "cyan",
    "finished": "green",
    "failed": "red",
    "paused": "blue",
    "cancelled": "yellow",
    "interrupted": "yellow",
    "unfinished": "yellow",
}
_MARKS = {"finished": "✓", "failed": "✗", "paused": "?", "cancelled": "⊘", "unfinished": "○"}
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_URGENCY = ("running", "paused", "failed", "unfinished", "cancelled", "", "finished")
_BAR = 16


@dataclass
class _Row:
    text: Text
    below: list["_Row"] = field(default_factory=list)


def lines(tree: Tree, *, most: int, height: int | None = None) -> list[Text]:
    """Shows up to `most` arms of a fork, and three times as many steps of a path.

    Both are lowered until the lines fit `height`. What runs or failed is the last to go.
    """
    drawer = _Drawer(tree)
    while True:
        drawer.most = most
        found = [line for row in drawer.path(tree.root) for line in _flat(row, "", "")]
        if height is None or len(found) <= height:
            return found
        if most == 1:
            return found[-height:]
        most = max(1, most * 2 // 3)


def _flat(row: _Row, lead: str, indent: str) -> Iterator[Text]:
    yield Text.assemble((lead, "dim"), row.text)
    for each in row.below:
        corner, wall = ("└ ", "  ") if each is row.below[-1] else ("├ ", "│ ")
        yield from _flat(each, indent + corner, indent + wall)


class _Drawer:
    most = 1

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.now = time()
        self._states: dict[Path, str] = {}

    def parts(self, path: Path) -> list[Step | Fork]:
        return [
            part
            for _, part in sorted(path.parts.items(), key=lambda pair: pair[0])
            if (part.arms if isinstance(part, Fork) else not self.tree.hides(part))
        ]

    def path(self, path: Path) -> list[_Row]:
        parts, rows = self.parts(path), []
        if (over := len(parts) - 3 * self.most) > 1:
            rows, parts = [_note(f"… {counted(over, 'earlier step')}")], parts[over:]
        return rows + [self.fork(p) if isinstance(p, Fork) else self.step(p) for p in parts]

    def state(self, path: Path) -> str:
        """Running or paused if anything in it is, and otherwise as its last part ended."""
        if path not in self._states:
            states = [self._state_of(part) for part in self.parts(path)] or [""]
            if path.in_doubt and states[-1] == "finished":
                states.append("")
            if any(isinstance(p, Step) and p.state == "running" for p in path.parts.values()):
                states.append("running")  # A hidden helper counts too.
            self._states[path] = next((s for s in _URGENCY[:2] if s in states), states[-1])
        return self._states[path]

    def _state_of(self, part: Step | Fork) -> str:
        if isinstance(part, Fork):
            return min(map(self.state, part.arms.values()), key=_URGENCY.index)
        return part.state or (self.state(part.inner) if part.inner else "")

    def mark(self, state: str) -> tuple[str, str]:
        sign = _SPINNER[int(self.now * 10) % 10] if state == "running" else _MARKS.get(state, "·")
        return f"{sign} ", STYLES.get(state, "dim")

    def step(self, step: Step, tag: str = "") -> _Row:
        state = self._state_of(step)
        running = state == "running"
        text = Text.assemble(self.mark(state), (one_line(step.node), "bold" if running else ""))
        text.append(f" {tag}" if tag else "", "magenta")
        if step.started:
            text.append(
                f"  {duration((self.now if running else step.ended) - step.started)}", "dim"
            )
        if step.tokens:
            text.append(f"  {counted(step.tokens, 'token')}", "dim")
        if state == "unfinished" == step.state:
            text.append("  unfinished", "yellow")
        elif step.attempt > 1 and state == "finished":  # It may have been a fallback that did.
            text.append(f"  after {counted(step.attempt - 1, 'failed attempt')}", "yellow")
        elif step.attempt > 1:
            text.append(f"  attempt {step.attempt}", "yellow")
        if running and step.tail:
            text.append(f"  {one_line(step.tail)[-40:]}", "italic dim")
        elif step.error and state in ("running", "failed"):
            text.append(f"  {one_line(step.error)}", "red" if state == "failed" else "yellow")
        below = self.path(step.inner) if step.inner else []
        below += [self.side(path, "(branch)") for _, path in sorted(step.branches.items())]
        return _Row(text, below)

    def side(self, path: Path, tag: str) -> _Row:
        """An arm or a branch, on one line if it is one call."""
        parts = self.parts(path)
        if len(parts) == 1 and isinstance(parts[0], Step):
            return self.step(parts[0], tag)
        return _Row(Text.assemble(self.mark(self.state(path)), (tag, "magenta")), self.path(path))

    def fork(self, fork: Fork) -> _Row:
        states = {index: self.state(arm) for index, arm in fork.arms.items()}
        ranked = sorted(states, key=lambda index: (_URGENCY.index(states[index]), -index))
        shown = sorted(ranked[: self.most + (len(ranked) == self.most + 1)])
        below = [self.side(fork.arms[index], _tag(fork, index)) for index in shown]
        if rest := len(states) - len(shown):
            below.append(_note(f"… {counted(rest, 'more arm')}"))
        return _Row(self._progress(fork, Counter(states.values())), below)

    def _progress(self, fork: Fork, tally: Counter[str]) -> Text:
        done, width = tally["finished"] + tally["failed"], max(fork.width or 0, len(fork.arms))
        text = Text.assemble(("◆ ", "blue"))
        if fork.width is None:
            text.append(f"{counted(done, 'arm')} done")
        else:
            filled = _BAR * done // width
            text.append(f"{done:,}/{counted(width, 'arm')} ")
            text.append("━" * filled, "blue").append("─" * (_BAR - filled), "dim")
        for state in _URGENCY[:5]:
            text.append(f"  {tally[state]:,} {state}" if tally[state] else "", STYLES[state])
        return text


def _tag(fork: Fork, index: int) -> str:
    return f"[{index}] {one_line(fork.label(index), 40)}".rstrip()


def _note(words: str) -> _Row:
    return _Row(Text(words, "dim"))
