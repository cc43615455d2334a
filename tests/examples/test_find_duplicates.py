from pathlib import Path

import anyio
import pytest

from examples import find_duplicates

from .helpers import run_script, starts, watched


@pytest.fixture
def calls(monkeypatch):
    """Make a file named `3.x` take 3 seconds and have the digest `.x`, and record every call."""

    async def sha256(file):
        await anyio.sleep(int(file.stem))
        return file.suffix

    calls = []
    monkeypatch.setattr(find_duplicates, "sha256", sha256)
    monkeypatch.setattr(find_duplicates, "fingerprint", watched(find_duplicates.fingerprint, calls))
    monkeypatch.setattr(find_duplicates, "group", watched(find_duplicates.group, calls, end=True))
    return calls


async def search(*names):
    return await find_duplicates.build_graph().execute({"files": [Path(name) for name in names]})


@pytest.mark.parametrize("count", [1, 3, 40])
async def test_one_worker_per_file_runs_at_once_and_the_join_follows_the_last(calls, count):
    await search(*(f"{n + 1}.x" for n in range(count)))
    assert starts(calls) == [("fingerprint", 0)] * count + [("group", count)]


async def test_a_worker_sees_only_its_payload(calls):
    await search("1.x", "2.y")
    seen = [arguments["state"] for name, _, arguments in calls if name == "fingerprint"]
    assert sorted(seen, key=str) == [{"file": Path("1.x")}, {"file": Path("2.y")}]


async def test_the_reducer_holds_every_contribution_in_send_order(calls):
    result = await search("3.x", "1.y", "2.x")
    assert result["digests"] == [(Path("3.x"), ".x"), (Path("1.y"), ".y"), (Path("2.x"), ".x")]
    assert result["groups"] == [[Path("3.x"), Path("2.x")]]
    assert "file" not in result


async def test_with_no_files_the_join_still_runs_once(calls):
    result = await search()
    assert starts(calls) == [("group", 0)]
    assert result["groups"] == []


@pytest.mark.real_clock
async def test_an_unreadable_file_is_reported(tmp_path):
    [arm] = (await search(tmp_path / "gone")).failures
    assert arm.label == str(tmp_path / "gone")
    assert isinstance(arm.error, FileNotFoundError)


def test_the_command_lists_files_with_equal_content(tmp_path):
    data = tmp_path.resolve() / "data"
    data.mkdir()
    for name, content in {"a": "same", "b": "other", "c": "same"}.items():
        (data / name).write_text(content)
    assert run_script("find_duplicates.py", data, scratch=tmp_path).stdout.splitlines() == [
        "Files read: 3. Sets of duplicates: 1.",
        "",
        str(data / "a"),
        str(data / "c"),
    ]
