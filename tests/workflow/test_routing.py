from collections import Counter
from dataclasses import dataclass

import anyio
import pytest

from graphai import Graph, node, open_store, router
from graphai.events import Retrying
from graphai.workflow import WorkflowError, WorkflowWarning

from .helpers import FAIL, Trail, failure_of, flow, route, says

STEPS = "node [shape=insulator, duration=0s]"


@pytest.mark.parametrize(
    ("output", "taken"),
    [
        ({"go": 1, "preferred_next_label": "fix it"}, "cond"),
        ({"preferred_next_label": " FIX IT", "suggested_next_ids": ["hint"]}, "label"),
        ({"preferred_next_label": "other", "suggested_next_ids": ["cond", "hint"]}, "hint"),
        ({}, "heavy"),
    ],
)
async def test_edge_selection_order(output, taken):
    body = f"""{STEPS} start -> a
        a -> cond [condition="go"] a -> label [label="[F] Fix it"] a -> hint
        a -> {{weighty heavy}} [weight="2"]
        {{cond label hint weighty heavy}} -> exit"""
    assert await route(body, a=says(output)) == f"a {taken}"


async def test_random_selection_follows_weights():
    body = f"""{STEPS} start [selection=random]
        start -> a [weight=-4] start -> b [weight=9] {{a b}} -> exit"""
    graph, trail = flow(body), Trail()
    for _ in range(300):
        await graph.execute({}, on_event=trail)
    assert Counter(trail)["b"] > Counter(trail)["a"] > 0


async def test_a_failure_that_nothing_deals_with_is_passed_and_fails_the_run():
    graph, trail = flow(f"{STEPS} start -> a -> b -> exit", nodes={"a": says(FAIL)}), Trail()
    error = await failure_of(graph.execute({}, on_event=trail))
    assert (error.node, str(error), str(trail)) == ("a", "Node 'a' failed: broken", "a b")


@pytest.mark.parametrize(
    ("wiring", "passed"),
    [
        ('a -> b [condition="outcome=failed"] a -> exit', "a b"),
        ('a -> exit [condition="outcome=succeeded"] a -> b', "a b"),
        ('d [shape=diamond] a -> d -> b d -> exit [condition="outcome=succeeded"]', "a d b"),
        ("a [retry_target=b]", "a b"),
        ("fallback_retry_target=b; a [on_failure=exit] a -> exit", "a b"),
        ("a [on_failure=succeed] a -> b", "a b"),
        ('a [auto_status="true"] a -> b', "a b"),
    ],
)
async def test_ways_to_deal_with_a_failure(wiring, passed):
    assert await route(f"{STEPS} start -> a; b -> exit; {wiring}", a=says(FAIL)) == passed


@pytest.mark.parametrize(
    "wiring", ['a -> b [condition="!unrelated"] a -> exit', "d [shape=diamond] a -> d -> b"]
)
async def test_a_condition_about_something_else_deals_with_nothing(wiring):
    error = await failure_of(route(f"{STEPS} start -> a; b -> exit; {wiring}", a=says(FAIL)))
    assert error.node == "a"


async def test_on_failure_exit_stops_at_the_node():
    graph = flow(f"{STEPS} on_failure=exit start -> a -> b -> exit", nodes={"a": says(FAIL)})
    await failure_of(graph.execute({}, on_event=(trail := Trail())))
    assert trail == ["start", "a"]


async def test_a_goal_gate_sends_the_run_back_until_it_is_met():
    body = f"{STEPS} g [goal_gate=true, retry_target=a] start -> a -> g -> b -> exit"
    assert await route(body, g=says(FAIL, {})) == "a g b a g b"


@pytest.mark.filterwarnings("ignore:.*has no retry_target")
async def test_an_unmet_goal_gate_fails_the_run_even_past_a_condition():
    body = f"""{STEPS} g [goal_gate=true] start -> g -> exit
               g -> b [condition="outcome=failed"] b -> exit"""
    assert "goal gate" in str(await failure_of(route(body, g=says(FAIL))))


@pytest.mark.parametrize("limit", ["a [max_visits=150]", 'max_node_visits="150"'])
async def test_visit_limits(limit):
    body = STEPS + "%s start -> a -> a -> a a -> exit [condition=%s]"
    body = body % (limit, '"internal.node_visit_count = %d"')
    assert len((await route(body % 150)).split()) == 150
    assert "limit of 150 visits" in str(await failure_of(route(body % 151)))


async def test_a_restart_clears_the_context_and_keeps_the_counts():
    seen = []

    async def a(note="none"):
        seen.append(note)
        return {"note": "kept"}

    body = f"""{STEPS} start -> a; a -> a [loop_restart=true]
               a -> exit [condition="internal.node_visit_count=2"]"""
    await route(body, a=a)
    assert seen == ["none", "none"]
    assert (await failure_of(route(body, a=says(FAIL, {})))).node == "a"


@pytest.mark.parametrize(
    ("setting", "waits"),
    [
        ("", []),
        ("default_max_retries=1", [5]),
        ("default_max_retries=1 a [max_retries=6]", [5, 10, 20, 40, 60, 60]),
        ("a [max_retries=9, retry_policy=patient]", [2, 6]),
        ("a [retry_policy=linear]", [0.5, 0.5]),
    ],
)
async def test_retries_back_off(setting, waits):
    graph, events = flow(f"{setting} start -> a -> exit", nodes={"a": says(OSError("x"))}), []
    error = await failure_of(graph.execute({}, on_event=events.append))
    delays = [event.delay for event in events if isinstance(event, Retrying)]
    assert all(0.5 <= got / base <= 1.5 for got, base in zip(delays, waits, strict=True))
    assert isinstance(error.__cause__, OSError)


