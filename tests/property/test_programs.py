"""Nested forks, maps, routers, loops, subgraphs and branches do what the model says."""

from collections import Counter, defaultdict

import anyio
from anyio.lowlevel import RunVar
from hypothesis import given
from hypothesis import strategies as st

from graphai import AllArmsFailedError, GraphError
from tests.property.harness import (
    check_ids,
    distinct,
    examples,
    execute,
    settled,
    timings,
)
from tests.property.model import TOO_FEW, Arm, Conflict, Model, Undecided
from tests.property.programs import Boom
from tests.property.strategies import programs
from tests.property.wiring import build

INPUT = {"log": ["input"], "x": "input"}


class Limit:
    """A node's `limit` that counts who has not left. With no `seats` it lets everyone in."""

    def __init__(self, seats):
        self.seats = seats
        self.held = 0
        self.semaphore = RunVar("semaphore", None)  # Each run has an event loop of its own.

    async def __aenter__(self):
        if self.seats:
            self.semaphore.set(self.semaphore.get() or anyio.Semaphore(self.seats))
            await self.semaphore.get().acquire()
        self.held += 1

    async def __aexit__(self, *error):
        self.held -= 1
        if self.seats:
            self.semaphore.get().release()


@examples(500)
@given(programs(), timings())
def test_a_program_does_what_the_model_says(program, timings):
    graph = build(program, limit=(limit := Limit(program.seats)))
    graph.compile()
    runs = [execute(graph, INPUT, timing) for timing in timings]
    assert limit.held == 0
    ids = defaultdict(dict)
    for run in runs:
        outcome = label(run.error)
        try:
            model = Model(program, INPUT, run.timing)
        except Undecided:
            continue
        assert outcome == model.main.error, run.error
        check_calls(run, model)
        check_limits(run, model)
        expected = Counter(fact.key for fact in facts(model, "call"))
        check_ids(run, ids[tuple(model.races)], expected)
        if not run.error:
            check_result(run.result, model)


@examples(80)
@given(programs(), timings(), st.integers(0, 100))
def test_cancelling_stops_everything_at_once(program, timings, percent):
    graph = build(program, limit=(limit := Limit(program.seats)))
    for timing in timings[:3]:
        whole = execute(graph, INPUT, timing)
        moment = whole.end * percent // 100
        run = execute(graph, INPUT, timing, cancel_at=moment)
        label(run.error)
        assert run.end <= moment
        assert limit.held == 0


def label(error):
    """An error as the model names it. Anything but ours or a node's own is a bug."""
    if error is None:
        return None
    if isinstance(error, Boom):
        return error.args[0]
    if not isinstance(error, GraphError):
        raise error
    if isinstance(error, AllArmsFailedError) or "need=" in str(error):
        return TOO_FEW
    return type(error).__name__


def summary(arm):
    log = arm.output["log"] if arm.status == "succeeded" else None
    error = label(arm.error) if arm.status == "failed" else None
    return Arm(arm.node, arm.index, arm.item, arm.label, arm.status, error, log)


def facts(model, kind):
    return [fact for fact in model.main.facts if fact.kind == kind]


def check_facts(found, model, kind):
    """All that is certain happened, as often as it should, and nothing that is not possible."""
    found = Counter(map(repr, found))
    possible = Counter(repr(fact.key) for fact in facts(model, kind))
    certain = Counter(repr(fact.key) for fact in facts(model, kind) if fact.certain)
    unexpected, missing = list(found - possible), list(certain - found)
    assert not unexpected and not missing, f"{kind}: {unexpected[:1]=}, {missing[:1]=}"


def check_calls(run, model):
    check_facts([call.key for call in run.calls], model, "call")
    expected = {fact.key: fact for fact in facts(model, "call")}
    for call in run.calls:
        fact = expected[call.key]
        if model.timed:
            assert call.start == fact.start, call.key
        if fact.arms is not None:
            assert [summary(arm) for arm in call.given] == fact.arms, call.key


def check_limits(run, model):
    """No fork has nodes running in more than `max_parallel` arms, and its arms start in order."""
    if seats := model.program.seats:
        for call in run.calls:
            assert sum(other.start <= call.start < other.end for other in run.calls) <= seats
    calls = facts(model, "call")
    # A repeated choice makes calls that cannot be told apart, and so cannot be given to an arm.
    counts = Counter(fact.key for fact in calls)
    slots = {fact.key: fact.slots for fact in calls if counts[fact.key] == 1}
    openings = defaultdict(list)
    for call in run.calls:
        for opening, limit, index in slots.get(call.key, ()):
            openings[opening, limit].append((index, call))
    for (_, limit), members in openings.items():
        starts = {}
        for index, call in members:
            starts.setdefault(index, call.start)
            busy = {index for index, other in members if other.start <= call.start < other.end}
            assert len(busy) <= limit, call.key
        if not seats:  # Arms that start together queue for a seat in any order.
            assert [starts[index] for index in sorted(starts)] == sorted(starts.values())


def check_result(result, model):
    values = settled(result) | {
        key: Conflict(distinct(found)) for key, found in result.conflicts.items()
    }
    values.pop("items", None)
    assert values == model.main.values

    errors = [(each.source, each.destination, label(each.error)) for each in result.branch_errors]
    check_facts(errors, model, "branch error")

    failures = [summary(arm) for arm in result.failures]
    check_facts(failures, model, "failure")
    remaining = iter(fact.key for fact in facts(model, "failure"))
    assert all(failure in remaining for failure in failures), "failures are out of arm order"
