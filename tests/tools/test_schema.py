from __future__ import annotations

import json
import subprocess
import sys
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import pytest
from anthropic.types import ToolParam
from openai.types.chat import ChatCompletionFunctionTool
from openai.types.responses import FunctionTool, FunctionToolParam
from pydantic import BaseModel, Field, RootModel

from graphai import GraphCompileError, node
from graphai.utils import FunctionSchema, OpenAIAPI, Parameter, get_schemas

from .helpers import assert_fits

if TYPE_CHECKING:
    from graphai import Context


class Unit(Enum):
    C = "celsius"
    F = "fahrenheit"


class Place(BaseModel):
    title: str
    height: float | None = None


@dataclass
class Span:
    days: int


class Tree(BaseModel):
    """A tree.

    Attributes:
        label: What it says.
    """

    label: str
    children: list[Tree] = Field(default_factory=list, description="Those below.")
    kind: int = Field(0, alias="class")


def search(query: str, limit: int = 5) -> list[str]:
    """Finds pages.

    Args:
        query: What to look for.
    """


SEARCH = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "What to look for."},
        "limit": {"type": "integer", "default": 5},
    },
    "required": ["query"],
}


def schema_of(function):
    return FunctionSchema.from_callable(function).to_json_schema()


def test_the_completions_form_is_the_sdks():
    schema = FunctionSchema.from_callable(search)
    function = {"name": "search", "description": "Finds pages.", "parameters": SEARCH}
    assert schema.to_dict() == schema.to_openai() == {"type": "function", "function": function}
    assert ChatCompletionFunctionTool.model_validate(schema.to_dict()).function.name == "search"


def test_the_responses_form_is_the_sdks():
    form = FunctionSchema.from_callable(search).to_openai(api=OpenAIAPI.RESPONSES)
    assert FunctionTool.model_validate(form).parameters == SEARCH
    assert_fits(form, FunctionToolParam)


def test_the_anthropic_form_is_the_sdks():
    form = FunctionSchema.from_callable(search).to_anthropic()
    assert form == {"name": "search", "description": "Finds pages.", "input_schema": SEARCH}
    assert_fits(form, ToolParam)


def test_get_schemas_gives_each_format():
    schema = FunctionSchema.from_callable(search)
    for format in ("default", "openai", "ollama", "litellm", "completions"):
        assert get_schemas([search], format) == [schema.to_dict()]
    assert get_schemas([search], "responses") == [schema.to_openai("responses")]
    assert get_schemas([search], "anthropic") == [schema.to_anthropic()]


def test_an_unknown_format_lists_the_known_ones():
    with pytest.raises(ValueError, match="'anthropic'"):
        get_schemas([search], "claude")
    with pytest.raises(ValueError, match="'responses'"):
        FunctionSchema.from_callable(search).to_openai("chat")


def test_lists_enums_optionals_and_nested_models():
    def forecast(
        places: list[Place],
        span: Span,
        note: str | None,
        anything,
        unit: Unit = Unit.C,
        mode: Literal["fast", "full"] = "fast",
    ): ...

    schema = schema_of(forecast)
    assert schema["properties"] == {
        "places": {"type": "array", "items": {"$ref": "#/$defs/Place"}},
        "span": {"$ref": "#/$defs/Span"},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "anything": {},
        "unit": {"$ref": "#/$defs/Unit", "default": "celsius"},
        "mode": {"type": "string", "enum": ["fast", "full"], "default": "fast"},
    }
    assert schema["required"] == ["places", "span", "note", "anything"]
    assert schema["$defs"]["Unit"]["enum"] == ["celsius", "fahrenheit"]
    assert schema["$defs"]["Place"]["properties"]["title"] == {"type": "string"}
    assert schema["$defs"]["Span"]["required"] == ["days"]


def test_fields_constrain_and_describe():
    def pick(a: Annotated[int, Field(ge=1, description="A.")], b: int = Field(2, alias="from")):
        """:param a: Loses to the field."""

    assert schema_of(pick)["properties"] == {
        "a": {"type": "integer", "minimum": 1, "description": "A."},
        "from": {"type": "integer", "default": 2},
    }


def test_any_parameter_name_and_default_will_do():
    def odd(json: int, /, _id: str, model_config: str, schema=Ellipsis, *args, **kwargs): ...

    schema = schema_of(odd)
    assert list(schema["properties"]) == ["json", "_id", "model_config", "schema"]
    assert json.loads(json.dumps(schema)) == schema


def test_no_parameters_is_an_empty_object():
    assert schema_of(lambda: 1) == {"type": "object", "properties": {}, "required": []}


def test_a_nodes_schema_has_its_name_and_no_injected_parameter():
    @node(name="find")
    async def lookup(query: str, ctx: Context, state: dict, callback, arms, upstream): ...

    schema = FunctionSchema.from_callable(lookup)
    assert (schema.name, schema.signature) == ("find", "(query: str)")
    assert lookup.get_signature().startswith("query: ")


def test_a_plain_function_keeps_a_state_that_cannot_be_the_injected_one():
    def weather(city: str, state: str | None, ctx): ...

    assert list(schema_of(weather)["properties"]) == ["city", "state"]


