"""Finds the object that `module:name` or `file.py:name` stands for."""

import os
import re
import sys
from importlib import import_module
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

from ..errors import listing, suggestion
from ..graph import Graph
from ._exits import BadInput
from ._text import described

_REFERENCE = re.compile(r"(.+\.py|\w+(?:\.\w+)*)(?::([^\W\d]\w*(?:\.\w+)*))")


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def find(reference: str) -> Any:
    """Modules are looked for first in the current directory, as `python -m` does."""
    if not is_reference(reference):
        raise BadInput(f"{reference!r} should be module:name or file.py:name.")
    source, _, name = reference.rpartition(":")
    found: Any = _module(source)
    for part in name.split("."):
        if not hasattr(found, part):
            known = getattr(found, "__dict__", {})
            graphs = [key for key, value in known.items() if isinstance(value, Graph)]
            hint = suggestion(part, known) or (f" Its graphs: {listing(graphs)}." if graphs else "")
            raise BadInput(f"{source} has nothing called {name!r}.{hint}")
        found = getattr(found, part)
    return found


def find_graph(reference: str) -> Graph:
    found = find(reference)
    if callable(found) and not isinstance(found, Graph):
        try:
            found = found()
        except Exception as error:
            raise _broken(f"Calling {reference} with no arguments", error) from error
    if not isinstance(found, Graph):
        raise BadInput(
            f"{reference} gives a value of type {type(found).__name__}. Name a Graph, or a plain "
            "function that takes no arguments and returns one."
        )
    return found


def _module(source: str) -> ModuleType:
    name, folders = source, [os.getcwd()]
    file = Path(source).resolve() if source.endswith(".py") else None
    if file is not None:
        if not file.is_file():
            raise BadInput(f"There is no file {source!r}.")
        if "." in file.stem:
            raise BadInput(f"Python cannot import {source}: its name has another dot. Rename it.")
        name, folders = file.stem, [str(file.parent), *folders]
    sys.path[:0] = folders
    try:
        module = import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise BadInput(
                f"There is no module {name!r} in {folders[0]} or among the installed packages."
            ) from None
        raise _broken(f"Importing {source}", error) from error
    if file is not None and Path(getattr(module, "__file__", None) or "").resolve() != file:
        raise BadInput(f"Another module is already called {name!r}. Rename {source}.")
    return module


def _broken(action: str, error: BaseException) -> BadInput:
    library = str(Path(__file__).parents[1]), "<", os.path.dirname(os.__file__)
    frames = [f for f in extract_tb(error.__traceback__) if not f.filename.startswith(library)]
    where = f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
    return BadInput(f"{action} failed{where}. {described(error)}")
