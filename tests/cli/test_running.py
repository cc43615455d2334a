import os
import shlex
import signal
import subprocess
from pathlib import Path
from unittest.mock import ANY

import pytest

from tests.cli.helpers import COMMAND, as_json, calls, eventually, graphai, refusal

FILES = [f"file{n}" for n in range(6)]


def test_values_go_to_stdout_and_progress_to_stderr():
    done = graphai("run", "graphs:hello", "--input", "name=a=b", "--run-id", "r")
    assert done.stdout == "a node's own line\nname: a=b\ngreeting: hello a=b\n"
    assert done.stderr.splitlines()[:2] == ["Run r of graphs:hello", "started   greet"]


def test_json_is_all_that_stdout_holds():
    assert as_json("run", "graphs.py:hello", "-i", "name:=7", "-i", "times=2", "--run-id", "r") == {
        "run": "r",
        "status": "finished",
        "values": {"name": 7, "times": 2, "greeting": "hello 7hello 7"},
        "failures": [],
        "branch_errors": [],
    }


def test_inputs_take_the_types_of_their_annotations():
    given = ["folder=.", 'point={"x":1,"y":2}', "sizes=[1]", "version=1.10", "loose=3", "deep=yes"]
    values = as_json("run", "graphs:typed", *(f"--input={each}" for each in given))["values"]
    assert values["types"] == [type(Path()).__name__, "Point", "list", "str", "str", "bool"]
    assert (values["version"], values["odd"]) == ("1.10", "nan")


def test_a_misspelt_input_gets_a_warning():
    done = graphai("run", "graphs:hello", "-i", "name=a", "-i", "time=2")
    assert "Did you mean 'times'" in done.stderr


def test_piped_progress_is_plain_and_has_arms_retries_and_tokens():
    Path("go").touch()
    done = graphai("run", "graphs:batch", env=os.environ | {"FORCE_COLOR": "1"})
    assert (done.stdout + done.stderr).isascii()
    assert "\x1b" not in done.stdout + done.stderr
    for words in "forked    plan  6 arms", "retrying  work [3] file3", "line dropped", "3 tokens":
        assert words in done.stderr


def test_collected_failures_are_reported_and_the_run_succeeds():
    result = as_json("run", "graphs:mixed")
    assert result["failures"] == [
        {"node": "each", "arm": "1", "error": "ValueError: b is unreadable"}
    ]


def test_a_failed_run_goes_on_from_anywhere_by_the_command_that_it_prints(tmp_path):
    done = graphai("run", "graphs:flaky", "--store", tmp_path / "my runs.db", code=1)
    assert "ValueError: not yet" in done.stderr
    assert "_driver" not in done.stderr
    Path("go").touch()
    Path("elsewhere").mkdir()
    command = shlex.split(done.stderr.splitlines()[-1].partition("with: graphai")[2])
    assert graphai(*command, cwd="elsewhere").stdout == "ok: true\n"
    assert calls() == ["first"]


@pytest.mark.parametrize(
    ("stop", "code", "status"),
    [("SIGINT", 130, "cancelled"), ("SIGTERM", 143, "cancelled"), ("SIGKILL", -9, "interrupted")],
)
def test_a_run_stopped_mid_batch_resumes_with_the_items_left(background, stop, code, status):
    process = background("run", "graphs:batch", "--run-id", "r")
    eventually(lambda: {"waiting file3", "waiting file4", "waiting file5"} <= set(calls()))
    assert "is held" in refusal("resume", "r")
    process.send_signal(getattr(signal, stop))
    _, errors = process.communicate()
    assert process.returncode == code
    assert errors.endswith("Go on with: graphai resume r\n") == (stop != "SIGKILL")
    assert as_json("runs")[0]["status"] == status
    Path("go").touch()
    assert as_json("resume", "r")["values"]["done"] == FILES
    assert sorted(line[4:] for line in calls() if line.startswith("did")) == FILES


def test_retry_failed_reruns_only_the_collected_arm():
    graphai("run", "graphs:wide", "-i", "count=3", "-i", "unlucky=1")
    started = graphai("resume", "last", "--retry-failed").stderr.splitlines()
    assert [line for line in started if "started   square" in line] == ["started   square [1]"]


def test_a_gate_pauses_without_a_terminal_and_takes_only_its_options():
    paused = as_json("run", "graphs:gate", "--run-id", "r", code=3)
    assert (paused["status"], paused["questions"][0]["question"]["text"]) == ("paused", "Ship?")
    assert "[R] Revise" in graphai("resume", "r", code=3).stderr
    assert "not an option" in refusal("resume", "r", "--answer", "aprove")
    assert as_json("resume", "r", "--answer", "approve")["values"] == {"answer": "approve"}
    assert "no unanswered question" in refusal("resume", "r", "--answer", "r")


