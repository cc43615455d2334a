"""Wherever a random program's journal is cut, what is read from it agrees with the run's events."""

import re
from dataclasses import replace

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphai import events, open_store
from graphai._viewer.history import History
from graphai._viewer.places import Turn, place_of, turns_of
from graphai._viewer.unfinished import unfinished
from tests.durable.test_programs import INPUT, Calls, built, ending
from tests.property.harness import examples
from tests.property.strategies import programs


@pytest.fixture(autouse=True)
def quick(default_log_level, monkeypatch):
    monkeypatch.setenv("GRAPHAI_LOG_LEVEL", "critical")
    monkeypatch.setattr("tests.property.wiring.BACKOFF", 0.0005)


async def recorded(program, seed):
    heard, graph = [], built(program, seed)
    async with open_store("runs.db") as store:
        await ending(
            graph.execute(INPUT, store=store, run_id="r", deps=Calls(seed), on_event=heard.append)
        )
        found = await store.run("r"), await store.history("r"), heard
        await store.delete("r")
        return found


@examples(60)
@given(programs(), st.integers(0, 999))
def test_nothing_false_is_read_from_any_part_of_a_journal(program, seed):
    info, records, heard = anyio.run(recorded, program, seed)
    started = {
        (place_of(e.call_id, e.node), e.node) for e in heard if type(e) is events.NodeStarted
    }
    forks = [(turns_of(f"{e.prefix}0/"), e.arms) for e in heard if type(e) is events.Forked]
    widths = {(turns[:-1], turns[-1].step): width for turns, width in forks}
    whole = History(info, records)
    assert whole.current == whole.calls
    assert all(len(arms) == widths.get(key, len(arms)) for key, arms in whole.forks.items())
    # What a failure or a `need` cuts short may never have begun.
    cut_short = re.search(r"need=\d", repr(program)) or any(call.failed for call in whole.calls)
    if cut_short or info.status != "finished":
        return
    assert unfinished(whole) == []
    for cut in range(1, len(records), max(1, len(records) // 20)):
        for place, node in unfinished(History(replace(info, status="interrupted"), records[:cut])):
            alone = place._replace(turns=(*place.turns, Turn("arm", place.step, 0)))
            assert not node or {(place, node), (alone, node)} & started
