from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum

import anyio
import pytest
from pydantic import BaseModel

from graphai import Paused
from graphai.store import RefusedError
from tests.helpers import Traced, wire

pytestmark = pytest.mark.real_clock


def asks(question):
    async def fn(ctx):
        await ctx.ask(question)

    return fn


async def pause(run):
    with pytest.raises(Paused) as caught:
        await run
    return caught.value.questions


async def test_another_store_lists_what_is_unanswered(store, other):
    g = wire("start -> a, b => end", a=asks("A?"), b=asks({"pick": [1, 2]}))
    first, second = await pause(g.execute({}, store=store, run_id="r"))
    assert await other.questions("r") == [first, second]
    await pause(g.resume("r", store=store, answers={first.id: 1}))
    assert await other.questions("r") == [second]
    await g.resume("r", store=store, answers={second.id: 1})
    assert await other.questions("r") == []


async def test_a_question_that_is_asked_no_longer_is_left_out(store):
    await pause(wire("start -> end", end=asks("Old?")).execute({}, store=store, run_id="r"))
    now = await pause(wire("start -> end", end=asks("New?")).resume("r", store=store))
    assert await store.questions("r") == now


async def test_a_background_branch_may_ask_after_the_end(store):
    ended = anyio.Event()

    async def audit(ctx):
        await ended.wait()
        await ctx.ask("File it?")

    g = wire("start -> end; audit", audit=audit).add_branch("start", "audit", wait=False)
    async with g.background():
        await g.execute({}, store=store, run_id="r")
        ended.set()
    assert [each.question for each in await store.questions("r")] == ["File it?"]


async def test_an_abandoned_run_has_none_and_an_unknown_one_is_refused(store):
    g = wire("start -> end", end=asks("Sure?"))
    for name in "ab":
        await pause(g.execute({}, store=store, run_id=name, conversation="c", abandon=True))
    assert await store.questions("a") == []
    with pytest.raises(RefusedError) as caught:
        await store.questions("c")
    assert caught.value.reason == "unknown run"


class Speed(Enum):
    FAST = "fast"


class Payee(BaseModel, extra="allow"):
    name: str = "Ada"
    _pin: int = 1234


@dataclass
class Payment:
    to: Payee
    amount: Decimal


async def test_a_question_comes_as_json_data(store):
    twice = [1]
    question = {
        "payment": Payment(Payee(bank="B"), Decimal("1.50")),
        "when": (date(2030, 1, 2), datetime(2030, 1, 2, 3), timedelta(minutes=1)),
        "$": {Speed.FAST: {2**60}, 7: twice},
        "again": twice,
    }
    g = Traced(types=[Payment, Speed]).wire("start -> end", end=asks(question))
    await pause(g.execute({}, store=store, run_id="r"))
    [asked] = await store.questions("r")
    assert asked.question == {
        "payment": {"to": {"name": "Ada", "bank": "B"}, "amount": "1.50"},
        "when": ["2030-01-02", "2030-01-02T03:00:00", 60],
        "$": {"fast": [2**60], "7": [1]},
        "again": [1],
    }