def test_several_questions_are_answered_by_id_and_in_parts():
    asked = as_json("run", "graphs:two_questions", "-i", 'items:=["a","b"]', code=3)["questions"]
    first, second = (each["id"][:8] for each in asked)
    assert first in refusal("resume", "last", "--answer", "yes")
    graphai("resume", "last", "--answer", f"{second}:=[1]", code=3)
    assert first in refusal("resume", "last", "--answer", f"{second}=again")
    assert as_json("resume", "last", "--answer", "x=y")["values"]["answers"] == ["x=y", [1]]


def test_a_value_that_cannot_be_stored_points_to_no_store():
    assert "client: <object" in graphai("run", "graphs:unstorable", "--no-store").stdout
    assert not Path(".graphai").exists()
    assert "--no-store" in graphai("run", "graphs:unstorable", code=1).stderr


def test_a_taken_run_id_is_bad_input():
    graphai("run", "graphs:gate", "--run-id", "r", code=3)
    assert "already used" in refusal("run", "graphs:gate", "--run-id", "r")


def test_the_default_store_keeps_itself_out_of_git():
    graphai("run", "graphs:gate", code=3)
    assert Path(".graphai/.gitignore").read_text() == "*\n"


def test_a_postgres_url_is_used_and_never_printed(postgres_url):
    done = graphai("run", "graphs:gate", "--store", postgres_url, code=3)
    assert "postgres" not in done.stderr
    env = os.environ | {"GRAPHAI_STORE": postgres_url}
    assert as_json("resume", "last", "--answer", "a", env=env)["status"] == "finished"


def test_a_run_outlives_the_reader_of_its_progress(background):
    process = background("run", "graphs:batch")
    process.stderr.close()
    Path("go").touch()
    assert "file5" in process.stdout.read()
    assert as_json("runs")[0]["status"] == "finished"


def test_a_child_process_does_not_spoil_the_json():
    assert as_json("run", "graphs:noisy")["values"] == {"ok": True}


def test_a_number_of_any_length_is_printed():
    Path("go").touch()
    assert graphai("run", "graphs:noisy").stdout.endswith(f"huge: 1{'0' * 5000}\n")


@pytest.mark.parametrize("graph", ["quitting", "quitting_in_an_arm"])
def test_a_node_that_exits_with_0_stops_the_run(graph):
    ended = as_json("run", f"graphs:{graph}", code=1)
    assert "sys.exit(0)" in ended["error"]
    assert ended["status"] == as_json("show")["status"] == "cancelled"


@pytest.mark.parametrize(
    ("redirection", "code", "last"),
    [(">&-", 0, "Look at it"), ("2>&-", 0, ""), (">/dev/full", 2, "error: Cannot write to stdout")],
)
def test_a_stream_that_cannot_be_written_causes_no_traceback(redirection, code, last):
    command = f"{shlex.join(COMMAND)} run graphs:wide -i count=1 {redirection}"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert done.returncode == code
    assert ["", *done.stderr.splitlines()][-1].startswith(last)
    assert "Run " not in done.stdout


def test_a_store_with_an_equals_sign_in_its_path_is_a_file_like_any_other():
    Path("day=1").mkdir()
    paused = as_json("run", "graphs:gate", "--store", "day=1/runs.db", code=3)
    assert paused["resume"].endswith(" --store day=1/runs.db")
    assert graphai("resume", "last", "--store=runs.db", "--answer=a", cwd="day=1").stdout


def test_an_answer_may_start_with_a_dash():
    graphai("run", "graphs:two_questions", "-i", "items:=[1]", code=3)
    assert as_json("resume", "last", "--answer", "--force")["values"]["answers"] == ["--force"]


def test_a_question_that_is_asked_no_longer_needs_no_answer():
    graphai("run", "graphs:gate", code=3)
    Path("graphs.py").write_text(Path("graphs.py").read_text().replace("Ship?", "Ship it now?"))
    graphai("resume", "last", code=3)
    assert graphai("resume", "last", "--answer", "a").stdout == "answer: a\n"


def test_printing_a_value_does_not_read_an_iterator():
    values = as_json("run", "graphs:lazy", "--no-store")["values"]
    assert values["lines"].startswith("<generator")
    assert values["inside"] == [{"x": 1, "y": ANY}]
    assert "iterator object" in values["inside"][0]["y"]
    assert calls() == []


def test_the_pause_of_a_run_that_a_node_began_is_that_node_s_failure():
    assert as_json("run", "graphs:delegating", code=1)["status"] == as_json("show")["status"]
