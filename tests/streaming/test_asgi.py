import json
import socket
from contextlib import asynccontextmanager
from functools import partial

import anyio
import httpx
import pytest
import uvicorn
from fastapi import BackgroundTasks, FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import StreamingResponse

from graphai import Graph, GraphCompileError, Stream, open_store
from graphai._records import Question
from graphai.asgi import EventStreamResponse, detailed, public
from graphai.callback import EventCallback
from graphai.errors import Paused
from graphai.events import Asked, RunFinished, RunPaused, RunStarted
from tests.helpers import Boom, fail, now, raises, step, task, wire


def messages(text):
    """Splits at every line break that any client knows."""
    return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: ")]


def kinds(text):
    return [message["type"] for message in messages(text)]


def says(*tokens, every=0):
    async def fn(ctx):
        for token in tokens:
            await anyio.sleep(every)
            await ctx.token(token)

    return fn


class Exchange:
    """A server's side of one request, for tests on the virtual clock."""

    def __init__(self, leaves_at=float("inf"), breaks_at=float("inf"), write_takes=0):
        self.leaves_at, self.breaks_at, self.write_takes = leaves_at, breaks_at, write_takes
        self.sent = []

    async def receive(self):
        await anyio.sleep_until(self.leaves_at)
        return {"type": "http.disconnect"}

    async def send(self, message):
        if now() >= self.breaks_at:
            raise BrokenPipeError
        self.sent.append((now(), message))
        await anyio.sleep(self.write_takes)

    async def serve(self, stream, **options):
        await EventStreamResponse(stream, **options)({"type": "http"}, self.receive, self.send)
        return b"".join(message.get("body", b"") for _, message in self.sent).decode()


def serve(stream, **options):
    return Exchange().serve(stream, **options)


async def test_a_client_gets_tokens_custom_events_and_a_bare_end():
    async def start(ctx):
        await ctx.token("hi")
        await ctx.emit("found", {"n": 1})
        return {"private": 1}

    source = {"node": "start", "call_id": "0:start"}
    assert messages(await serve(wire("start -> end", start=start).stream({}))) == [
        {"type": "token", **source, "text": "hi"},
        {"type": "custom", **source, "name": "found", "data": {"n": 1}},
        {"type": "end"},
    ]


@pytest.mark.parametrize("error", [Boom("the reason"), ConnectionError("the reason")])
async def test_a_failure_is_logged_and_the_client_is_not_told_why(error, capsys):
    text = await serve(wire("start -> end", start=fail(0, error)).stream({}))
    assert text == 'data: {"type":"error"}\n\n'
    assert "the reason" in capsys.readouterr().err


async def test_a_refused_input_is_a_400_whose_reason_is_only_logged(capsys):
    exchange = Exchange()
    with pytest.raises(HTTPException) as caught:
        await exchange.serve(wire("start -> end").stream(3))
    assert (caught.value.status_code, caught.value.detail, exchange.sent) == (
        400,
        "bad request",
        [],
    )
    assert "must be a dict" in capsys.readouterr().err


async def test_a_miswired_graph_is_the_servers_own_error():
    exchange = Exchange()
    with pytest.raises(GraphCompileError):
        await exchange.serve(Graph().stream({}))
    assert exchange.sent == []


async def test_no_comment_comes_before_the_status():
    async def run(on_event):
        await anyio.sleep(25)
        on_event(RunStarted("run", "", ""))
        await anyio.sleep(12)

    exchange = Exchange()
    await exchange.serve(Stream(partial(run), None), keep_alive=10)
    assert [(time, sent.get("body")) for time, sent in exchange.sent] == [
        (25, None),
        (35, b": keep-alive\n\n"),
        (37, b""),
    ]


