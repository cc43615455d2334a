"""Runs Graphviz, and puts the picture in a file, a notebook or a browser."""

import shutil
import subprocess
import sys
import tempfile
import webbrowser
from os import PathLike
from pathlib import Path

from .._wiring import Wiring
from ..errors import GraphError
from .dot import to_dot
from .mermaid import to_mermaid
from .sketch import sketch

_OPTIONS = {"svg": [], "png": ["-Gdpi=144"], "pdf": []}


def render(source: str, format: str, timeout: float | None = None) -> bytes:
    """Lays out DOT `source` as "svg", "png" or "pdf"."""
    program = shutil.which("dot")
    if program is None:
        raise GraphError(
            "Pictures need Graphviz's `dot` program, which is not on the PATH. Install it with "
            "`apt install graphviz`, `brew install graphviz` or `winget install graphviz`. "
            "Mermaid and DOT text need no program."
        )
    command = [program, f"-T{format}", *_OPTIONS[format]]
    try:
        done = subprocess.run(command, input=source.encode(), capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise GraphError(f"Graphviz could not lay out the graph in {timeout:g} seconds.") from None
    except OSError as error:
        raise GraphError(f"Graphviz's {program} would not start: {error}") from error
    if done.returncode != 0:
        reason = done.stderr.decode(errors="replace").strip() or f"exit code {done.returncode}"
        raise GraphError(f"Graphviz could not draw the graph: {reason}")
    return done.stdout


def save(wiring: Wiring, save_path: str | PathLike[str]) -> Path:
    path = Path(save_path)
    format = path.suffix.lower().removeprefix(".")
    if format not in _OPTIONS:
        raise GraphError(
            f"save_path must end in .svg, .png or .pdf, not {path.name!r}. For text, use "
            "to_mermaid() or to_dot()."
        )
    path.write_bytes(render(to_dot(sketch(wiring)), format))
    return path


def show(wiring: Wiring) -> Path | None:
    # A notebook has imported IPython already, and its terminal shell has no kernel.
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        ipython.display.display(for_notebook(wiring), raw=True)
        return None
    picture = render(to_dot(sketch(wiring)), "svg")
    with tempfile.NamedTemporaryFile(prefix="graphai-", suffix=".svg", delete=False) as file:
        file.write(picture)
    path = Path(file.name)
    if not webbrowser.open(path.as_uri()):
        print(f"No browser would open the diagram. It is in {path}", file=sys.stderr)
    return path


def for_notebook(wiring: Wiring) -> dict[str, str]:
    """SVG or, failing that, Mermaid: a notebook that cannot draw it still shows its text."""
    try:
        return {"image/svg+xml": render(to_dot(sketch(wiring)), "svg").decode()}
    except GraphError as error:
        return {"text/markdown": f"```mermaid\n{to_mermaid(wiring)}```\n\n{error}"}
