"""What the viewer works out from records: places, values, arms, folds and the critical path."""

import json
import sys
from datetime import UTC, datetime

import pytest

from graphai import Graph, Send, node, open_store, router
from graphai._viewer.critical import critical_path
from graphai._viewer.drawing import LABEL, picture
from graphai._viewer.history import History
from graphai._viewer.page import page
from graphai._viewer.places import Place, Turn, place_of
from graphai._viewer.timeline import Clock, lanes
from graphai._viewer.unfinished import unfinished
from graphai.store import Record, RunInfo
from tests.cli.graphs import Point, begin, end


def history(*calls, wiring=None, labels=None):
    """Each call is its id, start and end."""
    now, start = datetime.now(UTC), json.dumps({"input": [], "wiring": wiring or {}})
    records = [Record(0, "start", "", "", 0, 0, start)]
    for step, (call_id, started, ended) in enumerate(calls, 1):
        records.append(
            Record(step, "call", call_id, call_id.rpartition(":")[2], started, ended, "{}")
        )
    return History(RunInfo("r", "finished", None, labels or {}, now, now), records)


async def history_of(graph, input):
    async with open_store("runs.db") as store:
        await graph.execute(input, store=store, run_id="r")
        return History(await store.run("r"), await store.history("r"))


def critical(*calls, **options):
    return "".join(call.node for call in critical_path(history(*calls, **options)))


@pytest.mark.parametrize(
    ("call_id", "name", "place"),
    [
        ("3:a", "a", Place((), 3)),
        ("1.2/4:x/1.2/:y", "x/1.2/:y", Place((Turn("arm", 1, 2),), 4)),
        ("1:a/b#2/0:c", "c", Place((Turn("subgraph", 1, 2, "a/b"),), 0)),
        ("1:sub#2", "sub", Place((), 1, attempt=2)),
        ("1:a>0/?", "a", Place((Turn("branch", 1, 0, "a"),), -1)),
    ],
)
def test_a_call_id_gives_its_place(call_id, name, place):
    assert place_of(call_id, name) == place


def test_the_critical_path_stays_in_an_arm_when_another_happens_to_end_between():
    calls = (
        ("0:s", 0, 1),
        ("1.0/1:a", 1, 2.05),
        ("1.1/1:b", 1, 2),
        ("1.1/2:c", 2.1, 5),
        ("3:e", 5, 6),
    )
    assert critical(*calls) == "sbce"


def test_the_critical_path_follows_a_wait_for_a_slot():
    calls = ("0:s", 0, 1), ("1.0/1:a", 1, 3), ("1.1/1:b", 1, 4), ("1.2/1:c", 3, 6), ("2:e", 6, 7)
    assert critical(*calls) == "sace"


def test_arms_that_end_at_once_are_no_chain():
    calls = ("0:s", 0, 1), ("1.0/1:a", 1, 1.001), ("1.1/1:b", 1.002, 1.003), ("2:e", 2, 3)
    assert critical(*calls) == "sbe"


def test_the_critical_path_crosses_arms_at_a_join_inside_a_fork():
    calls = ("0:s", 0, 1), ("1.0/1:a", 1, 2), ("1.1/1:b", 1, 4), ("1.0/2:j", 4, 5)
    wiring = {name: ["has way 1 to the join of ['a', 'b'] into 'j'"] for name in "ab"}
    assert critical(*calls, wiring=wiring) == "sbj"


def test_a_branch_is_critical_only_if_it_was_waited_for():
    assert critical(("0:s", 0, 1), ("0:s>0/0:b", 1, 3), ("1:e", 3, 4)) == "sbe"
    assert critical(("0:s", 0, 1), ("0:s>0/0:b", 1, 3), ("1:e", 1, 4)) == "se"


def test_a_day_of_waiting_takes_a_sliver_of_the_timeline():
    clock = Clock(history(("0:a", 0, 50), ("1:b", 86_450, 86_500)))
    assert (clock.folds, clock.position(86_450), clock.span) == ([(50, 3, 86_400)], 53, 103)


def test_a_stored_drawing_keeps_no_link(graphviz):
    source = 'digraph { a [id=shape0 href="javascript:owned()" tooltip="t"]; b }'
    svg, _, _ = picture(history(labels={LABEL: json.dumps({"dot": source, "paths": [["a"]]})}))
    assert 'data-shape="0"' in svg
    assert "owned" not in svg


