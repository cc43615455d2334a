"""Which kind each node of a file is."""

from ..errors import listing, suggestion
from ._dot import Document, DotNode
from ._errors import Notes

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
    if "shape" not in attributes and attributes.first("script", "tool_command"):
        return "command"
    return _SHAPES.get(node.shape, "agent")
