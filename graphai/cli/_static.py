"""`check`, `draw` and a Python graph's dry run. None of them calls a node."""

from pathlib import Path

from . import _inputs
from ._exits import BadInput
from ._streams import emit, emit_json
from ._target import Target
from ._text import counted


def check(target: Target, strict: bool) -> None:
    graph, warnings = target.load()
    if not target.is_workflow:
        graph.compile()
        if target.inputs:
            _inputs.for_graph(graph, target.inputs)
    if strict and warnings:
        raise BadInput(f"{target.name} has {counted(warnings, 'warning')}; --strict allows none.")
    note = f", {counted(warnings, 'warning')}" if warnings else ""
    emit(f"{target.name}: ok{note}")


def rehearse(target: Target, json: bool) -> None:
    """Nothing says which Python nodes call a model or a command, so none is run."""
    graph, _ = target.load()
    _inputs.for_graph(graph.compile(), target.inputs)
    if json:
        emit_json({"run": None, "status": "checked", "nodes": list(graph.nodes)})
    else:
        emit(f"The wiring and input are valid. Not run: {', '.join(graph.nodes)}")


def draw(target: Target, output: Path | None, dot: bool) -> None:
    suffix = output.suffix.lower() if output else ".dot" if dot else ".mmd"
    if suffix not in (".svg", ".png", ".pdf", ".dot", ".mmd"):
        raise BadInput(f"--output must end in .svg, .png, .pdf, .dot or .mmd, not {str(output)!r}.")
    if dot and suffix != ".dot":
        raise BadInput(f"--dot does not go with {str(output)!r}, whose ending names its format.")
    if output and output.resolve() == Path(target.name).resolve():
        raise BadInput(f"--output would overwrite {target.name}. Choose another name.")
    graph, _ = target.load()
    text = graph.to_mermaid if suffix == ".mmd" else graph.to_dot
    if output is None:
        return emit(text().rstrip())
    try:
        if suffix in (".dot", ".mmd"):
            output.write_text(text(), encoding="utf-8")
        else:
            graph.visualize(output)
    except OSError as error:
        raise BadInput(f"Cannot write {output}: {error.strerror}.") from None
    return emit(str(output))
