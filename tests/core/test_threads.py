"""Plain `def` nodes. Threads meet at barriers and events, so nothing depends on their speed."""

import asyncio
import operator
import threading
from contextvars import ContextVar
from functools import partial

import anyio
import pytest

from graphai import Graph, NodeTimeoutError, Retry, Send, node, router
from graphai.events import Token
from tests.helpers import Boom, raises, script, step, wire

pytestmark = pytest.mark.real_clock

# Reached only when a test is already failing.
PATIENCE = 10


def alone(fn, **options):
    return Graph().add_node(node(start=True, end=True, **options)(fn))


def where(x, y=0):
    return {"thread": threading.get_ident(), "total": x + y}


class Locator:
    def method(self, x):
        return where(x)

    def __call__(self, x):
        return where(x)


@pytest.mark.parametrize(
    "fn",
    [where, Locator().method, Locator(), partial(where, y=0)],
    ids=["function", "method", "object", "partial"],
)
async def test_any_plain_callable_runs_in_a_worker_thread(fn):
    result = await alone(fn).execute({"x": 1})
    assert (result["total"], result["thread"] == threading.get_ident()) == (1, False)


async def test_invoke_works_on_a_plain_function():
    assert (await node(where).invoke({"x": 1, "y": 2}))["total"] == 3


async def test_a_plain_function_that_returns_a_coroutine_is_awaited():
    assert await alone(lambda: step(x=1)(), name="wrapper").execute({}) == {"x": 1}


async def test_a_plain_router_may_send_to_plain_workers():
    @router(start=True)
    def dispatch(topics):
        return [Send("worker", {"topic": topic}) for topic in topics]

    @node
    def worker(topic):
        return {"facts": [topic.upper()]}

    g = Graph(reducers={"facts": operator.add}).add_edge(dispatch, worker)
    g.add_join([worker], node(name="end", end=True)(step()))
    assert (await g.execute({"topics": ["a", "b"]}))["facts"] == ["A", "B"]


async def test_a_thread_sees_the_callers_context_variables():
    var = ContextVar("var")
    var.set("caller")
    assert await alone(lambda: {"got": var.get()}).execute({}) == {"got": "caller"}


async def test_a_threads_exception_is_retried_and_raised_as_it_is():
    last = Boom()
    with pytest.raises(Boom) as caught:
        await alone(script(Boom(), last), retry=Retry(attempts=2, delay=0)).execute({})
    assert caught.value is last


@pytest.mark.parametrize(("options", "width"), [({}, 100), ({"max_parallel": 120}, 120)])
async def test_the_thread_pool_does_not_throttle_a_fork(options, width):
    barrier = threading.Barrier(width, timeout=PATIENCE)

    @node
    def work():
        barrier.wait()

    g = wire("start, end", end=lambda arms: {"met": len(arms)})
    g.add_map("start", work, over="items", **options).add_join([work], "end")
    assert (await g.execute({"items": [0] * width}))["met"] == width


@pytest.fixture
def release():
    """An event that holds a thread, and lets it go when the test is over."""
    event = threading.Event()
    yield event
    event.set()


async def test_a_timeout_does_not_wait_for_the_thread(release):
    returned = []

    def stuck():
        returned.append(release.wait(PATIENCE))

    with raises("stuck", kind=NodeTimeoutError):
        await alone(stuck, timeout=0.01).execute({})
    assert returned == []


async def test_a_late_result_is_never_written(release):
    finished = threading.Event()

    @node(start=True, timeout=0.2, fallback=lambda error: {"answer": "fallback"})
    def stuck(tags):
        release.wait(PATIENCE)
        tags.append("late")
        finished.set()
        return {"answer": "late", "extra": "late"}

    @node(end=True)
    async def end():
        release.set()
        assert await anyio.to_thread.run_sync(finished.wait, PATIENCE)

    result = await Graph().add_edge(stuck, end).execute({"tags": []})
    assert result == {"tags": [], "answer": "fallback"}


@pytest.mark.asyncio_only
async def test_a_thread_that_a_node_starts_can_send_tokens():
    async def speak(ctx, callback):
        await asyncio.to_thread(ctx.token, callback.identifier)

    events = []
    await wire("start -> end", start=speak).execute({}, on_event=events.append)
    assert [event.text for event in events if isinstance(event, Token)] == ["graphai"]
