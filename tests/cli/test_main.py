import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.helpers import ROOT, graphai, refusal, workflow

COMMANDS = ["run", "resume", "check", "draw", "runs", "show", "view", "worker"]


def with_prelude(prelude, *arguments):
    source = f"import sys; {prelude}; from graphai.cli import main; main()"
    return subprocess.run(
        [sys.executable, "-c", source, *arguments], capture_output=True, text=True
    )


def test_the_installed_script_lists_its_commands():
    done = subprocess.run([Path(sys.executable).with_name("graphai"), "-h"], capture_output=True)
    assert done.returncode == 0
    assert set(COMMANDS) <= set(done.stdout.decode().split())


def test_no_command_is_bad_input_and_gets_the_help():
    assert set(COMMANDS) <= set(graphai(code=2).stderr.split())


def test_help_imports_nothing_that_only_a_run_needs():
    done = with_prelude("import atexit; atexit.register(lambda: print(*sys.modules))", "--help")
    heavy = {"openai", "lark", "jinja2", "pydantic", "structlog", "rich", "sqlite3"}
    assert "argparse" in done.stdout.split()
    assert heavy.isdisjoint(done.stdout.split())


@pytest.mark.parametrize(
    ("package", "extra"),
    [("rich", "cli"), ("lark", "workflow"), ("openai", "workflow")],
)
def test_a_missing_extra_is_one_line_before_any_work(package, extra):
    file = workflow('ask [shape=tab, prompt="Hi"]; start -> ask -> exit')
    done = with_prelude(f"sys.modules[{package!r}] = None", "run", file, "--model", "m")
    [line] = done.stderr.splitlines()
    assert (done.returncode, package in line, f'".[{extra}]"' in line) == (2, True, True)
    assert not Path(".graphai").exists()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_documented(command):
    page = (ROOT / "docs/command.md").read_text(encoding="utf-8")
    words = graphai(command, "--help").stdout.split()
    options = {word.strip(",.:") for word in words if word.startswith("--")} - {"--help"}
    assert options
    assert [option for option in options if option not in page] == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run nothing.fabro", "no file 'nothing.fabro'"),
        ("run graphs.py", "graphs.py:graph"),
        ("run .", "is a directory"),
        ("run nowhere:graph", "no module 'nowhere'"),
        ("run graphs:helo", "Did you mean 'hello'"),
        ("run graphs:not_a_graph", "of type int"),
        ("run graphs:note", "with no arguments failed"),
        ("run graphs:hello", "Pass --input name=VALUE"),
        ("run graphs:hello -i name", "KEY=TEXT or KEY:=JSON"),
        ("run graphs:hello -i name:=ada", "needs JSON"),
        ("run graphs:hello -i name=a -i times=many", "times does not fit"),
        ("run graphs:hello -i name=a --model m", "--model is for workflow files"),
        ("run graphs:hello --allow shell", "for workflow files"),
        ("run graphs:hello -i name=a --store graphs.py", "not a graphai store"),
        ("run graphs:hello -i name=a --run-id last", "cannot be 'last'"),
        ("draw graphs:hello -o a.gif", "must end in"),
        ("draw graphs:hello -o nowhere/a.dot", "Cannot write"),
        ("draw graphs:hello --dot -o a.mmd", "--dot does not go with"),
        ("run graphs:hello --store a.db --no-store", "--store does not go with --no-store"),
        ("run graphs:hello --store :memory:", "--store takes the path"),
        ("run graphs:hello --quite", "Did you mean '--quiet'"),
        ("run", "TARGET"),
        ("--json runs", "--json goes after the command"),
        ("run graphs:hello --store --json", "--store: expected one argument"),
        ("resume last --answer=--", "--answer needs a value"),
        ("show --store -x.db", "-x.db does not exist"),
        ("runs --limit 0", "at least 1"),
        ("show", "no runs here"),
        ("resume abc", "no runs here"),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_store(arguments, words):
    assert words in refusal(*arguments.split())
    assert not Path(".graphai").exists()


def test_a_module_that_will_not_import_is_located():
    Path("broken.py").write_text("x = 1\nimport not_installed\n")
    line = refusal("check", "broken:graph")
    assert "broken.py:2" in line
    assert "not_installed" in line