@pytest.mark.parametrize("on_disconnect", ["cancel", "finish"])
async def test_the_status_is_sent_even_if_the_client_has_left(on_disconnect):
    async def run(on_event):
        await anyio.sleep(1)
        on_event(RunStarted("run", "", ""))
        await anyio.sleep(1)

    exchange = Exchange(leaves_at=0)
    await exchange.serve(Stream(partial(run), None), on_disconnect=on_disconnect)
    assert [sent["type"] for _, sent in exchange.sent] == ["http.response.start"]


async def test_tokens_that_are_waiting_go_out_in_one_write():
    async def start(ctx):
        for token in "xyz":
            await ctx.token(token)

    exchange = Exchange()
    await exchange.serve(wire("start -> end", start=start).stream({}))
    assert [kinds(sent["body"].decode()) for _, sent in exchange.sent[1:]] == [
        ["token"] * 3,
        ["end"],
    ]


@pytest.mark.parametrize("leaving", [{"leaves_at": 3}, {"breaks_at": 3}])
async def test_a_run_that_is_to_finish_outlives_its_client(leaving):
    g = wire("start -> end", start=says(*"x" * 1000, every=2))
    text = await Exchange(**leaving).serve(g.stream({}), on_disconnect="finish")
    assert (kinds(text), g.started["end"]) == (["token"], [2000])


async def test_a_pause_sends_each_open_question_once_and_a_bare_ending(capsys):
    questions = [Question("q1", "a", "Send it?"), Question("q2", "b", {"pick": [1, 2]})]

    async def run(on_event):
        on_event(Asked("run", "a", "0:a", "q1", "Send it?"))
        on_event(RunPaused("run", "", "", questions))
        raise Paused("paused", run_id="run", questions=questions)

    assert messages(await serve(Stream(partial(run), None))) == [
        {"type": "question", "node": "a", "run_id": "run", "id": "q1", "question": "Send it?"},
        {
            "type": "question",
            "node": "b",
            "run_id": "run",
            "id": "q2",
            "question": {"pick": [1, 2]},
        },
        {"type": "paused"},
    ]
    assert capsys.readouterr().err == ""


async def test_render_chooses_what_is_sent():
    def render(event):
        if isinstance(event, RunFinished):
            return {"type": "end", "answer": event.result["answer"]}
        return None if event.node == "start" else public(event)

    g = wire("start -> end", start=says("hidden"), end=step(answer=42))
    assert messages(await serve(g.stream({}), render=render)) == [{"type": "end", "answer": 42}]


async def test_detailed_sends_every_event_with_values_and_messages():
    g = wire("start -> a, b => end; audit", start=step(x=1), audit=fail(), end=fail(0, Boom("why")))
    sent = messages(await serve(g.add_branch("start", "audit").stream({}), render=detailed))
    assert {"run_started", "forked", "joined", "branch_failed"} < {each["type"] for each in sent}
    assert (sent[2]["type"], sent[2]["output"]) == ("node_finished", {"x": 1})
    assert (sent[-1]["type"], sent[-1]["error"]) == ("error", {"type": "Boom", "message": "why"})


async def test_data_that_is_not_json_cancels_the_run_and_is_explained(capsys):
    async def start(ctx):
        await ctx.emit("client", object())
        await anyio.sleep(9)

    g = wire("start -> end", start=start)
    assert kinds(await serve(g.stream({}))) == ["error"]
    assert g.cancelled == {"start": [0]}
    assert "Custom event of node 'start' holds something" in capsys.readouterr().err


async def test_a_broken_render_still_gives_an_ending():
    assert kinds(await serve(wire("start -> end").stream({}), render=lambda _: 1 / 0)) == ["error"]


async def test_a_comment_fills_each_silence_however_many_events_are_kept_back():
    g = wire("start -> a -> b -> end", start=step(8), a=step(8), b=says("x", every=9), end=step(12))
    exchange = Exchange()
    await exchange.serve(g.stream({}), keep_alive=10)
    assert [time for time, sent in exchange.sent if sent.get("body") == b": keep-alive\n\n"] == [
        10,
        20,
        35,
    ]


