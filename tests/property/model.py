"""What the contract says a structured program does: a recursive interpreter with no event loop.

It runs arms one after another, each to its end, and keeps time by addition. Cancelling an arm at
time t then means forgetting what it did after t. What it did at t exactly may or may not happen,
and is kept as a fact that is not `certain`.
"""

import operator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from graphai import Overwrite
from tests.property.harness import distinct
from tests.property.programs import (
    ATTEMPTS,
    BACKOFF,
    TIMEOUT,
    Agent,
    Loop,
    Map,
    Seen,
    Step,
    Subgraph,
    entry,
    walk,
)

REDUCERS = {"log": operator.add, "turns": operator.or_}
# An unmet `need` is only promised to be an error, and may be an `AllArmsFailedError` too.
TOO_FEW = "too few arms"


class Undecided(Exception):
    """The contract allows more than one outcome, as when a race is tied."""


class Failed(Exception):
    def __init__(self, label):
        self.label = label


class Declined(Exception):
    """A pipeline's path stops, and gets to no join."""


class Conflict(tuple):
    pass


class Arm(NamedTuple):
    node: str
    index: int
    item: object
    label: str
    status: str
    error: str | None
    log: list | None


@dataclass
class Fact:
    kind: str  # "call", "failure" or "branch error"
    key: object
    due: int  # Cancelling its path before this time prevents it.
    certain: bool = True
    start: int = 0
    arms: list | None = None  # None where the contract does not say.
    slots: tuple = ()  # (opening, max_parallel, arm index) for each limited fork around it


@dataclass(eq=False)
class Path:
    values: dict
    now: int = 0
    slots: tuple = ()
    arms: list | None = field(default_factory=list)
    hasty: bool = False  # Whether its failure may take effect before its error branches end.
    writes: list = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    error: str | None = None
    declined: bool = False

    def write(self, key, value):
        self.writes.append((key, value))
        if isinstance(value, Overwrite):
            value = value.value
        elif key in REDUCERS and key in self.values:
            value = REDUCERS[key](self.values[key], value)
        self.values = self.values | {key: value}


