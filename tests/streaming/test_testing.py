from dataclasses import dataclass

import anyio
import pytest

from graphai import ArmResult, Callback, MissingInputError, Retry, node, router
from graphai.events import NodeFailed
from graphai.testing import Captured, call, capture, replace
from tests.helpers import Boom, choose, fail, now, raises, script, step, task, wire


async def test_call_supplies_every_injected_parameter():
    @node(stream=True)
    async def judge(x, state, arms, upstream, ctx, callback):
        state["seen"] = True
        await callback.acall("hi")
        return {"got": (x, arms, upstream, ctx.deps, ctx.node)}

    state, callback, events = {}, Callback(), Captured()
    arms, upstream = [ArmResult("a", 0, None, "0", "succeeded", {}, None)], {"node": "a"}
    supplied = {"state": state, "arms": arms, "upstream": upstream, "callback": callback}
    output = await call(judge, {"x": 1}, deps="db", on_event=events.append, **supplied)
    await callback.close()
    assert output == {"got": (1, arms, upstream, "db", "judge")}
    assert (state, events.text) == ({"seen": True}, "hi")
    assert "hi" in [token async for token in callback]


async def test_call_has_a_default_for_every_injected_parameter():
    @node(stream=True)
    async def judge(state, arms, upstream, ctx, callback):
        await callback.acall("unheard")
        return {"got": (state, arms, upstream["output"], ctx.deps)}

    assert await call(judge) == {"got": ({}, [], {}, None)}


async def test_call_retries_and_times_out():
    @node(retry=Retry(delay=2, jitter=False), timeout=3)
    async def slow_once(ctx):
        await anyio.sleep(9 if ctx.attempt == 1 else 0)
        return {"attempt": ctx.attempt}

    assert (await call(slow_once), now()) == ({"attempt": 2}, 5)


async def test_call_gives_a_routers_choice_with_no_edges_to_check_it():
    @router
    async def pick():
        return "search"

    assert await call(pick) == {"choice": "search"}


async def test_call_takes_a_schema_instance_as_state():
    @dataclass
    class Tally:
        count: int
        label: str = ""

    @node
    async def add(state: Tally):
        state.count += 1
        return state

    assert await call(add, state=Tally(1)) == {"count": 2}


async def test_call_runs_a_subgraph():
    inner = wire("start -> end", start=lambda x: {"y": x + 1}).as_node("inner")
    assert await call(inner, {"x": 1}) == {"y": 2}


async def test_call_names_a_missing_input():
    with raises("'query'", kind=MissingInputError):
        await call(node(lambda query: None, name="search"))


async def test_call_explains_that_it_takes_a_node():
    with raises("node(", "function"):
        await call(step())


async def test_replace_changes_only_the_copy():
    g = wire("start -> a, b => end", a=step(x="real"), b=step(y="real"))
    await g.execute({})
    fake = replace(g, {"a": step(x="fake"), g.start_node: step(s=1), "end": node(step(e=1))})
    assert await fake.execute({}) == {"s": 1, "x": "fake", "y": "real", "e": 1}
    assert await g.execute({}) == {"x": "real", "y": "real"}


async def test_replace_keeps_a_nodes_options():
    g = wire("start -> a -> end, end2", start=task(step(), retry=2), a=choose("end"))
    outcomes = script(Boom(), {})

    async def flaky():
        return outcomes()

    async def other_way():
        return "end2"

    await replace(g, {"start": flaky, "a": other_way}).execute({})
    assert g.calls("end", "end2") == [0, 1]


async def test_replace_reaches_branches_map_workers_and_subgraphs():
    inner = wire("start -> end", start=fail()).as_node("inner")
    g = wire("start; end; audit", audit=fail()).add_map("start", inner, "items")
    g.add_join([inner], "end").add_branch("start", "audit")
    result = await replace(g, {inner: step(x=1), "audit": step()}).execute({"items": [1]})
    assert (result["x"], result.branch_errors) == (1, [])


async def test_a_subgraph_that_replaces_a_node_is_part_of_the_run():
    inner = wire("start -> end", start=lambda ctx: {"who": ctx.deps})
    fake = replace(wire("start -> a -> end", a=fail()), {"a": inner.as_node("inner")})
    with capture(fake) as events:
        assert await fake.execute({}, deps="ada") == {"who": "ada"}
    assert events.nodes == ["start", "a", "start", "end", "end"]


async def test_wiring_or_listening_to_the_copy_leaves_the_original_alone():
    g, heard = wire("start -> end"), []
    fake = replace(g, {}).wire("extra")
    fake.add_edge("start", "extra").add_branch("start", "extra").listen(heard.append)
    await g.execute({})
    assert (list(g.nodes), len(g.edges), heard) == (["start", "end"], 1, [])


def test_replace_explains_a_wrong_name_or_value():
    g = wire("start -> search -> end")
    with raises("'serach'", "Did you mean 'search'"):
        replace(g, {"serach": step()})
    with raises("'search'", "not a dict", "lambda"):
        replace(g, {"search": {"hits": []}})


async def test_capture_holds_the_runs_of_its_block_even_if_they_fail():
    async def start(ctx):
        await ctx.token("a")
        await ctx.token("b")

    g = wire("start -> end", start=start, end=fail())
    with capture(g) as events, pytest.raises(Boom):
        await g.execute({})
    with pytest.raises(Boom):
        await g.execute({})
    assert (events.nodes, events.text) == (["start", "end"], "ab")
    assert [event.node for event in events.of(NodeFailed)] == ["end"]
