"""No write is dropped or counted twice, however a node spells it."""

import asyncio
import enum
import operator
from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import pydantic
import pytest

from graphai import Retry, Send
from tests.helpers import Boom, Traced, choose, raises, step, task, wire

ADD = {"out": operator.add}


@dataclass
class Doc:
    doc: dict = field(default_factory=dict)
    out: Annotated[list, operator.add] = field(default_factory=list)


async def test_a_retried_node_keeps_a_deep_change_to_what_its_arm_wrote():
    def deep(state):
        state.doc["meta"]["n"] = 2
        return state

    g = Traced(schema=Doc).wire(
        "start -> a, other; a -> b; b, other => end",
        a=lambda: {"doc": {"meta": {"n": 1}}},
        b=task(deep, retry=2),
    )
    assert (await g.execute({}))["doc"] == {"meta": {"n": 2}}


async def test_a_map_may_append_to_the_list_that_it_goes_over():
    def work(state, item):
        state.out.append(item * 2)
        return state

    g = Traced(schema=Doc).wire("start; work => end", work=work).add_map("start", "work", "out")
    assert (await g.execute({"out": ["a", "b"]}))["out"] == ["a", "b", "aa", "bb"]


@pytest.mark.parametrize("value", [enum.Enum("Vote", "YES").YES, ("user", "hi"), int, None])
async def test_a_constant_that_is_contributed_again_counts_again(value):
    def vote(out=()):
        return {"out": [value]}

    g = Traced(reducers=ADD).wire("start -> a -> end", start=vote, a=vote, end=vote)
    assert (await g.execute({}))["out"] == [value] * 3


async def test_only_a_node_that_took_a_list_can_have_returned_it_with_more():
    message = step(out=[{"role": "system"}])
    g = Traced(reducers=ADD).wire(
        "start -> a -> end", start=message, a=lambda out: None, end=message
    )
    assert len((await g.execute({}))["out"]) == 2


class Model(pydantic.BaseModel):
    out: Annotated[list, operator.add] = []
    x: int = 0


async def test_a_copy_of_the_state_contributes_only_what_is_new():
    g = Traced(schema=Model).wire(
        "start -> end",
        start=lambda state: state.model_copy(update={"x": 1}, deep=True),
        end=lambda state: Model(out=[*state.out, "b"], x=state.x),
    )
    assert await g.execute({"out": ["a"]}) == {"out": ["a", "b"], "x": 1}


async def test_changing_arms_reaches_neither_the_input_nor_another_attempt():
    def end(arms, ctx):
        arms[0].output["out"].append("attempt")
        arms[0].item["score"] = 1
        if ctx.attempt == 1:
            raise Boom
        return {"seen": arms[0].output["out"]}

    g = wire("start; work => end", work=lambda: {"out": [1]}, end=task(end, retry=Retry(delay=0)))
    items = [{}]
    result = await g.add_map("start", "work", "items").execute({"items": items})
    assert (result["out"], result["seen"], items) == ([1], [1, "attempt"], [{}])


def around(inner, **options):
    g = Traced(**options).wire("start; end")
    return g.add_edge("start", inner.as_node("sub")).add_edge("sub", "end")


async def test_a_subgraph_follows_the_outer_reducers_and_shared_keys():
    def count(n, cache):
        cache["hit"] = True
        return {"n": 1, "out": ["a"]}

    inner = wire("start -> end", start=count, end=step(out=["b"]))
    g = around(inner, reducers=ADD | {"n": operator.add}, shared=["cache"])
    cache = {}
    result = await g.execute({"n": 1, "cache": cache})
    assert (result["n"], result["out"], cache) == (2, ["a", "b"], {"hit": True})


async def test_a_subgraphs_schema_may_have_fields_of_its_own():
    inner = Traced(schema=Model).wire("start -> end", start=step(x=1, out=["a"]))
    assert await around(inner, schema=Doc).execute({}) == {"doc": {}, "out": ["a"]}


async def test_a_branch_sees_a_routers_choice_however_it_was_spelled():
    g = wire("start -> end; audit", start=choose("end"), audit=lambda upstream: None)
    await g.add_branch("start", "audit").execute({})
    assert g.took("audit", "upstream") == [{"node": "start", "output": {"choice": "end"}}]


async def test_a_send_to_a_maps_worker_starts_the_worker():
    g = wire("start; work => end", start=choose([Send("work", {"n": 5})]), work=lambda n: {"m": n})
    assert await g.add_map("start", "work", "items").execute({}) == {"m": 5}


async def test_progress_may_be_async():
    seen = []

    async def show(finished):
        await step(1)()
        seen.append(finished)

    await wire("start -> end").execute_many([{}] * 7, 2, on_progress=show)
    assert seen == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.asyncio_only
async def test_execute_sync_in_an_event_loop_says_what_to_use():
    with raises("await graph.execute"):
        wire("start -> end").execute_sync({})


