"""The table of rows. To add one, list it here and give contenders a function named its `shape`."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial

from . import cases, measures
from .targets import All, Faster, Growth, NearFloor, Target, UnderBytes


@dataclass(frozen=True)
class Row:
    """`measure` samples what a contender's `shape(*args)` returns, and checks it against `case`."""

    name: str
    shape: str
    args: tuple
    case: cases.Case | None
    target: Target | None
    _: KW_ONLY
    measure: Callable = measures.in_turn
    unit: str = "s"  # or "B"
    only: tuple[str, ...] = ()  # the contenders to run, if not all
    max_rounds: int | None = None


def _sized(family: str, shape: str, size: int, target: Target | None, **options) -> Row:
    return Row(f"{family}-{size}", shape, (size,), getattr(cases, shape)(size), target, **options)


def _streamed(name: str, shape: str, paced: bool) -> Row:
    target = All((Faster(2, "langgraph"), Faster(1, "graphai-lib")))
    only = ("graphai", "graphai-lib", "langgraph")
    return Row(name, shape, (paced,), cases.tokens(100_000), target, only=only, max_rounds=10)


def _durable(name: str, shape: str, args: tuple, target: Target, unit: str = "s") -> Row:
    case = (cases.durable_loop if shape == "durable_loop" else cases.map_items)(args[0])
    measure, rounds = (measures.stored_seconds, None) if unit == "s" else (measures.stored_bytes, 1)
    only = ("graphai", "floor", "langgraph")
    return Row(
        name, shape, args, case, target, measure=measure, unit=unit, only=only, max_rounds=rounds
    )


# The other peers with a map would take longer over 100,000 items than every other row together.
_HUGE = ("graphai", "floor", "pocketflow")

_TABLE = [
    _sized("chain", "chain", 10, Faster(2)),
    _sized("chain", "chain", 1_000, Faster(3)),
    _sized("loop", "loop", 1_000, Faster(3)),
    _sized("fork", "fork", 2, Faster(2)),
    _sized("fork", "fork", 16, Faster(2)),
    _sized("fork", "fork", 256, Faster(2)),
    Row(
        "serve-1000",
        "fork",
        (2,),
        cases.fork(2),
        Faster(2),
        measure=partial(measures.at_once, runs=1_000),
    ),
    _sized("map", "map_items", 100, NearFloor(1.6)),
    _sized("map", "map_items", 3_000, NearFloor(1.6)),
    Row("uneven", "uneven", (), cases.fork(4), NearFloor(1.03), max_rounds=5),
    Row(
        "import",
        "import_statement",
        (),
        None,
        Faster(2, "pydantic-graph"),
        measure=measures.fresh_import,
        max_rounds=10,
    ),
    _streamed("stream-events", "stream_events", paced=False),
    _streamed("stream-callback", "stream_text", paced=False),
    _streamed("stream-paced", "stream_events", paced=True),
    _durable("durable-loop", "durable_loop", (500, False), Faster(5, "langgraph")),
    _durable("durable-size", "durable_loop", (500, False), NearFloor(3), unit="B"),
    _durable("durable-size-delta", "durable_loop", (500, True), NearFloor(3), unit="B"),
    _durable("durable-map", "durable_map", (3_000,), Faster(10, "langgraph")),
    _sized(
        "memory",
        "map_items",
        100_000,
        UnderBytes(1_000),
        measure=measures.bytes_per_item,
        unit="B",
        only=_HUGE,
        max_rounds=1,
    ),
    _sized("scale", "map_items", 10_000, None, only=_HUGE, max_rounds=5),
    # Linear is 10x and quadratic 100x. Garbage collection and caches take even the floor past 15x.
    _sized("scale", "map_items", 100_000, Growth(20, "scale-10000"), only=_HUGE, max_rounds=3),
]

ROWS = {row.name: row for row in _TABLE}
