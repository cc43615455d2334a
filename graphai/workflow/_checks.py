"""The faults that show in a node and its own edges."""

from collections.abc import Mapping
from typing import Any

from .. import Node
from ..errors import listing, suggestion
from ._dot import Document
from ._errors import Notes
from ._outcome import OUTCOMES
from ._spec import Stage, Workflow

_HELPERS = ("join", "enter", "leave")


def check_replaceable(
    document: Document, kinds: Mapping[str, str], names: Mapping[str, Node[Any]]
) -> None:
    for name, node in names.items():
        if unfilled := set(node.signature.injected) - {"ctx", "state"}:
            raise document.place.error(
                f"The Python node for {name!r} takes {listing(sorted(unfilled))}, which a workflow "
                "does not fill. Take `context` for what other nodes did, and `ctx` to stream."
            )
        if name not in kinds:
            raise document.place.error(
                f"A Python node is given for {name!r}, which is not in this file."
                f"{suggestion(name, kinds)}"
            )
        if kinds[name] in ("start", "exit", "parallel"):
            raise document.nodes[name].place.error(
                f"{name!r} is a {kinds[name]} node, which Python cannot replace. Add a node "
                "beside it."
            )


def check(workflow: Workflow, notes: Notes) -> None:
    for stage in workflow.stages.values():
        _check_edges(workflow, stage)
        owner, _, suffix = stage.id.rpartition(".")
        if suffix in _HELPERS and owner in workflow.stages:
            raise stage.place.error(f"The id {stage.id!r} is reserved for {owner!r}. Rename it.")
        if stage.default_choice and stage.default_choice not in workflow.stages:
            raise stage.place.error(
                f"human.default_choice must be a node's id, and {stage.default_choice!r} is not."
                f"{suggestion(stage.default_choice, workflow.stages)}"
            )
        ask = stage.ask
        if ask and ask.own_thread and "full" not in workflow.fidelities(stage):
            notes.add(stage.place, 'thread_id does nothing without fidelity="full".')
        for edge in stage.edges:
            for word in edge.condition.outcomes if edge.condition else ():
                if word not in OUTCOMES:
                    notes.add(edge.place, f"No outcome is {word!r}. They are {listing(OUTCOMES)}.")


def _check_edges(workflow: Workflow, stage: Stage) -> None:
    edges = stage.edges
    if stage.id == workflow.exit and edges:
        raise edges[0].place.error(f"No edge may leave the exit node {stage.id!r}.")
    if not edges and stage.kind in ("human", "parallel"):
        raise stage.place.error(f"The {stage.kind} node {stage.id!r} needs an edge out of it.")
    for edge in edges:
        if edge.target == workflow.start:
            raise edge.place.error(f"No edge may lead into the start node {edge.target!r}.")
        if edge.condition and stage.random:
            raise edge.place.error(
                f'{stage.id!r} has selection="random", so its edges cannot have conditions.'
            )
    if edges and all(edge.condition for edge in edges):
        raise edges[-1].place.error(
            f"Every edge out of {stage.id!r} has a condition. Add one without, for when none holds."
        )
    if len(freeform := [edge for edge in edges if edge.freeform]) > 1:
        raise freeform[1].place.error(f"{stage.id!r} may have only one freeform edge.")
