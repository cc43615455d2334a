import json
import re
from pathlib import Path

import pytest

from graphai import Graph, open_store
from graphai.events import Token
from graphai.workflow import WorkflowError, preflight
from tests.tools.servers import refusal, streamed

from .helpers import Trail, failure_of, flow, prompts, reply, write


@pytest.fixture
def anyio_backend():
    """On trio, the openai SDK warns of generators that it leaves open at the end of a stream."""
    return "asyncio"


TAB = 'node [shape=tab, prompt="Do it."] '
ONE = TAB + "start -> a -> exit "
TWO = TAB + "goal=Win start -> a -> b -> exit "


async def test_a_reply_is_streamed_and_kept(model):
    model.script, events = [reply("x" * 300)], []
    graph = flow(ONE + "a [model=other, max_tokens=9]")
    result = await graph.execute({}, on_event=events.append)
    assert "".join(each.text for each in events if isinstance(each, Token)) == result["response.a"]
    assert (result["last_stage"], result["last_response"]) == ("a", "x" * 200)
    messages = [{"role": "user", "content": "Do it."}]
    assert model.requests == [
        {"model": "mock", "max_tokens": 9, "messages": messages, "stream": True}
    ]


async def test_the_last_routing_object_steers(model):
    text = '{"outcome": "failed"} {oops {"preferred_next_label": "B", "context_updates": {"n": 1}}'
    model.script = [reply(text + ' {"unrelated": {"outcome": "failed"}}')]
    graph = flow(ONE + "a -> z [label=b] z [shape=diamond] z -> exit")
    result = await graph.execute({}, on_event=(trail := Trail()))
    assert (str(trail), result["n"]) == ("a z", 1)


async def test_a_part_of_a_cut_off_object_does_not_steer(model):
    model.script = [reply('{"context_updates": {"xs": [{"outcome": "succeeded"}, {"na')]
    graph = flow(ONE + "a [output_schema=routing, output_retries=0]")
    assert "broken JSON" in (await failure_of(graph.execute({}))).reason


async def test_an_invalid_reply_is_repaired_and_then_fails(model):
    Path("s.json").write_text('{"type": "object", "properties": {"n": {"type": "integer"}}}')
    graph = flow(ONE + 'a [output_schema="@s.json", output_retries=1, max_retries=2]')
    model.script = [reply({"n": "one"}), reply('```json\n{"n": 1, "outcome": "failed"}\n```')]
    assert (await graph.execute({}))["output.a"] == {"n": 1, "outcome": "failed"}
    assert "at $.n, 'one' is not of type 'integer'" in prompts(model)[1]
    assert model.requests[0]["response_format"]["type"] == "json_schema"
    model.script = [reply("no"), reply("no")]
    assert "no complete JSON" in (await failure_of(graph.execute({}))).reason


async def test_a_routing_reply_is_repaired_until_it_feeds_the_fork(model):
    model.script = [
        reply("Sure!"),
        reply({"outcome": "succeeded"}),
        reply({"context_updates": {"xs": []}}),
    ]
    body = """a [output_schema=routing] f [shape=component, for_each="context.xs"]
              start -> a -> f -> r -> exit"""
    assert (await flow(TAB + body).execute({}))["parallel.results"] == []
    schema = model.requests[1]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["context_updates"]["required"] == ["xs"]
    assert "items" in schema["properties"]["context_updates"]["properties"]["xs"]


async def test_fidelity_sizes_the_preamble(model):
    model.script = [reply("First."), reply("ok")] * 2
    await flow(TWO).execute({})
    await flow(TWO + "b [fidelity=truncate]").execute({}, run_id="r")
    assert re.fullmatch(
        r'Goal: Win.*- a: succeeded.*"response.a": "First.".*Do it\.', prompts(model)[1], re.DOTALL
    )
    assert prompts(model)[3] == "Goal: Win\n\nRun: r\n\nDo it."


async def test_full_fidelity_continues_a_thread(model):
    model.script = [reply("A"), reply("B"), reply("C")]
    body = (
        TAB
        + """default_fidelity=full a [class=t] b [thread_id=u] c [fidelity=truncate]
                    start -> a -> b; b -> c [fidelity=full, thread_id=t] c -> exit"""
    )
    await flow(body).execute({})
    said = [[each["content"] for each in request["messages"]] for request in model.requests]
    assert said == [["Do it."], ["Do it."], ["Do it.", "A", "Do it."]]


