"""Profile a piece of prose: typed state, a reducer and four ways to wire one fork.

    uv run examples/profile_text.py [FILE] [--wiring direct|tidied|selective|nested]

Each analyser changes a `Profile` and returns it. They fill different fields, apart from
`remarks`, whose reducer keeps a line from each.
"""

import argparse
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from graphai import Graph, node, reducer

ENOUGH_WORDS = 50
LONG_WORD = 7


@dataclass
class Profile:
    text: str
    sentences: int = 0
    long_share: float = 0.0
    themes: list[str] = field(default_factory=list)
    remarks: Annotated[list[str], reducer(list.__add__)] = field(default_factory=list)
    card: str = ""


def words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text.lower())


@node
async def tidy(state: Profile) -> Profile:
    """Drop Markdown code blocks, which are not prose, and even out the spacing."""
    state.text = " ".join(re.sub(r"```.*?```", "", state.text, flags=re.DOTALL).split())
    return state


@node
async def count_sentences(state: Profile) -> Profile:
    lengths = [n for part in re.split(r"[.!?]\s", state.text) if (n := len(words(part)))]
    state.sentences = len(lengths)
    state.remarks = [f"words in the longest sentence: {max(lengths, default=0)}"]
    return state


@node
async def weigh_words(state: Profile) -> Profile:
    found = words(state.text)
    state.long_share = sum(len(word) >= LONG_WORD for word in found) / max(len(found), 1)
    state.remarks = [f"longest word: {max(found, key=len)}"] if found else []
    return state


@node
async def find_themes(state: Profile) -> Profile:
    counts = Counter(word for word in words(state.text) if len(word) > 4)
    state.themes = [word for word, count in counts.most_common(3) if count > 1]
    state.remarks = [f"distinct words of five letters or more: {len(counts)}"]
    return state


@node(end=True)
async def write_card(state: Profile) -> Profile:
    lines = [
        f"Sentences: {state.sentences}",
        f"Long words: {state.long_share:.0%}",
        f"Themes: {', '.join(state.themes) or 'none'}",
    ]
    state.card = "\n".join(lines + [f"* {remark}" for remark in state.remarks])
    return state


def direct() -> Graph:
    """The first analyser opens the fork and is itself a source of the join."""
    graph = Graph(schema=Profile)
    graph.add_parallel(count_sentences, [weigh_words, find_themes])
    graph.add_join([count_sentences, weigh_words, find_themes], write_card)
    return graph.set_start_node(count_sentences)


def tidied(select=None, on_conflict="raise") -> Graph:
    """A cleaning step opens the fork, so all three analysers overlap."""
    analysers = [count_sentences, weigh_words, find_themes]
    graph = Graph(schema=Profile, on_conflict=on_conflict)
    graph.add_parallel(tidy, analysers, select=select)
    graph.add_join(analysers, write_card)
    return graph.set_start_node(tidy)


def worth_running(state: Profile) -> list[str]:
    always = ["count_sentences", "weigh_words"]
    return [*always, "find_themes"] if len(words(state.text)) >= ENOUGH_WORDS else always


def selective() -> Graph:
    """A short text has no themes to find, so that arm is left out."""
    return tidied(select=worth_running)


def nested() -> Graph:
    """The whole of `direct`, fork included, runs as one node of a larger graph."""
    inner = direct().as_node("profile")
    graph = Graph(schema=Profile).add_edge(tidy, inner)
    return graph.set_start_node(tidy).set_end_node(inner)


WIRINGS = {build.__name__: build for build in (direct, tidied, selective, nested)}


def main():
    parser = argparse.ArgumentParser(description="Profile a piece of prose.")
    readme = Path(__file__).resolve().parent.parent / "README.md"
    parser.add_argument("file", nargs="?", type=Path, default=readme, help="UTF-8 text")
    parser.add_argument("--wiring", choices=WIRINGS, default="tidied")
    args = parser.parse_args()
    try:
        text = args.file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {args.file}: {error}")
    print(WIRINGS[args.wiring]().execute_sync(Profile(text)).state.card)


if __name__ == "__main__":
    main()
