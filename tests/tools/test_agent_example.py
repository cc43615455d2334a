"""examples/agent.py through the openai SDK, against a scripted server and a real model."""

import json
import runpy
from types import SimpleNamespace

import openai
import pytest

from graphai import MaxStepsError, events
from graphai.testing import capture

from ..examples.helpers import EXAMPLES, run_script
from .servers import call, is_loopback, refusal, streamed

pytestmark = pytest.mark.real_clock

example = SimpleNamespace(**runpy.run_path(str(EXAMPLES / "agent.py")))
QUESTION = {"role": "user", "content": "Count the lines of notes.txt and todo.md"}
HELLO = streamed({"content": "Hel"}, {"content": "lo"}, finish="stop")
COUNT = call(0, "count_lines", '{"file": "notes.txt"}')


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()
    (folder / "notes.txt").write_text("a\nb\nc\n")
    (folder / "todo.md").write_text("a\n" * 5)
    return folder


async def ask(url, folder, log=None, coach=False):
    graph = example.build_graph()
    request = {"model": "smol", "temperature": 0, "max_tokens": 70}
    async with openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0) as client:
        with capture(graph) as seen:
            deps = example.Deps(client, request, folder, log, coach)
            return await graph.execute({"messages": [QUESTION]}, deps=deps), seen


async def test_a_real_model_calls_tools_in_parallel_and_streams_its_answer(model_url, folder):
    log = folder.parent / "log"
    result, seen = await ask(model_url, folder, log, coach=True)
    added = result["messages"][1:]
    asked, *answered = added[:3]
    files = {c["id"]: json.loads(c["function"]["arguments"])["file"] for c in asked["tool_calls"]}
    counts = {files[each["tool_call_id"]]: each["content"] for each in answered}
    assert counts == {"notes.txt": "3", "todo.md": "5"}
    assert seen.of(events.Forked)[0].arms == 2
    assert len(seen.of(events.Token)) > 1
    assert result["answer"] and seen.text.endswith(result["answer"])
    rounds = map(json.loads, log.read_text().splitlines())
    assert [message for each in rounds for message in each["messages"]] == added


async def test_a_real_server_takes_a_history_with_a_malformed_call(model_url, folder):
    history = [
        QUESTION,
        example.assistant(None, [("x", "count_lines", '{"fi')]),
        {"role": "tool", "tool_call_id": "x", "content": "Error: Invalid JSON."},
    ]
    async with openai.AsyncOpenAI(base_url=model_url, api_key="none", max_retries=0) as client:
        reply = await client.chat.completions.create(
            model="smol", messages=history, tools=example.tools.schemas(), max_tokens=1
        )
    assert reply.usage.completion_tokens == 1


def test_only_loopback_counts_as_a_test_server():
    assert is_loopback("http://127.0.0.1:8089/v1") and is_loopback("http://[::1]/v1")
    others = "", "https://paid.example/v1", "http://127.0.0.1.example", "http://localhost@a.example"
    assert not any(map(is_loopback, others))


async def test_429_and_500_are_retried_and_tools_do_not_run_again(mock_model, folder):
    faults = [refusal(429, retry_after="0.01"), refusal(500, retry_after="0.02")]
    mock_model.script += [streamed(COUNT, finish="tool_calls"), *faults, HELLO]
    result, seen = await ask(mock_model.url, folder)
    assert result["answer"] == "Hello"
    assert [each.delay for each in seen.of(events.Retrying)] == [0.01, 0.02]
    assert seen.nodes.count("agent.count_lines") == 1
    assert mock_model.requests[1] == mock_model.requests[2] == mock_model.requests[3]
    assert [each["role"] for each in result["messages"]] == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]


@pytest.mark.parametrize(
    ("status", "error", "attempts"),
    [
        (429, openai.RateLimitError, 4),
        (500, openai.InternalServerError, 4),
        (400, openai.BadRequestError, 1),
    ],
)
async def test_a_lasting_fault_is_raised_as_it_is(mock_model, folder, status, error, attempts):
    mock_model.script += [refusal(status, retry_after="0")] * 5
    with pytest.raises(error):
        await ask(mock_model.url, folder)
    assert len(mock_model.requests) == attempts


@pytest.mark.parametrize("dropped", [False, True], ids=["closed", "dropped"])
@pytest.mark.parametrize("sent", [[], [{"content": "Good"}], [COUNT]], ids=["none", "text", "call"])
async def test_a_cut_stream_is_no_reply(mock_model, folder, sent, dropped):
    mock_model.script += [streamed(*sent, finish=None, dropped=dropped), HELLO]
    result, seen = await ask(mock_model.url, folder)
    assert result["messages"] == [QUESTION, {"role": "assistant", "content": "Hello"}]
    [retry] = seen.of(events.Retrying)
    # Which of the two a dropped connection gives depends on the SDK's version.
    assert isinstance(retry.error, openai.APIConnectionError | example.CutStreamError)
    assert "agent.count_lines" not in seen.nodes


async def test_bad_calls_go_back_to_the_model(mock_model, folder):
    (folder.parent / "outside.txt").write_text("a\n")
    calls = [
        call(0, "count_lines", '{"file": "../outside.txt"}'),
        call(1, "count_lines", '{"fi'),
        call(2, "finish", "{}"),
        call(3, "list_files", ""),
        call(4, "list_files", ""),
    ]
    mock_model.script += [streamed(*calls, finish="length"), HELLO]
    await ask(mock_model.url, folder)
    _, asked, *answered = mock_model.requests[1]["messages"]
    assert asked["tool_calls"][1]["function"]["arguments"] == "{}"
    said = ["has no file", "Invalid JSON", "no tool 'finish'", '["notes.txt","todo.md"]', "cut off"]
    for text, answer in zip(said, answered, strict=True):
        assert text in answer["content"]


async def test_a_model_that_never_stops_calling_is_stopped(mock_model, folder):
    mock_model.script += [streamed(COUNT, finish="tool_calls")] * 20
    with pytest.raises(MaxStepsError):
        await ask(mock_model.url, folder)
    assert len(mock_model.requests) == 10


async def test_a_broken_log_costs_no_answer(mock_model, folder):
    mock_model.script.append(HELLO)
    result, _ = await ask(mock_model.url, folder, log=folder / "missing" / "log")
    assert result["answer"] == "Hello"
    assert [each.node for each in result.branch_errors] == ["write_log"]


def test_the_script_prints_tokens_and_faults(mock_model, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", mock_model.url)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    mock_model.script += [streamed(COUNT, finish="tool_calls"), HELLO, refusal(400)]
    arguments = "agent.py", "--model", "mock", "--folder", folder, "Count"
    done = run_script(*arguments, scratch=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "Hello\n", "[agent.count_lines]\n")
    done = run_script(*arguments, scratch=tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith("No answer: Error code: 400")
