"""An agent's tools, and the permission that each needs."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
from pydantic import ValidationError, validate_call

from ..errors import listing
from ..tools import Toolbox, ToolError
from ._process import Process
from ._prompts import clipped
from ._visit import Visit
from ._workspace import MAX_RESULT, Workspace

SHELL_TIMEOUT = 600

_STATUS = "status.json"
_NEEDS = {"write_file": "write", "edit_file": "write", "shell": "shell"}


class AgentTools:
    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._files = files = Workspace(visit.settings.workdir)
        tools: list[Callable[..., Any]] = [files.read_file, files.list_files, files.search_files]
        tools += [files.write_file, files.edit_file, self.shell]
        self._tools = {tool.__name__: tool for tool in tools}
        self._offered = [
            name for name in self._tools if self._allowed(name) or visit.settings.confirm
        ]
        self.schemas = Toolbox(self._tools[name] for name in self._offered).schemas()
        self.status: str | None = None
        """The text of `status.json`, if the last call changed it."""

    async def shell(self, command: str) -> str:
        """Run a Bash command in the working directory, and get its output and exit status."""
        visit = self._visit
        env = {key: value for key, value in os.environ.items() if key != "OPENAI_API_KEY"}
        process, end = Process(visit.heard), f"stopped after {SHELL_TIMEOUT} seconds"
        with anyio.move_on_after(SHELL_TIMEOUT):
            code = await process.run(["bash", "-c", command], visit.settings.workdir, env, "")
            end = f"exit status {code}"
        return f"{clipped(f'{process.output}{process.errors}', MAX_RESULT)}\n[{end}]"

    async def answer(self, name: str, arguments: str) -> str:
        """What the model is told of its call, whether that worked or not."""
        self.status = None
        try:
            return await self._call(name, arguments)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            return f"Error: Invalid arguments. {'; '.join(faults)}."
        except (ToolError, OSError, ValueError) as error:
            return f"Error: {error}"

    def _allowed(self, name: str) -> bool:
        return name not in _NEEDS or _NEEDS[name] in self._visit.settings.allow

    async def _call(self, name: str, text: str) -> str:
        if name not in self._tools:
            raise ToolError(f"There is no tool {name!r}. The tools are {listing(self._offered)}.")
        arguments = json.loads(text.strip() or "{}")
        if not isinstance(arguments, dict):
            raise ToolError("The arguments must be a JSON object.")
        if not (self._allowed(name) or await self._confirmed(name, arguments)):
            raise ToolError(f"The user has not allowed {name} (--allow {_NEEDS[name]}).")
        await self._visit.ctx.emit("tool", {"name": name, "arguments": arguments})
        self._visit.heard()
        call: Any = partial(validate_call(self._tools[name]), **arguments)
        if name not in _NEEDS:
            return str(await anyio.to_thread.run_sync(call, abandon_on_cancel=True))
        before = self._status_time()
        # Not in a thread, where two arms' edits of one file could undo each other.
        answer: str = await call() if name == "shell" else call()
        # While an arm's command runs, it may be another arm that writes the file.
        if self._status_time() != before and (_STATUS in text or not self._visit.scope.frames):
            self.status = ""
            with suppress(ToolError, OSError):
                self.status = self._files.text(_STATUS)
        return answer

    def _status_time(self) -> int | None:
        with suppress(OSError):
            return (self._visit.settings.workdir / _STATUS).stat().st_mtime_ns
        return None

    async def _confirmed(self, name: str, arguments: dict[str, Any]) -> bool:
        visit = self._visit
        if visit.settings.confirm is None:
            return False
        # In full and escaped, so that the model can hide nothing from whoever says yes.
        shown = ", ".join(f"{key!r}: {value!r}" for key, value in arguments.items())
        with visit.waiting_for_a_person():
            return await visit.settings.confirm(f"Let {visit.stage.id!r} call {name}({shown})?")
