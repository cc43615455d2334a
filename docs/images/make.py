"""Draws the pictures in this folder from real graphs: `uv run docs/images/make.py`."""

import runpy
from pathlib import Path

from graphai import Graph, node, router

HERE = Path(__file__).parent


def named(names: str, decorator=node):
    """Nodes that are only ever drawn."""
    return [decorator(lambda: None, name=name) for name in names.split()]


def review_folder() -> Graph:
    return runpy.run_path(str(HERE.parents[1] / "examples" / "review_folder.py"))["build_graph"]()


def research() -> Graph:
    fetch, extract = named("fetch extract")
    reader = Graph().set_start_node(fetch).add_edge(fetch, extract).set_end_node(extract)
    read = reader.as_node("read")
    ask, web, papers, rank, draft, email, chat = named("ask web papers rank draft email chat")
    publish, audit, alert, cache = named("publish audit alert cache")
    (review,) = named("review", router)

    def is_new(output, state):
        return output["new"]

    graph = Graph().set_start_node(ask).set_end_node(email).set_end_node(chat)
    graph.add_parallel(ask, [web, papers])
    graph.add_join([web, papers], rank, need=1)
    graph.add_map(rank, read, over="urls", item="url", max_parallel=4)
    graph.add_join([read], draft)
    graph.add_router([draft], review, [draft, publish])
    graph.add_parallel(publish, [email, chat], select=lambda channels: channels)
    graph.add_branch(rank, cache, condition=is_new)
    graph.add_branch(draft, alert, on="error")
    graph.add_branch(publish, audit, wait=False)
    return graph


if __name__ == "__main__":
    for build in review_folder, research:
        print(build().visualize(HERE / f"{build.__name__}.svg"))
