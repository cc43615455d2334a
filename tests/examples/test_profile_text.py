import anyio
import pytest

from examples import profile_text
from examples.profile_text import Profile
from graphai import ConflictError, node

from .helpers import run_script, starts, watched

TEXT = "Rivers carve valleys. Rivers also carry sediment downstream."
REMARKS = [
    "words in the longest sentence: 5",
    "longest word: downstream",
    "distinct words of five letters or more: 6",
]


@pytest.fixture
def calls(monkeypatch):
    """Make the analysers take 3, 5 and 2 seconds, and record every call."""
    calls = []
    for name, seconds in {"count_sentences": 3, "weigh_words": 5, "find_themes": 2}.items():
        slow = watched(getattr(profile_text, name), calls, seconds=seconds)
        monkeypatch.setattr(profile_text, name, slow)
    monkeypatch.setattr(
        profile_text, "write_card", watched(profile_text.write_card, calls, end=True)
    )
    return calls


@pytest.mark.parametrize("wiring", ["direct", "tidied", "nested"])
async def test_fields_merge_and_remarks_keep_arm_order_whatever_the_timing(wiring, calls):
    profile = (await profile_text.WIRINGS[wiring]().execute(Profile(TEXT))).state
    assert isinstance(profile, Profile)
    assert (profile.sentences, profile.long_share, profile.themes) == (2, 3 / 8, ["rivers"])
    assert profile.remarks == REMARKS
    assert profile.card.splitlines() == [
        "Sentences: 2",
        "Long words: 38%",
        "Themes: rivers",
        *(f"* {remark}" for remark in REMARKS),
    ]


@pytest.mark.parametrize("wiring", ["direct", "nested"])
async def test_a_join_that_includes_the_forking_node_fires_once_after_all(wiring, calls):
    await profile_text.WIRINGS[wiring]().execute(Profile(TEXT))
    assert starts(calls) == [
        ("count_sentences", 0),
        ("find_themes", 3),
        ("weigh_words", 3),
        ("write_card", 8),
    ]


async def test_after_a_cleaning_step_the_run_lasts_as_long_as_the_slowest_arm(calls):
    await profile_text.tidied().execute(Profile(TEXT))
    assert starts(calls) == [
        ("count_sentences", 0),
        ("find_themes", 0),
        ("weigh_words", 0),
        ("write_card", 5),
    ]
    assert anyio.current_time() == 5


async def test_every_arm_gets_its_own_copy_of_the_cleaned_state(calls):
    original = Profile(f"  {TEXT}\n```\ncode\n```\n")
    await profile_text.tidied().execute(original)
    seen = {name: arguments["state"] for name, _, arguments in calls}
    assert {state.text for state in seen.values()} == {TEXT}
    assert (seen["weigh_words"].sentences, seen["weigh_words"].themes) == (0, [])
    assert original == Profile(f"  {TEXT}\n```\ncode\n```\n")


@pytest.mark.parametrize(("repeats", "themes"), [(1, []), (7, ["rivers", "carve", "valleys"])])
async def test_arms_are_chosen_at_run_time(calls, repeats, themes):
    result = await profile_text.selective().execute(Profile(f"{TEXT} " * repeats))
    assert result.state.themes == themes
    assert (("find_themes", 0) in starts(calls)) == bool(themes)
    assert [time for name, time in starts(calls) if name == "write_card"] == [5]


async def test_an_empty_list_adds_nothing_to_a_reducer_field():
    result = await profile_text.tidied().execute(Profile("1 2 3"))
    assert result.state.remarks == [
        "words in the longest sentence: 0",
        "distinct words of five letters or more: 0",
    ]


@pytest.fixture
def rival(monkeypatch, calls):
    """Make the last arm, which finishes first, write the first arm's field."""

    @node(name="find_themes")
    async def miscount(state: Profile) -> Profile:
        state.sentences = 99
        return state

    monkeypatch.setattr(profile_text, "find_themes", miscount)


async def test_two_writers_of_a_plain_field_conflict(rival):
    with pytest.raises(ConflictError, match="sentences"):
        await profile_text.tidied().execute(Profile(TEXT))


async def test_the_last_arm_wins_on_request(rival):
    result = await profile_text.tidied(on_conflict="last").execute(Profile(TEXT))
    assert result.state.sentences == 99


@pytest.mark.parametrize("wiring", profile_text.WIRINGS)
def test_the_command_profiles_a_file(wiring, tmp_path):
    (tmp_path / "text.md").write_text(TEXT)
    done = run_script("profile_text.py", tmp_path / "text.md", "--wiring", wiring, scratch=tmp_path)
    assert done.stdout.startswith("Sentences: 2\nLong words: 38%\n")