class Model:
    def __init__(self, program, values, timing):
        self.program = program
        self.timing = timing
        self.openings = count()
        self.vague = False  # The contract does not say what `arms` holds once an arm has declined.
        self.races = []  # All that timing may decide: who met a `need`, and which error came first.
        # The contract bounds the arms in progress, but does not say who gets a freed slot.
        bounds = [getattr(block, "max_parallel", None) for block in walk(program.body)]
        self.timed = not (program.seats or any(bounds))
        self.main = self.attempt(program.body, Path(values))

    def attempt(self, body, path):
        try:
            self.body(body, path)
        except Failed as failure:
            path.error = failure.label
        except Declined:
            path.declined = True
        return path

    def body(self, body, path):
        for block in body:
            if isinstance(block, Step):
                self.step(block, path)
            elif isinstance(block, Subgraph):
                path.arms = []
                self.body(block.bodies[0], path)
            elif isinstance(block, Loop):
                self.body(block.bodies[0], path)
                while self.step(block.head, path, block).picks:
                    self.body(block.bodies[0], path)
            elif isinstance(block, Agent):
                if block.head.name in dict(path.values.get("turns", {})):
                    path.arms = None  # An outer loop may bring its last arm back to it.
                while (move := self.step(block.head, path, block)).picks:
                    self.follow(block, move, path)
            else:
                self.follow(block, self.step(block.head, path, block), path)

    def step(self, step, path, block=None):
        """Run a node and its branches. For the head of a block, return its move."""
        if step.reads_x and isinstance(path.values.get("x"), Conflict):
            raise Failed("ConflictError")
        seen, error = self.call(step, path)
        if error and not step.falls_back:
            if path.hasty and any(each.wait and each.on != "success" for each in step.branches):
                raise Undecided
            self.branches(step, path, None)
            raise Failed(error)
        move = block.move(seen) if block else None
        output = step.fallback(error) if error else step.output(seen)
        output |= move.writes if move else {}
        for key, value in output.items():
            if key in REDUCERS or key in step.writes:
                path.write(key, value)
        self.branches(step, path, output)
        if "success" in output:
            raise Declined
        return move

    def call(self, step, path):
        get = path.values.get
        given = get("item", ""), tuple(get("log", ())), tuple(sorted(get("turns", {}).items()))
        arms, path.arms = None if self.vague else path.arms, []
        for attempt in range(1, ATTEMPTS + 1 if step.retries else 2):
            if attempt > 1:
                path.now += BACKOFF * 2 ** (attempt - 2)
            seen = Seen(step.name, *given, get("x") if step.reads_x else None, attempt)
            path.facts.append(Fact("call", seen, path.now, True, path.now, arms, path.slots))
            fate = step.fate(seen)
            path.now += TIMEOUT if fate == "hangs" else self.timing.duration(seen)
            if not fate:
                return seen, None
        return seen, "NodeTimeoutError" if fate == "hangs" else seen.stamp

    def branches(self, step, path, output):
        began = path.now
        for branch in step.branches:
            if branch.on == ("error" if output else "success") or not branch.wanted(output):
                continue
            side = self.attempt(branch.body, Path(path.values, began))
            doubt_failures(side)
            if side.error:
                key = step.name, entry(branch.body), side.error
                side.facts.append(Fact("branch error", key, side.now))
            if branch.wait:
                path.now = max(path.now, side.now)
            path.facts += [fact if branch.wait else replace(fact, due=began) for fact in side.facts]

    def follow(self, block, move, path):
        if move.forks:
            self.fork(block, move.picks, path)
        elif move.picks:
            self.body(block.bodies[move.picks[0].body], path)
        if block.flat or (not move.forks and block.joined):
            path.arms = None

    def fork(self, block, picks, path):
        opening, arms = next(self.openings), []
        hasty = bool(block.need) or block.on_error == "raise"
        for index, pick in enumerate(picks):
            values, slots = path.values, path.slots
            if pick.item:
                values = (values if isinstance(block, Map) else {}) | {"item": pick.item}
            if block.max_parallel:
                slots += ((opening, block.max_parallel, index),)
            arm = Path(values, path.now, slots, hasty=hasty)
            arms.append(self.attempt(block.bodies[pick.body], arm))

        ended, error = self.race(block, arms)
        self.races.append(error or tuple(arm in ended for arm in arms))
        path.now = max((arm.now for arm in ended), default=path.now)
        path.arms = []
        for index, (pick, arm) in enumerate(zip(picks, arms, strict=True)):
            finished = arm in ended
            tied = len(ended) > 1 and (arm.now == path.now or not self.timed)
            if not finished or (error and tied):
                self.cancel(arm, path.now)
            if not finished or arm.error:
                doubt_failures(arm)
            path.facts += arm.facts
            path.arms.append(describe(block, index, pick, arm, finished))
            if finished and arm.error and (block.need or block.on_error != "raise"):
                path.facts.append(Fact("failure", path.arms[-1], arm.now, certain=not error))
        if error:
            raise Failed(error)
        arrived = [arm for arm in ended if not (arm.error or arm.declined)]
        if any(arm.declined for arm in arms):
            self.vague = True
            if not arrived and any(arm.error for arm in arms):
                raise Undecided
            if not (arrived or getattr(block, "joins_head", False)):
                raise Declined
        elif arms and not arrived and block.on_error == "collect":
            raise Failed(TOO_FEW)
        self.merge(arrived, path)

    def race(self, block, arms):
        """The arms that end before the fork is decided, and the error it ends in, if any."""
        order = sorted(arms, key=lambda arm: arm.now)
        failed = [arm for arm in order if arm.error]
        if block.need:
            if any(arm.declined for arm in arms):
                raise Undecided
            arrived = [arm for arm in order if not arm.error]
            met = len(arrived) >= block.need
            last = arrived[block.need - 1] if met else failed[len(arms) - block.need]
            tied = not self.timed or sum(arm.now == last.now for arm in arms) > 1
            if tied and len(arms) > 1 and (failed or block.need < len(arms)):
                raise Undecided
            if not met and any(map(may_widen, block.bodies)):
                raise Undecided
            return [arm for arm in arms if arm.now <= last.now], None if met else TOO_FEW
        if not failed or block.on_error != "raise":
            return arms, None
        first = [arm for arm in failed if not self.timed or arm.now == failed[0].now]
        if len({arm.error for arm in first}) > 1:
            raise Undecided
        return first, first[0].error

    def cancel(self, arm, time):
        if self.timed:
            arm.facts = [fact for fact in arm.facts if fact.due <= time]
        for fact in arm.facts:
            fact.certain &= self.timed and fact.due < time

    def merge(self, arms, path):
        candidates = {}
        for arm in arms:
            for key, value in arm.writes:
                if key in REDUCERS:
                    path.write(key, value)
            for key, value in dict(arm.writes).items():
                if key not in REDUCERS:
                    found = value if isinstance(value, Conflict) else [value]
                    candidates.setdefault(key, []).extend(found)
        for key, values in candidates.items():
            agreed = len(distinct(values)) == 1 or self.program.on_conflict == "last"
            path.write(key, values[-1] if agreed else Conflict(distinct(values)))


def may_widen(body):
    """Whether a router or a fork could make more arms that "can still arrive"."""
    return not all(isinstance(block, Step | Subgraph) for block in walk(body))


def doubt_failures(path):
    """The contract does not say if failures collected on a path that is dropped are reported."""
    for fact in path.facts:
        fact.certain &= fact.kind != "failure"


def describe(block, index, pick, arm, finished):
    status = "cancelled" if not finished else "failed" if arm.error else "succeeded"
    wrote = Path({})
    for key, value in arm.writes:
        wrote.write(key, value)
    sent = pick.item and not isinstance(block, Map)
    return Arm(
        node=entry(block.bodies[pick.body]),
        index=index,
        item={"item": pick.item} if sent else pick.item,
        label=pick.item if sent else str(index),
        status=status,
        error=arm.error if finished else None,
        log=wrote.values["log"] if status == "succeeded" else None,
    )
