import json

import pytest

from examples.review_folder import build_graph

from .helpers import run_script

pytestmark = pytest.mark.real_clock

TANGLED = "def _tangled(x):\n" + "    if x: pass\n" * 9


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "code"
    folder.mkdir()
    (folder / "clean.py").write_text('def fine():\n    """Does nothing."""\n')
    (folder / "risky.py").write_text("def load(text, seen=[]):\n    return eval(text)\n")
    (folder / "tangled.py").write_text(TANGLED)
    return folder


async def review(folder, top=3):
    values = {"folder": folder, "top": top, "audit_log": folder.parent / "audit.jsonl"}
    return await build_graph().execute(values)


def audit_rows(folder):
    return [json.loads(row) for row in (folder.parent / "audit.jsonl").read_text().splitlines()]


async def test_the_report_ranks_what_all_three_analysers_found(folder):
    assert (await review(folder))["report"].splitlines() == [
        "Files reviewed: 3. Findings: 4.",
        "",
        "risky.py: score 11",
        "  line 1: load has a mutable default",
        "  line 2: eval runs text as code",
        "  line 1: load has no docstring",
        "",
        "tangled.py: score 3",
        "  line 1: _tangled makes 9 decisions",
    ]


async def test_the_loop_stops_after_the_worst_files(folder):
    result = await review(folder, top=1)
    assert "risky.py" in result["report"]
    assert "tangled.py" not in result["report"]


async def test_the_audit_log_is_complete_when_the_run_returns(folder):
    result = await review(folder)
    assert sorted(audit_rows(folder), key=lambda row: row["file"]) == [
        {"run": result.run_id, "file": "risky.py", "score": 11},
        {"run": result.run_id, "file": "tangled.py", "score": 3},
    ]


async def test_a_missing_owners_file_fails_only_its_branch(folder):
    [failure] = (await review(folder)).branch_errors
    assert (failure.source, failure.destination) == ("rank", "assign_owners")
    assert isinstance(failure.error, FileNotFoundError)


async def test_owners_are_logged_when_the_folder_has_them(folder):
    (folder / "OWNERS").write_text("platform-team\nsecurity-team\n")
    result = await review(folder)
    assert result.branch_errors == []
    assert audit_rows(folder)[0]["owners"] == ["platform-team", "security-team"]


@pytest.mark.parametrize(
    "content",
    [
        "def café(): pass\n".encode("utf-8-sig"),
        "# coding: latin-1\ndef café(): pass\n".encode("latin-1"),
        "\r\ndef café():\r\n    pass\r\n".encode(),
    ],
    ids=["byte order mark", "declared encoding", "CRLF"],
)
async def test_source_is_read_however_it_was_saved(folder, content):
    (folder / "saved.py").write_bytes(content)
    assert "café has no docstring" in (await review(folder))["report"]


@pytest.mark.parametrize("content", [b"def (", b"\xff\xfe\x00", b"x = 1\x00"])
async def test_a_file_that_is_not_python_is_named_and_skipped(folder, content):
    (folder / "broken.py").write_bytes(content)
    result = await review(folder)
    assert "Skipped broken.py" in result["report"]
    assert "risky.py: score 11" in result["report"]


async def test_hidden_folders_and_virtual_environments_are_left_out(folder):
    for name in (".cache", "env"):
        (folder / name).mkdir()
        (folder / name / "other.py").write_text(TANGLED)
    (folder / "env" / "pyvenv.cfg").touch()
    assert list((await review(folder))["trees"]) == ["clean.py", "risky.py", "tangled.py"]


async def test_an_empty_folder_gives_an_empty_report(tmp_path):
    assert (await review(tmp_path))["report"] == "Files reviewed: 0. Findings: 0."


def test_the_command_reports_and_writes_nothing_to_the_folder(folder, tmp_path):
    before = sorted(folder.iterdir())
    done = run_script("review_folder.py", folder, scratch=tmp_path)
    [log] = tmp_path.glob("review-*.jsonl")
    assert "risky.py: score 11" in done.stdout
    assert f"Audit log: {log}" in done.stdout
    assert "Branch assign_owners failed" in done.stdout
    assert done.stderr == "[error] branch failed: assign_owners\n"
    assert sorted(folder.iterdir()) == before
