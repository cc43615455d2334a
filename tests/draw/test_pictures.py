import subprocess
import sys
import tempfile
import webbrowser
from types import SimpleNamespace

import pytest

from graphai import GraphError
from graphai._draw.pictures import render

from .helpers import chain, needs_dot, nodes

graph = chain(*nodes("first", "last"))


@pytest.fixture
def no_dot(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


@needs_dot
@pytest.mark.parametrize(
    ("name", "magic"), [("g.svg", b"<?xml"), ("g.PNG", b"\x89PNG"), ("-g.pdf", b"%PDF")]
)
def test_the_suffix_picks_the_format(tmp_path, name, magic):
    assert graph.visualize(save_path=str(tmp_path / name)).read_bytes().startswith(magic)


def test_another_suffix_is_refused(tmp_path):
    with pytest.raises(GraphError, match=r"\.svg, \.png or \.pdf, not 'g\.txt'"):
        graph.visualize(tmp_path / "g.txt")


def test_without_graphviz_the_error_says_what_to_install_and_the_file_is_kept(no_dot, tmp_path):
    path = tmp_path / "g.svg"
    path.write_text("old")
    with pytest.raises(GraphError, match="apt install graphviz"):
        graph.visualize(path)
    assert path.read_text() == "old"


@needs_dot
def test_a_failure_of_graphviz_is_passed_on():
    with pytest.raises(GraphError, match="syntax error"):
        render("digraph {", "svg")


@needs_dot
@pytest.mark.parametrize("opens", [True, False])
def test_a_script_opens_the_picture_or_says_where_it_is(monkeypatch, tmp_path, capsys, opens):
    asked = []
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(webbrowser, "open", lambda url: asked.append(url) or opens)
    path = graph.visualize()
    assert asked == [path.as_uri()]
    assert ">first<" in path.read_text()
    assert (str(path) in capsys.readouterr().err) is not opens


@needs_dot
def test_a_notebook_shows_svg(monkeypatch):
    shown = []
    ipython = SimpleNamespace(
        get_ipython=lambda: SimpleNamespace(kernel=object()),
        display=SimpleNamespace(display=lambda bundle, raw: shown.append(bundle)),
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    assert graph.visualize() is None
    assert shown == [graph._repr_mimebundle_()]
    assert ">first<" in shown[0]["image/svg+xml"]


def test_a_notebook_without_graphviz_shows_mermaid(no_dot):
    bundle = graph._repr_mimebundle_(include=None, exclude=None)
    assert bundle["text/markdown"].startswith(f"```mermaid\n{graph.to_mermaid()}```")


def test_importing_graphai_loads_no_drawing_code():
    code = "import graphai, sys; print([m for m in sys.modules if m.startswith('graphai._draw.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
