"""Dry runs, the example, and the files that Fabro publishes."""

import os
import subprocess
from pathlib import Path

import pytest

from graphai.workflow import WorkflowError, load

from .helpers import Trail, failure_of, flow, says

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/parallel_review.fabro"
PUBLISHED = ROOT.parent / "shared/workflows"


async def test_a_dry_run_calls_nothing_and_goes_round_a_loop_once():
    body = """node [label=x] c [script="touch made"] w [shape=insulator, duration=1d]
        g [shape=hexagon] start -> c -> m -> w -> g; g -> c [label=Again] g -> exit"""
    await flow(body, dry_run=True, model=None).execute({}, on_event=(trail := Trail()))
    assert (str(trail), Path("made").exists()) == ("c m w g c m w g", False)


async def test_a_dry_run_ends_even_in_a_loop_with_no_way_out():
    body = 'start -> a -> a; start -> exit [condition="never"]'
    error = await failure_of(flow(body, dry_run=True, nodes={"a": says()}).execute({}))
    assert "visits" in error.reason


def test_a_dry_run_of_the_example_walks_one_item():
    result = load(EXAMPLE, dry_run=True).execute_sync({})
    assert [each["id"] for each in result["parallel.results"]] == ["reviewer"]


def test_the_example_reviews_a_repository_with_a_real_model(model_url):
    Path("mean.py").write_text("def mean(xs):\n    return sum(xs) / len(xs)\n")
    Path("né w.js").write_text("const same = (a, b) => a = b;\n")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in ["init", "-q"], ["add", "."], ["commit", "-qm", "Begin"]:
        subprocess.run([*git, *arguments], check=True, env={"PATH": os.environ["PATH"]})
    result = load(EXAMPLE, model="smol").execute_sync({})
    reviews = {each["item_label"]: each["status"] for each in result["parallel.results"]}
    assert reviews == {"mean.py": "succeeded", "né w.js": "succeeded"}
    assert result["response.synthesis"].strip()


@pytest.mark.filterwarnings("ignore::graphai.workflow.WorkflowWarning")
def test_published_files_load_and_finish_a_dry_run():
    if not PUBLISHED.is_dir():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"Fabro's published workflows are not in {PUBLISHED}.")
    outcomes = {}
    for path in PUBLISHED.rglob("*.fabro"):
        try:
            outcome = load(path, dry_run=True).compile().execute_sync({})["outcome"]
        except WorkflowError:
            outcome = "refused"
        outcomes.setdefault(outcome, []).append(path.name)
    assert outcomes.pop("refused") == ["invalid.fabro"]
    assert list(outcomes) == ["succeeded"]
