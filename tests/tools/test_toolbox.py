from __future__ import annotations

import operator
import threading
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Annotated

import anyio
import pytest
from pydantic import BaseModel, Field

from graphai import Context, Graph, GraphCompileError, GraphError, Retry, node, router
from graphai.errors import Paused
from graphai.store import open_store
from graphai.testing import capture, replace
from graphai.tools import Toolbox, ToolError

from .helpers import answers, asking, done, one_round


class Trip(BaseModel):
    day: date


@dataclass
class Chat:
    user: str = "nobody"
    notes: Annotated[list[str], operator.add] = field(default_factory=list)
    messages: list = field(default_factory=list)


async def wait(seconds: int):
    await anyio.sleep(seconds)
    return f"waited {seconds}"


async def add(a: int, b: int = 1):
    return a + b


async def fail():
    raise KeyError("password")


async def test_calls_overlap_and_are_answered_in_call_order():
    calls = [("wait", {"seconds": n}) for n in (3, 1, 2)]
    assert await answers(Toolbox([wait]), *calls) == ["waited 3", "waited 1", "waited 2"]
    assert anyio.current_time() == 3


async def test_the_routers_max_parallel_holds():
    reply = asking(*[("wait", {"seconds": 1})] * 6)
    await one_round(Toolbox([wait]), reply, max_parallel=2).execute({})
    assert anyio.current_time() == 3


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("text", "text"),
        (None, "null"),
        ({"choice": "done", "success": False}, '{"choice":"done","success":false}'),
        ([Trip(day=date(2030, 1, 2))], '[{"day":"2030-01-02"}]'),
        (range(2), '"range(0, 2)"'),
        (b"\xff", r"b'\xff'"),
        ("\udcff", r"\udcff"),
    ],
    ids=range(7),
)
async def test_any_value_reaches_the_model_as_text(value, text):
    async def give():
        return value

    assert await answers(Toolbox([give]), ("give", "")) == [text]


async def test_arguments_arrive_as_their_types():
    async def plan(trips: list[Trip], extra: int = Field(4)):
        return trips[0].day.year + extra

    assert await answers(Toolbox([plan]), ("plan", {"trips": [{"day": "2030-01-02"}]})) == ["2034"]


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (("ad", {}), "There is no tool 'ad'. Did you mean 'add'? The tools are 'add', 'fail'."),
        (("done", {}), "There is no tool 'done'."),
        (("<unknown>", {}), "There is no tool '<unknown>'."),
        (("add", '{"a": 1'), "Invalid arguments for 'add'. Invalid JSON"),
        (("add", "[1, 2]"), "The arguments of 'add' must be a JSON object."),
        (("add", {}), "Invalid arguments for 'add'. a: Required, but missing."),
        (("add", {"a": "x"}), "Invalid arguments for 'add'. a: Input should be a valid integer"),
        (("add", {"a": 1, "c": 1}), "Invalid arguments for 'add'. c: No such parameter."),
        (("add", '{"a": "\udcff"}'), "Invalid arguments for 'add'."),
        (("fail", {}), "KeyError: 'password'"),
    ],
    ids=range(10),
)
async def test_a_failure_is_answered_alone_or_beside_a_success(call, said):
    tools = Toolbox([add, fail])
    first, second = await answers(tools, call, call)
    assert first == second
    assert first.startswith(f"Error: {said}")
    assert await answers(tools, call, ("add", {"a": 1})) == [first, "2"]


async def test_describe_error_covers_exceptions_but_not_refusals():
    tools = Toolbox([add, fail], describe_error=lambda error: "It broke.")
    broke, refused = await answers(tools, ("fail", {}), ("add", {}))
    assert broke == "Error: It broke."
    assert "a: Required" in refused


@pytest.mark.parametrize("name", ["ctx", "state", "callback", "arms", "upstream", "role"])
async def test_a_model_cannot_fill_an_injected_or_bound_parameter(name):
    async def whoami(ctx: Context, state, role, **rest):
        return [ctx.deps, state, role, rest]

    tools = Toolbox([partial(whoami, role="guest")])
    calls = ("whoami", {name: "root"}), ("whoami", {})
    assert await answers(tools, *calls, deps="ada", state={"n": 1}) == [
        f"Error: Invalid arguments for 'whoami'. {name}: No such parameter.",
        '["ada",{"n":1},"guest",{}]',
    ]


