"""Which kind each node of a file is."""

from ..errors import listing, suggestion
from ._dot import Document, DotNode
from ._errors import Notes, misspelling

_SHAPES = {
    "Mdiamond": "start",
    "Msquare": "exit",
    "tab": "prompt",
    "parallelogram": "command",
    "hexagon": "human",
    "diamond": "conditional",
    "component": "parallel",
    "tripleoctagon": "parallel.fan_in",
    "insulator": "wait",
    "house": "stack.manager_loop",
}
_TYPES = {kind: kind for kind in ("agent", *_SHAPES.values())}
_TYPES |= {"agent_loop": "agent", "one_shot": "prompt", "tool": "command"}
_ENDS = {
    "start": ("Mdiamond", ("start", "Start")),
    "exit": ("Msquare", ("exit", "Exit", "end", "End")),
}


def kinds_of(document: Document, notes: Notes) -> dict[str, str]:
    """Exactly one of the nodes is a "start", and one an "exit"."""
    kinds = {name: _kind(node, notes) for name, node in document.nodes.items()}
    for kind, (shape, ids) in _ENDS.items():
        found = [name for name in kinds if kinds[name] == kind]
        found = found or [name for name in ids if kinds.get(name) not in (None, *_ENDS)]
        if not found:
            raise document.place.error(f"There is no {kind} node. Add: {kind} [shape={shape}]")
        if len(found) > 1:
            raise document.nodes[found[1]].place.error(
                f"A workflow has one {kind} node, but {listing(found)} each are one."
            )
        kinds[found[0]] = kind
    return kinds


def _kind(node: DotNode, notes: Notes) -> str:
    attributes = node.attributes
    if "import" in attributes:
        return "stack.manager_loop"
    if given := attributes.text("type"):
        if given in _TYPES:
            return _TYPES[given]
        notes.add(
            attributes["type"].place,
            f"The type {given!r} is unknown, so the shape of {node.id!r} decides what it does."
            f"{suggestion(given, _TYPES)}",
        )
    script = attributes.first("script", "tool_command")
    if script and "shape" not in attributes:
        return "command"
    if node.shape in _SHAPES:
        return _SHAPES[node.shape]
    # Any other shape is an agent, which a gate or a command must not quietly become.
    if hint := misspelling(node.shape, tuple(_SHAPES)):
        notes.add(attributes["shape"].place, f"The shape {node.shape!r} makes an agent.{hint}")
    elif script:
        notes.add(script.place, "A script does nothing on an agent. Use shape=parallelogram.")
    return "agent"
