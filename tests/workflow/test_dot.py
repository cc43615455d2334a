from pathlib import Path

import pytest

from graphai.workflow import WorkflowError, WorkflowWarning, load
from graphai.workflow._dot import Document
from graphai.workflow._errors import Place
from graphai.workflow._files import Text

from .helpers import flow, refused, write


def document(body):
    return Document(Text(f"digraph G {{\n{body}\n}}", Place("f")))


def attributes(owner):
    return {key: value.text for key, value in owner.attributes.items()}


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("30s", "30s"),
        ("gpt-5.2", "gpt-5.2"),
        ("-1", "-1"),
        ("node_count", "node_count"),
        (r'"a\"b\\c\nd\te\.f"', 'a"b\\c\nd\te\\.f'),
        ('"a \\\n b"', "a \\\n b"),
        ('"// /* #"', "// /* #"),
        ('"a" + "b"', "ab"),
        ("<<b>x</b>>", "<b>x</b>"),
    ],
)
def test_values(written, value):
    assert attributes(document(f"a [some.key={written}]").nodes["a"]) == {"some.key": value}


@pytest.mark.parametrize(
    ("body", "edges"),
    [
        ("a->b->c", "ab bc"),
        ('"a" -> {b c} -> d;', "ab ac bd cd"),
        ("a:n -> b:p:s, 1", "ab a1"),
        ("# a -> c\n  # x\na /* -> c */ -> é // -> d", "aé"),
        ("EDGE [x=1,]; subgraph { a -> b [x=1;][y=2] }", "ab"),
        ("graph_a -> nodes", "graph_anodes"),
    ],
)
def test_graphviz_spellings(body, edges):
    assert " ".join(edge.source + edge.target for edge in document(body).edges) == edges


