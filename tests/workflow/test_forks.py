import json
from pathlib import Path

import anyio
import pytest

from graphai import open_store
from graphai.workflow import WorkflowWarning

from .helpers import FAIL, Trail, failure_of, flow, refused, route, says, write

SHAPES = """f [shape=component] j [shape=tripleoctagon] node [shape=insulator, duration=0s]"""
EACH = SHAPES + 'f [for_each="context.items"] start -> f -> work -> j -> exit '


def statuses(result):
    return [(each["id"], each["status"]) for each in result["parallel.results"]]


async def test_arms_see_their_own_writes_and_merge_none():
    async def more(x):
        return {"y": x + 1}

    nodes = {"b": says({"x": 1}), "b2": more, "a": says({"x": 5})}
    body = f"{SHAPES} start -> f -> {{b a}} b -> b2 -> j; a -> j -> exit"
    result = await flow(body, nodes=nodes).execute({"x": 0})
    assert result["parallel.results"] == [
        {"id": "b", "index": 0, "status": "succeeded", "context_updates": {"x": 1, "y": 2}},
        {"id": "a", "index": 1, "status": "succeeded", "context_updates": {"x": 5}},
    ]
    assert (result["x"], "y" in result, result["parallel.branch_count"]) == (0, False, 2)
    assert result.conflicts == {}


async def test_a_join_deals_with_some_failures_but_not_all():
    body = f"""{SHAPES} j [shape=diamond] start -> f -> {{a b}} a -> a2 -> j; b -> j -> exit
               j -> some [condition="outcome=partially_succeeded"] some -> exit"""
    graph, trail = flow(body, nodes={"a": says(FAIL | {"log": "x"})}), Trail()
    result = await graph.execute({}, on_event=trail)
    assert statuses(result) == [("a", "failed"), ("b", "succeeded")]
    assert result["parallel.results"][0]["context_updates"] == {"log": "x"}
    assert "some" in trail
    assert (await failure_of(route(body, a=says(FAIL), b=says(FAIL)))).node == "f"


async def test_a_fork_whose_arms_all_fail_follows_its_retry_target():
    body = f"{SHAPES} f [retry_target=r] start -> f -> a -> j -> exit r -> f"
    assert await route(body, a=says(FAIL, {})) == "f a r f a j"


async def test_an_arm_may_loop_and_forks_may_nest_and_repeat():
    body = f"""g [shape=component] k [shape=tripleoctagon] {SHAPES}
        start -> f -> {{g a}} g -> {{x y}} -> k -> j
        a -> j; a -> fix [condition="outcome=failed"] fix -> a
        j -> f; j -> exit [condition="internal.node_visit_count=2"]"""
    graph, trail = flow(body, nodes={"a": says(FAIL, {}), "x": says({"v": 1})}), Trail()
    result = await graph.execute({}, on_event=trail)
    assert [trail.count(name) for name in ("f", "x", "k", "a", "fix", "j")] == [2, 2, 2, 3, 1, 2]
    inner = result["parallel.results"][0]["context_updates"]
    assert statuses(inner) == [("x", "succeeded"), ("y", "succeeded")]


async def test_nested_forks_may_share_a_join():
    body = f"g [shape=component] {SHAPES} start -> f -> {{g a}} g -> {{x y}} {{x y a}} -> j -> exit"
    assert sorted((await route(body)).split()) == ["a", "f", "g", "j", "x", "y"]


async def test_an_arm_cannot_leave_for_the_exit():
    body = f'{SHAPES} start -> f -> {{a b}} -> j -> exit; a -> exit [condition="outcome"]'
    with pytest.warns(WorkflowWarning, match="cannot leave"):
        assert (await route(body)).endswith("j")


async def test_a_goal_gate_in_an_arm_counts_at_the_exit():
    body = f"{SHAPES} a [goal_gate=true, retry_target=f] start -> f -> {{a b}} -> j -> exit"
    assert (await route(body, a=says(FAIL, {}))).count("j") == 2


