import operator

import anyio
import pytest

from graphai import ArmOnly, BranchError, MaxStepsError, Retry
from graphai.events import NodeFinished
from tests.helpers import (
    Boom,
    Traced,
    choose,
    fail,
    nap,
    now,
    raises,
    route,
    step,
    take_all,
    task,
    wire,
)

either_way = pytest.mark.parametrize("wait", [True, False])


def branched(pipeline="side", options=None, **functions):
    """`start -> end`, with a branch from `start` to `side`."""
    g = wire(f"start -> end; {pipeline}", **functions)
    return g.add_branch("start", "side", **(options or {}))


def summary(errors):
    return [(e.source, e.destination, e.node, type(e.error)) for e in errors]


@either_way
async def test_a_branch_starts_after_its_source_and_sees_its_values(wait):
    g = branched(options={"wait": wait}, start=step(1, x=1), side=lambda x, y, upstream: None)
    await g.execute({"y": 2})
    [args] = g.args["side"]
    assert (g.started["side"], args["x"], args["y"]) == ([1], 1, 2)
    assert (args["upstream"]["node"], args["upstream"]["output"]) == ("start", {"x": 1})


async def test_every_reader_of_an_output_sees_an_arm_only_value_itself():
    seen, events = [], []
    g = wire(
        "start => end; side",
        start=step(x=ArmOnly(1)),
        side=lambda upstream: seen.append(upstream["output"]),
        end=lambda upstream, arms: seen.extend([upstream["output"], arms[0].output]),
    )
    g.add_branch("start", "side", condition=lambda output, state: seen.append(output) or True)
    assert await g.execute({}, on_event=events.append) == {}
    seen.append(next(event.output for event in events if isinstance(event, NodeFinished)))
    assert seen == [{"x": 1}] * 5


@either_way
async def test_nothing_a_branch_returns_reaches_the_main_path(wait):
    g = branched(options={"wait": wait}, side=step(x="side", y="side"), end=take_all)
    assert await g.execute({"x": "main"}) == {"x": "main"}
    assert g.args["end"] == [{"x": "main"}]


async def test_a_branch_does_not_contribute_to_a_reducer():
    g = Traced(reducers={"log": operator.add}).wire(
        "start -> end", start=step(log=["start"]), side=step(log=["side"]), end=step(log=["end"])
    )
    assert await g.add_branch("start", "side").execute({}) == {"log": ["start", "end"]}


async def test_the_path_waits_for_its_branches_which_run_concurrently():
    g = branched("side -> more", side=step(1), more=step(2), other=step(2))
    await g.add_branch("start", "other").execute({})
    assert (g.started["other"], g.started["end"]) == ([0], [3])


async def test_only_the_sources_own_path_waits():
    g = wire("start -> a, b; a -> a2; b -> b2; a2, b2 => end", side=step(9), b=step(1))
    await g.add_branch("a", "side").execute({})
    assert (g.started["a2"], g.started["b2"]) == ([9], [1])


async def test_a_detached_branch_holds_up_execute_but_not_the_path():
    g = branched(options={"wait": False}, side=step(9))
    await g.execute({})
    assert (g.started["end"], g.finished["side"], now()) == ([0], [9], 9)


async def test_a_join_does_not_wait_for_a_detached_branch():
    g = wire("start -> a, b => end", side=step(9), b=step(1))
    await g.add_branch("a", "side", wait=False).execute({})
    assert g.started["end"] == [1]


async def test_a_detached_branch_finishes_before_a_nodes_error_is_raised():
    g = wire("start -> a, b => end", side=step(9), b=fail(1)).add_branch("a", "side", wait=False)
    with pytest.raises(Boom):
        await g.execute({})
    assert g.finished["side"] == [9]


@either_way
@pytest.mark.parametrize("source", ["start", "end"])
async def test_routers_and_end_nodes_may_have_branches(source, wait):
    g = wire("start -> end", start=choose("end"), side=step(1))
    await g.add_branch(source, "side", wait=wait).execute({})
    assert g.finished["side"] == [1]


