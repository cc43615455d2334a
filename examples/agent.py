"""Answer a question about a folder's files: streamed tokens, parallel tools and a detached log.

    export OPENAI_BASE_URL=http://127.0.0.1:8080/v1  # or OPENAI_API_KEY, for OpenAI itself
    uv run examples/agent.py --model NAME "Count the lines of README.md and CHANGELOG.md"

The model names the files, but the folder comes from `ctx.deps`, where no model can change it.
"""

import argparse
import json
import operator
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import anyio
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from graphai import Context, Graph, MaxStepsError, NodeTimeoutError, Retry, events, node, router
from graphai.tools import Toolbox, ToolError


@dataclass
class Deps:
    client: openai.AsyncOpenAI
    request: dict
    """The model's name and settings."""
    folder: Path
    log: Path | None = None
    coach: bool = False


def inside(folder: Path, name: str) -> Path:
    path = (folder / name).resolve()
    if not (path.is_relative_to(folder.resolve()) and path.is_file()):
        raise ToolError(f"The folder has no file {name!r}.")
    return path


def count_lines(file: str, ctx: Context) -> int:
    """Count the lines of a file."""
    with inside(ctx.deps.folder, file).open("rb") as lines:
        return sum(1 for _ in lines)


def list_files(ctx: Context) -> list[str]:
    """List the files."""
    return sorted(path.name for path in ctx.deps.folder.iterdir() if path.is_file())


tools = Toolbox([count_lines, list_files])


class CutStreamError(Exception):
    """The stream ended before the model said that it had finished."""


TRANSIENT = (
    openai.RateLimitError,
    openai.InternalServerError,
    openai.APIConnectionError,
    CutStreamError,
    NodeTimeoutError,
)


def retry_after(error: Exception) -> float:
    headers = error.response.headers if isinstance(error, openai.APIStatusError) else {}
    try:
        return float(headers.get("retry-after", 0.5))
    except ValueError:  # The header may be a date.
        return 0.5


async def streamed_choice(messages: list, ctx: Context):
    # Not `completions.stream`, which in some versions of the SDK takes only strict tools.
    stream = await ctx.deps.client.chat.completions.create(
        messages=messages,
        tools=tools.schemas(),
        parallel_tool_calls=True,
        stream=True,
        **ctx.deps.request,
    )
    gathered, choice = ChatCompletionStreamState(), None
    try:
        async with stream:
            async for chunk in stream:
                if chunk.choices:
                    gathered.handle_chunk(chunk)
                    [choice] = gathered.current_completion_snapshot.choices
                    if text := chunk.choices[0].delta.content:
                        await ctx.token(text)
    except openai.OpenAIError:
        raise
    except Exception as error:  # Some versions let their HTTP client's errors through.
        raise CutStreamError(f"The server's reply broke off: {error}") from error
    # When a connection closes early but cleanly, the SDK just stops iterating.
    if choice is None or choice.finish_reason is None:
        raise CutStreamError("The server's reply broke off.")
    return choice


def valid(arguments: str) -> str:
    """llama.cpp answers 500 to a history that holds malformed arguments, though it wrote them."""
    try:
        return arguments if isinstance(json.loads(arguments), dict) else "{}"
    except ValueError:
        return "{}"


def assistant(content: str | None, calls=()) -> dict:
    """A message for the history, without the SDK's own fields. A call is (id, name, arguments)."""
    tool_calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": valid(arguments)}}
        for id, name, arguments in calls
    ]
    message = {"role": "assistant", "content": content or ""}
    return message | {"tool_calls": tool_calls} if tool_calls else message


@router(start=True, retry=Retry(4, delay=retry_after, on=TRANSIENT), timeout=300, max_parallel=8)
async def agent(messages: list, arms, ctx: Context):
    answers = tools.messages(arms)
    # Only in the first round: with the examples in view, a tiny model never stops calling.
    examples = coaching() if ctx.deps.coach and not arms else []
    choice = await streamed_choice(examples + messages + answers, ctx)
    calls = choice.message.tool_calls or []
    reply = assistant(
        choice.message.content, [(c.id, c.function.name, c.function.arguments) for c in calls]
    )
    return {"choices": tools.sends(choice) or ["finish"], "messages": [*answers, reply]}


@node(end=True)
async def finish(messages: list):
    return {"answer": messages[-1]["content"]}


@node
def write_log(upstream, ctx: Context):
    if ctx.deps.log is not None:
        line = json.dumps({"run": ctx.run_id, "messages": upstream["output"]["messages"]})
        with ctx.deps.log.open("a", encoding="utf-8") as log:
            log.write(line + "\n")


def build_graph() -> Graph:
    # A round is two steps, so the model gets ten replies.
    graph = Graph(max_steps=20, reducers={"messages": operator.add})
    tools.wire(graph, agent)
    graph.add_edge(agent, finish)
    graph.add_branch(agent, write_log, wait=False)
    return graph


def coaching() -> list[dict]:
    """Two made-up exchanges, without which a very small model calls no tools."""
    messages = []
    for files in [("a.txt", "b.py"), ("c.md", "d.txt")]:
        calls = [(f"call_{file[0]}", "count_lines", json.dumps({"file": file})) for file in files]
        messages.append({"role": "user", "content": f"Count the lines of {' and '.join(files)}"})
        messages.append(assistant(None, calls))
        messages += [{"role": "tool", "tool_call_id": id, "content": "7"} for id, _, _ in calls]
    return messages


async def chat(options: argparse.Namespace) -> None:
    messages = [{"role": "user", "content": options.question}]
    request = {"model": options.model}
    if options.coach:
        request |= {"temperature": 0, "max_tokens": 100}
    # The graph retries, so the client must not. A local server takes any key.
    key = os.environ.get("OPENAI_API_KEY") or "none"
    async with openai.AsyncOpenAI(api_key=key, max_retries=0) as client:
        deps = Deps(client, request, options.folder, options.log, options.coach)
        async with build_graph().stream({"messages": messages}, deps=deps) as run:
            async for event in run:
                match event:
                    case events.Token(text=text):
                        print(text, end="", flush=True)
                    case events.Retrying(error=error):
                        print(f"\n[starting over: {error}]", file=sys.stderr)
                    case events.NodeStarted(node=name) if name.startswith("agent."):
                        print(f"[{name}]", file=sys.stderr)
    print()


def main():
    parser = argparse.ArgumentParser(description="Answer a question about a folder's files.")
    parser.add_argument("question", nargs="?")
    parser.add_argument("--model", help="the model's name on the server")
    parser.add_argument("--folder", type=Path, default=Path(), help="what the tools may read")
    parser.add_argument("--log", type=Path, help="append each round's messages to this file")
    parser.add_argument("--coach", action="store_true", help="show a tiny model example calls")
    options = parser.parse_args()
    if options.question is None:
        return parser.print_help()
    if options.model is None:
        parser.error("name a model with --model")
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    if not (os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_KEY")):
        parser.error("set OPENAI_BASE_URL to your server, or OPENAI_API_KEY to use OpenAI's")
    try:
        anyio.run(chat, options)
    except (openai.OpenAIError, CutStreamError, NodeTimeoutError, MaxStepsError) as error:
        sys.exit(f"No answer: {error}")


if __name__ == "__main__":
    main()
