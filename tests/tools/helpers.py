import json
from typing import Required, get_origin

from pydantic import TypeAdapter
from typing_extensions import get_type_hints

from graphai import Graph, node, router


def assert_fits(value, typed_dict):
    """`value` has each key that an SDK's request type requires, no other, and the right types."""
    hints = get_type_hints(typed_dict, include_extras=True)
    required = {key for key, hint in hints.items() if get_origin(hint) is Required}
    assert required <= set(value) <= set(hints)
    TypeAdapter(typed_dict).validate_python(value)


def asking(*calls):
    """A Chat Completions message that makes `calls`, each a name and its arguments."""
    return {
        "role": "assistant",
        "tool_calls": [
            {
                "id": f"call_{index}",
                "type": "function",
                "function": {
                    "name": name,
                    "arguments": given if isinstance(given, str) else json.dumps(given),
                },
            }
            for index, (name, given) in enumerate(calls)
        ],
    }


@node(end=True)
async def done():
    return None


def one_round(tools, reply, **options):
    """A graph whose agent sends the calls in `reply`, then writes the answers to `messages`."""

    @router(start=True, **options)
    async def agent(arms):
        if not arms:
            return tools.sends(reply)
        return {"choice": "done", "messages": tools.messages(arms)}

    return tools.wire(Graph(), agent).add_edge(agent, done)


async def answers(tools, *calls, **options):
    """What the model reads after `calls`."""
    result = await one_round(tools, asking(*calls)).execute({}, **options)
    assert list(result) == ["messages"]
    ids = [each["tool_call_id"] for each in result["messages"]]
    assert ids == [f"call_{index}" for index in range(len(calls))]
    return [each["content"] for each in result["messages"]]