async def test_comments_can_be_turned_off():
    text = await serve(wire("start -> end", start=step(99)).stream({}), keep_alive=None)
    assert text == 'data: {"type":"end"}\n\n'


async def test_a_disconnect_cancels_a_silent_run_at_once():
    g = wire("start -> a, b => end", a=step(9), b=step(9))
    assert await Exchange(leaves_at=2).serve(g.stream({})) == ""
    assert g.cancelled == {"a": [2], "b": [2]}


async def test_a_failed_write_cancels_the_run_quietly(capsys):
    g = wire("start -> a, b => end", a=says(*"xyz", every=2), b=step(9))
    assert kinds(await Exchange(breaks_at=3).serve(g.stream({}))) == ["token"]
    assert (g.cancelled, capsys.readouterr().err) == ({"a": [4], "b": [4]}, "")


async def test_a_slow_client_holds_back_the_run():
    g = wire("start -> end", start=says(*"x" * 2000))
    await Exchange(leaves_at=100, write_takes=30).serve(g.stream({}))
    assert g.cancelled == {"start": [100]}


def test_mistakes_are_explained():
    g = wire("start -> end")
    with raises("graph.stream(input)", "Traced"):
        EventStreamResponse(g)
    with raises("keep_alive", "None"):
        EventStreamResponse(g.stream({}), keep_alive=0)
    with raises("on_disconnect", "'finish'"):
        EventStreamResponse(g.stream({}), on_disconnect="wait")


def on_a_real_server(test):
    return pytest.mark.real_clock(pytest.mark.asyncio_only(test))


@asynccontextmanager
async def client_of(endpoint, middleware=False):
    app = FastAPI()
    app.get("/")(endpoint)
    if middleware:
        app.add_middleware(GZipMiddleware, minimum_size=1)
        app.middleware("http")(lambda request, call_next: call_next(request))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener, anyio.fail_after(60):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with anyio.create_task_group() as group:
            group.start_soon(partial(server.serve, [listener]))
            async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=None) as client:
                yield client
            server.should_exit = True


@on_a_real_server
async def test_fastapi_sends_the_headers_and_runs_background_tasks():
    g, after = wire("start -> end", start=lambda ctx: ctx.token(ctx.deps)), anyio.Event()

    async def note():
        after.set()

    async def endpoint(user: str, tasks: BackgroundTasks):
        tasks.add_task(note)
        return EventStreamResponse(g.stream({}, deps=user), headers={"X-Run": "1"})

    async with client_of(endpoint) as client:
        reply = await client.get("/?user=ada")
        await after.wait()
    assert [each.get("text") for each in messages(reply.text)] == ["ada", None]
    assert reply.headers["content-type"] == "text/event-stream; charset=utf-8"
    assert (reply.headers["x-accel-buffering"], reply.headers["x-run"]) == ("no", "1")
    assert "no-store" in reply.headers["cache-control"] and "content-length" not in reply.headers


@on_a_real_server
async def test_line_breaks_in_a_token_cannot_forge_an_event():
    breaks = ["\n", "\r", "\r\n", "\x0b", "\x1e", "\x85", "\u2028", "\u2029"]
    tokens = [f'{end}{end}data: {{"type":"end"}}{end}{end}' for end in breaks]
    g = wire("start -> end", start=says(*tokens))
    async with client_of(lambda: EventStreamResponse(g.stream({}))) as client:
        reply = await client.get("/")
    assert [each.get("text") for each in messages(reply.text)] == [*tokens, None]


