import json
from pathlib import Path

import pytest

from graphai.events import NodeStarted
from graphai.workflow import WorkflowError, WorkflowFailed, load
from tests.tools.servers import call, streamed


def write(body, name="flow.fabro"):
    """A workflow with a start and an exit, whose `body` begins on line 2."""
    text = f"digraph Flow {{ start [shape=Mdiamond] exit [shape=Msquare]\n{body}\n}}\n"
    Path(name).write_text(text, encoding="utf-8")
    return name


def flow(body, **options):
    return load(write(body), **{"model": "mock", **options}).compile()


def refused(body, **options):
    with pytest.raises(WorkflowError) as caught:
        flow(body, **options)
    return str(caught.value)


def says(*outputs):
    """A Python node that returns each output in turn, and then the last one again."""
    pending = list(outputs or [{}])

    async def node():
        output = pending.pop(0) if len(pending) > 1 else pending[0]
        if isinstance(output, Exception):
            raise output
        return output

    return node


FAIL = {"outcome": "failed", "failure_reason": "broken"}


class Trail(list):
    """A listener that lists the file's own nodes as they start."""

    def __call__(self, event):
        if isinstance(event, NodeStarted) and "." not in event.node:
            self.append(event.node)

    def __bool__(self):
        return True

    def __str__(self):
        return " ".join(name for name in self if name not in ("start", "exit"))


async def route(body, input=None, **nodes):
    """The nodes that a successful run passes."""
    trail = Trail()
    await flow(body, nodes=nodes).execute(input or {}, on_event=trail)
    return str(trail)


async def failure_of(run):
    with pytest.raises(WorkflowFailed) as caught:
        await run
    return caught.value


def reply(content):
    text = content if isinstance(content, str) else json.dumps(content)
    return streamed({"content": text[:3]}, {"content": text[3:]}, finish="stop")


def calling(name, **arguments):
    return streamed(call(0, name, json.dumps(arguments)), finish="tool_calls")


def prompts(model):
    return [request["messages"][-1]["content"] for request in model.requests]
