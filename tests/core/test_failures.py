"""Where a failure goes, when forks, loops and branches are combined."""

from dataclasses import dataclass

import anyio
import pytest

from tests.helpers import Boom, Traced, choose, fail, nap, route, step, wire


async def test_a_settled_fork_does_not_go_on_inside_its_failed_arm():
    g = wire("start; a -> r -> w => inner; start, inner => end", a=fail(), r=choose(["w"]))
    await g.add_parallel("start", ["a"], on_error="settle").execute({})
    assert g.calls("inner", "end") == [0, 1]


async def test_an_agent_hears_that_the_agent_it_called_has_failed():
    g = wire(
        "start -> outer -> inner, end; inner -> tool, outer; tool => inner",
        outer=choose(["inner"], "end", on_error="settle"),
        inner=route(fail()),
    )
    assert [arm.node for arm in (await g.execute({})).failures] == ["inner"]
    assert g.calls("outer", "inner", "end") == [2, 1, 1]


async def test_a_router_keeps_the_options_that_add_parallel_does_not_give():
    g = wire(
        "start; a, b => end", start=choose(["a", "b"], on_error="collect"), a=fail(1), b=step(1)
    )
    await g.add_parallel("start", ["a", "b"], max_parallel=1).execute({})
    assert g.started["end"] == [2]


async def test_a_quorum_does_not_cancel_the_alarm_of_an_arm_that_failed():
    g = wire("start -> a, b; end; alarm", a=fail(), b=step(1), alarm=step(5))
    g.add_join(["a", "b"], "end", need=1).add_branch("a", "alarm", on="error")
    result = await g.execute({})
    assert ([arm.node for arm in result.failures], g.finished["alarm"]) == (["a"], [5])


async def test_a_frozen_exception_is_raised_as_it_is():
    @dataclass(frozen=True)
    class Refused(Exception):
        code: int

    g = wire("start; a; b; a, b => end", a=fail(0, Refused(1)))
    result = await g.add_parallel("start", ["a", "b"], on_error="collect").execute({})
    assert result.failures[0].error == Refused(1)


async def test_one_exception_in_many_arms_gets_one_note():
    error = Boom()
    g = wire("start; work => end", work=fail(0, error))
    await g.add_map("start", "work", "items", on_error="settle").execute({"items": [1, 2, 3]})
    assert len(error.__notes__) == 1


async def test_the_failures_of_subgraphs_are_in_arm_order():
    inner = wire("start; work => end", work=nap).add_map("start", "work", "row", on_error="settle")
    g = wire("start; end").add_map("start", inner.as_node("sub"), "rows", item="row")
    result = await g.add_join(["sub"], "end").execute({"rows": [[-5], [-1]]})
    assert [arm.item for arm in result.failures] == [-5, -1]


async def test_a_branch_can_stop_with_success_false_under_a_schema():
    @dataclass
    class Empty:
        pass

    g = Traced(schema=Empty).wire("start -> end; side -> after", side=step(success=False))
    result = await g.add_branch("start", "side").execute({})
    assert (result.branch_errors, g.calls("after")) == ([], [0])


@pytest.mark.parametrize("first", [True, False])
async def test_a_run_inside_a_background_block_belongs_to_that_block(first):
    g = wire("start -> end; audit", audit=step(5)).add_branch("start", "audit", wait=False)

    async def other():
        await anyio.sleep(0 if first else 2)
        async with g.background():
            await anyio.sleep(60)

    async with anyio.create_task_group() as group:
        group.start_soon(other)
        await anyio.sleep(1)
        async with g.background():
            await anyio.sleep(2)
            await g.execute({})
        assert g.finished["audit"] == [8]


async def test_a_named_fork_collects_an_arm_that_cannot_go_round_its_loop():
    g = wire(
        "start -> pick -> a, b; b -> pick; end",
        pick=choose(["a", "b"], on_error="collect"),
        a=fail(),
        b=choose("end"),
        end=lambda arms: {"statuses": [arm.status for arm in arms]},
    )
    result = await g.add_join(["a", "b"], "end", fork="pick").execute({})
    assert result["statuses"] == ["failed", "succeeded"]