async def test_a_declared_failure_is_not_retried():
    run = route("a [max_retries=3] start -> a -> exit", a=says(FAIL, {}))
    assert (await failure_of(run)).reason == "broken"


async def test_allow_partial_forgives_errors_but_not_timeouts():
    body = f"""{STEPS} a [allow_partial=true, timeout=30] start -> a -> exit
               a -> b [condition="outcome=partially_succeeded"] b -> exit"""
    assert await route(body, a=says(OSError())) == "a b"
    body = "a [allow_partial=true, timeout=30] start -> a -> exit"
    error = await failure_of(route(body, a=anyio.sleep_forever))
    assert error.reason == "It timed out after 30 seconds."


async def test_a_wait_lasts_its_duration_on_the_virtual_clock():
    await route("w [shape=insulator, duration=2h] start -> w -> exit")
    assert anyio.current_time() == 7200


async def test_python_nodes_take_the_context_and_keep_their_options():
    attempts = iter([0, 1])

    @node(retry=2)
    async def first(ctx, state, n):
        state["deps"] = ctx.deps
        return {"n": n // next(attempts) + 1}

    @router
    async def second(context, n):
        return {"choice": "z", "saw": [context["graph.goal"], n]}

    body = f"{STEPS} goal=g start -> a -> b -> {{z exit}} z -> exit"
    graph, trail = flow(body, nodes={"a": first, "b": second}), Trail()
    result = await graph.execute({"n": 1}, deps="db", on_event=trail)
    assert (result["saw"], result.state, str(trail)) == (["g", 2], {"deps": "db"}, "a b z")


async def test_context_keys_cannot_steer_the_graph_itself():
    writes = {"choice": "exit", "ctx": 1, "self": 2, "arms": 3, "internal.frames": 4}
    body = f"""{STEPS} start -> a -> b -> exit; a -> exit [weight=-1]
               b -> c [condition="choice=exit && context.ctx=1"] c -> exit"""
    assert await route(body, a=says(writes)) == "a b c"


async def test_an_input_may_have_any_key():
    given = dict.fromkeys(["state", "ctx", "arms", "choice", "callback", "upstream"], "x")
    tests = " && ".join(f"{key}=x" for key in given)
    body = f"""f [shape=component] j [shape=tripleoctagon] {STEPS} start -> f -> a -> j -> exit
               j -> b [condition="{tests}"] b -> exit"""
    assert await route(body, given) == "f a j b"


async def test_a_result_may_be_the_next_runs_input():
    graph = flow(f"{STEPS} max_node_visits=1 start -> a -> exit")
    again = await graph.execute(await graph.execute({"n": 1}))
    assert (again["n"], again["internal.node_visit_count"]) == (1, 1)


async def test_an_input_key_that_is_not_text_is_refused():
    with pytest.raises(WorkflowError, match="keys must be text, and 1 is not"):
        await flow("start -> exit").execute({1: 2})


async def test_a_workflow_counts_its_visits_anew_each_time_that_it_is_a_subgraph():
    inner = flow(f"{STEPS} max_node_visits=1 start -> a -> exit")
    outer = Graph().add_edge(inner.as_node("one", start=True), inner.as_node("two", end=True))
    assert (await outer.execute({}))["internal.visits"] == {"start": 1, "a": 1}


async def test_a_write_cannot_stand_in_for_what_the_run_keeps():
    writes = {"context.internal.node_visit_count": 9, "context.outcome": "failed"}
    body = f"""{STEPS} start -> a -> exit; b -> exit
        a -> b [condition="context.internal.node_visit_count=9 || context.outcome=failed"]"""
    assert await route(body, a=says(writes)) == "a"


async def test_a_goal_gate_that_its_retry_target_cannot_reach_fails_the_run():
    body = f"""{STEPS} g [goal_gate=true, retry_target=r] r [max_visits=9]
               start -> g -> exit; r -> exit"""
    with pytest.warns(WorkflowWarning, match="never leads back"):
        graph = flow(body, nodes={"g": says(FAIL)})
    error = await failure_of(graph.execute({}, on_event=(trail := Trail())))
    assert (error.node, str(trail)) == ("g", "g")


@dataclass
class Finding:
    line: int


@pytest.mark.real_clock
async def test_a_stored_run_knows_the_classes_that_python_nodes_name():
    async def a() -> dict[str, Finding]:
        return {"found": Finding(3)}

    graph = flow("start -> a -> exit", nodes={"a": a})
    async with open_store("runs.db") as store:
        await graph.execute({}, store=store, run_id="r")
        assert (await graph.resume("r", store=store))["found"] == Finding(3)


async def test_an_endless_loop_can_be_cancelled():
    graph = flow('node [shape=diamond, max_visits=5000] start -> a -> a; a -> exit [condition="x"]')
    with anyio.CancelScope() as scope:
        scope.cancel()
        await graph.execute({})
    assert scope.cancelled_caught


async def test_a_python_node_that_lacks_a_key_is_told_of_near_spellings():
    nodes = {"search": says({"hits": [1]}), "rank": lambda hit: None}
    error = await failure_of(route("start -> search -> rank -> exit", **nodes))
    assert "needs 'hit'" in error.reason
    assert "Did you mean 'hits'?" in error.reason
