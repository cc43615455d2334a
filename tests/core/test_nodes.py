from functools import partial, wraps

import pytest

import graphai
from graphai import Context, Graph, GraphError, MissingInputError, node, router
from tests.helpers import Boom, fail, raises, route, step, take_all, task, wire


async def add(x: int, y: int = 10):
    """Add two numbers."""
    return {"total": x + y}


class Adder:
    async def method(self, x):
        return await add(x)

    async def __call__(self, x):
        return await add(x)


@wraps(add)
async def wrapped(*args, **kwargs):
    return await add(*args, **kwargs)


@pytest.mark.parametrize(
    "fn",
    [add, Adder().method, Adder(), partial(add, y=10), partial(Adder()), wrapped],
    ids=["function", "method", "object", "partial", "partial of object", "wrapped"],
)
async def test_any_async_callable_can_be_a_node(fn):
    g = Graph().add_node(node(start=True, end=True)(fn))
    assert await g.execute({"x": 1, "other": 0}) == {"x": 1, "other": 0, "total": 11}


@pytest.mark.parametrize("decorator", [node, node(), router, router()])
def test_decorators_work_bare_or_called_and_keep_the_functions_identity(decorator):
    made = decorator(add)
    assert (made.name, made.__name__, made.__doc__) == ("add", "add", "Add two numbers.")
    assert made.fn is add


def test_name_overrides_the_functions_name():
    assert node(name="plus")(add).name == "plus"


def test_get_signature_lists_the_parameters():
    signature = node(add).get_signature()
    assert all(word in signature for word in ["x", "y", "int", "10"])


async def test_invoke_calls_a_node_outside_any_graph():
    assert await node(add).invoke({"x": 1, "other": 0}) == {"total": 11}


async def test_add_node_accepts_a_called_node():
    only = node(start=True, end=True)(add)
    assert (await Graph().add_node(only()).execute({"x": 1}))["total"] == 11


def test_the_nodes_module_exports_the_decorators():
    from graphai import nodes

    assert (nodes.node, nodes.router) == (node, router)


@pytest.mark.parametrize(
    "name", ["GraphCompile", "MissingInput", "NodeTimeout", "MaxSteps", "Conflict", "AllArmsFailed"]
)
def test_every_error_derives_from_graph_error(name):
    assert issubclass(getattr(graphai, f"{name}Error"), GraphError)


async def test_parameters_come_from_the_input_and_from_any_earlier_node():
    g = wire("start -> mid -> end", start=step(y=2), end=add)
    assert await g.execute({"x": 1}) == {"x": 1, "y": 2, "total": 3}


async def test_keyword_only_parameters_are_filled():
    async def only(a, *, b, c=3):
        return {"got": (a, b, c)}

    g = Graph().add_node(node(start=True, end=True)(only))
    assert (await g.execute({"a": 1, "b": 2}))["got"] == (1, 2, 3)


async def test_none_is_a_value_and_beats_a_default():
    g = wire("start -> end", end=lambda x=1: {"got": x})
    assert (await g.execute({"x": None}))["got"] is None


async def test_kwargs_takes_every_value():
    g = wire("start -> end", start=step(b=2), end=take_all)
    await g.execute({"a": 1})
    assert g.args["end"] == [{"a": 1, "b": 2}]


async def test_a_missing_input_names_the_node_the_key_and_near_spellings():
    g = wire("start -> rank -> end", start=step(documnets=[]), rank=lambda documents: None)
    with raises("rank", "documents", "documnets", kind=MissingInputError):
        await g.execute({})


async def test_a_missing_input_that_a_sibling_wrote_suggests_a_join():
    g = wire(
        "start -> search, wait; wait -> rank; search, rank => end",
        search=step(1, hits=[]),
        wait=step(2),
        rank=lambda hits: None,
    )
    with raises("rank", "hits", "add_join", kind=MissingInputError):
        await g.execute({})


async def test_upstream_is_the_node_before_and_its_output():
    g = wire("start -> mid -> end", start=step(a=1), mid=step(b=2), end=lambda upstream: None)
    await g.execute({})
    [upstream] = g.took("end", "upstream")
    assert (upstream["node"], upstream["output"]) == ("mid", {"b": 2})


async def test_ctx_describes_the_call():
    deps = object()
    g = wire("start -> end", end=lambda ctx: None)
    result = await g.execute({}, deps=deps)
    [ctx] = g.took("end", "ctx")
    assert isinstance(ctx, Context)
    assert (ctx.run_id, ctx.node, ctx.attempt, ctx.deps) == (result.run_id, "end", 1, deps)


async def test_no_value_can_set_deps():
    g = wire("start -> end", start=step(deps="forged"), end=lambda ctx: {"got": ctx.deps})
    assert (await g.execute({"deps": "forged"}, deps="real"))["got"] == "real"


async def test_call_ids_differ_between_items_and_visits():
    g = wire(
        "start; work => again -> start, end",
        work=lambda ctx: None,
        again=route(lambda ctx: "start" if g.calls("again") == [1] else "end"),
    ).add_map("start", "work", over="items")
    await g.execute({"items": ["same", "same"]})
    assert len({ctx.call_id for ctx in g.took("work", "ctx") + g.took("again", "ctx")}) == 6


async def test_call_ids_do_not_depend_on_timing():
    async def ids(a, b):
        g = wire(
            "start -> a, b; a -> a2; b -> b2; a2, b2 => end",
            a=step(a),
            b=step(b),
            **dict.fromkeys(["a2", "b2", "end"], lambda ctx: {ctx.node: ctx.call_id}),
        )
        return await g.execute({})

    assert await ids(1, 2) == await ids(2, 1)


TAKERS = {
    "state": lambda state: None,
    "callback": lambda callback: None,
    "arms": lambda arms: None,
    "upstream": lambda upstream: None,
    "ctx": lambda ctx: None,
}


@pytest.mark.parametrize("name", TAKERS)
@pytest.mark.parametrize("origin", ["input", "write"])
async def test_an_injected_parameter_never_shadows_a_value(name, origin):
    given, written = ({name: 1}, {}) if origin == "input" else ({}, {name: 1})
    g = wire("start -> taker -> end", start=step(**written), taker=TAKERS[name])
    with raises("taker", name):
        await g.execute(given)


@pytest.mark.parametrize("name", TAKERS)
async def test_a_value_may_have_an_injected_name_if_no_node_takes_it(name):
    assert await wire("start -> end").execute({name: 1}) == {name: 1}


async def test_returning_none_writes_nothing():
    assert await wire("start -> end", start=lambda: None).execute({"a": 1}) == {"a": 1}


@pytest.mark.parametrize("output", ["text", ["a"], 0, False, ()], ids=repr)
async def test_a_return_that_is_not_a_dict_names_the_node_and_the_fix(output):
    g = wire("start -> sloppy -> end", sloppy=lambda: output)
    with raises("sloppy", "dict", type(output).__name__):
        await g.execute({})


async def test_a_nodes_exception_is_raised_as_it_is_with_a_note_naming_the_node():
    error = Boom()
    g = wire("start -> fragile -> end", fragile=fail(0, error))
    with raises("fragile", kind=Boom) as caught:
        await g.execute({})
    assert caught.value is error
    assert g.calls("end") == [0]


async def test_a_nodes_own_type_error_is_not_taken_for_a_missing_input():
    g = wire("start -> end", end=task(lambda x: len(x)))
    with raises("len", kind=TypeError):
        await g.execute({"x": 1})


def test_get_signature_does_not_quote_a_postponed_annotation():
    def search(limit: "int" = 3): ...

    assert node(search).get_signature() == "limit: int = 3"