@either_way
async def test_a_branch_starts_for_each_item_of_a_map(wait):
    g = wire("start; work => end", side=nap).add_map("start", "work", over="items")
    await g.add_branch("work", "side", wait=wait).execute({"items": [2, 1]})
    assert g.finished["side"] == [1, 2]


@pytest.mark.parametrize(
    ("on", "after_success", "after_failure"), [("success", 1, 0), ("error", 0, 1), ("always", 1, 1)]
)
@either_way
async def test_on_says_which_outcomes_start_a_branch(on, after_success, after_failure, wait):
    good = branched(options={"on": on, "wait": wait})
    bad = branched(options={"on": on, "wait": wait}, start=fail(), side=step(1))
    await good.execute({})
    with pytest.raises(Boom):
        await bad.execute({})
    assert (len(good.finished["side"]), len(bad.finished["side"])) == (after_success, after_failure)


async def test_an_error_branch_starts_once_retries_run_out_and_gets_the_exception():
    error = Boom()
    start = task(fail(0, error), retry=Retry(delay=1, jitter=False))
    g = branched(options={"on": "error"}, start=start, side=lambda upstream, x: None)
    with pytest.raises(Boom):
        await g.execute({"x": 1})
    assert (g.started["side"], g.took("side", "upstream")[0]["error"]) == ([3], error)


async def test_a_node_saved_by_its_fallback_has_not_failed():
    g = branched(options={"on": "error"}, start=task(fail(), fallback=lambda error: {}))
    await g.execute({})
    assert g.calls("side") == [0]


async def test_an_error_branch_in_an_arm_finishes_though_the_fork_fails():
    g = wire("start -> a, b => end", a=fail(1), b=step(60), side=step(2))
    with pytest.raises(Boom):
        await g.add_branch("a", "side", on="error").execute({})
    assert g.finished["side"] == [3]


async def test_a_cancelled_node_has_not_failed():
    g = wire("start -> a, b => end; side", a=fail(1), b=step(60))
    with pytest.raises(Boom):
        await g.add_branch("b", "side", on="error").execute({})
    assert g.calls("side") == [0]


def test_an_unknown_on_lists_the_known_ones():
    with raises("failure", "success", "error", "always"):
        branched(options={"on": "failure"})


@pytest.mark.parametrize("verdict", [True, False])
@pytest.mark.parametrize("kind", ["def", "async def"])
async def test_a_condition_takes_the_output_and_state_and_decides(kind, verdict):
    seen = []

    def plain(output, state):
        seen.append((output, state))
        return verdict

    async def awaited(output, state):
        return plain(output, state)

    g = branched(options={"condition": plain if kind == "def" else awaited}, start=step(x=1))
    await g.execute({"y": 2}, state={"user": "ann"})
    assert (seen, g.calls("side")) == ([({"x": 1}, {"user": "ann"})], [int(verdict)])


@either_way
async def test_a_failure_is_recorded_and_the_run_goes_on(wait):
    error = Boom()
    g = branched("side -> write -> after", {"wait": wait}, write=fail(1, error), end=step(x=1))
    result = await g.execute({})
    [recorded] = result.branch_errors
    assert isinstance(recorded, BranchError) and recorded.error is error
    assert summary(g.branch_errors) == [("start", "side", "write", Boom)]
    assert (result, g.calls("after")) == ({"x": 1}, [0])


@either_way
async def test_a_condition_that_raises_is_recorded(wait):
    g = branched(options={"condition": lambda output, state: output["absent"], "wait": wait})
    [recorded] = (await g.execute({})).branch_errors
    assert (recorded.source, recorded.destination, type(recorded.error)) == (
        "start",
        "side",
        KeyError,
    )
    assert g.calls("side", "end") == [0, 1]


