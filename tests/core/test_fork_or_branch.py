"""The same nodes wired as a fork and as a branch, as GraphAI's users write them."""

import anyio
import pytest

from graphai import Graph, node
from tests.helpers import Boom, choose, fail, now, raises, step, wire


@node(start=True)
async def begin(input: dict):
    return {}


@node
async def left(input: dict):
    await anyio.sleep(1)
    return {"left": 1}


@node
async def right(input: dict):
    await anyio.sleep(2)
    return {"right": 2}


@node(end=True)
async def finish(input: dict):
    return {}


def unwired():
    return Graph().add_node(begin).add_node(left).add_node(right).add_node(finish)


async def test_a_fork_runs_its_paths_together_waits_for_all_and_merges_them():
    g = unwired().add_edge(begin, left).add_edge(begin, right).add_join([left, right], finish)
    assert await g.execute(input={"input": {}}) == {"input": {}, "left": 1, "right": 2}
    assert now() == 2


@pytest.mark.parametrize(("wait", "seconds"), [(True, 3), (False, 2)])
async def test_a_branch_leaves_only_the_main_path_in_the_result(wait, seconds):
    g = unwired().add_edge(begin, left).add_edge(left, finish).add_branch(begin, right, wait=wait)
    assert await g.execute(input={"input": {}}) == {"input": {}, "left": 1}
    assert now() == seconds


async def test_a_fork_must_end_at_a_join_or_an_end_node():
    g = unwired().add_edge(begin, left).add_edge(begin, right).add_edge(left, finish)
    with raises("right", "add_branch"):
        await g.execute(input={"input": {}})


async def test_an_error_aborts_a_fork_but_not_a_run_with_a_branch():
    with pytest.raises(Boom):
        await wire("start -> a, b => end", b=fail()).execute({})
    g = wire("start -> a -> end", b=fail()).add_branch("start", "b")
    await g.execute({})
    assert (g.calls("end"), [e.node for e in g.branch_errors]) == ([1], ["b"])


def test_only_a_branch_takes_a_condition():
    with pytest.raises(TypeError, match="condition"):
        unwired().add_edge(begin, left, condition=lambda output, state: True)


LOOP = "start -> brain -> tool, end; tool -> brain"


async def test_a_branch_off_a_tool_runs_after_each_call_and_leaves_the_loop_unchanged():
    g = wire(f"{LOOP}; log", brain=choose("tool", "tool", "end"), tool=step(1))
    await g.add_branch("tool", "log").execute({})
    assert (g.started["log"], g.started["brain"], g.started["end"]) == ([1, 2], [0, 1, 2], [2])


async def test_a_fork_off_a_tool_makes_an_arm_that_has_to_end_somewhere():
    g = wire(f"{LOOP}; tool -> log", brain=choose("tool", "tool", "end"))
    with raises("log", "add_branch"):
        await g.execute({})


async def test_a_branchs_pipeline_may_fork_and_join():
    g = wire("start -> end; shape -> write, notify => done", write=step(1), notify=step(2))
    await g.add_branch("start", "shape").execute({})
    assert (g.started["done"], g.branch_errors) == ([2], [])