@pytest.mark.parametrize(("setting", "most"), [("", 4), ("f [max_parallel=2]", 2)])
async def test_for_each_is_bounded_and_keeps_item_order(setting, most):
    running, widths = [], []

    async def work(item):
        running.append(item)
        widths.append(len(running))
        await anyio.sleep(10 - len(widths))
        running.remove(item)
        return {"saw": item}

    items = [{"name": "n", "label": "x"}, {"name": "", "label": "l"}, {"name": 7}, "s", None]
    result = await flow(EACH + setting, nodes={"work": work}).execute({"items": items})
    results = result["parallel.results"]
    assert [each["item_label"] for each in results] == ["n", "l", "2", "3", "4"]
    assert [each["context_updates"]["saw"] for each in results] == items
    assert max(widths) == most


async def test_an_item_that_backs_off_frees_its_slot():
    order = []

    async def work(item, ctx):
        order.append(item)
        if (item, ctx.attempt) == (0, 1):
            raise OSError

    graph = flow(EACH + "f [max_parallel=1] work [max_retries=1]", nodes={"work": work})
    assert statuses(await graph.execute({"items": [0, 1]})) == [("work", "succeeded")] * 2
    assert order == [0, 1, 0]


async def test_an_item_runs_every_node_up_to_the_join():
    body = SHAPES + "f [for_each=items] start -> f -> a -> b -> j -> exit"
    assert sorted((await route(body, {"items": [1, 2]}, a=says())).split()) == [*"aabbfj"]


async def test_no_items_go_straight_to_the_join():
    assert await route(EACH, {"items": []}, work=says()) == "f j"


@pytest.mark.parametrize(
    ("input", "cause"),
    [({"item": []}, "Did you mean"), ({"items": "ab"}, "array"), ({"items": [0] * 1001}, "1,000")],
)
async def test_a_bad_source_fails_the_fork(input, cause):
    error = await failure_of(route(EACH, input, work=says()))
    assert (error.node, cause in error.reason) == ("f", True)
    assert await route(EACH + "f [retry_target=r] r -> exit", input, work=says()) == "f r"


def test_for_each_does_not_nest():
    body = """node [label=x] f, g [shape=component, for_each=xs] j, k [shape=tripleoctagon]
              start -> f -> a -> g -> b -> k -> j -> exit"""
    assert "cannot nest" in refused(body)


async def test_a_join_needs_a_fork():
    run = route("j [shape=tripleoctagon] start -> j -> exit")
    assert "no fork has run" in (await failure_of(run)).reason


CHILD = 'c [shape=house, stack.child_workflow="child.fabro"] '


@pytest.mark.real_clock
class TestChildren:
    async def test_a_child_starts_from_the_context_and_merges_what_it_wrote(self):
        write('goal=inner a [script="cat", stdin_source=x] start -> a -> exit', "child.fabro")
        result = await flow(CHILD + "goal=outer start -> c -> exit").execute({"x": "given"})
        assert (result["command.output"], result["graph.goal"]) == ("given", "outer")
        assert result["internal.visits"] == {"start": 1, "c": 1}

    async def test_a_childs_failure_is_its_nodes(self):
        write('a [script="exit 3"] start -> a -> exit', "child.fabro")
        body = f'{CHILD} b [script=true] start -> c -> exit c -> b [condition="outcome=failed"]'
        assert await route(body) == "c a b"

    async def test_children_run_as_arms_and_have_forks(self):
        write(f"{SHAPES} start -> f -> {{a b}} -> j -> exit", "child.fabro")
        result = await flow(f"{CHILD} {SHAPES} start -> f -> {{c d}} -> j -> exit").execute({})
        assert statuses(result) == [("c", "succeeded"), ("d", "succeeded")]
        assert result["parallel.results"][0]["context_updates"]["parallel.branch_count"] == 2

    async def test_an_inline_child_times_out(self):
        child = "digraph C { w [shape=insulator, duration=1h] start -> w -> exit }"
        body = f'c [shape=house, timeout=10ms, stack.child_dot_source="{child}"] start -> c -> exit'
        assert "timed out" in (await failure_of(route(body))).reason

    async def test_an_import_runs_as_a_child(self):
        write('a [script="echo hi"] start -> a -> exit', "child.fabro")
        with pytest.warns(WorkflowWarning, match="runs as a child"):
            assert await route('c [import="child.fabro"] start -> c -> exit') == "c a"