@pytest.mark.real_clock
async def test_values_read_as_plain_data_and_name_what_they_point_to():
    @node(start=True, end=True)
    async def talk(messages, essay, table, seen):
        seen.add(2)
        return {
            "messages": [*messages, "new"],
            "essay": essay + " More.",
            "same": table,
            "table": table | {"d": (1, 2**60)},
            "point": Point(1, 2),
            "odd": {3: b"x", "$": ValueError("no")},
        }

    input = {"messages": [[n] for n in range(40)], "essay": "w" * 70, "seen": {1}}
    input["table"] = dict.fromkeys("abc", 0)
    [call] = (await history_of(Graph(types=[Point]).add_node(talk), input)).calls
    assert call.changed == {"seen": [1, 2]}
    assert call.output == {
        "messages": ["… 40 earlier items of messages", "new"],
        "essay": "… the text of essay, then:\n More.",
        "same": "… unchanged from table",
        "table": {"…": "the rest of table", "d": [1, 2**60]},
        "point": {"x": 1, "y": 2},
        "odd": {"3": "b'x'", "$": "ValueError: no"},
    }


@pytest.mark.real_clock
@pytest.mark.parametrize("names", ["ab", "abcd"])
async def test_a_map_names_its_lanes_through_a_copy_of_its_list(names):
    @node(start=True)
    async def pick(found):
        return {"items": found[1:]}

    graph = Graph().add_map(pick, node(lambda: None, name="work"), "items").add_join(["work"], end)
    run = await history_of(graph, {"found": [{"name": name} for name in names]})
    assert [lane.label for lane in lanes(run, [])[1:]] == [
        f"[{n}] {x}" for n, x in enumerate(names[1:])
    ]


@pytest.mark.real_clock
async def test_sends_name_their_lanes():
    @router(start=True)
    async def send():
        return [Send("work", {}, label="first"), Send("work", {})]

    graph = Graph().add_edge(send, node(lambda: None, name="work")).add_join(["work"], end)
    run = await history_of(graph, {})
    assert [lane.label for lane in lanes(run, [])] == ["main", "[0] first", "[1] work"]


def plain(name, output=None):
    return node(lambda: output, name=name)


def labels(run):
    return [[arm.label for arm in arms.values()] for arms in run.forks.values()]


@pytest.mark.real_clock
async def test_a_map_is_not_named_after_a_list_that_its_arm_cannot_see():
    @router(start=True)
    async def send():
        return {"items": ["outer"], "choices": [Send("arm", {"items": ["a", "b"]}, label="sent")]}

    graph = Graph().add_edge(send, plain("arm")).add_map("arm", plain("work"), "items")
    graph.add_join(["work"], plain("gather")).add_join(["gather"], end)
    assert labels(await history_of(graph, {})) == [["sent"]]


@pytest.mark.real_clock
async def test_only_a_router_has_choices():
    quiz = node(lambda: {"choices": ["red", "green", "blue"]}, name="quiz", start=True)
    graph = Graph().add_parallel(quiz, [plain("a"), plain("b")]).add_join(["a", "b"], end)
    run = await history_of(graph, {})
    assert (labels(run), unfinished(run)) == ([["", ""]], [])


@pytest.mark.real_clock
async def test_a_select_is_no_call_and_gives_its_fork_a_width():
    graph = Graph().add_parallel(begin, list(map(plain, "abc")), select=lambda: ["c", "a"])
    run = await history_of(graph.add_join(list("abc"), end), {})
    assert sorted(call.node for call in run.shown) == ["a", "begin", "c", "end"]
    assert [[arm.node for arm in arms.values()] for arms in run.forks.values()] == [["a", "c"]]


def test_what_followed_a_call_that_ran_again_counts_no_longer():
    first = ("0:s", 0, 1), ("1.0/1:a", 1, 2), ("1.1/1:b", 1, 2), ("2:j", 2, 3), ("3:sorry", 3, 4)
    run = history(*first, ("1.1/1:b", 5, 6), ("2:j", 6, 7))
    assert [(call.node, call.started) for call in run.current] == [
        ("s", 0),
        ("a", 1),
        ("b", 5),
        ("j", 6),
    ]


def test_the_page_lists_the_nodes_that_graphviz_does_not_lay_out_in_time(tmp_path, monkeypatch):
    (tmp_path / "dot").write_text(f"#!{sys.executable}\nimport time; time.sleep(600)\n")
    (tmp_path / "dot").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("graphai._viewer.drawing._PATIENCE", 0.01)
    html = page(history(("0:a", 0, 1), wiring={"a": []}))
    assert '"noPicture":"Graphviz could not lay out the graph' in html
    assert '"nodes":[{"name":"a"' in html


def test_a_run_is_rewired_only_if_its_nodes_are():
    def rewired(wiring):
        now, start = datetime.now(UTC), {"input": [], "wiring": {"": [], "a": ["is an end"]}}
        records = [
            Record(step, kind, "", "", 0, 0, json.dumps(body))
            for step, (kind, body) in enumerate([("start", start), ("wiring", wiring)])
        ]
        return History(RunInfo("r", "finished", None, {}, now, now), records).rewired

    assert not rewired({"": ["reduces 'x'"], "a": ["is an end"]})
    assert rewired({"": [], "a": ["has way 1 to 'b'"], "b": ["is an end"]})
