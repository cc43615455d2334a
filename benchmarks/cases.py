"""The work in each shape of graph: a run's input, and the values that it must end with.

The seed differs between the runs of a batch, so a run that sees another's values is caught.
"""

from collections.abc import Callable

Case = Callable[[int], tuple[dict, dict]]

# The arms of the uneven fork, each node as (index, seconds asleep).
UNEVEN = (((2, 0.1), (0, 0.01)), ((3, 0.01), (1, 0.1)))


def chain(length: int) -> Case:
    """Each node adds one to `count`."""
    return lambda seed: ({"count": seed}, {"count": seed + length})


def loop(rounds: int) -> Case:
    """A router node picks a tool, which adds one to `count`, until `stop`; then an end node."""
    return lambda seed: ({"count": seed, "stop": seed + rounds}, {"answer": seed + rounds})


def fork(nodes: int) -> Case:
    """After an empty start node, node i sleeps and writes `a<i>`; the join adds `a0` and `a1`."""

    def case(seed: int) -> tuple[dict, dict]:
        written = {f"a{index}": seed + index for index in range(nodes)}
        return {"seed": seed}, {**written, "total": 2 * seed + 1}

    return case


def map_items(size: int) -> Case:
    """After an empty start node, a worker suspends and doubles each item; the join counts them."""

    def case(seed: int) -> tuple[dict, dict]:
        items = list(range(seed, seed + size))
        return {"items": items}, {"results": [2 * item for item in items], "total": size}

    return case


def message(index: int) -> dict:
    # Not "role" and "content", which DeltaChannel would turn into a LangChain message.
    return {"speaker": "assistant", "text": f"{index:010}" * 100}


def durable_loop(steps: int) -> Case:
    """A node takes all the `messages`, adds one of 1 kB, and chooses itself until `stop`."""
    messages = list(map(message, range(steps)))
    return lambda seed: ({"messages": [], "stop": steps}, {"messages": messages})


def tokens(size: int) -> Case:
    """One node sends each word as a token, and a reader in another task keeps the text of each."""

    def case(seed: int) -> tuple[dict, dict]:
        words = tuple(map(str, range(seed, seed + size)))
        return {"words": words}, {"heard": list(words)}

    return case
