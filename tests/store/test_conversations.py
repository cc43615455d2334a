from functools import partial

import anyio
import pytest

from graphai.errors import StoreError

from .helpers import ids, record, sql, stalled, steps, stored

pytestmark = pytest.mark.real_clock


def memories(url):
    return [body for (body,) in sql(url, "SELECT body FROM graphai_memories ORDER BY num")]


async def test_each_turn_gets_the_memory_of_its_own_conversation(store, other):
    assert await stored(store, "a", conversation="c", memory="1") == []
    assert await stored(store, "x", conversation="d", memory="9") == []
    assert await stored(other, "b", "failed", conversation="c") == ["1"]
    assert await stored(store, "c", conversation="c", memory="2") == ["1"]
    assert await stored(other, "d", conversation="c") == ["1", "2"]


async def test_a_turn_keeps_the_memory_that_it_began_with(store):
    for name in "123":
        await stored(store, name, conversation="c", memory=name)
    second, third = await store.claim("2"), await store.claim("3")
    assert (second.conversation, second.memory) == ("c", ["1"])
    assert third.memory == ["1", "2"]


async def test_a_turn_that_ends_twice_replaces_its_memory(store_url, store):
    await stored(store, "a", conversation="c", memory="1")
    await stored(store, "b", conversation="c", memory="2")
    await (await store.claim("b")).append([], memory="3")
    assert await stored(store, "c", conversation="c") == memories(store_url) == ["1", "3"]


@pytest.mark.parametrize("status", ["running", "paused"])
async def test_an_open_turn_refuses_another(store, status):
    await stored(store, "a", status, conversation="c")
    with pytest.raises(StoreError, match=f"run 'a' is {status}.*abandon=True"):
        await store.create("b", record(0), conversation="c")
    assert await ids(store) == ["a"]


async def test_one_of_many_new_turns_wins(store, other):
    refused = []

    async def begin(each, name):
        try:
            await each.create(name, record(0), conversation="c")
        except StoreError as error:
            refused.append("has an open turn" in str(error))

    async with anyio.create_task_group() as group:
        for number, each in enumerate([store, other] * 5):
            group.start_soon(begin, each, str(number))
    assert refused == [True] * 9
    assert len(await store.runs()) == 1


async def test_abandoning_a_turn_fences_off_its_holder(store, other):
    old = await store.create("a", record(0), conversation="c")
    await other.create("b", record(0), conversation="c", abandon=True)
    with pytest.raises(StoreError, match="abandoned"):
        await old.append([record(1)], status="finished", memory="1")
    await old.release()
    with pytest.raises(StoreError, match="abandoned"):
        await store.claim("a")
    assert [run.status for run in await store.runs()] == ["running", "abandoned"]


@pytest.mark.parametrize("status", ["running", "cancelled"])
async def test_the_holder_of_a_paused_turn_cannot_undo_its_abandoning(store, other, status):
    await stored(store, "a", "paused", conversation="c")
    old = await store.claim("a")
    await other.create("b", record(0), conversation="c", abandon=True)
    with pytest.raises(StoreError, match="later turn"):
        await old.append([record(2)], status=status)
    assert (await store.run("a")).status == "abandoned"


async def test_abandoning_takes_effect_within_a_shared_commit(store):
    old = await store.create("a", record(0), conversation="c")
    async with anyio.create_task_group() as group:
        with stalled(store):
            old.append([record(1)])
            group.start_soon(partial(store.create, "b", record(0), conversation="c", abandon=True))
            await anyio.wait_all_tasks_blocked()
            late = old.append([record(2)])
    with pytest.raises(StoreError, match="abandoned"):
        await late
    assert await steps(store, "a") == [0, 1]


async def test_a_refused_turn_abandons_nothing(store):
    await store.create("a", record(0), conversation="c")
    with pytest.raises(StoreError, match="already used"):
        await store.create("a", record(0), conversation="c", abandon=True)
    assert await ids(store, status="running") == ["a"]


@pytest.mark.parametrize("change", [{"status": "running"}, {"memory": "1"}])
async def test_a_turn_superseded_after_its_claim_cannot_go_on(store, other, change):
    await stored(store, "a", "failed", conversation="c")
    hold = await store.claim("a")
    await stored(other, "b", conversation="c", memory="2")
    with pytest.raises(StoreError, match="has a later turn"):
        await hold.append([record(2)], **change)
    assert await steps(store, "a") == [0, 1]
    assert await stored(store, "c", conversation="c") == ["2"]


async def test_a_copy_keeps_the_memory_and_leaves_the_conversation_alone(store):
    for name in "12":
        await stored(store, name, conversation="c", memory=name)
    await store.copy("2", "copy", step=0)
    hold = await store.claim("copy")
    assert (hold.conversation, hold.memory) == (None, ["1"])
    await hold.append([], status="running", memory="9")
    assert await stored(store, "3", conversation="c") == ["1", "2"]


async def test_memory_goes_with_the_last_run_that_refers_to_it(store_url, store):
    for name in "123":
        await stored(store, name, conversation="c", memory=name)
    await store.copy("2", "copy")
    await store.delete("1")
    await store.delete("3")
    assert memories(store_url) == ["1", "2", "3"]
    await store.delete("2")
    assert memories(store_url) == ["1"]
    assert await stored(store, "4", conversation="c") == []
    await store.delete("copy")
    assert memories(store_url) == []


@pytest.mark.parametrize(
    "damage",
    ["UPDATE graphai_memories SET body = '7'", "DELETE FROM graphai_memories WHERE num = 1"],
)
async def test_damaged_memory_is_refused(store_url, store, damage):
    for name in "12":
        await stored(store, name, conversation="c", memory=name)
    sql(store_url, damage)
    with pytest.raises(StoreError, match="memory of run '3' is damaged"):
        await store.create("3", record(0), conversation="c")
