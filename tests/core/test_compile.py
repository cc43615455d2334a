import pytest

from graphai import GraphCompileError
from tests.helpers import choose, raises, step, wire


async def test_a_sound_graph_compiles_to_one_that_runs():
    g = wire("start -> a, b => end", end=step(x=1))
    assert await g.compile(strict=True).execute({}) == {"x": 1}


@pytest.mark.parametrize(
    ("wiring", "words"),
    [
        ("a -> end", ["start"]),
        ("start -> a -> start", ["end"]),
        ("start -> end; island -> end", ["island", "reach"]),
        ("start -> stub, end", ["stub", "add_branch"]),
    ],
    ids=["no start", "no end", "unreachable", "dead end"],
)
def test_compile_reports_a_wiring_fault(wiring, words):
    with raises(*words, kind=GraphCompileError):
        wire(wiring).compile()


def test_compile_reports_a_map_with_no_join():
    g = wire("start; work -> end").add_map("start", "work", over="items")
    with raises("start", "add_join", kind=GraphCompileError):
        g.compile()


def test_one_error_lists_every_fault():
    g = wire("start -> stub, split; island -> end; work -> end")
    g.add_map("split", "work", over="items")
    with raises("stub", "island", "add_join", kind=GraphCompileError) as caught:
        g.compile()
    assert len(caught.value.faults) == 3


def test_only_strict_refuses_a_cycle():
    g = wire("start -> brain -> tool, end; tool -> brain", brain=choose())
    g.compile()
    with raises("cycle", "brain", "tool", kind=GraphCompileError):
        g.compile(strict=True)


def test_strict_refuses_a_node_that_loops_to_itself():
    with raises("cycle", "spin", kind=GraphCompileError):
        wire("start -> spin -> spin, end", spin=choose()).compile(strict=True)


def test_a_branch_pipeline_is_reachable_and_may_run_out_of_edges():
    g = wire("start -> end; shape -> write").add_branch("start", "shape")
    assert g.compile(strict=True) is g


def test_the_edges_a_router_is_allowed_count_for_reachability():
    g = wire("start -> pick; tool -> end", pick=choose())
    assert g.compile() is g


async def test_execute_ignores_faults_it_does_not_reach():
    g = wire("start -> stub, end; island", start=choose("end"), end=step(x=1))
    assert await g.execute({}) == {"x": 1}


@pytest.mark.parametrize("wiring", ["start -> stub; end", "start -> stub, end"])
async def test_execute_objects_to_a_dead_end_on_reaching_it(wiring):
    g = wire(wiring)
    with raises("stub", "add_branch"):
        await g.execute({})
    assert g.calls("start") == [1]


async def test_execute_needs_a_start_node():
    with raises("start"):
        await wire("a -> end").execute({})


def test_a_plain_edge_beside_a_select_to_the_same_node_is_a_fault():
    g = wire("start -> a; b; a, b => end").add_parallel("start", ["a", "b"], select=lambda: ["a"])
    with raises("'start'", "'a'", "Remove the edge"):
        g.compile()


@pytest.mark.parametrize("wiring", ["start; work => end", "start -> work => end"])
async def test_a_router_with_a_map_has_no_other_way_to_its_worker(wiring):
    g = wire(wiring, start=choose("work")).add_map("start", "work", over="old")
    if "->" not in wiring:
        g.add_map("start", "work", over="new")
    with raises("'start'", "another way to 'work'", kind=GraphCompileError):
        await g.execute({"old": [1], "new": [2]})
    assert g.calls("start") == [0]