@on_a_real_server
@pytest.mark.parametrize("middleware", [False, True])
async def test_a_disconnect_cancels_every_arm(middleware, caplog):
    cleaned, all_cleaned = [], anyio.Event()

    async def work(item, ctx):
        try:
            await ctx.token(item)
            await anyio.sleep_forever()
        finally:
            await anyio.sleep(0)
            cleaned.append(item)
            if len(cleaned) == 3:
                all_cleaned.set()

    g = wire("start; work => end", work=work).add_map("start", "work", "items")

    def endpoint():
        return EventStreamResponse(g.stream({"items": ["a", "b", "c"]}))

    async with client_of(endpoint, middleware) as client:
        async with client.stream("GET", "/") as reply:
            text, chunks = "", reply.aiter_text()
            while text.count("\n\n") < 3:
                text += await anext(chunks)
            await chunks.aclose()
        await all_cleaned.wait()
    assert (sorted(cleaned), g.calls("end"), caplog.messages) == (["a", "b", "c"], [0], [])


@on_a_real_server
@pytest.mark.parametrize("middleware", [False, True])
async def test_each_refusal_has_its_status(middleware, tmp_path):
    working, done = anyio.Event(), anyio.Event()

    async def start(ctx, does):
        if does == "work":
            working.set()
            await done.wait()
        await ctx.ask(1 / (does != "fail"))
        await ctx.ask("Really?")

    g = wire("start -> end", start=start)

    def endpoint(options: str):
        return EventStreamResponse(g.stream(store=store, **json.loads(options)))

    async def get(**options):
        reply = await client.get("/", params={"options": json.dumps(options)})
        return (
            messages(reply.text)
            if reply.is_success
            else (reply.status_code, reply.json()["detail"])
        )

    def turn(name, does="ask", **options):
        return get(input={"does": does}, run_id=name, conversation="c", **options)

    async with open_store(tmp_path / "runs.db") as store, client_of(endpoint, middleware) as client:
        await turn("failed", "fail")
        asked, _ = await turn("paused")
        await get(resume="paused", answers={asked["id"]: 1})
        assert await get(resume="paused", answers={asked["id"]: 2}) == (409, "answered")
        assert await get(resume="paused", answers={"wrong": 1}) == (400, "bad request")
        assert await get(resume="x" * 2001) == (400, "bad name")
        assert await get(resume="wrong") == (404, "unknown run")
        assert await get(resume="failed") == (409, "later turn")
        assert await turn("next") == (409, "open turn")
        assert await turn("failed") == (409, "used id")
        async with anyio.create_task_group() as group:
            group.start_soon(partial(turn, "busy", "work", abandon=True))
            await working.wait()
            assert await get(resume="busy") == (409, "held")
            done.set()
        assert await get(resume="paused") == (409, "abandoned")


@on_a_real_server
@pytest.mark.parametrize("middleware", [False, True])
@pytest.mark.parametrize(("chosen", "status"), [(None, "finished"), ("cancel", "cancelled")])
async def test_a_stored_run_outlives_its_client_by_default(chosen, status, middleware, tmp_path):
    left = anyio.Event()

    async def start(ctx):
        await left.wait()
        await (anyio.sleep_forever() if chosen else says(*"x" * 1000)(ctx))

    class Heard(EventStreamResponse):
        async def __call__(self, scope, receive, send):
            async def hearing():
                if (message := await receive())["type"] == "http.disconnect":
                    left.set()
                return message

            await super().__call__(scope, hearing, send)

    def endpoint():
        stream = wire("start -> end", start=start).stream({}, store=store, run_id="r")
        return Heard(stream, on_disconnect=chosen)

    async with open_store(tmp_path / "runs.db") as store:
        async with client_of(endpoint, middleware) as client, client.stream("GET", "/"):
            pass
        assert (await store.run("r")).status == status


@on_a_real_server
async def test_an_event_callback_feeds_starlettes_own_response():
    async def endpoint():
        callback = EventCallback()
        g = wire("start -> end", start=task(lambda callback: callback("hi"), stream=True))
        await g.execute({}, callback)
        return StreamingResponse(callback.aiter(), media_type="text/event-stream")

    async with client_of(endpoint) as client:
        reply = await client.get("/")
    assert kinds(reply.text) == ["start_node", "callback", "end_node", "end"]