def test_defaults_bind_at_creation_and_end_with_their_subgraph():
    nodes = document(
        'a; node [x=1]; b; subgraph s { c; label="Loop A!"; node [x=2] }; d; a [y=3]'
    ).nodes
    assert [attributes(nodes[name]) for name in "abcd"] == [
        {"y": "3"},
        {"x": "1"},
        {"x": "2"},
        {"x": "1"},
    ]
    assert [nodes[name].classes for name in "cd"] == [["loop-a"], []]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_means_the_same_however_it_is_saved(encoding, newline):
    Path("goal.md").write_text("Prüfe\n日本語", encoding=encoding, newline=newline)
    text = 'digraph G {\n goal="@goal.md"\n note="a\nü"\n start -> exit\n}\n'
    Path("f.fabro").write_text(text, encoding=encoding, newline=newline)
    result = load("f.fabro").execute_sync({})
    assert (result["graph.goal"], result["graph.note"]) == ("Prüfe\n日本語", "a\nü")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('a [label="x]', "2:10: This string has no closing quote"),
        ("a -- b", "2:3: A workflow's edges are directed"),
        ("a [label]", "2:9: Unexpected ']'. Expected '='"),
        ("a [model=x/y]", "2:11: Unexpected '/'"),
        ("a -> {", "The file ends too soon"),
        ("a [timeout=soon]", "2:12: timeout must be a duration"),
        ("a [goal_gate=yes]", "2:14: goal_gate must be one of"),
        ("a [retry_policy=patiant]", "Did you mean 'patient'?"),
        ("a [shape=component, max_parallel=0]", "at least 1"),
        ("a [shape=component, join_policy=first_success]", "join_policy must be"),
        ("a [shape=parallelogram]", "2:1: Node 'a' needs script"),
        ("a [shape=insulator]", "needs duration"),
        ("a [shape=Mdiamond]", "2:1: A workflow has one start node"),
        ("a -> start", "2:1: No edge may lead into the start"),
        ("exit -> a", "No edge may leave the exit"),
        ('start -> exit [condition="x"]', "Add one without"),
        ('start [selection=random] start -> exit [condition="x"] start -> a', "random"),
        ("start -> {a exit} [freeform=true]", "only one freeform"),
        ('a [prompt="@gone.md"]', "2:11: Cannot read gone.md"),
        ('a [output_schema="{\\"type\\": 3}"]', "output_schema must be"),
        ('a [output_schema="{\\"$ref\\": \\"other.json\\"}"]', "refers to 'other.json'"),
        ('model_stylesheet="* model: x"', "Cannot read the stylesheet"),
        ("a [shape=hexagon, human.default_choice=b] a -> exit", "must be a node's id"),
        ("start -> a -> a", "no run could finish"),
        ("f [shape=component] start -> f -> {a b} a -> exit", "never meet"),
        ("f [shape=component, for_each=x] start -> f -> {a b} -> exit", "one edge out"),
        ('a [shape=house, stack.child_workflow="flow.fabro"]', "lead back to its own file"),
        pytest.param("{" * 20_000 + "}" * 20_000, "nest at most 32", id="deep"),
        pytest.param(" ".join(f"n{n}" for n in range(1001)), "1,000 nodes", id="nodes"),
        pytest.param("a" + "->a" * 5001, "5,000 edges", id="edges"),
        pytest.param(";" * 100_000, "100,000 words", id="tokens"),
        pytest.param(" " * 1_000_000, "limit of 1,000,000 bytes", id="bytes"),
    ],
)
def test_faults_are_placed_and_explained(body, expected):
    message = refused(body)
    assert expected in message
    assert "flow.fabro" in message


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "f:1:1: A workflow begins with 'digraph"),
        (b"graph G {}", "f:1:1: A workflow begins with 'digraph"),
        (b"digraph G {\n a [label=\xe9] }", "f:2:11: This is not UTF-8"),
        (b"digraph G { exit }", "There is no start node"),
    ],
)
def test_what_is_not_a_workflow(content, expected):
    Path("f").write_bytes(content)
    with pytest.raises(WorkflowError, match=expected):
        load("f")


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ('node [fidelity="summary:low"] a [fidelity="summary:high"] b', "'compact' is used"),
        ("a [manager.max_cycles=3, manager.poll_interval=1s]", "runs to its end"),
        ("loop_restart_signature_limit=2", "Failure signatures"),
        ("a [backend=cli] b [backend=cli]", "backend='cli'"),
        ('a [prompt="{{ vars.x }}"] b [prompt="{{ vars.x }}"]', "reads the input"),
        ("c", "Nothing leads to 'c'"),
        ("a [retry_target=gone]", "'gone' is not a node"),
        ("a [type=agnet]", "Did you mean 'agent'"),
        ("a [shape=Hexagon]", "Did you mean 'hexagon'"),
        ("a [shape=box, script=ls]", "script does nothing"),
        ("node [timout=5s, xlabel=x, height=1] a b", "Did you mean 'timeout'"),
        ('a -> exit [conditon="x"]', "Did you mean 'condition'"),
        ('a [shape=component] a -> c [condition="x"] c -> exit', "whatever its condition"),
        ("a [thread_id=t]", "does nothing without"),
        ("a [goal_gate=true]", "no retry_target"),
        ('a [label=""]', "no prompt or label"),
        ('a [prompt="{{ goal }} "]', "an empty prompt"),
        ('a -> exit [condition="outcome=success"]', "No outcome is 'success'"),
    ],
)
def test_each_doubt_is_one_warning(extra, expected):
    with pytest.warns(WorkflowWarning, match=expected) as caught:
        flow(f"node [label=x] {extra}\nstart -> a -> b -> exit", inputs={"x": 1})
    assert len(caught) == 1


def test_bad_options_are_refused():
    path = write("start -> exit")
    with pytest.raises(WorkflowError, match="not 'network'"):
        load(path, allow=["network"])
    with pytest.raises(WorkflowError, match="does not exist"):
        load(path, workdir="gone")
    with pytest.raises(WorkflowError, match="not in this file"):
        load(path, nodes={"a": lambda: None})
