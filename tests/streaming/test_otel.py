import operator
import subprocess
import sys

import anyio
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from graphai import Graph, Paused, Retry, node, open_store
from graphai.otel import instrument
from tests.helpers import Boom, Traced, choose, fail, nap, script, step, task, wire


class Spans:
    def __init__(self):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.own = self.provider.get_tracer("user").start_as_current_span

    def of(self, graph, *name, **options):
        self.stop = instrument(graph, *name, tracer_provider=self.provider, **options)
        return graph

    def __iter__(self):
        return iter(self.exporter.get_finished_spans())

    def __getitem__(self, name):
        [span] = [span for span in self if span.name == name]
        return span

    def tree(self, parent=None):
        """The spans as text, such as `graph(a b(c))`, with siblings sorted."""
        texts = []
        for span in self:
            if (span.parent and span.parent.span_id) == parent:
                below = self.tree(span.context.span_id)
                texts.append(f"{span.name}({below})" if below else span.name)
        return " ".join(sorted(texts))

    def text(self):
        return "".join(span.to_json() for span in self)


@pytest.fixture
def spans(caplog, capsys):
    yield Spans()
    # The SDK logs a bad attribute or a context that is detached in the wrong task.
    assert [record.getMessage() for record in caplog.get_records("call")] == []
    assert "listener failed" not in capsys.readouterr().err


async def test_a_run_is_a_span_under_the_callers_with_one_for_each_call(spans):
    with spans.own("request") as request:
        result = await spans.of(wire("start -> end"), "agent").execute({})
        assert trace.get_current_span() is request
    assert spans.tree() == "request(agent(end start))"
    assert dict(spans["end"].attributes) == {
        "graphai.run_id": result.run_id,
        "graphai.node": "end",
        "graphai.call_id": "1:end",
        "graphai.status": "succeeded",
    }


async def test_arms_nest_under_the_node_that_forked(spans):
    g = wire("start -> a, b; a -> c, d => e; e, b => end")
    await spans.of(g).execute({})
    assert spans.tree() == "graph(end start(a(c d) b e))"
    assert [spans[name].attributes["graphai.arm"] for name in "abe"] == [0, 1, 0]


async def test_each_item_of_a_map_keeps_its_own_forks(spans):
    g = wire("start; work -> a, b => both => end").add_map("start", "work", "items")
    await spans.of(g).execute({"items": [1, 2]})
    assert spans.tree() == "graph(end start(both both work(a b) work(a b)))"


async def test_each_round_of_a_tool_loop_has_its_own_tools(spans):
    g = wire("start -> a, b => start; start -> end", start=choose(["a", "b"], ["b"], "end"))
    await spans.of(g).execute({})
    assert spans.tree() == "graph(end start start(a b) start(b))"


async def test_selected_arms_nest_under_their_source(spans):
    g = wire("start -> c; a, b, c => end").add_parallel("start", ["a", "b"], select=lambda: ["b"])
    await spans.of(g).execute({})
    assert spans.tree() == "graph(end start(b c))"


async def test_a_map_beside_an_edge_nests_under_its_source(spans):
    g = wire("start -> a; a, work => end").add_map("start", "work", "items")
    await spans.of(g).execute({"items": [1]})
    assert spans.tree() == "graph(end start(a work))"


async def test_a_subgraph_nests_under_its_node_whatever_that_is_called(spans):
    inner = wire("start -> a, b => end").as_node("1.2/x#3/>4:5")
    await spans.of(wire("start; end").add_edge("start", inner).add_edge(inner, "end")).execute({})
    assert spans.tree() == "graph(1.2/x#3/>4:5(end start(a b)) end start)"


async def test_a_background_branch_nests_under_its_source_after_the_run_has_ended(spans):
    g = wire("start -> end; audit -> a, b", audit=step(5))
    async with g.add_branch("start", "audit", wait=False).background():
        await spans.of(g).execute({})
        assert spans.tree() == "graph(end start)"
    assert spans.tree() == "graph(end start(audit(a b)))"


async def test_own_spans_nest_under_their_node_in_arms_that_overlap(spans):
    def own(name):
        async def fn():
            await anyio.sleep(1)
            with spans.own(name):
                await anyio.sleep(1)

        return fn

    g = wire("start -> a, b => end", a=own("in_a"), b=own("in_b"), end=own("in_end"))
    await spans.of(g).execute({})
    assert spans.tree() == "graph(end(in_end) start(a(in_a) b(in_b)))"


@pytest.mark.real_clock
async def test_own_spans_nest_under_a_node_in_a_thread(spans):
    @node(start=True, end=True)
    def blocking(ctx):
        with spans.own("query"):
            ctx.token("x")

    await spans.of(Graph().add_node(blocking)).execute({})
    assert spans.tree() == "graph(blocking(query))"


async def test_runs_that_overlap_are_separate_traces(spans):
    await spans.of(wire("start -> a, b => end", a=step(1))).execute_many([{}, {}, {}], 2)
    assert spans.tree() == " ".join(["graph(end start(a b))"] * 3)


