"""A chat server whose refunds wait for a person's approval, even across a restart.

    export OPENAI_BASE_URL=http://127.0.0.1:8080/v1 OPENAI_API_KEY=none
    uv run examples/approval_server.py --model NAME --data FOLDER

    curl -N localhost:8000/chats/ada --json '{"text": "Refund order A1"}'
    curl -N localhost:8000/runs/RUN_ID --json '{"QUESTION_ID": true}'

The `question` message of the first reply has both ids, and so has `curl localhost:8000/chats/ada`.
Post `{}` to a run that broke off to finish it. There is no login, so whoever connects can approve.
"""

import argparse
import json
import operator
from contextlib import asynccontextmanager
from pathlib import Path

import openai
import uvicorn
from fastapi import FastAPI, HTTPException
from openai.lib.streaming.chat import ChatCompletionStreamState
from pydantic import BaseModel

from graphai import Context, Graph, node, open_store, router
from graphai.asgi import EventStreamResponse
from graphai.tools import Toolbox, ToolError


def append(path: Path, **row):
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(row) + "\n")


def order_total(order: str) -> int:
    """Look up what an order cost."""
    return 40


async def refund(order: str, amount: int, ctx: Context) -> str:
    """Refund an order."""
    if await ctx.ask({"refund": order, "amount": amount}) is not True:
        raise ToolError("A person refused this refund.")

    async def pay(key: str):
        # A payment service would take `key` as its idempotency key.
        append(ctx.deps["data"] / "refunds.jsonl", key=key, order=order, amount=amount)

    await ctx.once("pay", pay)
    return "Refunded."


tools = Toolbox([order_total, refund])


@router(start=True, timeout=300)
async def agent(messages: list, arms, ctx: Context):
    answers = tools.messages(arms)
    stream = await ctx.deps["client"].chat.completions.create(
        model=ctx.deps["model"], messages=messages + answers, tools=tools.schemas(), stream=True
    )
    gathered, choice = ChatCompletionStreamState(), None
    async with stream:
        async for chunk in stream:
            if chunk.choices:
                gathered.handle_chunk(chunk)
                [choice] = gathered.current_completion_snapshot.choices
                if text := chunk.choices[0].delta.content:
                    await ctx.token(text)
    if choice is None or choice.finish_reason is None:
        raise ConnectionError("The model's reply broke off.")
    # The history takes plain data, without the fields that the SDK adds.
    fields = {"id": True, "type": True, "function": {"name", "arguments"}}
    reply = {"role": "assistant", "content": choice.message.content or ""}
    if calls := choice.message.tool_calls:
        reply["tool_calls"] = [call.model_dump(include=fields) for call in calls]
    return {"choices": tools.sends(choice) or ["finish"], "messages": [*answers, reply]}


@node(end=True)
async def finish(messages: list):
    return {"answer": messages[-1]["content"]}


@node
def audit(answer: str, ctx: Context):
    append(ctx.deps["data"] / "audit.jsonl", run=ctx.run_id, answer=answer)


class Turn(BaseModel):
    text: str
    abandon: bool = False


def build_app(model: str, data: Path) -> FastAPI:
    graph = Graph(max_steps=20, reducers={"messages": operator.add})
    tools.wire(graph, agent).add_edge(agent, finish).add_branch(finish, audit, wait=False)
    options = {}

    @asynccontextmanager
    async def lifespan(app):
        # `background` is last, so that audits end before the store closes.
        async with (
            open_store(data / "chats.db") as store,
            openai.AsyncOpenAI() as client,
            graph.background(),
        ):
            options.update(store=store, deps={"client": client, "model": model, "data": data})
            yield

    app = FastAPI(lifespan=lifespan)

    @app.post("/chats/{chat}")
    async def say(chat: str, turn: Turn):
        # A turn that broke off is forgotten by the next, and may have paid a refund.
        for last in await options["store"].runs(conversation=chat, limit=1):
            if last.status in ("failed", "cancelled") and not turn.abandon:
                raise HTTPException(409, "broken turn")
        input = {"messages": [{"role": "user", "content": turn.text}]}
        stream = graph.stream(input, conversation=chat, abandon=turn.abandon, **options)
        return EventStreamResponse(stream)

    @app.get("/chats/{chat}")
    async def look(chat: str):
        for last in await options["store"].runs(conversation=chat, limit=1):
            return {"run": last, "questions": await options["store"].questions(last.id)}
        raise HTTPException(404)

    @app.post("/runs/{run_id}")
    async def answer(run_id: str, answers: dict[str, bool]):
        return EventStreamResponse(graph.stream(resume=run_id, answers=answers, **options))

    return app


def main():
    parser = argparse.ArgumentParser(description="Serve a chat whose refunds need approval.")
    parser.add_argument("--model", help="the model's name on the server")
    parser.add_argument("--data", type=Path, default=Path(), help="the folder for chats and logs")
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()
    if options.model is None:
        return parser.print_help()
    options.data.mkdir(parents=True, exist_ok=True)
    uvicorn.run(build_app(options.model, options.data), host="127.0.0.1", port=options.port)


if __name__ == "__main__":
    main()
