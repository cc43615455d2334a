"""A store that was written in format 1 opens, and its runs go on."""

import shutil
from pathlib import Path

import pytest

from graphai import open_store
from tests.durable import sample

OPEN_QUESTION = "d5c5074f9e178cea272e9be050f99c3a"


@pytest.fixture
async def old(tmp_path):
    copy = shutil.copy(Path(__file__).with_name("format-1.db"), tmp_path)
    async with open_store(copy) as store:
        yield store


async def test_its_runs_are_listed(old):
    assert [(run.id, run.status, run.conversation, run.labels) for run in await old.runs()] == [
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
