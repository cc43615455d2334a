import pytest

from .helpers import EXAMPLES, run_script

SCRIPTS = sorted(path.name for path in EXAMPLES.glob("*.py"))


@pytest.mark.parametrize("name", SCRIPTS)
def test_runs_with_no_arguments_and_leaves_the_working_folder_clean(name, tmp_path):
    done = run_script(name, scratch=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip()
    assert list((tmp_path / "cwd").iterdir()) == []


@pytest.mark.parametrize(
    "name", ["check_risky_calls.py", "find_duplicates.py", "profile_text.py", "review_folder.py"]
)
def test_a_missing_path_is_a_usage_error(name, tmp_path):
    done = run_script(name, "nowhere", scratch=tmp_path)
    assert done.returncode == 2
    assert "nowhere" in done.stderr
    assert "Traceback" not in done.stderr
