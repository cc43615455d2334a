"""Turn a structured program into a `Graph`."""

import operator
from typing import Annotated, NamedTuple, TypedDict

from graphai import Graph, Retry, Send, node, router
from tests.property.programs import (
    ATTEMPTS,
    BACKOFF,
    TIMEOUT,
    Agent,
    Boom,
    Choice,
    Fork,
    Loop,
    Map,
    Seen,
    Step,
    Subgraph,
    entry,
)


class Schema(TypedDict, total=False):
    log: Annotated[list, operator.add]
    turns: Annotated[dict, operator.or_]
    items: list
    x: str
    y: str


class Exit(NamedTuple):
    """The nodes a block ends in, and the options of the join they need, if they need one."""

    sources: list[str]
    join: dict | None = None


def build(program, body=None, limit=None):
    body = body or program.body
    if program.schema:
        keys = {"schema": Schema}
    else:
        keys = {"reducers": {"log": operator.add, "turns": operator.or_}}
    graph = Graph(max_steps=10_000, on_conflict=program.on_conflict, **keys)
    Wiring(program, graph, limit).body(body, after=None)
    return graph.set_start_node(entry(body)).set_end_node(body[-1].name)


class Wiring:
    def __init__(self, program, graph, limit):
        self.limit = limit
        self.program = program
        self.graph = graph

    def body(self, body, after):
        """Wire a body but for its last exit, which the caller will lead to the node `after`."""
        following = [*(entry([block]) for block in body[1:]), after]
        exits = [self.block(*pair) for pair in zip(body, following, strict=True)]
        for exit, destination in zip(exits[:-1], following, strict=False):
            self.connect(exit, destination)
        return exits[-1]

    def connect(self, exit, destination):
        if exit.join is not None:
            self.graph.add_join(exit.sources, destination, **exit.join)
        else:
            for source in exit.sources:
                self.graph.add_edge(source, destination)

    def block(self, block, after):
        if isinstance(block, Subgraph):
            self.graph.add_node(
                build(self.program, block.bodies[0], self.limit).as_node(block.name)
            )
            return Exit([block.name])
        if isinstance(block, Step):
            self.add(block, node)
            return Exit([block.name])

        head = block.head.name
        firsts = [entry(body) for body in block.bodies]
        options = {} if isinstance(block, Loop) else {"on_error": block.on_error}
        if getattr(block, "max_parallel", None):
            options["max_parallel"] = block.max_parallel
        if isinstance(block, Fork | Map):
            self.add(block.head, node, lambda seen: block.move(seen).writes)
        else:
            self.add(block.head, router, lambda seen: route(block, seen, after), **options)

        returns = isinstance(block, Agent | Loop)
        exits = [self.body(body, head if returns else after) for body in block.bodies]
        ends = [source for exit in exits for source in exit.sources]
        if isinstance(block, Fork):
            self.graph.add_parallel(head, firsts, select=selector(block), **options)
        elif isinstance(block, Map):
            self.graph.add_map(head, firsts[0], over="items", item="item", **options)
        else:
            for first in firsts:
                self.graph.add_edge(head, first)

        if isinstance(block, Loop):
            self.connect(exits[0], head)
        elif isinstance(block, Agent):
            self.connect(Exit(ends, {} if block.joined else None), head)
        if returns:
            return Exit([head])
        if getattr(block, "joins_head", False) or getattr(block, "skips", False):
            ends.insert(0, head)
        if isinstance(block, Choice) and not block.joined:
            return Exit(ends)
        return Exit(ends, {"need": block.need, "fork": head if block.names_fork else None})

    def add(self, step, decorator, decide=lambda seen: {}, **options):
        async def reader(ctx, arms, item="", log=(), turns=(), x=None):
            turns = tuple(sorted(dict(turns).items()))
            seen = Seen(step.name, item, tuple(log), turns, x, ctx.attempt)
            await ctx.deps.work(ctx, seen, given=arms, hang=step.fate(seen) == "hangs")
            if step.fate(seen):
                raise Boom(seen.stamp)
            return step.output(seen) | decide(seen)

        async def other(ctx, arms, item="", log=(), turns=()):
            return await reader(ctx, arms, item, log, turns)

        async def fallback(error):  # A plain def gets a thread, which a virtual clock outruns.
            return step.fallback(error)

        if step.trouble == "hangs":
            options["timeout"] = TIMEOUT
        if step.retries:
            options["retry"] = Retry(attempts=ATTEMPTS, delay=BACKOFF, factor=2, jitter=False)
        if step.trouble or self.program.seats:
            options["limit"] = self.limit
        if step.falls_back:
            options["fallback"] = fallback
        self.graph.add_node(decorator(name=step.name, **options)(reader if step.reads_x else other))
        for branch in step.branches:
            self.body(branch.body, after=None)
            self.graph.add_branch(
                step.name,
                entry(branch.body),
                condition=condition(branch),
                wait=branch.wait,
                on=branch.on,
            )


def route(block, seen, after):
    move = block.move(seen)
    choices = []
    for pick in move.picks:
        name = entry(block.bodies[pick.body])
        choices.append(Send(name, {"item": pick.item}, label=pick.item) if pick.item else name)
    if move.forks or move.leaves_as_list:
        return move.writes | {"choices": choices if move.forks else [after]}
    return move.writes | {"choice": choices[0] if choices else after}


def selector(fork):
    def select(turns):
        return [entry(fork.bodies[pick.body]) for pick in fork.select(turns["last"])]

    return select if fork.selects else None


def condition(branch):
    return (lambda output, state: branch.wanted(output)) if branch.conditional else None
