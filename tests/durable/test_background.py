"""A background branch that is cut short after its run's result can be found and finished."""

import anyio
import pytest

from graphai import Paused, open_store
from tests.helpers import step, wire
from tests.store.helpers import child, ids


def audited(audit):
    g = wire("start -> end; audit -> filed", end=step(reply="hi"), audit=audit)
    return g.add_branch("start", "audit", wait=False)


async def cut_short(store, **options):
    g = audited(anyio.sleep_forever)
    with anyio.CancelScope() as scope:
        async with g.background():
            await g.execute({}, store=store, run_id="r", **options)
            assert await ids(store, status="finished") == ["r"]
            assert await ids(store, status="interrupted") == []
            scope.cancel()


SERVER = """
from tests.durable.test_background import audited
async def main():
    g = audited(anyio.sleep_forever)
    async with open_store(url) as store, g.background():
        await g.execute({}, store=store, run_id="r")
        print("replied", flush=True)
"""


async def test_a_kill_after_the_reply_leaves_a_run_to_resume(store_url):
    async with open_store(store_url) as store:
        async with child(SERVER, store_url) as process:
            await process.stdout.receive()
            assert (await store.run("r")).status == "finished"
        with anyio.fail_after(30):
            while not await ids(store, status="interrupted"):
                await anyio.sleep(0.01)
        g = audited(step())
        assert await g.resume("r", store=store) == {"reply": "hi"}
        assert g.calls("start", "end", "audit", "filed") == [0, 0, 1, 1]
        assert (await store.run("r")).status == "finished"


@pytest.mark.parametrize("in_background", [False, True])
async def test_a_branch_that_is_cut_short_again_is_still_found(store, in_background):
    await cut_short(store)

    async def audit():
        scope.cancel()
        await anyio.sleep_forever()

    g = audited(audit)
    with anyio.CancelScope() as scope:
        async with (g if in_background else wire("start")).background():
            await g.resume("r", store=store)
    assert (await ids(store, status="interrupted"), await ids(store, status="finished")) == (
        ["r"],
        [],
    )
    async with (g := audited(step(0.01))).background():
        await g.resume("r", store=store)
    assert (await ids(store, status="interrupted"), await ids(store, status="finished")) == (
        [],
        ["r"],
    )


async def test_it_holds_up_no_later_turn_and_is_finished_after_one(store):
    await cut_short(store, conversation="c")
    g = audited(step())
    await g.execute({}, store=store, run_id="next", conversation="c")
    assert await ids(store, status="interrupted", conversation="c") == ["r"]
    await g.resume("r", store=store)
    assert await ids(store, status="finished") == ["next", "r"]
    assert g.calls("filed") == [2]


async def test_a_branch_that_comes_to_a_question_has_ended(sqlite):
    await cut_short(sqlite)
    with pytest.raises(Paused):
        await audited(lambda ctx: ctx.ask("File it?")).resume("r", store=sqlite)
    assert (await sqlite.run("r")).status == "finished"


async def test_finished_runs_are_listed_in_order_while_some_have_branches_going(store):
    go_on = anyio.Event()
    g, plain = audited(go_on.wait), wire("start -> end")
    async with g.background():
        for name in "abcd":
            await (g if name in "ac" else plain).execute({}, store=store, run_id=name)
        assert await ids(store, status="finished", limit=3) == [*"dcb"]
        go_on.set()
    assert await ids(store, status="finished") == [*"dcba"]
