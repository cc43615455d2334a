import operator
from dataclasses import dataclass, field
from typing import Annotated

import anyio
import pytest

from graphai import Paused, StoreError
from tests.helpers import Boom, Traced, raises, route, wire


async def reply(messages, ctx, approved=False):
    if messages[-1] == "fail":
        raise Boom
    if messages[-1] == "ask":
        await ctx.ask("Sure?")
    return {"messages": [f"reply {len(messages)}"], "was_approved": approved, "approved": True}


def chat():
    return Traced(reducers={"messages": operator.add}).wire("start -> end", end=reply)


async def test_reducer_keys_come_over_and_nothing_else_does(store):
    await chat().execute({"messages": ["a"], "user": "ada"}, store=store, conversation="c")
    result = await chat().execute({"messages": ["b"]}, store=store, conversation="c")
    assert result["messages"] == ["a", "reply 1", "b", "reply 3"]
    assert (result["was_approved"], "user" in result) == (False, False)
    other = await chat().execute({"messages": ["x"]}, store=store, conversation="other")
    assert other["messages"] == ["x", "reply 1"]


async def test_carry_names_more_keys_and_new_input_replaces_them(store):
    options = {"store": store, "conversation": "c"}
    await chat().execute({"messages": ["a"], "user": "ada", "mode": 1}, **options)
    result = await chat().execute({"messages": ["b"], "mode": 2}, carry=["user", "mode"], **options)
    assert (result["user"], result["mode"]) == ("ada", 2)


async def test_a_failed_turn_is_forgotten_and_cannot_go_on_after_a_later_one(store):
    g, options = chat(), {"store": store, "conversation": "c"}
    await g.execute({"messages": ["a"]}, run_id="1", **options)
    with pytest.raises(Boom):
        await g.execute({"messages": ["fail"]}, run_id="2", **options)
    assert (await g.execute({"messages": ["b"]}, **options))["messages"][2:] == ["b", "reply 3"]
    with raises("'2'", kind=StoreError):
        await g.resume("2", store=store)
    assert (await g.resume("1", store=store))["messages"] == ["a", "reply 1"]


async def test_a_paused_turn_blocks_the_next_until_it_is_answered_or_abandoned(store):
    g, options = chat(), {"store": store, "conversation": "c"}
    for run_id in "answered", "dropped":
        with pytest.raises(Paused) as pause:
            await g.execute({"messages": ["ask"]}, run_id=run_id, **options)
        with raises(run_id, "abandon", kind=StoreError):
            await g.execute({"messages": ["b"]}, **options)
        if run_id == "answered":
            await g.resume(run_id, store=store, answers={pause.value.questions[0].id: 1})
    result = await g.execute({"messages": ["b"]}, abandon=True, **options)
    assert result["messages"] == ["ask", "reply 1", "b", "reply 3"]
    assert (await store.run("dropped")).status == "abandoned"


async def test_abandoning_a_paused_turn_lets_its_background_branch_finish(store, capsys):
    abandoned = anyio.Event()

    async def audit():
        await abandoned.wait()

    g, options = chat().wire("audit -> filed", audit=audit), {"store": store, "conversation": "c"}
    async with g.add_branch("start", "audit", wait=False).background():
        with pytest.raises(Paused):
            await g.execute({"messages": ["ask"]}, run_id="old", **options)
        await g.execute({"messages": ["b"]}, abandon=True, **options)
        abandoned.set()
    assert [record.node for record in await store.history("old")][-2:] == ["audit", "filed"]
    assert ((await store.run("old")).status, capsys.readouterr().err) == ("abandoned", "")


@dataclass
class Chat:
    messages: Annotated[list[str], operator.add] = field(default_factory=list)
    user: str = "nobody"


async def test_a_schemas_default_does_not_replace_what_is_carried(sqlite):
    g = Traced(schema=Chat).wire("start -> end")
    options = {"store": sqlite, "conversation": "c", "carry": ["user"]}
    await g.execute(Chat(["a"], "ada"), **options)
    await g.execute({"messages": ["b"]}, **options)
    assert (await g.execute(Chat(["c"]), **options)).state == Chat(["a", "b", "c"], "ada")


async def test_a_turn_stores_only_what_is_new(tmp_path):
    from graphai import open_store

    async with open_store(tmp_path / "runs.db") as store:
        for _ in range(40):
            result = await chat().execute({"messages": ["x" * 5000]}, store=store, conversation="c")
    assert len(result["messages"]) == 80
    assert (tmp_path / "runs.db").stat().st_size < 4 * 40 * 5000


async def test_an_earlier_turn_gives_its_result_on_a_graph_that_has_grown(sqlite):
    g = wire("start -> end", start=route(lambda: {"choice": "end", "said": "hi"}))
    for run_id in "one", "two":
        await g.execute({}, store=sqlite, run_id=run_id, conversation="c")
    grown = wire("start -> end, more; more -> end", start=route(lambda: "more"))
    assert await grown.resume("one", store=sqlite) == {"said": "hi"}
