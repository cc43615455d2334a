import operator
from dataclasses import dataclass, field, replace
from typing import Annotated, NotRequired, TypedDict

import anyio
import pydantic
import pytest
from pydantic import BaseModel

from graphai import ConflictError, Graph, Retry, Send, node, reducer, router
from tests.helpers import Boom, Traced, raises, step


@dataclass
class Data:
    text: str
    summary: str = ""
    mood: str = ""
    tags: list[str] = field(default_factory=list)
    notes: Annotated[list[str], reducer(list.__add__)] = field(default_factory=list)
    total: Annotated[int, operator.add] = 0


class Model(BaseModel):
    text: str
    summary: str = ""
    mood: str = ""
    tags: list[str] = []
    notes: Annotated[list[str], operator.add] = []
    total: Annotated[int, reducer(operator.add)] = 0


class Typed(TypedDict):
    text: str
    summary: NotRequired[str]
    notes: NotRequired[Annotated[list[str], operator.add]]


every_schema = pytest.mark.parametrize("schema", [Data, Model, Typed])
classes = pytest.mark.parametrize("schema", [Data, Model])


def fork(schema, *arms, **options):
    """Fork to the arms, undisguised by `Traced` so that their annotations count."""
    arms = [node(name=f"arm{n}", **options)(fn) for n, fn in enumerate(arms)]
    g = Graph(schema=schema).add_parallel(node(name="start", start=True)(step()), arms)
    return g.add_join(arms, node(name="end", end=True)(step()))


@every_schema
async def test_execute_takes_an_instance_or_a_dict(schema):
    g = Traced(schema=schema).wire("start -> end", end=lambda text: {"summary": text.upper()})
    for given in (schema(text="hi"), {"text": "hi"}):
        assert (await g.execute(given))["summary"] == "HI"


@classes
async def test_the_schemas_defaults_fill_a_dict_input(schema):
    g = Traced(schema=schema).wire("start -> end", end=lambda tags, total: None)
    await g.execute({"text": "hi"})
    assert g.args["end"] == [{"tags": [], "total": 0}]


@every_schema
async def test_a_write_to_an_unknown_key_lists_the_known_ones(schema):
    g = Traced(schema=schema).wire("start -> writer -> end", writer=step(sumary="typo"))
    with raises("writer", "sumary", "summary", "text", "notes"):
        await g.execute({"text": "hi"})


@every_schema
async def test_an_annotation_declares_a_reducer(schema):
    g = fork(schema, step(2, notes=["a"]), step(1, notes=["b"]))
    assert (await g.execute({"text": "", "notes": ["input"]}))["notes"] == ["input", "a", "b"]


async def test_other_annotations_are_not_reducers():
    class Documented(TypedDict):
        text: Annotated[str, "what the user typed"]

    assert await fork(Documented, step(text="new")).execute({"text": "old"}) == {"text": "new"}


@every_schema
async def test_result_state_is_the_final_instance(schema):
    result = await fork(schema, step(summary="short")).execute({"text": "hi"})
    assert result.state == schema(text="hi", summary="short", notes=[])


@classes
async def test_the_fields_a_node_assigned_or_changed_are_its_writes(schema):
    async def summarise(state: schema):
        await anyio.sleep(2)
        state.summary = state.text.upper()
        state.notes = ["summarised"]
        return state

    async def classify(state: schema):
        state.mood = "calm"
        state.tags.append("new")
        state.notes.append("classified")
        return state

    given = schema(text="hi", tags=["old"], notes=["input"])
    result = await fork(schema, summarise, classify).execute(given)
    assert result.state == schema(
        text="hi",
        summary="HI",
        mood="calm",
        tags=["old", "new"],
        notes=["input", "summarised", "classified"],
    )
    assert given == schema(text="hi", tags=["old"], notes=["input"])


@classes
async def test_a_state_returned_unchanged_writes_nothing_to_reduced_fields(schema):
    async def idle(state: schema):
        return state

    given = schema(text="hi", notes=["input"], total=5)
    assert (await fork(schema, idle, idle).execute(given)).state == given


