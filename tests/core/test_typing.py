import subprocess
import sys
from importlib.resources import files
from pathlib import Path

HERE = Path(__file__).parent


def test_the_package_declares_its_types():
    assert files("graphai").joinpath("py.typed").is_file()


def test_user_code_passes_strict_mypy():
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent"]
    done = subprocess.run(
        [*command, HERE / "typed_usage.py"], cwd=HERE.parents[1], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
