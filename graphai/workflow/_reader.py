"""From a file to a checked `Workflow`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from .. import Node
from ..errors import suggestion
from . import _checks, _files, _layout
from ._attributes import Attributes
from ._conditions import Condition
from ._dot import Document, DotEdge, DotNode
from ._errors import Notes
from ._files import Text
from ._kinds import kinds_of
from ._left_out import note_left_out
from ._schemas import Schema
from ._scripts import script_of
from ._spec import Ask, Backoff, Edge, Settings, Stage, Workflow
from ._stylesheet import Stylesheet
from ._templates import Templates

MAX_CHILD_DEPTH = 8
MAX_CHILDREN = 100

_POLICIES = {
    "none": Backoff(1),
    "standard": Backoff(5),
    "aggressive": Backoff(5, 0.5),
    "linear": Backoff(3, 0.5, 1),
    "patient": Backoff(3, 2, 3),
}
_FIDELITIES = ("compact", "truncate", "full", "summary:high", "summary:medium", "summary:low")
_ON_FAILURE = ("route", "exit", "succeed")
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_QUESTIONS = ("yes_no", "confirmation", "multiple_choice", "multi_select", "freeform")


@dataclass(frozen=True)
class Load:
    """What a file has in common with its child workflows."""

    settings: Settings
    inputs: Mapping[str, Any]
    notes: Notes
    depth: int = 0
    children: list[Text] = field(default_factory=list)


class Reader:
    def __init__(self, source: Text, folder: Path, load: Load) -> None:
        self.load, self.folder, self.notes = load, folder, load.notes
        self.document = Document(source)
        self.graph = self.document.attributes
        self.templates = Templates(folder, load.inputs, load.notes)
        self.near = cache(partial(suggestion, known=self.document.nodes))

    def workflow(self, python: Mapping[str, Node[Any]]) -> Workflow:
        document, graph, templates = self.document, self.graph, self.templates
        kinds = kinds_of(document, self.notes)
        _checks.check_replaceable(document, kinds, python)
        goal = templates.goal = templates.render(graph.get("goal"))
        if sheet := graph.get("model_stylesheet"):
            rendered = Text(templates.render(sheet, files=False), sheet.place)
            stylesheet = Stylesheet(rendered, self.notes)
            for node in document.nodes.values():
                stylesheet.apply(node)
        note_left_out(document, self.notes)
        edges = defaultdict(list)
        for edge in document.edges:
            edges[edge.source].append(_edge(edge))
        stages = {}
        for name, node in document.nodes.items():
            stage = stages[name] = self._stage(node, kinds[name], edges[name])
            if name in python:
                stage.python = python[name]
            else:
                self._fill(stage, node)
        ends = {kind: name for name, kind in kinds.items()}
        workflow = Workflow(
            stages=stages,
            start=ends["start"],
            exit=ends["exit"],
            goal=goal,
            attributes={key: value.text for key, value in graph.items()} | {"goal": goal},
            retry_targets=self._retry_targets(graph),
            stall_timeout=graph.seconds("stall_timeout", 1800),
            settings=self.load.settings,
        )
        _checks.check(workflow, self.notes)
        _layout.lay_out(workflow, self.notes)
        return workflow

    def _stage(self, node: DotNode, kind: str, edges: list[Edge]) -> Stage:
        own, graph = node.attributes, self.graph
        retries = own.count("max_retries", graph.count("default_max_retries"))
        on_failure = graph.choice("on_failure", _ON_FAILURE, "route")
        on_failure = "succeed" if own.flag("auto_status") else on_failure
        return Stage(
            id=node.id,
            place=node.place,
            kind=kind,
            label=own.text("label", node.id),
            edges=edges,
            backoff=_POLICIES.get(own.choice("retry_policy", _POLICIES), Backoff(retries + 1)),
            timeout=own.seconds("timeout", 600 if kind == "command" else 0),
            max_visits=own.count("max_visits") or graph.count("max_node_visits"),
            on_failure=own.choice("on_failure", _ON_FAILURE, on_failure),
            retry_targets=self._retry_targets(own),
            goal_gate=own.flag("goal_gate"),
            allow_partial=own.flag("allow_partial"),
            random=own.choice("selection", ("deterministic", "random")) == "random",
        )

    def _retry_targets(self, attributes: Attributes) -> list[str]:
        found, nodes = [], self.document.nodes
        for key in ("retry_target", "fallback_retry_target"):
            if (name := attributes.text(key)) in nodes:
                found.append(name)
            elif name:
                text = f"{key} {name!r} is not a node, and is ignored.{self.near(name)}"
                self.notes.add(attributes[key].place, text)
        return found

    def _fill(self, stage: Stage, node: DotNode) -> None:
        """Reads the attributes of the stage's own kind."""
        own = node.attributes
        match stage.kind:
            case "agent" | "prompt" | "parallel.fan_in":
                if stage.kind != "parallel.fan_in" or own.text("prompt"):
                    stage.ask = self._ask(node)
                    self._schema(stage, own)
            case "command":
                language = own.choice("language", ("shell", "python"), "shell")
                source = _required(node, "script", "tool_command")
                stage.script = script_of(source, language, self.templates)
                stage.stdin = own.text("stdin_source")
                self._schema(stage, own)
            case "human":
                stage.question_type = own.choice("question_type", _QUESTIONS)
                stage.default_choice = own.text("human.default_choice")
            case "wait":
                _required(node, "duration")
                stage.duration = own.seconds("duration")
            case "parallel":
                own.choice("join_policy", ("wait_all",))
                stage.for_each = own.text("for_each").strip()
                stage.max_parallel = own.count("max_parallel", 4, least=1)
            case "stack.manager_loop":
                stage.child = self._child(node)

    def _ask(self, node: DotNode) -> Ask:
        own, graph = node.attributes, self.graph
        source = own.first("prompt", "label")
        prompt = self.templates.render(source, files=bool(own.text("prompt")))
        if not prompt.strip():
            lack = "an empty prompt" if source else "no prompt or label"
            self.notes.add(node.place, f"Node {node.id!r} has {lack}, so a model is sent its id.")
            prompt = node.id
        fidelity = graph.choice("default_fidelity", _FIDELITIES, "compact")
        fidelity = own.choice("fidelity", _FIDELITIES, fidelity)
        threads = own.text("thread_id"), graph.text("default_thread"), *node.classes
        return Ask(
            prompt=prompt,
            model=self.load.settings.model or own.text("model"),
            effort=own.choice("reasoning_effort", _EFFORTS),
            max_tokens=own.count("max_tokens", least=1),
            fidelity=fidelity,
            thread=next(filter(None, threads), ""),
            own_thread=bool(own.text("thread_id")),
            repairs=own.count("output_retries", 2),
            max_turns=own.count("max_turns", 100, least=1),
            project_memory=own.flag("project_memory", True),
        )

    def _schema(self, stage: Stage, own: Attributes) -> None:
        if own.text("output_schema") == "routing":
            stage.must_route = True
        elif own.text("output_schema"):
            stage.schema = Schema(own["output_schema"], self.folder)

    def _child(self, node: DotNode) -> Workflow:
        load, folder = self.load, self.folder
        if inline := node.attributes.first("stack.child_dot_source"):
            source = Text(inline.text, replace(inline.place, file=f"{inline.place} (inline)"))
        else:
            named = _required(node, "stack.child_workflow", "stack.child_dotfile", "import")
            path = _files.locate(named.text, folder, named.place)
            source, folder = _files.read(path, named.place), path.parent
        load.children.append(source)
        if load.depth == MAX_CHILD_DEPTH or len(load.children) > MAX_CHILDREN:
            raise node.place.error(
                f"A workflow may have {MAX_CHILDREN} child workflows, nested at most "
                f"{MAX_CHILD_DEPTH} deep. Does {node.id!r} lead back to its own file?"
            )
        return Reader(source, folder, replace(load, depth=load.depth + 1)).workflow({})


def _required(node: DotNode, *keys: str) -> Text:
    if not (value := node.attributes.first(*keys)):
        raise node.place.error(f'Node {node.id!r} needs {keys[0]}="...".')
    return value


def _edge(edge: DotEdge) -> Edge:
    own = edge.attributes
    return Edge(
        target=edge.target,
        place=edge.place,
        label=own.text("label"),
        condition=Condition(own["condition"]) if own.text("condition").strip() else None,
        weight=own.count("weight", least=None),
        fidelity=own.choice("fidelity", _FIDELITIES),
        thread=own.text("thread_id"),
        restarts=own.flag("loop_restart"),
        freeform=own.flag("freeform"),
    )