@pytest.mark.parametrize("on", [Exception, (OSError, GraphError), lambda error: True])
async def test_a_failure_is_retried_but_a_refusal_is_not(on):
    @node(retry=Retry(3, delay=1, jitter=False, on=on))
    async def flaky(succeed_at: int, ctx):
        if succeed_at < 0:
            raise ToolError("Too low.")
        if ctx.attempt < succeed_at:
            raise OSError
        return ctx.attempt

    tools = Toolbox([flaky])
    refusals = await answers(tools, ("flaky", {}), ("flaky", {"succeed_at": -1}))
    assert (refusals[1], anyio.current_time()) == ("Error: Too low.", 0)
    assert await answers(tools, ("flaky", {"succeed_at": 3})) == ["3"]
    assert anyio.current_time() == 3


async def test_timeout_and_limit_hold():
    tools = Toolbox([node(wait, timeout=5, limit=anyio.Semaphore(1))])
    assert await answers(tools, ("wait", {"seconds": 9}), ("wait", {"seconds": 1})) == [
        "Error: NodeTimeoutError: Node 'agent.wait' timed out after 5 seconds.",
        "waited 1",
    ]
    assert anyio.current_time() == 6


async def test_a_fallback_gives_the_result_but_hides_no_refusal():
    async def instead(error):
        return {"stale": True}

    tools = Toolbox([node(fail, fallback=instead)])
    fallen, refused = await answers(tools, ("fail", {}), ("fail", {"x": 1}))
    assert fallen == '{"stale":true}'
    assert "No such parameter" in refused


@pytest.mark.real_clock
async def test_plain_methods_run_in_threads_at_once_and_may_emit():
    class Room:
        barrier = threading.Barrier(2)

        def meet(self, name: str, ctx):
            self.barrier.wait(30)
            ctx.token(name)
            return name

    graph = one_round(Toolbox([Room().meet]), asking(*[("meet", {"name": n}) for n in "ab"]))
    with capture(graph) as events:
        result = await graph.execute({})
    assert [each["content"] for each in result["messages"]] == ["a", "b"]
    assert sorted(events.text) == ["a", "b"]


@pytest.mark.real_clock
async def test_a_resumed_round_reads_the_same_and_repeats_no_finished_call(tmp_path):
    async def book(trip: Trip, ctx):
        return await ctx.ask(trip)

    tools, trip = Toolbox([add, fail, book]), {"trip": {"day": "2030-01-02"}}
    calls = ("add", {"a": 1}), ("add", {}), ("nope", {}), ("fail", {})
    graph = one_round(tools, asking(*calls, ("book", trip)))
    async with open_store(tmp_path / "runs.db") as store:
        with pytest.raises(Paused) as paused:
            await graph.execute({}, store=store)
        [question] = paused.value.questions
        with capture(graph) as events:
            result = await graph.resume(
                paused.value.run_id, store=store, answers={question.id: "booked"}
            )
    said = [each["content"] for each in result["messages"]]
    assert said == [*await answers(tools, *calls), "booked"]
    assert events.nodes == ["agent.book", "agent", "done"]


def chat_graph(tools, *calls, with_values):
    @router(start=True)
    async def agent(state: Chat, arms):
        if not arms:
            return tools.sends(asking(*calls), values=state if with_values else None)
        return {"choice": "done", "messages": [each["content"] for each in tools.messages(arms)]}

    return tools.wire(Graph(schema=Chat), agent).add_edge(agent, done)


async def note(user: str, state: Chat):
    state.notes.append(f"{state.user} on {user}")
    return state.user


async def test_results_are_no_values_under_a_schema():
    graph = chat_graph(Toolbox([add]), ("add", {"a": 1}), ("add", {"a": 2}), with_values=False)
    assert (await graph.execute({})).state == Chat(messages=["2", "3"])


async def test_under_a_schema_state_is_the_values_sent_and_its_changes_are_writes():
    calls = ("note", {"user": "bob"}), ("note", {"user": "eve"})
    result = await chat_graph(Toolbox([note]), *calls, with_values=True).execute(Chat("ada", ["x"]))
    assert result.state == Chat("ada", ["x", "ada on bob", "ada on eve"], ["ada", "ada"])


async def test_under_a_schema_state_is_never_silently_the_defaults():
    with pytest.raises(GraphError, match=r"'note' takes `state`.*values=state"):
        await chat_graph(Toolbox([note]), with_values=False).execute({})


def counter(name, boxes, then, **options):
    """An agent that adds 1 and 2 to `total` through each toolbox in turn, a round for each."""

    async def agent(arms, ctx, total, turn=0):
        total += sum(int(each["content"]) for each in boxes[0].messages(arms))
        if turn == len(boxes):
            return {"choice": then, "total": total, "turn": 0}
        reply = asking(("add", {"a": 0}), ("add", {"a": 1}))
        sends = boxes[turn].sends(reply, agent=ctx.node)
        return {"choices": sends, "total": total, "turn": turn + 1}

    return router(agent, name=name, **options)


