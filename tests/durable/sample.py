"""The graphs and values in each format-N.db, which every release must open.

`python -m tests.durable.sample PATH` makes such a file. Never replace a committed one: a new
format gets a file of its own. In impatient.db, 0.2.0 stored a run of `replanning_graph` as "r".
"""

import enum
import operator
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import anyio
import pydantic

from graphai import Graph, Paused, Retry, Send, node, open_store, router


class Colour(enum.Enum):
    RED = "red"


class Point(NamedTuple):
    x: int
    y: int


@dataclass
class Box:
    colour: Colour


class Model(pydantic.BaseModel, extra="allow"):
    point: Point
    note: str = "unset"


def every_value():
    twice = ["one object"]
    return {
        "json": [None, True, 1, 1.5, float("inf"), "text \x00 \ud800 𝄞", {"a": []}],
        "containers": [(1, 2), {1}, frozenset({2}), {1: "one", "$": "dollar"}],
        "numbers": [2**70, 1j, Decimal("1.10")],
        "names": [b"\xff", UUID(int=5), Path("a/b"), PurePosixPath("c"), PureWindowsPath("d")],
        "times": [
            datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
            datetime(2026, 1, 1, tzinfo=UTC),
            date(2026, 1, 1),
            time(1, 2),
            timedelta(-1, 2),
        ],
        "classes": [Box(Colour.RED), Model(point=Point(1, 2), more=3)],
        "twice": [twice, twice],
    }


def called(ctx):
    if ctx.deps is not None:
        ctx.deps.append(ctx.node)


def values_graph():
    @node(start=True)
    async def write(ctx):
        called(ctx)
        return every_value() | {
            "log": ["a", "b", "c"],
            "text": "x" * 64,
            "row": dict.fromkeys("abc"),
        }

    @node(end=True)
    async def reuse(log, text, row, state, ctx):
        called(ctx)
        log.append("d")
        state["seen"] = 1
        return {"same": log, "text": text + "y", "row": row | {"d": 1}}

    @node
    async def audit(ctx):
        called(ctx)
        raise FileNotFoundError(2, "No such file")

    graph = Graph(types=[Box, Model]).add_edge(write, reuse)
    return graph.add_branch(write, audit, condition=lambda output, state: True)


def review_graph():
    @router(start=True)
    async def plan(files, ctx):
        called(ctx)
        return [Send("review", {"file": file}) for file in files]

    @node(retry=Retry(delay=0))
    async def review(file, ctx):
        called(ctx)
        ticket = await ctx.once("ticket", lambda key: "old" if ctx.deps is None else "new")
        return {"verdicts": [(file, ticket, await ctx.ask({"delete": file}))]}

    @node(end=True)
    async def report(verdicts, ctx):
        called(ctx)
        return {"count": len(verdicts)}

    graph = Graph(reducers={"verdicts": operator.add})
    return graph.add_edge(plan, review).add_join([review], report)


def chat_graph():
    @node(start=True, end=True)
    async def reply(messages):
        return {"messages": [f"reply {len(messages)}"]}

    return Graph(reducers={"messages": operator.add}).add_node(reply)


def sharing_graph():
    """Format 2 only. `log` is one object in the values and `state`, and `box` comes back as two."""

    @node(start=True)
    async def lend(state):
        state["log"] = ["a", "b", "c"]
        return {"log": state["log"], "box": Box(Colour.RED)}

    @node
    async def point(upstream, state):
        state["box"] = upstream["output"]["box"]
        return {"same": state["log"]}

    @node(end=True)
    async def change(log, box: Box):
        log.insert(0, "z")
        box.colour = None

    return Graph().add_edge(lend, point).add_edge(point, change)


def replanning_graph():
    """The agent picks a tool and a new plan at once. The plan forks, and the tool is quicker."""

    def step(name, seconds=0):
        async def fn(ctx):
            called(ctx)
            await anyio.sleep(seconds)
            return {"log": [name]}

        return node(name=name)(fn)

    @router
    async def agent(ctx, log):
        called(ctx)
        return {"log": ["agent"]} | ({"choice": "end"} if "agent" in log else {"choices": both})

    both = ["tool", "plan"]
    plan, tool, end, arms = step("plan"), step("tool"), step("end"), [step("x", 0.1), step("y")]
    graph = Graph(reducers={"log": operator.add}).add_parallel(plan, arms).add_join(arms, agent)
    return graph.add_router([tool], agent, [tool, plan, end]).set_start_node(plan).set_end_node(end)


async def make(path):
    async with open_store(path) as store:
        await sharing_graph().execute({}, store=store, run_id="sharing")
        await values_graph().execute({}, store=store, run_id="finished", labels={"kind": "values"})
        for text in "one", "two":
            input = {"messages": [text], "user": "ada"}
            await chat_graph().execute(input, store=store, run_id=text, conversation="chat")
        try:
            await review_graph().execute({"files": ["a", "b"]}, store=store, run_id="paused")
        except Paused as pause:
            answers = {pause.questions[0].id: True}
        try:
            await review_graph().resume("paused", store=store, answers=answers)
        except Paused as pause:
            print("The open question is", pause.questions[0].id)


if __name__ == "__main__":
    anyio.run(make, sys.argv[1])
