import json
import re

import pytest

from graphai import fence

FENCED = re.compile(r"<untrusted-([0-9a-f]{16})>\n(.*)\n</untrusted-\1>", re.DOTALL)


@pytest.mark.parametrize("item", [{"name": "a", "lines": [1, 2]}, [1], "text", None], ids=repr)
def test_the_item_is_indented_json_between_matching_tags(item):
    assert FENCED.fullmatch(fence(item))[2] == json.dumps(item, indent=2)


def test_each_fence_has_a_fresh_tag():
    assert len({FENCED.fullmatch(fence("same"))[1] for _ in range(50)}) == 50


def test_an_item_cannot_close_its_fence_with_a_tag_it_has_seen():
    earlier = fence("first")
    tag, body = FENCED.fullmatch(fence(earlier)).groups()
    assert (json.loads(body), tag in body) == (earlier, False)


def test_a_tag_that_the_item_contains_is_drawn_again(monkeypatch):
    draws = iter([b"\xaa" * 8, b"\xbb" * 8])
    monkeypatch.setattr("os.urandom", lambda size: next(draws))
    assert FENCED.fullmatch(fence("a" * 16))[1] == "b" * 16
