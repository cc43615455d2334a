import json
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import anyio
import pytest

from graphai import Callback
from graphai.callback import EventCallback, GraphEvent
from graphai.errors import ClosedCallbackError
from graphai.events import Custom, Token
from tests.helpers import Boom, fail, now, raises, step, task, wire

from .formats import formats

END = "<graphai:END:>"


def says(*tokens, every=0, **options):
    async def fn(callback):
        for token in tokens:
            await anyio.sleep(every)
            await callback.acall(token)

    return task(fn, stream=True, **options)


async def drain(callback):
    return [item async for item in callback.aiter()]


def parsed(encoded):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(encoded.removeprefix("data: "), parse_constant=refuse)


async def test_formats_are_those_of_graphai_lib():
    recorded = Path(__file__).with_name("graphai_lib_formats.json").read_text()
    assert await formats() == json.loads(recorded)


async def test_a_reader_gets_each_token_as_it_is_sent():
    g, callback = wire("start -> end", start=says("a", "b", every=2)), Callback()
    async with anyio.create_task_group() as group:
        group.start_soon(g.execute, {}, callback)
        heard = {token: now() async for token in callback}
    assert (heard["a"], heard["b"], heard[END]) == (2, 4, 4)


async def test_it_buffers_without_a_reader():
    callback = Callback()
    await wire("start -> end", start=says(*"x" * 2000)).execute({}, callback)
    assert (await drain(callback)).count("x") == 2000


async def test_it_is_closed_when_no_node_streams():
    callback = Callback()
    await wire("start -> end").execute({}, callback)
    assert await drain(callback) == [END]


async def test_it_is_closed_when_the_run_fails():
    callback = Callback()
    with pytest.raises(Boom):
        await wire("start -> end", start=fail()).execute({}, callback)
    assert await drain(callback) == [END]


async def test_it_is_closed_when_the_input_is_refused():
    callback = Callback()
    with raises("must be a dict"):
        await wire("start -> end").execute(3, callback)
    assert await drain(callback) == [END]


async def test_it_is_closed_when_the_run_is_cancelled():
    callback = Callback()
    with anyio.move_on_after(1):
        await wire("start -> end", start=step(9)).execute({}, callback)
    assert await drain(callback) == [END]


async def test_a_node_may_close_it():
    async def end(callback):
        await callback.close()

    callback = Callback()
    await wire("start -> end", end=task(end, stream=True)).execute({}, callback)
    assert await drain(callback) == ["<graphai:end:start:>", "<graphai:end:>", END]


async def test_a_second_run_cannot_use_it():
    g, callback = wire("start -> end", start=says("a")), Callback()
    await g.execute({}, callback)
    with raises("new one for each run", kind=ClosedCallbackError):
        await g.execute({}, callback)


async def test_a_token_that_spells_the_end_marker_does_not_end_it():
    callback = Callback()
    await wire("start -> end", start=says(END, "more")).execute({}, callback)
    assert "more" in await drain(callback)


async def test_parallel_nodes_each_mark_their_own_end():
    g = wire("start -> a, b => end", a=says("a", every=1), b=says("b", every=2))
    await g.execute({}, callback := EventCallback())
    assert [each.token for each in await drain(callback) if each.type == "end_node"] == ["a", "b"]


async def test_two_readers_share_the_tokens_and_both_end():
    callback, heard = Callback(), []

    async def read():
        heard.extend(await drain(callback))

    async with anyio.create_task_group() as group:
        group.start_soon(read)
        group.start_soon(read)
        await wire("start -> end", start=says(*"abc", every=1)).execute({}, callback)
    assert sorted(token for token in heard if len(token) == 1) == ["a", "b", "c"]


async def test_a_reader_that_times_out_loses_nothing():
    callback = Callback()
    with anyio.move_on_after(1):
        await anext(callback.aiter())
    callback("late")
    assert await anext(callback.aiter()) == "late"


async def test_set_callback_chooses_the_class_for_get_callback_and_for_runs():
    made = []

    class Kept(EventCallback):
        def __init__(self):
            super().__init__()
            made.append(self)

    g = wire("start -> end", start=says("a"))
    assert type(g.get_callback()) is Callback
    await g.set_callback(Kept).execute({})
    assert [each.token for each in await drain(made[0])] == ["start", "a", "start", None]
    assert g.get_callback() is made[1]


async def test_what_a_node_sends_to_its_callback_is_in_the_stream_too():
    async def start(callback):
        callback("a")
        await callback.acall(type="tool", params={"n": 1})

    g, callback = wire("start -> end", start=task(start, stream=True)), EventCallback()
    async with g.stream({}, callback) as run:
        token, custom = [each async for each in run if isinstance(each, Token | Custom)]
    assert (token.text, custom.name, custom.data["params"]) == ("a", "tool", {"n": 1})
    assert [each.type for each in await drain(callback)][1:3] == ["callback", "tool"]


async def test_an_event_may_have_its_own_identifier():
    callback = EventCallback("run")
    callback("a", identifier="tool-1")
    assert (await anext(callback.aiter())).identifier == "tool-1"


@pytest.mark.parametrize("charset", ["utf-8", "ascii"])
@pytest.mark.parametrize("text", ["\n\ndata: {}\n\n", "\r\r", "\x85\u2028\u2029", "\ud83d", "é😀"])
def test_any_text_is_encoded_on_one_line(text, charset):
    line, blank = GraphEvent("callback", "id", text).encode(charset).decode(charset).splitlines()
    assert (parsed(line)["token"], blank) == (text, "")


def test_params_are_encoded_as_json_that_a_browser_accepts():
    @dataclass
    class Hit:
        day: date
        score: float

    params = {"hit": Hit(date(2020, 1, 2), float("nan")), "text": "NaN"}
    sent = parsed(GraphEvent("hit", "id", params=params).encode().decode())
    assert sent["params"] == {"hit": {"day": "2020-01-02", "score": None}, "text": "NaN"}
