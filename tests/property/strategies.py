"""Draw structured programs, keeping to wirings whose meaning the contract settles."""

from itertools import count
from random import Random

from hypothesis import strategies as st

from tests.property.harness import digest
from tests.property.programs import (
    Agent,
    Branch,
    Choice,
    Fork,
    Loop,
    Map,
    Program,
    Step,
    Subgraph,
    is_open,
    walk,
)

# Each program uses only some of these. With all of them at once, few runs would get far.
FEATURES = ["trouble", "branches", "limits", "need", "reads", "subgraphs"]


@st.composite
def programs(draw):
    # When Hypothesis draws each choice, most of the programs are near copies of one another.
    features = [feature for feature in FEATURES if draw(st.integers(0, 2))]
    splits = draw(st.sampled_from([2, 5, 7, 9]))
    dice = Random(digest(draw(st.integers(0, 2**32)), features, splits))
    author = Author(dice, features, splits)
    return Program(
        author.body(3, end="step", blocks=author.pick(1, 2)),
        schema=author.one_in(4),
        on_conflict=author.pick("raise", "raise", "raise", "last"),
        seats=author.pick(1, 2) if author.one_in(4, "limits") else None,
    )


class Author:
    def __init__(self, dice, features, splits):
        self.dice = dice
        self.numbers = count()
        self.features = features
        self.splits_left = splits
        self.in_subgraph = False
        self.on_side = False

    def pick(self, *options):
        return self.dice.choice(options)

    def one_in(self, n, feature=None):
        if feature and feature not in self.features:
            return False
        return self.dice.randrange(n) == 0

    def body(self, depth, *, end="closed", blocks=None):
        """A body whose last block is a "step", is "closed" (one way out), or may be "open"."""
        body = [self.block(depth) for _ in range(blocks or self.pick(1, 1, 2))]
        last = body[-1]
        if end == "open" and is_open(last) and self.one_in(2):
            last.need, last.names_fork = None, False
            self.avoid_doubt(last)
        elif is_open(last) or (end == "step" and not isinstance(last, Step)):
            body.append(self.step(depth))
        return body

    def block(self, depth):
        if depth == 0 or self.splits_left == 0 or (depth < 3 and self.one_in(3)):
            return self.step(depth)
        self.splits_left -= 1
        if self.one_in(6, "subgraphs"):
            return self.subgraph(depth - 1)
        return self.pick(self.fork, self.map, self.choice, self.agent, self.loop)(depth - 1)

    def step(self, depth, *, kind="step"):
        step = Step(f"{kind}{next(self.numbers)}", self.pick("", "x", "y"))
        step.overwrites = self.one_in(12)
        step.declines = self.on_side and kind == "step" and self.one_in(3)
        if self.one_in(5, "reads"):
            step.reads_x = True
            return step
        if self.one_in(4, "trouble"):
            step.trouble = self.pick("raises", "raises", "hangs")
            step.retries = self.one_in(2)
            step.falls_back = kind == "step" and self.one_in(4)
        while depth and len(step.branches) < 2 and self.one_in(6, "branches"):
            step.branches.append(self.branch(depth - 1))
        return step

    def branch(self, depth):
        on = self.pick("success", "success", "always", "error")
        outer, self.on_side = self.on_side, True
        body = self.body(depth, end="step")
        self.on_side = outer
        return Branch(
            body,
            wait=self.in_subgraph or self.one_in(2),
            on=on,
            conditional=on == "success" and self.one_in(3),
        )

    def split(self, kind, depth, width, end):
        head = self.step(depth, kind=kind.__name__.lower())
        block = kind(head, [self.body(depth, end=end) for _ in range(width)])
        block.on_error = self.pick("raise", "collect", "settle")
        if self.one_in(2, "limits"):
            block.max_parallel = self.pick(1, 2)
        return block

    def fork(self, depth):
        width = self.pick(2, 3, 1)
        fork = self.split(Fork, depth, width, "open")
        fork.joins_head = width == 1 or self.one_in(4)
        if not fork.flat and self.one_in(2, "need"):
            fork.need = self.dice.randint(1, width)
        else:
            fork.selects = self.one_in(4)
        return fork

    def map(self, depth):
        names_fork = self.one_in(3)
        block = self.split(Map, depth, 1, "open" if names_fork else "closed")
        block.names_fork = names_fork
        if not block.flat and self.one_in(2, "need"):
            block.need = block.fewest = self.pick(1, 2)
        self.avoid_doubt(block)
        return block

    def choice(self, depth):
        width = self.pick(2, 3, 1)
        choice = self.split(Choice, depth, width, "open" if width > 1 else "closed")
        # After a lone `choice`, a join with one source would gather the fork around this block.
        choice.lists = "always" if width == 1 else self.pick("sometimes", "never", "always")
        choice.skips = choice.lists != "always" and self.one_in(3)
        choice.joined = choice.lists != "never" or choice.flat or self.one_in(2)
        choice.names_fork = choice.lists != "never" and not choice.flat and self.one_in(4)
        self.avoid_doubt(choice)
        return choice

    def agent(self, depth):
        agent = self.split(Agent, depth, self.pick(1, 2, 3), "closed")
        agent.joined = not self.one_in(3)
        self.avoid_doubt(agent)
        return agent

    def loop(self, depth):
        body = self.body(depth, end="open")
        if isinstance(body[0], Agent):
            # Else the two loops are one, and an arm that goes round either comes back to the agent.
            body.insert(0, self.step(depth))
        return Loop(self.step(depth, kind="loop"), [body])

    def subgraph(self, depth):
        outer = self.in_subgraph, self.on_side
        self.in_subgraph, self.on_side = True, False
        body = self.body(depth, end="step")
        self.in_subgraph, self.on_side = outer
        return Subgraph(f"sub{next(self.numbers)}", [body])

    def avoid_doubt(self, block):
        """Keep a fork from having no arm arrive, where the join to go on to would be ambiguous.

        If an inner router never runs, nothing says whether its one-source join is its own or ours.
        """
        if isinstance(block, Fork) or block.names_fork:
            return
        if block.flat and isinstance(block, Map):
            block.bodies[0].append(self.step(0))
        inner = [each for body in block.bodies for each in walk(body)]
        routers = [each for each in inner if isinstance(each, Choice)]
        if any(len(each.bodies) == 1 or not each.joined for each in routers):
            if not isinstance(block, Agent):
                block.fewest = max(block.fewest, 1)
            if block.on_error == "settle":
                block.on_error = "collect"