async def test_agents_and_toolboxes_mix_freely_in_one_graph():
    small, large = Toolbox([add]), Toolbox([add, wait])
    first = counter("first", [small, large, small], "second", start=True)
    second = counter("second", [small], "add")
    graph = Graph().add_edge(first, second).add_edge(second, node(done.fn, name="add", end=True))
    for tools, agent in [(small, first), (large, first), (small, "second"), (small, second)]:
        tools.wire(graph, agent)
    with capture(graph.compile()) as events:
        assert (await graph.execute({"total": 0}))["total"] == 12
    assert (events.nodes.count("first"), events.nodes.count("second.add")) == (4, 2)
    with pytest.raises(GraphError, match=r"'first', 'second'.*agent=ctx\.node"):
        small.sends(asking())


async def test_each_item_of_a_map_has_its_own_loop():
    tools = Toolbox([wait])

    @router
    async def agent(item, arms):
        if not arms:
            return tools.sends(asking(("wait", {"seconds": item}), ("wait", {"seconds": 1})))
        return {"choice": "close", "said": [each["content"] for each in tools.messages(arms)]}

    @node(end=True)
    async def gather(arms):
        return {"said": [arm.output["said"] for arm in arms]}

    begin, close = node(done.fn, name="begin", start=True), node(done.fn, name="close")
    graph = Graph().add_map(begin, agent, over="items").add_edge(agent, close)
    tools.wire(graph, agent).add_join(close, gather)
    result = await graph.execute({"items": [3, 2]})
    assert result["said"] == [["waited 3", "waited 1"], ["waited 2", "waited 1"]]


async def test_the_arms_of_a_join_before_the_agent_are_no_answers():
    tools = Toolbox([add])

    @router
    async def agent(arms):
        return {"choice": "done", "seen": (len(arms), tools.messages(arms))}

    begin, a, b = (node(done.fn, name=name, start=name == "s") for name in "sab")
    graph = Graph().add_parallel(begin, [a, b]).add_join([a, b], agent).add_edge(agent, done)
    assert await tools.wire(graph, agent).execute({}) == {"seen": (2, [])}


def weather(city: str, state: str): ...


@pytest.mark.parametrize(
    ("tools", "said"),
    [
        (add, "list of tools"),
        (["add"], "functions and nodes"),
        ([add, partial(add, b=2)], "Two tools are called 'add'"),
        ([lambda: 1], r"'<lambda>'.*name="),
        ([weather], r"'state: str'.*Rename"),
        ([one_round(Toolbox([]), None).as_node("inner")], "is a graph"),
    ],
)
def test_an_unfit_tool_is_refused_at_once(tools, said):
    with pytest.raises(GraphCompileError, match=said):
        Toolbox(tools)


def test_wiring_mistakes_name_their_fix():
    with pytest.raises(GraphError, match=r"wire\(graph, agent\)"):
        Toolbox([add]).sends(asking())
    with pytest.raises(GraphCompileError, match="@router"):
        Toolbox([add]).wire(Graph(), done)
    with pytest.raises(GraphCompileError, match=r"another node 'agent\.add'"):
        Toolbox([node(wait, name="add")]).wire(one_round(Toolbox([add]), None), "agent")


@pytest.mark.parametrize(
    ("fake", "told"),
    [
        (lambda a, b: [a, b], "[2,1]"),
        (lambda: "fixed", "fixed"),
        (lambda a, ctx: f"{ctx.deps} {a}", "ada 2"),
        (lambda **given: given, '{"a":2,"b":1}'),
    ],
)
async def test_a_replaced_tool_gets_the_checked_arguments_that_it_names(fake, told):
    graph = one_round(Toolbox([add]), asking(("add", {"a": "2"}), ("add", {"a": "x"})))
    result = await replace(graph, {"agent.add": fake}).execute({}, deps="ada")
    good, bad = (each["content"] for each in result["messages"])
    assert (good, list(result)) == (told, ["messages"])
    assert bad.startswith("Error: Invalid arguments for 'add'")
    assert (await graph.execute({}))["messages"][0]["content"] == "3"


def test_a_replacement_cannot_need_what_the_tool_does_not_take():
    graph = one_round(Toolbox([add]), asking())
    with pytest.raises(GraphError, match="needs 'c', but the tool's arguments are 'a', 'b'"):
        replace(graph, {"agent.add": lambda c: c})
