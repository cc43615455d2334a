import weakref

import anyio
import pytest

from graphai import Send, node
from tests.helpers import Traced, choose, step, take_all, wire


def document():
    return {"tags": ["old"], "seen": {"old"}, "parts": [{"title": "old"}]}


def scribble(doc):
    doc["tags"].append("new")
    doc["seen"].add("new")
    doc["parts"][0]["title"] = "new"


async def read_later(doc):
    await anyio.sleep(1)
    return {"untouched": doc == document()}


@pytest.mark.parametrize("writer", [scribble, lambda **values: scribble(values["doc"])])
async def test_a_run_never_changes_the_callers_objects(writer):
    given = {"doc": document()}
    await wire("start -> end", start=writer, end=step(x=1)).execute(given)
    assert given == {"doc": document()}


async def test_a_change_in_place_stays_on_its_own_path():
    g = wire("start -> a, b; a -> a2; a2, b => end", a=scribble, a2=lambda doc: None)
    await g.execute({"doc": document()})
    assert g.took("a2", "doc")[0]["tags"] == ["old", "new"]


@pytest.mark.parametrize("order", ["a, b", "b, a"])
async def test_a_change_in_place_does_not_reach_a_sibling(order):
    g = wire(f"start -> {order} => end", start=step(doc=document()), a=scribble, b=read_later)
    assert (await g.execute({}))["untouched"]


async def test_an_arm_that_reads_late_sees_values_as_they_stood_when_it_began():
    g = wire(
        "start -> a, wait; wait -> b; a, b => end",
        start=lambda doc: None,
        a=scribble,
        wait=step(1),
        b=read_later,
    )
    assert (await g.execute({"doc": document()}))["untouched"]


async def test_arms_inherit_a_change_made_in_place_before_the_fork():
    g = wire("start -> a, b => end", start=scribble, a=lambda doc: {"tags": doc["tags"]})
    assert (await g.execute({"doc": document()}))["tags"] == ["old", "new"]


async def test_a_change_in_place_that_is_not_returned_is_not_merged():
    g = wire("start -> a, b => end", a=scribble)
    assert await g.execute({"doc": document()}) == {"doc": document()}


async def test_a_run_that_reads_late_sees_the_input_as_it_stood_when_it_began():
    given = {"doc": document()}
    g = wire("start -> end", start=lambda: scribble(given["doc"]), end=read_later)
    assert (await g.execute(given))["untouched"]


@pytest.mark.parametrize("opener", ["map", "send"])
async def test_arms_given_the_same_element_each_get_a_copy(opener):
    doc = document()

    def work(doc):
        doc["tags"].append("new")

    if opener == "map":
        g = wire("start; work => end", work=work).add_map("start", "work", over="docs", item="doc")
    else:
        g = wire("start -> work => end", start=choose([Send("work", {"doc": doc})] * 2), work=work)
    await g.execute({"docs": [doc, doc]})
    assert [each["tags"] for each in g.took("work", "doc")] == [["old", "new"]] * 2
    assert doc == document()


async def test_a_branch_does_not_change_the_main_paths_values():
    g = wire("start -> end", start=step(doc=document()), side=scribble, end=read_later)
    assert (await g.add_branch("start", "side").execute({}))["untouched"]


async def test_a_branch_does_not_change_the_main_paths_values_through_upstream():
    g = wire(
        "start -> end",
        start=step(doc=document()),
        side=lambda upstream: scribble(upstream["output"]["doc"]),
        end=read_later,
    )
    assert (await g.add_branch("start", "side").execute({}))["untouched"]


@pytest.mark.parametrize("start", [step(), lambda doc: None], ids=["untaken", "taken"])
async def test_a_detached_branch_sees_values_as_they_stood_when_it_began(start):
    g = wire("start -> end; wait -> side", start=start, end=scribble, wait=step(1), side=take_all)
    await g.add_branch("start", "wait", wait=False).execute({"doc": document()})
    assert g.took("side", "doc") == [document()]


async def test_other_objects_are_shared_even_inside_containers():
    client = object()
    g = wire("start -> a, b => end", a=take_all)
    await g.execute({"client": client, "pool": [{"client": client}]})
    [args] = g.args["a"]
    assert args["client"] is client and args["pool"][0]["client"] is client


async def test_a_maps_list_is_not_copied_for_each_arm():
    g = wire("start; work => end", work=lambda items: None).add_map("start", "work", over="items")
    await g.execute({"items": [1, 2]})
    first, second = g.took("work", "items")
    assert first is second


async def test_keys_named_in_shared_are_never_copied():
    cache = {}
    g = Traced(shared=["cache"]).wire(
        "start -> a, b => end; side",
        **dict.fromkeys(["start", "a", "b", "side"], lambda cache: None),
    )
    await g.add_branch("a", "side").execute({"cache": cache})
    assert all(g.took(name, "cache")[0] is cache for name in ("start", "a", "b", "side"))


async def test_what_no_node_takes_is_not_copied():
    corpus = [document()]
    result = await wire("start -> a, b => end").execute({"corpus": corpus})
    assert result["corpus"] is corpus


async def test_a_value_that_contains_itself_is_copied():
    tree = {"children": []}
    tree["children"].append({"parent": tree})
    g = wire("start -> a, b => end", a=lambda tree: None)
    await g.execute({"tree": tree})
    [copy] = g.took("a", "tree")
    assert copy is not tree and copy["children"][0]["parent"] is copy


async def test_a_list_inside_a_tuple_is_copied():
    pair = ("name", [])
    await wire("start -> end", start=lambda pair: pair[1].append(1)).execute({"pair": pair})
    assert pair == ("name", [])


async def test_a_dict_that_makes_its_own_children_is_copied_whole():
    class Wrapping(dict):
        def __setitem__(self, key, value):
            super().__setitem__(key, wrapped(value))

    def wrapped(value):
        if type(value) is dict:
            return Wrapping({key: wrapped(each) for key, each in value.items()})
        return list(map(wrapped, value)) if type(value) is list else value

    rows = wrapped([{"a": {"b": {"c": [n], "d": [-n]}}, "e": [[n], {"f": n}]} for n in range(50)])
    g = wire("start -> end", end=lambda rows: {"seen": rows})
    assert (await g.execute({"rows": rows}))["seen"] == rows


@pytest.mark.parametrize("max_parallel", [1, None])
async def test_an_item_that_has_finished_keeps_no_copy(max_parallel):
    class Notes(list):
        pass

    copies, alive = {}, []

    async def work(item, notes):
        copies[item] = weakref.ref(notes)
        await anyio.sleep(item)
        alive.append(copies[1]() is not None)

    g = wire("start; end").add_map("start", node(work), "items", max_parallel=max_parallel)
    await g.add_join(["work"], "end").execute({"items": [1, 2], "notes": Notes()})
    assert alive == [True, False]