@classes
async def test_assigning_an_equal_list_to_a_reduced_field_is_a_write(schema):
    async def note(state: schema):
        state.notes = ["checked"]
        return state

    result = await fork(schema, note).execute(schema(text="hi", notes=["checked"]))
    assert result["notes"] == ["checked", "checked"]


async def test_a_node_may_return_a_changed_copy_of_the_state():
    async def summarise(state: Data):
        return replace(state, summary="short")

    result = await fork(Data, summarise, step(mood="calm")).execute(
        Data("hi", notes=["n"], total=5)
    )
    assert result.state == Data("hi", summary="short", mood="calm", notes=["n"], total=5)


async def test_a_typed_dict_state_may_be_changed_and_returned():
    async def summarise(state: Typed):
        state["summary"] = state["text"].upper()
        return state

    result = await fork(Typed, summarise, step(text="bye")).execute({"text": "hi", "notes": ["n"]})
    assert result == {"text": "bye", "summary": "HI", "notes": ["n"]}


@classes
async def test_a_failed_attempt_leaves_the_state_unchanged(schema):
    async def flaky(state: schema, ctx):
        state.tags.append(f"attempt {ctx.attempt}")
        state.summary += "x"
        if ctx.attempt == 1:
            raise Boom
        return state

    result = await fork(schema, flaky, retry=Retry(delay=0)).execute({"text": "hi"})
    assert (result["tags"], result["summary"]) == (["attempt 2"], "x")


async def test_state_is_an_instance_of_the_class_its_parameter_is_annotated_with():
    @dataclass
    class Job:
        topic: str

    @router(start=True)
    async def dispatch(state: Data):
        return [Send("worker", {"topic": tag}) for tag in state.tags]

    @node
    async def worker(state: Job):
        return {"notes": [f"{type(state).__name__} {state.topic}"]}

    g = Graph(schema=Data).add_edge(dispatch, worker)
    g.add_join([worker], node(name="end", end=True)(step()))
    assert (await g.execute(Data("", tags=["a", "b"])))["notes"] == ["Job a", "Job b"]


@pytest.mark.parametrize("annotation", [None, "Data"])
async def test_state_may_be_unannotated_or_annotated_with_a_string(annotation):
    async def arm(state):
        return {"summary": type(state).__name__}

    arm.__annotations__ = {"state": annotation} if annotation else {}
    assert (await fork(Data, arm).execute({"text": ""}))["summary"] == "Data"


async def test_a_maps_element_and_index_need_no_field():
    g = Traced(schema=Data).wire(
        "start; work => end", work=lambda item, index: {"notes": [f"{index}{item}"]}
    )
    result = await g.add_map("start", "work", over="tags").execute(Data("", tags=["a", "b"]))
    assert result.state.notes == ["0a", "1b"]


async def test_a_state_with_a_field_in_conflict_picks_no_winner():
    g = Traced(schema=Data).wire(
        "start -> a, b => end", a=step(mood="up"), b=step(mood="down"), end=lambda state: state.mood
    )
    with raises("mood", kind=ConflictError):
        await g.execute(Data("hi"))


def test_a_schema_must_be_a_supported_class():
    with raises("dataclass", "TypedDict", "pydantic"):
        Graph(schema=int)


async def test_a_pydantic_dataclass_takes_its_defaults_from_its_fields():
    @pydantic.dataclasses.dataclass
    class Order:
        total: int = pydantic.Field(gt=0)
        notes: list[str] = pydantic.Field(default_factory=list)

    g = Traced(schema=Order).wire("start -> end", end=lambda notes: None)
    assert await g.execute({"total": 1}) == {"total": 1, "notes": []}
    with raises("total"):
        await Traced(schema=Order).wire("start -> end", end=lambda total: None).execute({})


async def test_a_default_that_only_resembles_a_pydantic_field_is_a_value():
    @dataclass(frozen=True)
    class Policy:
        is_required: bool = True

    @dataclass
    class Form:
        policy: Policy = field(default=Policy())

    assert await Traced(schema=Form).wire("start -> end").execute({}) == {"policy": Policy()}
