import re
from pathlib import Path

from tests.cli.graphs import HOSTILE
from tests.cli.helpers import STYLE, as_json, calls, eventually, graphai, workflow

CTRL_C, CTRL_D = "\x03", "\x04"


def without_times(lines):
    return [re.sub(r"  [\d.]+m?s\b", "", line) for line in lines]


def test_the_tree_shows_arms_progress_retries_and_tokens_as_they_happen(terminal):
    session = terminal("run", "graphs:batch", "--run-id", "r")
    session.expect(r"3/6 arms \S+  3 running")
    session.expect(r"work \[3\] file3  \S+  3 tokens  attempt 2  reading the file3")
    Path("go").touch()
    assert session.wait() == 0
    assert without_times(session.screen[:10]) == [
        "Run r of graphs:batch",
        "✓ plan",
        "◆ 6/6 arms ━━━━━━━━━━━━━━━━",
        "├ ✓ work [0] file0",
        "├ ✓ work [1] file1",
        "├ ✓ work [2] file2",
        "├ ✓ work [3] file3  3 tokens  after 1 failed attempt",
        "├ ✓ work [4] file4  3 tokens",
        "└ ✓ work [5] file5  3 tokens",
        "✓ end",
    ]


def test_ctrl_c_prints_the_command_that_resumes_with_the_progress_so_far(terminal):
    session = terminal("run", "graphs:batch")
    session.expect(r"3/6 arms \S+  3 running")
    session.type(CTRL_C)
    assert session.wait() == 130
    assert session.raw.rindex("\x1b[?25h") > session.raw.rindex("\x1b[?25l")
    session = terminal(*session.screen[-1].removeprefix("Go on with: graphai ").split())
    session.expect(r"3/6 arms \S+  3 running")
    Path("go").touch()
    assert session.wait() == 0
    assert calls().count("did file0") == 1


def test_another_ctrl_c_ends_a_run_whose_node_blocks_the_loop(terminal):
    session = terminal("run", "graphs:stubborn", "--run-id", "r")
    eventually(calls)

    def press():
        # Reads well before pressing again: a terminal drops its unread output at Ctrl-C.
        session.type(CTRL_C)
        return any(not session.read() or "Go on" in session.text for _ in range(20))

    eventually(press)
    assert session.wait() == 130
    assert [line for line in session.screen if line != "^C"][-1] == "Go on with: graphai resume r"
    assert as_json("runs")[0]["status"] == "interrupted"


def test_the_tree_fits_a_small_terminal_and_keeps_what_runs(terminal):
    session = terminal("run", "graphs:batch", rows=8, columns=40)
    session.expect(r"3 r.*\n.*\[4\] file4.*\n.*\[5\] file5.*\n└ … 4 more arms")
    assert max(map(len, session.screen)) <= 40


def test_a_gate_asks_until_it_gets_an_option_and_ignores_what_was_typed_ahead(terminal):
    session = terminal("run", "graphs:gate")
    session.type("a\n")
    session.expect(r"The plan\napprove asks: Ship\?\n  \[A\] Approve\n  \[R\] Revise\n> ")
    session.type("maybe\n")
    session.expect(r"not an option.*\n> ")
    session.type("r\n")
    assert (session.wait(), session.screen[-1]) == (0, "answer: r")
    assert "approve asks: Ship?" in session.screen


def test_questions_from_parallel_arms_take_turns(terminal):
    session = terminal("run", "graphs:two_questions", "-i", 'items:=["a","b"]')
    for _ in range(2):
        item = session.expect(r"What about (\w)\?\n> ")[1]
        session.type(f"é{item}\n")
    assert (session.wait(), session.screen[-1]) == (0, 'answers: ["éa", "éb"]')


def test_ctrl_d_at_a_question_leaves_it_open(terminal):
    session = terminal("run", "graphs:gate")
    session.expect("> ")
    session.type(CTRL_D)
    assert session.wait() == 130
    assert graphai("resume", "last", "--answer", "a").stdout == "answer: a\n"


def test_an_agent_writes_only_after_a_yes(terminal, model):
    model.call_tool("write_file", path="refused.txt", content="x")
    model.call_tool("write_file", path="allowed.txt", content="x")
    session = terminal("run", workflow('agent [prompt="Go"]; start -> agent -> exit'), "--model=m")
    for name, answer in ("refused", "\n"), ("allowed", "y\n"):
        session.expect(rf"(?s){name}\.txt.*\[y/N\] ")
        session.type(answer)
    assert session.wait() == 0
    assert [file.name for file in Path().glob("*.txt")] == ["allowed.txt"]


def test_run_data_is_never_markup_or_an_escape_sequence(terminal):
    name = f"<b>{HOSTILE}"
    for arguments in ["run", "graphs:hostile"], ["show"], ["show", "--call", name]:
        session = terminal(*arguments, columns=400)
        assert session.wait() == 0
        assert not re.search("[\x1b\x07\x9b]", STYLE.sub("", session.raw))
        assert r"[bold red]x[/] \x1b]0;owned\x07\x1b[31m \x9b2J" in session.text