@pytest.mark.real_clock
class TestResuming:
    async def test_a_batch_resumes_per_item(self):
        calls, stop = [], anyio.CancelScope()

        async def work(item):
            calls.append(item)
            if len(calls) == 3:
                stop.cancel()
                await anyio.sleep_forever()
            return FAIL | {"log": "x"} if item == 0 else {"twice": item * 2}

        graph = flow(EACH + "f [max_parallel=1]", nodes={"work": work})
        async with open_store("runs.db") as store:
            with stop:
                await graph.execute({"items": [0, 1, 2, 3]}, store=store, run_id="r")
            result = await graph.resume("r", store=store)
        assert calls == [0, 1, 2, 2, 3]
        updates = [each["context_updates"] for each in result["parallel.results"]]
        assert updates == [{"log": "x"}, {"twice": 2}, {"twice": 4}, {"twice": 6}]

    @pytest.mark.parametrize(
        "wiring",
        ["first -> a -> exit", "first -> f -> {a b} -> j -> exit", "first -> c -> exit"],
    )
    @pytest.mark.filterwarnings("ignore:.*Nothing leads to")
    async def test_the_nodes_that_failed_the_run_are_retried(self, wiring, tmp_path):
        check = 'node [script="test -e ready"]'
        write(f"{check} start -> a -> exit", "child.fabro")
        shapes = "f [shape=component] j [shape=tripleoctagon]" * ("f ->" in wiring)
        graph = flow(f"{CHILD} {shapes} {check} first [script=true] start -> {wiring}")
        async with open_store("runs.db") as store:
            await failure_of(graph.execute({}, store=store, run_id="r"))
            (tmp_path / "ready").touch()
            result = await graph.resume("r", store=store, on_event=(trail := Trail()))
        assert (result["outcome"], "a" in trail, "first" in trail) == ("succeeded", True, False)


@pytest.mark.parametrize("each", ["", "f [for_each=items]"])
async def test_a_forks_edge_for_failure_is_no_arm(each):
    body = f"""{SHAPES} {each} start -> f -> a -> j -> exit
               f -> rescue [condition="outcome=failed"] rescue -> exit"""
    assert await route(body, {"items": [1]}, a=says()) == "f a j"
    assert await route(body, {"items": [1]}, a=says(FAIL)) == "f a rescue"


@pytest.mark.real_clock
async def test_a_child_merges_every_key_and_its_restart_erases_none():
    Path("print.json").write_text('{"context_updates": {"current_branch": "main"}}')
    child = """a [shape=diamond] b [script="cat print.json", output_schema=routing]
               start -> a; a -> b [loop_restart=true] b -> exit"""
    write(child, "child.fabro")
    result = await flow(CHILD + "start -> c -> exit").execute({"mine": 1})
    assert (result["mine"], result["current_branch"]) == (1, "main")


async def test_an_arm_may_loop_over_values_that_cannot_be_compared():
    class Array:
        def __eq__(self, other):
            raise ValueError("ambiguous")

    async def a():
        return {"array": Array()}

    body = f"""{SHAPES} start -> f -> a -> a; j -> exit
               a -> j [condition="internal.node_visit_count=3"]"""
    assert await route(body, a=a) == "f a a a j"


@pytest.mark.real_clock
async def test_an_item_takes_only_the_values_that_it_reads():
    graph = flow(EACH, nodes={"work": lambda item, small: {"sum": item + small}})
    async with open_store("runs.db") as store:
        await graph.execute({"items": [1], "small": 2, "large": []}, store=store, run_id="r")
        [record] = [each for each in await store.history("r") if each.node == "work"]
    took = json.loads(record.body)["took"]
    assert {"items", "small", "large"}.intersection(took) == {"small"}


async def test_an_edge_from_past_the_join_back_into_an_arm_does_not_move_the_join():
    body = f"""{SHAPES} start -> f -> {{a b}} a -> a2 -> j; b -> b2 -> j -> exit
               j -> {{a2 b2}} [condition="never"]"""
    assert sorted((await route(body)).split()) == ["a", "a2", "b", "b2", "f", "j"]
