"""Checked by mypy in test_typing.py, and never run.

Strict mode reports an unused `type: ignore`, so each one here asserts that its line is an error.
"""

import operator
from dataclasses import dataclass, field
from typing import Annotated, Any, assert_type

from graphai import ArmResult, Context, Graph, Result, Retry, Send, fence, node, reducer, router


@dataclass
class State:
    notes: Annotated[list[str], reducer(operator.add)] = field(default_factory=list)


@node
async def bare(query: str, limit: int = 3) -> dict[str, int]:
    return {query: limit}


@node(start=True, retry=Retry(attempts=2, on=(OSError, KeyError)), timeout=1.5)
async def called(query: str, ctx: Context) -> None:
    assert_type(ctx.run_id, str)
    assert_type(ctx.attempt, int)


@node(end=True, retry=2)
def plain(arms: list[ArmResult]) -> dict[str, str]:
    assert_type(arms[0].index, int)
    return {arm.label: fence(arm.item) for arm in arms}


@router
async def pick(query: str) -> str:
    return query


@router(max_parallel=4, on_error="collect")
def dispatch(topics: list[str]) -> list[Send]:
    return [Send("bare", {"query": topic}, label=topic) for topic in topics]


async def decorators_keep_signatures(ctx: Context) -> None:
    assert_type(await bare.fn("q", limit=1), dict[str, int])
    assert_type(await called.fn("q", ctx), None)
    assert_type(plain.fn([]), dict[str, str])
    assert_type(await pick.fn("q"), str)
    assert_type(dispatch.fn(["a"]), list[Send])
    assert_type(bare.name, str)
    await bare.fn(1)  # type: ignore[arg-type]
    dispatch.fn()  # type: ignore[call-arg]


def options_are_checked() -> None:
    node(timeout="soon")  # type: ignore[call-overload]
    Graph(on_conflict="first")  # type: ignore[arg-type]
    Graph().add_branch(bare, plain, on="failure")  # type: ignore[arg-type]


async def builders_chain_and_runs_return_results() -> None:
    g = Graph(schema=State).add_node(bare()).add_edge(called, "pick")
    g = g.add_parallel(pick, [bare, dispatch]).add_join([bare, "dispatch"], plain, need=1)
    assert_type(g.add_node(Graph().as_node("inner")), Graph)
    result = await g.execute(State())
    assert_type(result, Result)
    assert_type(result["notes"], Any)
    assert_type(result.failures, list[ArmResult])
    assert_type(g.execute_sync({}), Result)
    assert_type(await g.execute_many([{}]), list[Result])