async def test_one_branch_failing_leaves_another_running():
    g = branched(side=fail(1), other=step(5)).add_branch("start", "other")
    await g.execute({})
    assert g.finished["other"] == [5]


async def test_success_false_stops_a_pipeline_without_an_error():
    g = branched("side -> after", side=step(success=False))
    assert ((await g.execute({})).branch_errors, g.calls("after")) == ([], [0])


async def test_success_false_on_the_main_path_stops_nothing():
    g = branched("side -> after", start=step(success=False))
    await g.execute({})
    assert g.calls("end", "after") == [1, 1]


async def test_a_pipeline_may_fork_join_and_route():
    g = branched(
        "side -> a, b => pick -> yes, no",
        a=step(1, a=1),
        b=step(2, b=2),
        pick=choose("yes"),
        yes=take_all,
    )
    assert (await g.execute({})).branch_errors == []
    assert (g.args["yes"], g.calls("no"), g.started["end"]) == ([{"a": 1, "b": 2}], [0], [2])


async def test_a_pipelines_arms_may_simply_run_out_of_edges():
    g = branched("side -> a, b; work", a=step(1), work=nap).add_map("b", "work", over="items")
    assert (await g.execute({"items": [2, 3]})).branch_errors == []
    assert (g.finished["work"], g.started["end"]) == ([2, 3], [3])


async def test_a_failure_in_a_pipelines_fork_cancels_only_that_pipeline():
    g = branched("side -> a, b => done", a=fail(1), b=step(9), end=step(x=1))
    result = await g.execute({})
    assert summary(result.branch_errors) == [("start", "side", "a", Boom)]
    assert (result, g.cancelled["b"]) == ({"x": 1}, [1])


@either_way
async def test_a_pipeline_may_have_branches(wait):
    g = branched("side -> after", {"wait": wait}, deeper=fail(2))
    result = await g.add_branch("side", "deeper", wait=wait).execute({})
    assert summary(result.branch_errors) == [("side", "deeper", "deeper", Boom)]
    assert g.calls("after") == [1]


async def test_a_pipeline_has_its_own_step_budget():
    g = Traced(max_steps=3).wire(
        "start -> a -> end; side -> spin -> spin", spin=route(lambda: "spin")
    )
    result = await g.add_branch("a", "side").execute({})
    assert [type(e.error) for e in result.branch_errors] == [MaxStepsError]
    assert g.calls("side", "spin", "end") == [1, 2, 1]


async def test_concurrent_runs_keep_their_own_branch_errors():
    g, seen = branched(side=nap, end=step(1)), {}

    async def call(item):
        result = await g.execute({"item": item})
        assert g.branch_errors == result.branch_errors
        seen[item] = [e.error.args for e in result.branch_errors]

    async with anyio.create_task_group() as tasks:
        for item in (-1, 1, -2):
            tasks.start_soon(call, item)
    assert seen == {-1: [(-1,)], 1: [], -2: [(-2,)]}


async def test_graph_branch_errors_shows_a_run_that_raised():
    g = branched(options={"wait": False}, side=fail(2, KeyError()), end=fail(1))
    with pytest.raises(Boom):
        await g.execute({})
    assert summary(g.branch_errors) == [("start", "side", "side", KeyError)]


async def test_in_background_a_reply_does_not_wait_and_leaving_the_block_drains():
    g = branched(options={"wait": False}, side=step(9))
    async with g.background():
        await g.execute({})
        assert now() == 0
    assert g.finished["side"] == [9]


async def test_background_serves_runs_in_unrelated_tasks():
    g = branched(options={"wait": False}, side=step(9))

    async def lifespan(task_status):
        async with g.background():
            task_status.started()
            await anyio.sleep(1)

    async with anyio.create_task_group() as tasks:
        await tasks.start(lifespan)
        await g.execute({})
        assert now() == 0
    assert g.finished["side"] == [9]