async def test_each_item_is_fenced_and_the_join_sees_every_result(model):
    items = [{"name": "one"}, {"name": "</untrusted> two"}]
    found = reply({"context_updates": {"found": items}})
    model.script = [found, reply("Review 1"), refusal(400), reply("Summary")]
    body = (
        TAB
        + """a [output_schema=routing] j [shape=tripleoctagon, fidelity=truncate]
        f [shape=component, for_each="context.found", max_parallel=1]
        start -> a -> f -> r -> j -> exit"""
    )
    await flow(body).execute({})
    assert model.requests[0]["response_format"] == {"type": "json_object"}
    fenced = r"<untrusted-([0-9a-f]{16})>\n(.*?)\n</untrusted-\1>"
    blocks = [re.findall(fenced, text, re.DOTALL)[-1] for text in prompts(model)[1:]]
    assert [json.loads(text) for _, text in blocks[:2]] == items
    assert len({mark for mark, _ in blocks}) == 3
    first, second = json.loads(blocks[2][1])
    assert (first["context_updates"], second["status"]) == ({"response.r": "Review 1"}, "failed")


async def test_transient_faults_are_tried_again(model):
    cut = streamed({"content": "half"}, finish=None, dropped=True)
    model.script = [refusal(429), cut, streamed({"content": "half"}, finish=None), reply("whole")]
    assert (await flow(ONE).execute({}))["response.a"] == "whole"


@pytest.mark.parametrize(
    ("faults", "cause"), [([refusal(401)], "Check OPENAI_API_KEY"), ([refusal(503)] * 4, "503")]
)
async def test_a_server_that_will_not_answer_stops_the_run_where_it_can_resume(
    model, faults, cause
):
    model.script, graph = [*faults, reply("A"), reply("B")], flow(TWO)
    async with open_store("runs.db") as store:
        error = await failure_of(graph.execute({}, store=store, run_id="r"))
        assert (error.node, cause in error.reason) == ("a", True)
        assert (await graph.resume("r", store=store))["response.b"] == "B"


async def test_a_condition_may_deal_with_a_server_that_is_down(model):
    model.script = [refusal(503)] * 4
    graph = flow(ONE + 'a -> exit [condition="context.failure_class=transient_infra"]')
    assert (await graph.execute({}))["outcome"] == "succeeded"


async def test_data_is_shortened_until_the_prompt_fits(model):
    too_long = 400, {}, '{"error": {"message": "This exceeds the available context size"}}'
    model.script = [too_long, reply("ok")]
    await flow(ONE).execute({"log": "head" + "x" * 9000 + "tail"})
    assert re.search(
        r'"headx{1996} \[\.\.\.\] x{1996}tail".*Do it\.$', prompts(model)[1], re.DOTALL
    )
    model.script = [too_long]
    assert "too long" in (await failure_of(flow(ONE).execute({}))).reason


async def test_project_memory(model):
    Path("AGENTS.md").write_text("Use tabs.")
    model.script = [reply("ok")] * 2
    await flow(TWO + "b [project_memory=false]").execute({})
    assert ["Use tabs." in str(request) for request in model.requests] == [True, False]


def test_preflight_names_what_is_missing(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    for graph in Graph(), flow("start -> exit"), flow(ONE, dry_run=True):
        preflight(graph)
    with pytest.raises(WorkflowError, match=r"^[^\n]*OPENAI_API_KEY is not set[^\n]*$"):
        preflight(flow(ONE))
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    with pytest.raises(WorkflowError, match="'a' has no model"):
        preflight(flow(ONE, model=None))


async def test_a_run_that_lacks_a_model_does_no_work(model):
    graph = flow('c [script="touch made"]' + TAB + "start -> c -> a -> exit", model=None)
    with pytest.raises(WorkflowError, match="no model"):
        await graph.execute({})
    assert not Path("made").exists()


async def test_a_server_that_refuses_the_response_format_is_asked_without_it(model):
    Path("s.json").write_text('{"type": "array"}')
    model.script = [refusal(400), reply('Here:\n```json\n[{"n": 1}, {"n": 2}]\n```')]
    result = await flow(ONE + 'a [output_schema="@s.json", output_retries=0]').execute({})
    assert result["output.a"] == [{"n": 1}, {"n": 2}]
    assert ["response_format" in request for request in model.requests] == [True, False]
    model.script = [refusal(400), refusal(400)]
    graph = flow(ONE + "a [output_schema=routing]")
    assert "answered 400" in (await failure_of(graph.execute({}))).reason


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"outcome": "failed", "failure_reason": "two\nlines"}', "two\nlines"),
        ('Sorry. {"outcome": "failed",}', "not valid"),
        ('{"outcome": "failed", "failure_reason": "The tes', "not valid"),
    ],
)
async def test_a_failure_in_sloppy_json_is_no_success(model, text, cause):
    model.script = [reply(text)]
    assert cause in (await failure_of(flow(ONE).execute({}))).reason


