import json

import pytest
from anthropic.types import Message, ToolResultBlockParam
from anthropic.types.user_message_param import UserMessageParam
from openai.types.chat import ChatCompletion, ChatCompletionToolMessageParam
from openai.types.responses import Response
from openai.types.responses.response_input_param import FunctionCallOutput

from graphai import GraphError
from graphai.tools import Toolbox

from .helpers import asking, assert_fits, one_round

CALLS = [("double", {"n": 2}), ("double", {"n": "x"}), ("double", {})]


async def double(n: int = 0):
    return 2 * n


def completion(cut=False):
    choice = {"index": 0, "finish_reason": "length" if cut else "tool_calls"}
    choices = [{**choice, "message": asking(*CALLS)}]
    return ChatCompletion(id="c", created=0, model="m", object="chat.completion", choices=choices)


def response(cut=False):
    output = [
        {"type": "function_call", "call_id": f"call_{i}", "name": n, "arguments": json.dumps(a)}
        for i, (n, a) in enumerate(CALLS)
    ]
    output[-1]["status"] = "incomplete" if cut else "completed"
    output.insert(0, {"type": "reasoning", "id": "r", "summary": []})
    return Response.construct(id="r", object="response", output=output)


def message(cut=False):
    content = [
        {"type": "tool_use", "id": f"call_{i}", "name": n, "input": a}
        for i, (n, a) in enumerate(CALLS)
    ]
    return Message(
        id="m",
        type="message",
        role="assistant",
        model="m",
        content=[{"type": "text", "text": "One moment."}, *content],
        stop_reason="max_tokens" if cut else "tool_use",
        usage={"input_tokens": 1, "output_tokens": 1},
    )


@pytest.fixture(params=[lambda reply: reply, lambda reply: reply.to_dict()], ids=["sdk", "dict"])
def form(request):
    return request.param


async def messages_after(reply):
    return (await one_round(Toolbox([double]), reply).execute({}))["messages"]


async def test_a_completion_its_choice_or_its_message_gets_tool_messages(form):
    reply = completion()
    for part in (reply, reply.choices[0], reply.choices[0].message):
        first, second, third = await messages_after(form(part))
        assert first == {"role": "tool", "tool_call_id": "call_0", "content": "4"}
        assert second["content"].startswith("Error: Invalid arguments")
        assert third["content"] == "0"
        assert_fits(second, ChatCompletionToolMessageParam)


async def test_a_response_gets_function_call_outputs(form):
    first, second, _ = await messages_after(form(response()))
    assert first == {"type": "function_call_output", "call_id": "call_0", "output": "4"}
    assert second["output"].startswith("Error: Invalid arguments")
    assert_fits(second, FunctionCallOutput)


async def test_an_anthropic_message_gets_one_message_of_results(form):
    [answer] = await messages_after(form(message()))
    assert answer["role"] == "user"
    assert [(each["tool_use_id"], each["is_error"]) for each in answer["content"]] == [
        ("call_0", False),
        ("call_1", True),
        ("call_2", False),
    ]
    assert answer["content"][0]["content"] == "4"
    assert_fits(answer, UserMessageParam)
    for block in answer["content"]:
        assert_fits(block, ToolResultBlockParam)


@pytest.mark.parametrize("make", [completion, response, message])
async def test_a_call_cut_at_the_token_limit_does_not_run_though_it_parses(make):
    answers = await messages_after(make(cut=True))
    first, _, last = answers[0]["content"] if make is message else answers
    assert "4" in first.values()
    assert "was cut off" in str(last)


def stopped(make, reason):
    reply = make().to_dict()
    if make is completion:
        reply["choices"][0]["finish_reason"] = reason
        reply["choices"][0]["message"]["tool_calls"][-1]["function"]["arguments"] = ""
    elif make is message:
        reply["stop_reason"] = reason
    elif reason is None:
        reply["output"][-1]["status"] = "in_progress"
    else:
        reply["incomplete_details"] = {"reason": reason}
    return reply


@pytest.mark.parametrize(
    ("make", "reason", "refused"),
    [
        (completion, "stop", 0),
        (completion, None, 1),
        (completion, "content_filter", 3),
        (response, None, 1),
        (response, "content_filter", 3),
        (message, "end_turn", 0),
        (message, None, 1),
        (message, "refusal", 3),
        (message, "schema_enforcement_failed", 3),
    ],
)
async def test_a_broken_stream_voids_its_last_call_and_a_blocked_reply_all(make, reason, refused):
    assert str(await messages_after(stopped(make, reason))).count("did not run") == refused


def test_changing_the_schemas_of_one_request_leaves_the_next_alone():
    tools = Toolbox([double])
    tools.schemas("anthropic")[0]["cache_control"] = {"type": "ephemeral"}
    assert "cache_control" not in tools.schemas("anthropic")[0]


@pytest.mark.parametrize("make", [completion, response, message])
def test_payloads_are_plain_json(make):
    tools = Toolbox([double])
    one_round(tools, None)
    sends = tools.sends(make())
    assert [send.label for send in sends] == ["call_0", "call_1", "call_2"]
    assert all(json.loads(json.dumps(send.payload)) == send.payload for send in sends)


@pytest.mark.parametrize(
    "reply",
    [
        {"role": "assistant", "content": "Hello", "tool_calls": None},
        {"role": "assistant", "content": [{"type": "text", "text": "Hello"}]},
        {"output": []},
    ],
)
def test_a_reply_without_calls_sends_nothing(reply):
    assert Toolbox([double]).sends(reply, agent="agent") == []


@pytest.mark.parametrize("reply", [None, "Hello", [], {"choices": [{"delta": {}}]}])
def test_what_is_no_reply_is_not_taken_for_one_without_calls(reply):
    with pytest.raises(GraphError, match="whole reply"):
        Toolbox([double]).sends(reply, agent="agent")