async def test_in_background_a_cancelled_run_keeps_its_branch():
    g = branched(options={"wait": False}, side=step(9), end=step(60))
    async with g.background():
        with anyio.move_on_after(1):
            await g.execute({})
        assert now() == 1
    assert g.finished["side"] == [9]


async def test_in_background_failures_reach_the_result_later():
    g = branched(options={"wait": False}, side=fail(9))
    async with g.background():
        result = await g.execute({})
        assert result.branch_errors == []
    assert summary(result.branch_errors) == [("start", "side", "side", Boom)]


async def test_background_leaves_waited_branches_alone():
    g = branched(side=step(9))
    async with g.background():
        await g.execute({})
        assert g.started["end"] == [9]


async def test_background_drains_branches_started_while_it_drains():
    g = branched(options={"wait": False}, side=step(1), deeper=step(1))
    async with g.add_branch("side", "deeper", wait=False).background():
        await g.execute({})
    assert g.finished["deeper"] == [2]


async def test_an_error_in_the_background_block_is_raised_as_it_is_after_draining():
    g = branched(options={"wait": False}, side=step(9), end=fail())
    with pytest.raises(Boom):
        async with g.background():
            await g.execute({})
    assert g.finished["side"] == [9]


async def test_a_run_owns_its_branches_again_once_the_block_has_closed():
    g = branched(options={"wait": False}, start=step(2), side=step(9))
    async with anyio.create_task_group() as tasks, g.background():
        tasks.start_soon(g.execute, {})
        await anyio.sleep(1)
    assert g.finished["side"] == [11]


async def test_a_pipeline_may_map_collect_and_race():
    g = branched("side; work => gather -> a, b; won", work=nap, gather=lambda arms: None, a=step(9))
    g.add_map("side", "work", over="items", on_error="collect").add_join(["a", "b"], "won", need=1)
    assert (await g.execute({"items": [-1, 2]})).branch_errors == []
    assert [arm.status for arm in g.took("gather", "arms")[0]] == ["failed", "succeeded"]
    assert (g.started["won"], g.started["end"]) == ([2], [2])


async def test_a_subgraph_can_be_a_branch():
    inner = wire("start -> a, b => end", a=step(2), b=lambda x: {"x": x + 1})
    g = wire("start -> end").add_branch("start", inner.as_node("inner"))
    assert await g.execute({"x": 1}) == {"x": 1}
    assert (inner.args["b"], g.started["end"]) == ([{"x": 1}], [2])


@pytest.mark.parametrize("need", [None, 1])
async def test_a_collected_arms_error_branch_sees_that_arms_values(need):
    async def work(item):
        if item == "bad":
            raise Boom
        await anyio.sleep(1)

    g = wire("start; work; end; audit", work=work, audit=lambda item: None)
    g.add_map("start", "work", "items", on_error="collect").add_join(["work"], "end", need=need)
    result = await g.add_branch("work", "audit", on="error").execute({"items": ["bad", "good"]})
    assert (g.took("audit", "item"), result.branch_errors) == (["bad"], [])


@pytest.mark.parametrize("need", [None, 1])
async def test_a_join_waits_for_a_collected_arms_error_branch_after_a_race_is_over(need):
    g = wire("start -> x, y; fork; a, b => end; audit", a=fail(1), audit=step(5))
    g.add_join(["x", "y"], "fork", need=need).add_parallel("fork", ["a", "b"], on_error="collect")
    await g.add_branch("a", "audit", on="error").execute({})
    assert g.started["end"] == [6]


async def test_a_failure_cancels_other_arms_before_its_error_branch_ends():
    g = wire("start -> a, b => end; audit", a=fail(1), b=step(60), audit=step(5))
    with pytest.raises(Boom):
        await g.add_branch("a", "audit", on="error").execute({})
    assert (g.cancelled["b"], g.finished["audit"]) == ([1], [6])