async def test_a_run_inside_a_node_of_the_same_graph_nests_under_it(spans):
    async def start(depth):
        if depth:
            await g.execute({"depth": depth - 1})

    g = spans.of(wire("start -> end", start=start))
    await g.execute({"depth": 1})
    assert spans.tree() == "graph(end start(graph(end start)))"


async def test_a_streams_reader_stays_in_its_own_span(spans):
    with spans.own("request") as request:
        async with spans.of(wire("start -> end", start=step(1))).stream({}) as run:
            assert {trace.get_current_span() async for _ in run} == {request}
    assert spans.tree() == "request(graph(end start))"


async def test_a_failure_marks_its_node_and_the_run_but_not_the_cancelled_arm(spans):
    with pytest.raises(Boom):
        await spans.of(wire("start -> a, b => end", a=fail(1), b=step(9))).execute({})
    assert {
        span.name: (span.attributes["graphai.status"], span.status.is_ok) for span in spans
    } == {
        "graph": ("failed", False),
        "start": ("succeeded", True),
        "a": ("failed", False),
        "b": ("cancelled", True),
    }
    assert spans["a"].attributes["error.type"] == "tests.helpers.Boom"


async def test_a_collected_failure_does_not_mark_the_run(spans):
    g = Traced(reducers={"out": operator.add}).wire("start; work => end", work=nap)
    await spans.of(g.add_map("start", "work", "items", on_error="collect")).execute(
        {"items": [1, -1]}
    )
    assert [span.attributes["graphai.arm"] for span in spans if not span.status.is_ok] == [1]


async def test_cancelling_a_run_ends_every_span(spans):
    with anyio.move_on_after(1):
        await spans.of(wire("start -> a, b => end", a=step(9), b=step(9))).execute({})
    assert spans.tree() == "graph(start(a b))"
    assert trace.get_current_span() is trace.INVALID_SPAN


def secretive():
    async def speak(ctx):
        await ctx.token("secret token")
        await ctx.emit("note", "secret data")
        return {"answer": "secret value"}

    flaky = task(script(Boom("secret retry"), {}), retry=Retry(delay=2, jitter=False))
    g = wire(
        "start -> flaky -> end; audit", start=speak, flaky=flaky, audit=fail(0, Boom("secret why"))
    )
    return g.add_branch("start", "audit")


async def test_spans_hold_no_values_or_messages_by_default(spans):
    await spans.of(secretive()).execute({"input": "secret input"})
    assert "secret" not in spans.text()
    [retry], [branch] = spans["flaky"].events, spans["graph"].events
    assert (retry.name, retry.attributes["graphai.delay"]) == ("retry", 2)
    assert (branch.name, branch.attributes["graphai.node"]) == ("branch failed", "audit")


async def test_values_are_added_on_request(spans):
    await spans.of(secretive(), values=True).execute({})
    assert spans["start"].attributes["graphai.output"] == '{"answer": "secret value"}'
    assert spans.text().count("secret") == 1


async def test_recording_a_value_does_not_use_it_up_or_need_json(spans):
    start = step(rows=iter([1, 2]), table={(0, 0): 1})
    g = wire("start -> end", start=start, end=lambda rows: {"rows": list(rows)})
    assert (await spans.of(g, values=True).execute({}))["rows"] == [1, 2]
    assert "(0, 0)" in spans["start"].attributes["graphai.output"]


async def test_exceptions_are_added_on_request(spans):
    await spans.of(secretive(), exceptions=True).execute({})
    assert spans["audit"].status.description == "secret why"
    assert "Traceback" in spans["audit"].events[0].attributes["exception.stacktrace"]
    assert "secret retry" in spans.text() and "secret value" not in spans.text()


async def test_instrumenting_twice_traces_once(spans):
    await spans.of(spans.of(wire("start -> end"), "first"), "second").execute({})
    assert spans.tree() == "first(end start)"


async def test_stopping_lets_a_run_finish_its_trace_and_traces_no_more(spans):
    g = spans.of(wire("start -> end", start=lambda: spans.stop() and None))
    await g.execute({})
    await g.execute({})
    assert spans.tree() == "graph(end start)"


@pytest.mark.parametrize("extra, package", [("otel", "opentelemetry"), ("asgi", "starlette")])
def test_a_missing_extra_is_named(extra, package):
    code = f"import sys; sys.modules[{package!r}] = None; import graphai.{extra}"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f'pip install ".[{extra}]"' in failed.stderr.splitlines()[-1]


@pytest.mark.real_clock
async def test_a_pause_is_no_error_and_a_resume_has_spans_only_for_new_calls(spans, tmp_path):
    async def end(ctx):
        await ctx.ask("Go?")

    g = spans.of(wire("start -> end", end=end))
    async with open_store(tmp_path / "runs.db") as store:
        with pytest.raises(Paused) as pause:
            await g.execute({}, store=store, run_id="r")
        await g.resume("r", store=store, answers={pause.value.questions[0].id: True})
    assert spans.tree() == "graph(end start) graph(end)"
    assert all(span.status.is_ok for span in spans)