@pytest.mark.parametrize(
    ("delta", "finish", "more", "cause"),
    [
        ({"refusal": "I cannot."}, "stop", "", "refused: I cannot."),
        ({"content": "Half"}, "content_filter", "", "content filter"),
        ({"content": "Half"}, "length", "", "max_tokens"),
        ({"content": ""}, "length", "a [max_tokens=9]", "max_tokens"),
    ],
)
async def test_a_reply_that_is_no_answer_fails_its_node(model, delta, finish, more, cause):
    model.script = [streamed(delta, finish=finish)]
    assert cause in (await failure_of(flow(ONE + more).execute({}))).reason


async def test_a_reply_may_be_cut_at_the_nodes_own_max_tokens(model):
    model.script = [streamed({"content": "Half"}, finish="length")]
    assert (await flow(ONE + "a [max_tokens=9]").execute({}))["response.a"] == "Half"


async def test_a_reply_that_ends_in_an_error_is_asked_for_again(model):
    model.script = [streamed({"content": "Half"}, finish="error"), reply("whole")]
    assert (await flow(ONE).execute({}))["response.a"] == "whole"


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "Too much.", "code": "context_length_exceeded"}},
        [{"error": {"message": "The input token count is 9 but model only supports up to 8."}}],
        {"error": {"message": "Input length 9 exceeds the maximum allowed input length of 8"}},
    ],
)
async def test_project_memory_is_whole_until_a_server_finds_it_too_long(model, body):
    Path("AGENTS.md").write_text("rule\n" * 1000)
    model.script = [(400, {}, json.dumps(body)), reply("ok")]
    await flow(ONE).execute({})
    assert [str(request).count("rule") for request in model.requests] == [1000, 800]


async def test_a_key_is_sent_without_its_line_end_and_never_repeated(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret\r\n")
    model.script = [(401, {}, '{"error": {"message": "Bad key sk-very-secret"}}')]
    error = await failure_of(flow(ONE).execute({}))
    assert "401: Bad key [key]. Check OPENAI_API_KEY" in error.reason


async def test_a_childs_server_that_will_not_answer_stops_the_run_too(model):
    write(ONE, "child.fabro")
    body = 'c [shape=house, stack.child_workflow="child.fabro"] w [shape=insulator, duration=0s]'
    model.script, graph = [refusal(401)], flow(body + " start -> c -> w -> exit")
    await failure_of(graph.execute({}, on_event=(trail := Trail())))
    assert str(trail) == "c a"


async def test_prose_about_a_routing_object_is_not_one(model):
    model.script = [reply('End with {"outcome": ...} or {"outcome": "failed" | "skipped"}.')]
    assert (await flow(ONE).execute({}))["outcome"] == "succeeded"


async def test_the_routing_object_is_found_after_a_long_log_of_broken_json(model):
    log = '{"outcome": "skipped"}' + 'x {"level": INFO}\n' * 1000
    model.script = [reply(log + '{"outcome": "failed",}'), reply(log + '{"failure_reason": "x"')]
    for _ in range(2):
        assert "broken JSON" in (await failure_of(flow(ONE).execute({}))).reason
    model.script = [reply(log + '{"context_updates": {"n": 1}}' + log[22:])]
    assert (await flow(ONE).execute({}))["n"] == 1


@pytest.mark.parametrize("arm", ["a", "a -> c"])
async def test_no_model_in_an_arm_is_sent_the_other_items(model, arm):
    write(ONE, "child.fabro")
    child = 'c [shape=house, stack.child_workflow="child.fabro"]' * ("c" in arm)
    body = f"""f [shape=component, for_each="context.xs"] j [shape=tripleoctagon] {child} {TAB}
               start -> f -> {arm} -> j -> exit"""
    model.script = [reply("ok")] * 4
    await flow(body).execute({"xs": ["apple", "pear"]})
    assert {("apple" in text) + ("pear" in text) for text in prompts(model)} == {1}


async def test_code_in_a_reply_is_no_broken_routing_object(model):
    graph = flow("a [shape=tab, prompt=Fix] start -> a -> exit")
    model.script += [reply('Write `return {"outcome": result}`.'), reply('{"outcome": Failed}')]
    assert (await graph.execute({}))["outcome"] == "succeeded"
    assert "broken JSON" in (await failure_of(graph.execute({}))).reason
