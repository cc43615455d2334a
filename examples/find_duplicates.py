"""Find files with the same content: one `Send` for each file, gathered by a reducer.

    uv run examples/find_duplicates.py [PATH ...]

The number of arms is decided at run time. Each gets a payload with one path and sees nothing else.
"""

import argparse
import hashlib
import operator
from collections import defaultdict
from pathlib import Path
from typing import Annotated, TypedDict

import anyio

from graphai import Graph, Send, node, router


class Search(TypedDict, total=False):
    files: list[Path]
    digests: Annotated[list[tuple[Path, str]], operator.add]
    groups: list[list[Path]]


class Job(TypedDict):
    file: Path


async def sha256(file: Path) -> str:
    def read() -> str:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    return await anyio.to_thread.run_sync(read)


@router(start=True, on_error="settle")
def hand_out(state: Search) -> list[Send]:
    return [Send("fingerprint", {"file": file}, label=str(file)) for file in state["files"]]


@node
async def fingerprint(state: Job):
    return {"digests": [(state["file"], await sha256(state["file"]))]}


@node(end=True)
async def group(state: Search):
    by_digest = defaultdict(list)
    for file, digest in state["digests"]:
        by_digest[digest].append(file)
    return {"groups": [files for files in by_digest.values() if len(files) > 1]}


def build_graph() -> Graph:
    graph = Graph(schema=Search)
    graph.add_edge(hand_out, fingerprint)
    graph.add_join([fingerprint], group)
    return graph


def main():
    parser = argparse.ArgumentParser(description="Find files with the same content.")
    parser.add_argument("paths", nargs="*", type=Path, default=[Path(__file__).parent])
    files = set()
    for path in parser.parse_args().paths:
        if not path.exists():
            parser.error(f"{path} does not exist")
        files.update(file.resolve() for file in [path, *path.rglob("*")] if file.is_file())

    result = build_graph().execute_sync({"files": sorted(files)})

    print(f"Files read: {len(result['digests'])}. Sets of duplicates: {len(result['groups'])}.")
    for same in result["groups"]:
        print("", *same, sep="\n")
    for arm in result.failures:
        print(f"Could not read {arm.label}: {arm.error}")


if __name__ == "__main__":
    main()
