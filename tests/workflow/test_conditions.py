import pytest

from graphai.workflow import WorkflowError
from graphai.workflow._conditions import Condition
from graphai.workflow._errors import Place
from graphai.workflow._files import Text

CONTEXT = {"n": 10, "yes": True, "no": False, "zero": 0, "tags": ["ab", 1], "text": 'a "b" && c'}
CONTEXT |= {"context.k": "literal", "k": "plain", "map": {"a": 1}, "null": None}


def condition(text):
    return Condition(Text(text, Place("f", 3, 4)))


@pytest.mark.parametrize(
    "text",
    [
        "yes && !no && !zero && !null && !missing && !!n",
        "yes=true && context.n = 10 && n != 9 && missing=",
        "n > 9 && n >= 10 && n < 10.5 && n <= 10 && !text > 1",
        "no && no || yes",
        "yes || no && no",
        "tags contains ab && tags contains 1 && !tags contains a",
        r'text contains "\"b\" &&"',
        r'text matches "\w\s" && !text matches ^b',
        "context.k=literal && k=plain && !map.a",
        r'map="{\"a\":1}"',
    ],
)
def test_true_conditions(text):
    assert condition(text).holds(CONTEXT)


@pytest.mark.parametrize("text", ["no", "yes && no", "n=10.0", "missing < 1", "!yes || no"])
def test_false_conditions(text):
    assert not condition(text).holds(CONTEXT)


@pytest.mark.parametrize("text", ["(a || b)", "a &&", "a b", "a & b", "=1", "a >", "a matches ["])
def test_bad_conditions(text):
    with pytest.raises(WorkflowError, match=r"^f:3:4: "):
        condition(text)
