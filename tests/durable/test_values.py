import enum
import sys
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pytest

from graphai import Paused, StoreError
from tests.helpers import Traced, raises, route, step, wire


class Colour(enum.Enum):
    RED = (1, 2)


class Point(NamedTuple):
    x: int
    y: int


@dataclass(frozen=True, slots=True)
class Leaf:
    colour: Colour


class Model(pydantic.BaseModel, extra="allow"):
    leaves: list[Leaf]
    note: str = "unset"
    _secret: int = 3


@dataclass
class Box:
    models: dict[str, Model] = field(default_factory=dict)


VALUES = [
    (1, (2, [3])),
    {1, "a", (2,)},
    frozenset({1}),
    b"\x00\xff",
    {1: "int", (1, 2): "tuple", None: "none", "$": "dollar"},
    {"$": "ref", "v": ["x"]},
    -(7**9000),
    [1.0, float("inf"), -0.0, True, 2**53 + 1, 1j],
    "nul \x00, lone \ud800, wide 𝄞",
    datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
    [
        datetime(2026, 1, 1),
        datetime(2026, 1, 1, tzinfo=UTC),
        date.max,
        time(1, 2),
        timedelta(-1, 2),
    ],
    [Decimal("1.10"), UUID(int=5), Path("a/b")],
    Colour.RED,
    Point(1, 2),
    Box({"m": Model(leaves=[Leaf(Colour.RED)], more=(1,))}),
]


def shown(value):
    return hex(value) if type(value) is int else ascii(value)


@pytest.mark.parametrize("value", VALUES, ids=range(len(VALUES)))
async def test_a_value_comes_back_with_its_types(sqlite, value):
    def build():
        return Traced(types=[Box, Point]).wire("start -> end", start=step(written=value))

    await build().execute({"given": value}, store=sqlite, run_id="r")
    result = await build().resume("r", store=sqlite)
    for found in result["given"], result["written"]:
        assert found == value
        assert isinstance(value, set) or shown(found) == shown(value)


async def test_text_survives_both_databases(store):
    g = wire("start -> end", start=step(text=VALUES[8]))
    await g.execute({}, store=store, run_id="r")
    assert await g.resume("r", store=store) == {"text": VALUES[8]}


async def test_annotations_make_a_class_known_and_a_model_keeps_what_was_unset(sqlite):
    def end(model: Model | None):
        model.leaves.append(Leaf(Colour.RED))

    g = wire("start -> end", start=lambda: {"model": Model(leaves=[])}, end=end)
    await g.execute({}, store=sqlite, run_id="r")
    model = (await g.resume("r", store=sqlite))["model"]
    assert (model.leaves, model.model_fields_set, model._secret) == (
        [Leaf(Colour.RED)],
        {"leaves"},
        3,
    )


@pydantic.dataclasses.dataclass(frozen=True, slots=True)
class Line:
    colour: Colour


@pydantic.dataclasses.dataclass
class Order:
    lines: list[Line] = field(default_factory=list)
    approved: bool = False


async def approved(g, store, input):
    with pytest.raises(Paused) as pause:
        await g.execute(input, store=store, run_id="r")
    result = await g.resume("r", store=store, answers={pause.value.questions[0].id: True})
    assert await g.resume("r", store=store) == result
    return result


async def test_a_pydantic_dataclass_is_stored_with_its_changes_in_place(sqlite):
    def add(order: Order, state):
        order.lines.append(Line(Colour.RED))
        state["spare"] = Order()

    async def end(order, state, ctx):
        order.approved = state["spare"].approved = await ctx.ask(order)

    g = wire("start -> add -> end", start=lambda: {"order": Order()}, add=add, end=end)
    result = await approved(g, sqlite, {})
    assert result == {"order": Order([Line(Colour.RED)], True)}
    assert result.state == {"spare": Order([], True)}


async def test_a_pydantic_dataclass_may_be_the_schema(sqlite):
    def start(state: Order):
        state.lines.append(Line(Colour.RED))
        return state

    async def end(state: Order, ctx):
        return {"approved": await ctx.ask(len(state.lines))}

    g = Traced(schema=Order).wire("start -> end", start=start, end=end)
    assert (await approved(g, sqlite, Order())).state == Order([Line(Colour.RED)], True)


@pytest.mark.parametrize(
    ("value", "word"), [(object(), "deps"), (Box(), "types="), (print, "deps")]
)
async def test_any_other_value_fails_when_it_is_written(sqlite, value, word):
    g = wire("start -> end", start=step(thing=[value]))
    with raises("'start'", "'thing'", word):
        await g.execute({}, store=sqlite)
    with raises("input", "'thing'", word):
        await g.execute({"thing": value}, store=sqlite)
    assert g.calls("start", "end") == [1, 0]


async def test_a_class_that_the_graph_lacks_is_named_and_not_imported(sqlite):
    @dataclass
    class Gone:
        pass

    Gone.__qualname__ = "this:s"
    g = Traced(types=[Gone]).wire("start -> end", start=step(x=Gone()))
    await g.execute({}, store=sqlite, run_id="r")
    with raises("this:s", "types=", kind=StoreError):
        await wire("start -> end").resume("r", store=sqlite)
    assert "this" not in sys.modules
    assert await g.resume("r", store=sqlite) == {"x": Gone()}


class Refused(ConnectionError):
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status, self.response = status, object()


@pytest.mark.parametrize("error", [FileNotFoundError(2, "No such file", "a.txt"), Refused(429)])
async def test_a_recorded_error_keeps_its_name_text_and_standard_base(sqlite, error):
    def audit():
        raise error

    g = wire("start -> end; audit", audit=audit).add_branch("start", "audit")
    await g.execute({}, store=sqlite, run_id="r")
    found = (await g.resume("r", store=sqlite)).branch_errors[0].error
    assert (type(found).__name__, str(found), repr(found)) == (
        type(error).__name__,
        str(error),
        repr(error),
    )
    assert isinstance(found, OSError)


def message(n):
    return {"role": "user", "content": f"{n:04}" * 250}


def in_place(chat):
    chat.append(message(len(chat)))
    return {"chat": chat}


GROWTH = {
    "list": ([], lambda chat: {"chat": [*chat, message(len(chat))]}),
    "in place": ([], in_place),
    "window": ([], lambda chat: {"chat": [*chat[:1], *chat[1:][-20:], message(len(chat))]}),
    "nested": ({"a": []}, lambda chat: {"chat": {**chat, "a": [*chat["a"], message(0)]}}),
    "dict": ({}, lambda chat: {"chat": {**chat, f"k{len(chat)}": message(len(chat))}}),
    "text": ("", lambda chat: {"chat": chat + "x" * 1000}),
}


@pytest.mark.parametrize(("first", "grow"), GROWTH.values(), ids=GROWTH)
async def test_storage_grows_with_what_is_new(sqlite, first, grow):
    def more(n=1):
        return {"n": n + 1, "choice": "start" if n < 60 else "end"}

    g = Traced(max_steps=200).wire("start -> more -> start, end", start=grow, more=route(more))
    result = await g.execute({"chat": first}, store=sqlite, run_id="r")
    bodies = [record.body for record in await sqlite.history("r")]
    assert max(map(len, bodies)) < 1400
    assert await g.resume("r", store=sqlite) == result
