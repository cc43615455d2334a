"""The stored description of a join with many sources."""

from graphai._journal.wiring import describe, differences
from tests.helpers import wire


def names(width):
    return [f"arm{index}" for index in range(width)]


def fork(arms):
    return wire(f"start -> {', '.join(arms)} => end")


async def test_what_a_fork_stores_grows_no_faster_than_its_width(sqlite):
    sizes = []
    for width in (100, 400):
        result = await fork(names(width)).execute({}, store=sqlite)
        sizes.append(len((await sqlite.history(result.run_id))[0].body))
    assert sizes[1] < 5 * sizes[0]


def test_a_description_that_lists_every_source_still_fits():
    arms = names(100)
    stored = {"arm0": [f"has way 1 to the join of {sorted(arms)} into 'end'"]}
    assert differences(stored, describe(fork(arms)._planned()), {"arm0"}) == []


def test_a_change_to_one_of_many_sources_is_noticed():
    old, new = (describe(fork([*names(100), last])._planned()) for last in ("x", "y"))
    assert len(differences(old, new, {"arm0"})) == 2
