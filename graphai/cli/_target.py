"""What a command is about: a workflow file or a Python graph, and how it is to be loaded."""

import json
import os
import sys
import warnings
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..errors import suggestion
from ..graph import Graph
from . import _imports, _inputs
from ._exits import BadInput
from ._streams import say

if TYPE_CHECKING:
    from ..store import RunInfo

Confirm = Callable[[str], Awaitable[bool]]


@dataclass(frozen=True)
class Target:
    """All that `resume` needs to load the same graph. It holds no key and no permission."""

    name: str
    is_workflow: bool
    directory: str  # What the other paths are relative to.
    inputs: dict[str, Any]
    model: str | None = None
    nodes: str | None = None
    workdir: str | None = None
    dry_run: bool = False

    @classmethod
    def named(
        cls,
        name: str,
        inputs: Sequence[str] = (),
        model: str | None = None,
        nodes: str | None = None,
        workdir: str | None = None,
        dry_run: bool = False,
    ) -> Self:
        given = dict(_inputs.pair("--input", each) for each in inputs)
        return cls(name, _is_workflow(name), os.getcwd(), given, model, nodes, workdir, dry_run)

    @classmethod
    def of_run(cls, info: "RunInfo") -> Self:
        labels = {key.removeprefix("graphai."): value for key, value in info.labels.items()}
        if "graphai.kind" not in info.labels:
            raise BadInput(
                f"Run {info.id!r} was not begun by `graphai run`, so its graph is unknown. Resume "
                f"it from Python: await graph.resume({info.id!r}, store=store)."
            )
        return cls(
            labels["name"],
            labels["kind"] == "workflow",
            labels["directory"],
            json.loads(labels.get("inputs", "{}")),
            labels.get("model"),
            labels.get("nodes"),
            labels.get("workdir"),
            "dry_run" in labels,
        )

    def labels(self) -> dict[str, str]:
        labels = {
            "name": self.name,
            "kind": "workflow" if self.is_workflow else "python",
            "directory": self.directory,
            # A Python graph's input is in its journal.
            "inputs": self.is_workflow and json.dumps(self.inputs),
            "model": self.model,
            "nodes": self.nodes,
            "workdir": self.workdir,
            "dry_run": self.dry_run and "true",
        }
        return {f"graphai.{key}": value for key, value in labels.items() if value}

    def load(
        self, allow: Collection[str] = (), confirm: Confirm | None = None
    ) -> tuple[Graph, int]:
        """The graph, and how many warnings were printed."""
        with redirect_stdout(sys.stderr):  # What a module prints as it is imported is no result.
            return self._load_workflow(allow, confirm) if self.is_workflow else self._import(allow)

    def _import(self, allow: Collection[str]) -> tuple[Graph, int]:
        given = {"model": self.model, "nodes": self.nodes, "workdir": self.workdir, "allow": allow}
        for option, value in given.items():
            if value:
                raise BadInput(f"--{option} is for workflow files, and {self.name} is a graph.")
        return _imports.find_graph(self.name), 0

    def _load_workflow(self, allow: Collection[str], confirm: Confirm | None) -> tuple[Graph, int]:
        from ..workflow import WorkflowWarning, load

        nodes = _imports.find(self.nodes) if self.nodes else None
        if not isinstance(nodes, Mapping | None):
            raise BadInput(
                f"--nodes needs a dict from names to functions, and {self.nodes} is of type "
                f"{type(nodes).__name__}."
            )
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", WorkflowWarning)
            graph = load(
                self.name,
                inputs=self.inputs,
                model=self.model,
                nodes=nodes,
                allow=allow,
                confirm=confirm,
                dry_run=self.dry_run,
                workdir=self.workdir,
            )
        for each in caught:
            say(f"warning: {each.message}")
        return graph, len(caught)


def _is_workflow(name: str) -> bool:
    if name.endswith(".py"):
        raise BadInput(f"Name the graph in {name}, as in {name}:graph.")
    if os.path.isdir(name):
        raise BadInput(f"{name!r} is a directory. Name a workflow file, or module:graph.")
    if os.path.exists(name):
        return True
    if _imports.is_reference(name):
        return False
    near = Path(name).parent.iterdir() if os.path.isdir(Path(name).parent) else ()
    hint = suggestion(name, near) or " Name a workflow file, or module:graph."
    raise BadInput(f"There is no file {name!r}.{hint}")
