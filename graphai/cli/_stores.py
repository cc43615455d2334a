"""Where runs are kept, and which one is meant."""

import os
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .._viewer.history import History
from ..errors import listing
from ..store import RefusedError, RunInfo, Store, open_store
from ..store._store import is_url
from ._exits import BadInput

_DEFAULT = ".graphai/runs.db"


@dataclass(frozen=True)
class Location:
    address: str  # Absolute, since `resume` changes directory.
    shown: str
    option: str  # What another command needs in order to find it. Never a password.
    is_file: bool

    @classmethod
    def given(cls, option: str | None) -> Self:
        address = option or os.environ.get("GRAPHAI_STORE") or _DEFAULT
        if is_url(address, "--store" if option else "GRAPHAI_STORE"):
            return cls(address, "the store", " --store URL" if option else "", is_file=False)
        again = f" --store {shlex.quote(address)}" if option else ""
        return cls(os.path.abspath(address), address, again, is_file=True)

    @property
    def absent(self) -> bool:
        return self.is_file and not os.path.exists(self.address)

    def command(self, name: str, run_id: str) -> str:
        return f"graphai {name} {shlex.quote(run_id)}{self.option}"

    def reworded(self, error: Exception, run_id: str) -> Exception:
        """What kept a run from starting, with commands for advice if the store refused it."""
        match error:
            case RefusedError(reason="used id"):
                return BadInput(
                    f"The run id {run_id!r} is already used. Choose another --run-id, or go on "
                    f"with: {self.command('resume', run_id)}"
                )
            case RefusedError(reason="held"):
                return BadInput(f"{error} See how far it is with: {self.command('show', run_id)}")
        return error

    @asynccontextmanager
    async def open(self, *, create: bool = False) -> AsyncIterator[Store]:
        if self.absent and not create:
            raise BadInput(
                f"There are no runs here: {self.shown} does not exist. Go to the directory where "
                "the run began, or pass --store."
            )
        if self.absent and self.shown == _DEFAULT:
            # If this fails, so does the store, and it says why.
            with suppress(OSError):
                folder = Path(self.address).parent
                folder.mkdir()
                (folder / ".gitignore").write_text("*\n")
        async with open_store(self.address) as store:
            yield store

    async def history(self, name: str) -> History:
        async with self.open() as store:
            info = await self._find(store, name)
            return History(info, await store.history(info.id), await store.questions(info.id))

    async def _find(self, store: Store, name: str) -> RunInfo:
        with suppress(RefusedError):
            return await store.run(name)
        found: list[RunInfo] = []
        if name == "last":
            found = await store.runs(limit=1)
        elif name:  # An empty prefix would match every run.
            with suppress(RefusedError):  # It is too long for an id.
                found = await store.runs(prefix=name, limit=10)
        if not found:
            raise BadInput(
                f"There is no run {name!r} in {self.shown}. `graphai runs{self.option}` lists them."
            )
        if len(found) > 1:
            ids = listing(info.id for info in found)
            raise BadInput(f"{name!r} starts several ids, among them {ids}.")
        return found[0]
