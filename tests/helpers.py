"""Small graphs written on one line, which record what their nodes did and when.

    g = wire("start -> a, b => end", a=step(1, x=1), b=step(2, y=2))
    assert await g.execute({}) == {"x": 1, "y": 2}
    assert g.started["end"] == [2]

`->` is a plain edge from each name on its left to each on its right, `=>` is a join, and `;`
separates statements. A name on its own only adds the node. `start` is the start node, and names
that begin with `end` are end nodes. A node given no function does nothing.

Every function runs on the event loop, lambdas included, because the virtual clock would jump
while a worker thread was busy.
"""

import inspect
import re
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product

import anyio
import pytest

from graphai import Graph, GraphError, node, router

now = anyio.current_time


class Boom(Exception):
    """A failure that can only have come from a test's own node."""


@dataclass(frozen=True)
class Spec:
    decorator: object
    fn: object
    options: dict


def task(fn, **options):
    """A node with options."""
    return Spec(node, fn, options)


def route(fn, **options):
    """A router."""
    return Spec(router, fn, options)


def step(seconds=0, /, **writes):
    """A function that waits and then writes."""

    async def fn():
        await anyio.sleep(seconds)
        return writes

    return fn


def fail(seconds=0, error=None):
    """A function that waits and then raises."""

    async def fn():
        await anyio.sleep(seconds)
        raise error or Boom("boom")

    return fn


def script(*outcomes):
    """A function that returns or raises the next outcome on each call."""
    remaining = iter(outcomes)

    def fn():
        outcome = next(remaining)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return fn


def choose(*choices, **options):
    """A router that makes the next choice on each call."""
    return route(script(*choices), **options)


def take_all(**values):
    """A function whose only purpose is to leave every value in `Traced.args`."""


async def nap(item):
    """A map worker that waits `abs(item)` seconds, and then fails if the item is negative."""
    await anyio.sleep(abs(item))
    if item < 0:
        raise Boom(item)
    return {"out": [item]}


class Traced(Graph):
    """A graph that keeps, by node name, the times and arguments of every attempt."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.started = defaultdict(list)
        self.finished = defaultdict(list)
        self.cancelled = defaultdict(list)
        self.args = defaultdict(list)
        self.running = Counter()
        self.peak = Counter()

    def wire(self, wiring, /, **functions):
        for name in dict.fromkeys([*re.findall(r"\w+", wiring), *functions]):
            self.add_node(self._recorded(name, functions.get(name, step())))
        for statement in wiring.split(";"):
            parts = re.split("(->|=>)", statement)
            groups = [re.findall(r"\w+", part) for part in parts[::2]]
            for sources, arrow, targets in zip(groups, parts[1::2], groups[1:], strict=False):
                if arrow == "=>":
                    self.add_join(sources, *targets)
                else:
                    for source, target in product(sources, targets):
                        self.add_edge(source, target)
        return self

    def calls(self, *names):
        """How many times each named node started."""
        return [len(self.started[name]) for name in names]

    def took(self, name, parameter):
        """What a node was given for one parameter, call by call."""
        return [args[parameter] for args in self.args[name]]

    def _recorded(self, name, spec):
        spec = spec if isinstance(spec, Spec) else task(spec)

        async def fn(**args):
            self.started[name].append(now())
            self.args[name].append(args)
            self.running[name] += 1
            self.peak[name] = max(self.peak[name], self.running[name])
            try:
                output = spec.fn(**args)
                output = await output if inspect.isawaitable(output) else output
            except anyio.get_cancelled_exc_class():
                self.cancelled[name].append(now())
                raise
            finally:
                self.running[name] -= 1
            self.finished[name].append(now())
            return output

        fn.__signature__ = inspect.signature(spec.fn)
        flags = {"start": name == "start", "end": name.startswith("end")}
        return spec.decorator(name=name, **flags, **spec.options)(fn)


def wire(wiring, /, **functions):
    return Traced().wire(wiring, **functions)


def text_of(error):
    """All that a traceback shows of an error: its message and its notes."""
    return "\n".join([str(error), *getattr(error, "__notes__", [])])


@contextmanager
def raises(*words, kind=GraphError):
    """Expect an error whose message or notes hold every one of the words."""
    with pytest.raises(kind) as caught:
        yield caught
    text = text_of(caught.value)
    assert [word for word in words if word not in text] == [], text