@pytest.mark.asyncio_only
@pytest.mark.parametrize("options", [{}, {"timeout": 5}], ids=str)
async def test_a_cancelled_future_fails_one_branch_and_spares_the_background(options):
    rows = []

    async def audit(i):
        if i == 1:
            future = asyncio.Future()
            future.cancel()
            await future
        rows.append(i)

    g = wire("start -> end; audit", audit=task(audit, **options))
    g.add_branch("start", "audit", wait=False)
    async with g.background():
        results = []
        for i in range(3):
            results.append(await g.execute({"i": i}))
            await asyncio.sleep(1)
    assert (rows, [len(each.branch_errors) for each in results]) == ([0, 2], [0, 1, 0])


@dataclass
class Review:
    items: list = field(default_factory=list)
    approved: bool = False
    facts: Annotated[dict, operator.or_] = field(default_factory=dict)
    counts: Annotated[Counter, operator.add] = field(default_factory=Counter)
    notes: Annotated[list, operator.add] = field(default_factory=list)


def assigning(state, item):
    state.approved = item
    return state


@pytest.mark.parametrize("work", [lambda state, item: {"approved": item}, assigning])
async def test_a_result_that_equals_the_default_is_still_a_write(work):
    g = Traced(schema=Review).wire("start; work => end", work=work, end=lambda arms: None)
    result = await g.add_map("start", "work", "items").execute({"items": [False, True]})
    assert [arm.output["approved"] for arm in g.took("end", "arms")[0]] == [False, True]
    assert result.conflicts == {"approved": [False, True]}


async def test_an_arm_contributes_only_what_it_changed_in_a_dict():
    def a(state):
        state.facts["k"] = "new"
        state.counts["n"] += 1
        return state

    def b(state):
        state.facts["other"] = 1
        state.counts["n"] += 1
        return state

    def start(state):
        state.counts["n"] += 1

    g = Traced(schema=Review).wire(
        "start -> a, b, c => end",
        start=start,
        a=a,
        b=b,
        c=lambda facts: {"facts": facts | {"c": 1}},
    )
    result = await g.execute({"facts": {"k": "old"}})
    assert (result["facts"], result["counts"]) == ({"k": "new", "other": 1, "c": 1}, {"n": 3})


async def test_assigning_a_field_plus_one_more_adds_one():
    def note(state):
        state.notes = [*state.notes, "x"]
        return state

    g = Traced(schema=Review).wire("start -> a -> end", start=note, a=note, end=note)
    assert (await g.execute({}))["notes"] == ["x"] * 3


async def test_spreading_a_typed_dict_writes_only_what_is_new():
    class State(TypedDict):
        n: Annotated[int, operator.add]
        x: int
        y: int

    g = Traced(schema=State).wire(
        "start -> a, b => end", a=lambda state: {**state, "x": 1}, b=lambda state: {**state, "y": 1}
    )
    assert await g.execute({"n": 5, "x": 0, "y": 0}) == {"n": 5, "x": 1, "y": 1}


async def test_a_misspelt_field_is_refused():
    g = Traced(schema=Review).wire(
        "start -> end", end=lambda state: setattr(state, "aproved", True)
    )
    with raises("'aproved'", "'approved'"):
        await g.execute({})


async def test_a_dict_as_input_goes_through_post_init_and_default_factories():
    @dataclass
    class Text:
        text: str
        words: list = field(init=False)

        def __post_init__(self):
            self.words = self.text.split()

    class Derived(pydantic.BaseModel):
        a: int
        b: int = pydantic.Field(default_factory=lambda data: data["a"] + 1)

    assert (await Traced(schema=Text).wire("start -> end").execute({"text": "a b"}))["words"] == [
        "a",
        "b",
    ]
    assert await Traced(schema=Derived).wire("start -> end").execute({"a": 1}) == {"a": 1, "b": 2}


async def test_an_arm_that_reorders_a_dict_writes_it():
    g = wire("start -> a, b => end", a=lambda scores: {"scores": dict(sorted(scores.items()))})
    assert list((await g.execute({"scores": {"b": 1, "a": 2}}))["scores"]) == ["a", "b"]


async def test_a_history_that_was_edited_in_place_is_not_repeated():
    def reply(out):
        out.insert(0, {"role": "system"})
        return {"out": [*out, {"role": "assistant"}]}

    result = (
        await Traced(reducers=ADD)
        .wire("start -> end", end=reply)
        .execute({"out": [{"role": "user"}]})
    )
    assert [each["role"] for each in result["out"]] == ["system", "user", "assistant"]


async def test_a_map_over_the_item_of_a_map_leaves_the_input_alone():
    g = wire("start; row; work => rows => end", work=lambda item: item["seen"].append(1))
    input = {"table": [[{"seen": []}]]}
    await g.add_map("start", "row", "table").add_map("row", "work", "item").execute(input)
    assert input == {"table": [[{"seen": []}]]}


async def test_upstream_shows_a_subgraphs_contributions_reduced():
    inner = wire("start -> end", start=step(out=[1]), end=step(out=[2]))
    g = Traced(reducers=ADD).wire("start; end", end=lambda upstream: None)
    await g.add_edge("start", inner.as_node("sub")).add_edge("sub", "end").execute({})
    assert g.took("end", "upstream") == [{"node": "sub", "output": {"out": [1, 2]}}]
