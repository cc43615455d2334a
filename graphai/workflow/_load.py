"""`load` and `preflight`."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from .. import Graph, Node
from ..errors import listing, suggestion
from . import _files
from ._errors import Notes, WorkflowError, WorkflowWarning
from ._preflight import check_ready
from ._reader import Load, Reader
from ._spec import Confirm, Settings
from ._templates import default_inputs
from ._wiring import WorkflowGraph

_PERMISSIONS = ("write", "shell")


def load(
    path: str | os.PathLike[str],
    *,
    inputs: Mapping[str, Any] | None = None,
    model: str | None = None,
    nodes: Mapping[str, Callable[..., Any]] | None = None,
    allow: Iterable[str] = (),
    confirm: Confirm | None = None,
    dry_run: bool = False,
    workdir: str | os.PathLike[str] | None = None,
) -> Graph:
    """The workflow file at `path` as a graph. Loading needs no key, and runs nothing.

    `model` overrides the file's, and `nodes` replaces some of its nodes with Python ones. Agents
    may read under `workdir`. To "write" or use a "shell" they need that word in `allow`, or a yes
    from `confirm` for each call. A `dry_run` skips models, commands, waits and people.
    """
    allowed = frozenset([allow] if isinstance(allow, str) else allow)
    for word in sorted(allowed.difference(_PERMISSIONS)):
        hint = suggestion(word, _PERMISSIONS)
        raise WorkflowError(f"You can allow {listing(_PERMISSIONS)}, not {word!r}.{hint}")
    folder = Path(workdir or ".").resolve()
    if not folder.is_dir():
        raise WorkflowError(f"The working directory {folder} does not exist, or is a file.")
    file, notes = Path(path), Notes()
    source = _files.read(file)
    given = default_inputs(file.parent, notes) | dict(inputs or {})
    python = {
        k: fn if isinstance(fn, Node) else Node(fn, name=k) for k, fn in (nodes or {}).items()
    }
    settings = Settings(model, allowed, confirm, dry_run, folder)
    workflow = Reader(source, file.parent, Load(settings, given, notes)).workflow(python)
    graph = WorkflowGraph(workflow)
    for text in notes.values():
        warnings.warn(text, WorkflowWarning, stacklevel=2)
    return graph


def preflight(graph: Graph) -> None:
    """Raises `WorkflowError` if a workflow will need a key or a model that is missing."""
    if isinstance(graph, WorkflowGraph):
        check_ready(graph.workflow)
