"""A store that was written in any format opens, and its runs go on."""

import json
import shutil
from pathlib import Path

import pytest

from graphai import open_store
from graphai._journal.wiring import describe, differences
from tests.durable import sample

OPEN_QUESTION = "d5c5074f9e178cea272e9be050f99c3a"


@pytest.fixture(params=[1, 2, 3])
def format(request):
    return request.param


@pytest.fixture
async def old(tmp_path, format):
    copy = shutil.copy(Path(__file__).with_name(f"format-{format}.db"), tmp_path)
    async with open_store(copy) as store:
        yield store


async def test_its_runs_are_listed(old):
    assert [
        (run.id, run.status, run.conversation, run.labels) for run in await old.runs(limit=4)
    ] == [
        ("paused", "paused", None, {}),
        ("two", "finished", "chat", {}),
        ("one", "finished", "chat", {}),
        ("finished", "finished", None, {"kind": "values"}),
    ]


async def test_a_finished_run_gives_every_value_back(old):
    calls = []
    result = await sample.values_graph().resume("finished", store=old, deps=calls)
    fresh = await sample.values_graph().execute({})
    assert (ascii(dict(result)), result.state, calls) == (ascii(dict(fresh)), {"seen": 1}, [])
    assert result["same"] is result["log"]
    assert result["twice"][0] is result["twice"][1]
    [failed] = result.branch_errors
    assert (type(failed.error), failed.error.errno) == (FileNotFoundError, 2)


async def test_a_paused_run_takes_its_answer(old):
    calls, answers = [], {OPEN_QUESTION: False}
    result = await sample.review_graph().resume("paused", store=old, answers=answers, deps=calls)
    assert result["verdicts"] == [("a", "old", True), ("b", "old", False)]
    assert calls == ["review", "report"]


async def test_a_conversation_has_its_memory(old):
    options = {"store": old, "conversation": "chat", "carry": ["user"]}
    assert await sample.chat_graph().execute({"messages": ["three"]}, **options) == {
        "messages": ["one", "reply 1", "two", "reply 3", "three", "reply 5"],
        "user": "ada",
    }


@pytest.mark.parametrize("format", [2, 3])
async def test_an_object_in_both_state_and_values_has_its_changes(old):
    result = await sample.sharing_graph().resume("sharing", store=old)
    assert result["log"] is result["same"] is result.state["log"]
    assert result["log"] == [*"zabc"]
    assert result["box"] == result.state["box"] == sample.Box(None)


async def test_a_run_whose_router_did_not_wait_replays_as_it_ran(tmp_path):
    graph, calls = sample.replanning_graph(), []
    async with open_store(shutil.copy(Path(__file__).with_name("impatient.db"), tmp_path)) as store:
        stored = await graph.resume("r", store=store, deps=calls)
        assert (stored["log"].count("end"), calls) == (2, [])
        new = await graph.execute({}, store=store, run_id="new")
        assert new["log"].count("end") == 1
        assert await graph.resume("new", store=store, deps=calls) == new
        assert calls == []


async def objections(store, run_id, graph):
    """What 0.1.0 finds before a resume, where it compares the last wiring with its graph's."""
    start, *later = await store.history(run_id)
    stored = [json.loads(start.body)["wiring"]]
    stored += [json.loads(each.body) for each in later if each.kind == "wiring"]
    return " ".join(differences(stored[-1], describe(graph._planned()), ()))


@pytest.mark.parametrize("format", [1])
async def test_a_reader_of_format_1_refuses_just_the_runs_that_have_newer_records(old):
    await sample.values_graph().resume("finished", store=old)
    assert not await objections(old, "finished", sample.values_graph())
    graph = sample.review_graph()
    await graph.resume("paused", store=old, answers={OPEN_QUESTION: False})
    await graph.execute({"files": ["a"]}, store=old, run_id="new", on_ask=bool)
    for run_id in "paused", "new":
        assert "upgrade graphai" in await objections(old, run_id, graph)
    kinds = [record.kind for record in await old.history("paused")]
    assert kinds[-5:] == ["answer", "wiring", "call", "call", "finished"]
