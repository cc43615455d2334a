"""Agent and prompt nodes, and joins with a prompt: one conversation with a model."""

import json
import re
from contextlib import suppress
from typing import Any

from ..tools import ToolError
from . import _chat
from ._agent_tools import AgentTools
from ._chat import Message, ModelFailure, TooLong
from ._conditions import lookup
from ._outcome import Outcome, failed, required_routing, routing_in, routing_schema
from ._prompts import clipped, opening
from ._schemas import Invalid
from ._scope import EDGE
from ._visit import Visit
from ._workspace import Workspace

_ROOMS = (16_000, 4_000, 1_500, 600, 250, 100)
"""The characters left to each text in the data, as a prompt keeps proving too long."""


async def ask_model(visit: Visit) -> Outcome:
    try:
        async with _chat.open_client() as client:
            return await _Conversation(visit, client).run()
    except ModelFailure as failure:
        return failure.outcome


def reply_keys(node: str, text: str) -> dict[str, Any]:
    return {"last_stage": node, "last_response": text[:200], f"response.{node}": text}


class _Final(Exception):
    """Carries a reply past `ctx.once`, so that a node which is retried asks for a new one."""


class _Conversation:
    def __init__(self, visit: Visit, client: Any) -> None:
        assert visit.stage.ask is not None
        self.visit, self.client, self.stage, self.ask = visit, client, visit.stage, visit.stage.ask
        edge = self._edge_taken()
        self.fidelity = edge.get("fidelity") or self.ask.fidelity
        self.thread = edge.get("thread") or self.ask.thread or visit.context["current_node"]
        self.earlier: list[Message] = []
        if self.fidelity == "full":
            self.earlier = visit.context.get(f"internal.thread.{self.thread}") or []
        self.turns: list[Message] = []
        self.rounds = 0
        self.needs_schema = False
        self.tools = AgentTools(visit) if self.stage.kind == "agent" else None
        self.status = ""
        """What this agent wrote to `status.json`."""
        self.rooms = iter(_ROOMS)
        self.room: int | None = None
        self.opening = opening(visit, self.fidelity, self.room)

    def _edge_taken(self) -> dict[str, str]:
        visit, fork = self.visit, self.visit.scope.fork
        if visit.context["current_node"] != fork:
            return visit.scope.table(EDGE)
        edge = visit.workflow.stages[fork].heads[self.stage.id]
        return {"fidelity": edge.fidelity, "thread": edge.thread}

    async def run(self) -> Outcome:
        repairs = self.ask.repairs if self.stage.schema or self.stage.must_route else 0
        while True:
            text = await self._reply()
            try:
                outcome = self._read(text)
                if repairs:  # After that, the fork has its say.
                    self._check_arrays(outcome)
                break
            except Invalid as problem:
                if not repairs:
                    outcome = failed(f"The model's reply is not valid: {problem}.")
                    break
                repairs -= 1
                # Some servers ignore JSON mode, and still enforce a schema.
                self.needs_schema |= not (repairs and text.lstrip().startswith("{"))
                again = f"That reply is not valid: {problem}. Reply again, with only the JSON."
                self.turns.append({"role": "user", "content": again})
        outcome.updates |= reply_keys(self.stage.id, text)
        outcome.updates |= {"internal.fidelity": self.fidelity, "internal.thread_id": self.thread}
        if self.fidelity == "full":
            outcome.updates[f"internal.thread.{self.thread}"] = self._messages()
        return outcome

    async def _reply(self) -> str:
        """The model's next words that call no tool. A resumed run repeats no earlier call."""
        once = self.visit.ctx.once
        while self.rounds < self.ask.max_turns:
            try:
                message = await once(f"round {self.rounds}", self._tool_round)
            except _Final as final:
                self.turns.append(final.args[0])
                return str(final.args[0]["content"])
            calls = message["tool_calls"]
            self.turns.append(message | {"tool_calls": [_well_formed(each) for each in calls]})
            for number, call in enumerate(calls):
                self.turns.append(await self._answer(f"round {self.rounds}, call {number}", call))
            self.rounds += 1
        reason = f"The model was still calling tools after max_turns={self.ask.max_turns}."
        raise ModelFailure(failed(reason, "budget_exhausted"))

    async def _tool_round(self, key: str) -> Message:
        message = await self._complete()
        if self.tools is None or "tool_calls" not in message:
            message.pop("tool_calls", None)
            raise _Final(message)
        return message

    async def _answer(self, key: str, call: dict[str, Any]) -> Message:
        tools, function = self.tools, call["function"]
        assert tools is not None

        async def answer(key: str) -> str | list[str]:
            content = await tools.answer(function["name"], function["arguments"])
            return content if tools.status is None else [content, tools.status]

        content = await self.visit.ctx.once(key, answer)
        if isinstance(content, list):
            content, self.status = content
        return {"role": "tool", "tool_call_id": call["id"], "content": content}

    async def _complete(self) -> Message:
        while True:
            try:
                return await _chat.complete(self.client, self._request(), self.visit)
            except TooLong:
                if not self._shorten():
                    raise
            self.visit.ctx.log.warning("shortened a prompt's data to fit", characters=self.room)

    def _shorten(self) -> bool:
        size = len(str(self._request()))
        for room in self.rooms:
            self.room = room
            self.opening = opening(self.visit, self.fidelity, self.room)
            if len(str(self._request())) < size:
                return True
        return False

    def _request(self) -> dict[str, Any]:
        return {"messages": [*self._memory(), *self._messages()], **self._options()}

    def _messages(self) -> list[Message]:
        messages = [*self.earlier, {"role": "user", "content": self.opening}, *self.turns]
        return [
            each
            if each["role"] == "user"
            else each | {"content": clipped(each["content"], self.room)}
            for each in messages
        ]

    def _memory(self) -> list[Message]:
        for name in ("AGENTS.md", "CLAUDE.md") if self.ask.project_memory else ():
            with suppress(ToolError, OSError):
                text = clipped(Workspace(self.visit.settings.workdir).text(name), self.room)
                return [{"role": "system", "content": f"From the project's {name}:\n\n{text}"}]
        return []

    def _options(self) -> dict[str, Any]:
        stage, ask = self.stage, self.ask
        options: dict[str, Any] = {"model": ask.model, **_chat.token_limit(ask.max_tokens)}
        if ask.effort:
            options["reasoning_effort"] = ask.effort
        if self.tools is not None:
            options["tools"] = self.tools.schemas
        elif stage.schema is not None or self.needs_schema:
            schema = stage.schema.json if stage.schema else routing_schema(self._arrays())
            name = re.sub(r"[^A-Za-z0-9_-]", "_", stage.id)[:64]
            described = {"name": name, "schema": schema}
            options["response_format"] = {"type": "json_schema", "json_schema": described}
        elif stage.must_route:
            options["response_format"] = {"type": "json_object"}
        return options

    def _arrays(self) -> list[str]:
        """The keys that the next node is sure to need, as the source of a `for_each`."""
        first, *others = self.stage.targets or [self.stage.id]
        source = "" if others else self.visit.workflow.stages[first].for_each
        wanted = source and self.stage.must_route and lookup(self.visit.context, source) is None
        return [source.removeprefix("context.")] if wanted else []

    def _check_arrays(self, outcome: Outcome) -> None:
        for key in () if outcome.failed else self._arrays():
            if not isinstance(lookup(outcome.updates, f"context.{key}"), list):
                raise Invalid(f"context_updates.{key} must be an array")

    def _read(self, text: str) -> Outcome:
        stage = self.stage
        if stage.schema is not None:
            return Outcome(updates={f"output.{stage.id}": stage.schema.read(text)})
        outcome = routing_in(text) or routing_in(self.status)
        return outcome or (required_routing(text) if stage.must_route else Outcome())


def _well_formed(call: dict[str, Any]) -> dict[str, Any]:
    """Servers that parse the history refuse all of it over arguments that are not a JSON object."""
    with suppress(ValueError):
        if isinstance(json.loads(call["function"]["arguments"]), dict):
            return call
    return call | {"function": call["function"] | {"arguments": "{}"}}