def test_methods_partials_and_callable_objects():
    class Index:
        def find(self, unit: Unit): ...

        @node
        def decorated(self, unit: Unit): ...

        def __call__(self, unit: Unit): ...

    for function in (Index().find, Index().decorated, Index(), partial(Index.find, Index())):
        assert schema_of(function)["properties"] == {"unit": {"$ref": "#/$defs/Unit"}}
    bound = FunctionSchema.from_callable(partial(search, limit=1))
    assert (bound.name, bound.description) == ("search", "Finds pages.")
    assert [each.name for each in bound.parameters] == ["query"]


def test_a_type_with_no_schema_names_its_parameter():
    class Local(BaseModel):
        x: int

    def opaque(n: int, pipe: subprocess.Popen): ...

    def unresolved(n: int, item: Local): ...

    with pytest.raises(GraphCompileError, match=r"'pipe' of 'opaque'.*ctx\.deps"):
        schema_of(opaque)
    with pytest.raises(GraphCompileError, match=r"'item' of 'unresolved'.*top level"):
        schema_of(unresolved)


def test_a_recursive_model_is_an_object_with_its_aliases_and_descriptions():
    schema = FunctionSchema.from_pydantic(Tree)
    assert (schema.name, schema.description) == ("Tree", "A tree.")
    arguments = schema.to_json_schema()
    assert arguments["properties"] == {
        "label": {"type": "string", "description": "What it says."},
        "children": {
            "type": "array",
            "items": {"$ref": "#/$defs/Tree"},
            "description": "Those below.",
        },
        "class": {"type": "integer", "default": 0},
    }
    assert (arguments["required"], list(arguments["$defs"])) == (["label"], ["Tree"])
    assert get_schemas([Tree]) == [schema.to_dict()]


def test_a_model_with_an_alias_generator_keeps_every_field():
    class Camel(BaseModel, alias_generator=str.upper):
        name: str

    class Plain(Camel, validate_by_alias=False, validate_by_name=True):
        pass

    assert FunctionSchema.from_pydantic(Camel).to_json_schema()["required"] == ["NAME"]
    plain = FunctionSchema.from_pydantic(Plain).to_json_schema()
    assert plain["required"] == Plain.model_json_schema()["required"]


def test_what_is_no_function_or_model_is_refused():
    with pytest.raises(TypeError, match="function"):
        FunctionSchema.from_callable("search")
    with pytest.raises(TypeError, match="model class"):
        FunctionSchema.from_pydantic(Span)
    with pytest.raises(TypeError, match="named arguments"):
        FunctionSchema.from_pydantic(RootModel[list[int]])


def test_a_schema_may_be_edited_but_its_forms_are_copies():
    schema = FunctionSchema.from_callable(search)
    schema.to_json_schema()["properties"]["limit"]["type"] = "string"
    schema.parameters[1].description = "At most."
    schema.parameters.append(Parameter(name="exact", type="bool", required=True))
    properties = schema.to_anthropic()["input_schema"]["properties"]
    assert properties["limit"] == {"type": "integer", "default": 5, "description": "At most."}
    assert properties["exact"] == {"type": "boolean"}


GOOGLE = """Finds pages.

    Args:
        query (dict(str, int)): What to look for,
            as in: words.

        limit: How many.

    Returns:
        limit: Not a parameter.
    """
NUMPY = """Finds pages.

    Parameters
    ----------
    query : str
        What to look for,
        as in: words.
    limit, other : int, optional
        How many.

    Returns
    -------
    limit : int
        Not a parameter.
    """
SPHINX = """Finds pages.

    :param dict[str, int] query: What to look for,
        as in: words.
    :param limit: How many.
    :type limit: int
    :return: Not a parameter.
    """


@pytest.mark.parametrize("docstring", [GOOGLE, NUMPY, SPHINX], ids=["google", "numpy", "sphinx"])
def test_parameter_sections_move_from_the_description_to_the_parameters(docstring):
    def find(query, limit): ...

    find.__doc__ = docstring
    schema = FunctionSchema.from_callable(find)
    described = [each.description for each in schema.parameters]
    assert described == ["What to look for, as in: words.", "How many."]
    assert schema.description.startswith("Finds pages.")
    assert schema.description.endswith("Not a parameter.")
    assert "How many" not in schema.description


def test_a_docstring_may_open_with_its_section():
    def find(query):
        """Args:
        query: Words.
        """

    assert schema_of(find)["properties"] == {"query": {"description": "Words."}}


def test_importing_graphai_imports_no_pydantic_and_tools_import_no_client():
    code = (
        "import sys, graphai; assert 'pydantic' not in sys.modules; import graphai.tools; "
        "print(sorted({'pydantic', 'openai', 'anthropic'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['pydantic']\n"


class Cell(NamedTuple):
    column: str
    row: int


def test_every_array_has_the_items_that_openai_asks_for():
    def move(lines: tuple[int, int] | None, to: Cell, nothing: tuple[()]): ...

    schema = FunctionSchema.from_callable(move).to_json_schema()
    assert schema["properties"]["lines"]["anyOf"][0]["items"] == {"type": "integer"}
    assert schema["$defs"]["Cell"]["items"] == {"anyOf": [{"type": "string"}, {"type": "integer"}]}
    assert schema["properties"]["nothing"]["items"] == {}
    assert Parameter(name="a", type="list", required=True).to_dict()["a"]["items"] == {}


def test_an_infinite_default_is_left_out_since_no_client_could_send_it():
    def find(most: float = float("inf")): ...

    schema = FunctionSchema.from_callable(find).to_json_schema()
    assert (schema["properties"], schema["required"]) == ({"most": {"type": "number"}}, [])
