"""Whatever a call does to its arguments, replaying its record leaves the same web of objects."""

import json
from copy import deepcopy
from dataclasses import dataclass
from enum import StrEnum
from random import Random
from typing import Any

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphai._journal import outcomes, shadows
from graphai._journal.classes import Classes
from graphai._journal.decoder import Decoder
from graphai._journal.encoder import Encoder, dumps
from graphai._journal.parts import attributes
from graphai._journal.watch import Watch
from tests.property.harness import examples


@dataclass(eq=False)
class Cell:
    a: Any = None


class Form(pydantic.BaseModel, extra="allow"):
    a: Any = None
    b: Any = None


CLASSES = Classes([Cell, Form])
LEAVES = [0, 1, True, 1.0, 0.0, -0.0, None, 1000, "a", "$", "x" * 70, "x" * 70 + "y", b"b", (1, 2)]
MUTABLE = (list, dict, set, Cell, Form)


def parts(value):
    if isinstance(value, Cell | Form):
        value = attributes(value)
    if isinstance(value, dict):
        return [each for pair in value.items() for each in pair]
    if isinstance(value, set):
        return sorted(value, key=repr)
    return list(value) if isinstance(value, list | tuple) else []


def picture(value, seen):
    """Types, order and which parts are one object. `seen` collects what can change, by id."""
    if isinstance(value, MUTABLE):
        if id(value) in seen:
            return list(seen).index(id(value))
        seen[id(value)] = value
    elif not isinstance(value, tuple):
        return repr(value)
    return type(value).__name__, [picture(each, seen) for each in parts(value)]


def made(dice, pool, depth=2):
    kind = dice.randrange(10) if depth else 9
    if kind > 6:
        return dice.choice(pool if pool and dice.random() < 0.4 else LEAVES)
    items = [made(dice, pool, depth - 1) for _ in range(dice.randrange(5))]
    if kind == 6 and (lists := [each for each in pool if type(each) is list]):
        return dice.choice(lists)[dice.randrange(2) :] + items[:1]
    if kind == 5 and (dicts := [each for each in pool if type(each) is dict]):
        return dice.choice(dicts) | {dice.choice(LEAVES): each for each in items[:1]}
    return [
        items,
        tuple(items),
        {dice.choice(LEAVES): each for each in items},
        Cell(items),
        Form(a=items),
        set(dice.sample(LEAVES, 2)),
        items,
    ][kind]


def change(dice, target, new):
    how = dice.randrange(4)
    if isinstance(target, list):
        at = dice.randrange(len(target) + 1)
        target[at : at + how % 2] = [new] if how < 3 else []
        if dice.random() < 0.2:
            target.reverse()
    elif isinstance(target, dict):
        key = dice.choice(LEAVES if how == 0 or not target else list(target))
        old = target.pop(key, new) if how > 1 else new
        if how < 3:
            target[key] = old
    elif isinstance(target, set):
        target ^= {dice.choice(LEAVES)}
    elif how == 0 and "c" in vars(target):
        del target.c
    else:
        setattr(target, dice.choice("abc"), new)


@examples(300)
@given(st.integers(0, 2**32))
def test_a_replay_leaves_the_same_objects_after_each_call(seed):
    dice, watch = Random(seed), Watch(trusting=seed % 2)
    live = {key: made(dice, [], 3) for key in "xy"}
    if seed % 3 == 0:  # Enough containers for several blocks.
        live["x"] = [made(dice, [], 2) for _ in range(100)]
    replayed = deepcopy(live)
    for _ in range(5):
        picture(list(live.values()), seen := {})
        pool = list(seen.values())[1:]
        watch.begin(live)
        for target in dice.sample(pool, min(len(pool), dice.randrange(3))):
            change(dice, target, made(dice, pool, 1))
        output = {key: made(dice, pool) for key in dice.sample("xyz", dice.randrange(3))}
        changed, encoder = watch.changes(live), Encoder(CLASSES, watch.before(live))
        body = json.loads(dumps(outcomes.of_output(encoder, "n", changed, output)))
        watch.end(live)
        watch.recorded(changed)
        live = live | output
        decoder = Decoder(CLASSES, replayed)
        replayed = replayed | outcomes.output_of(decoder, body)
        decoder.apply()
        assert picture(replayed, {}) == picture(live, {})


class Word(StrEnum):
    B = "b"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"a": 1, "b": 2}, {"a": True, "b": 2}),
        ({"a": "b"}, {"a": Word.B}),
        ({"a": 1, "b": 2}, {"a": 1, Word.B: 2}),
        ({"b": 2}, {Word.B: 2}),
        ({1: "a"}, {True: "a"}),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({"a": None, "b": None}, {"b": None, "a": None}),
        ({"a": 1, "b": 1.0}, {"b": 1, "a": 1.0}),
        ({"a": (), "b": []}, {"a": (), "b": []}),
    ],
)
@pytest.mark.parametrize("looks", [0, 10])
def test_a_change_that_leaves_a_dict_equal_is_found(old, new, looks):
    rows = [*({"n": n} for n in range(70)), target := dict(old)]
    before = {"rows": shadows.shadow(rows)}
    for _ in range(looks):
        assert shadows.changes(before) == []
    target.clear()
    target.update(new)
    assert [place for place, _, _ in shadows.changes(before)] == [("rows", 70)]
