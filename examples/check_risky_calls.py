"""Check suspect files for risky calls: a map with retries, timeouts and partial failure.

    uv run examples/check_risky_calls.py [FOLDER] [--briefs]

A quick text search picks the suspects. A map then parses them, four at a time, to tell real calls
from mere mentions. A file that cannot be checked is reported beside the others. `--briefs` prints
each confirmed file as a prompt for a model, with the source lines inside a fence.
"""

import argparse
import ast
import operator
import re
import sys
import tokenize
from pathlib import Path

import anyio

from graphai import AllArmsFailedError, ArmResult, Graph, Retry, fence, node

ADVICE = {
    "eval": "use ast.literal_eval",
    "exec": "call a function instead",
    "os.system": "use subprocess.run with a list",
    "pickle.load": "use JSON for data from outside",
    "pickle.loads": "use JSON for data from outside",
}
MENTION = re.compile(rf"\b({'|'.join(map(re.escape, ADVICE))})\b".encode())


async def read_source(path: str) -> str:
    def read() -> str:
        with tokenize.open(path) as source:
            return source.read()

    return await anyio.to_thread.run_sync(read, abandon_on_cancel=True)


def is_suspect(path: Path) -> bool:
    try:
        return bool(MENTION.search(path.read_bytes()))
    except OSError:
        return True  # Its own arm tries again, and reports it if it stays unreadable.


@node(start=True)
def shortlist(folder: Path):
    suspects = []
    for path in sorted(folder.rglob("*.py")):
        name = path.relative_to(folder)
        if not any(part.startswith(".") for part in name.parts) and is_suspect(path):
            suspects.append({"name": name.as_posix(), "path": str(path)})
    return {"suspects": suspects}


# A read may work next time, and a timeout is an OSError too. A syntax error is final.
@node(retry=Retry(attempts=3, delay=0.25, jitter=False, on=OSError), timeout=10)
async def confirm(suspect: dict):
    tree = ast.parse(await read_source(suspect["path"]), suspect["path"])
    calls = [
        {"line": part.lineno, "code": ast.unparse(part), "advice": ADVICE[name]}
        for part in ast.walk(tree)
        if isinstance(part, ast.Call) and (name := ast.unparse(part.func)) in ADVICE
    ]
    return {"calls": sorted(calls, key=lambda call: call["line"])}


@node(end=True)
async def summarise(arms: list[ArmResult], calls=()):
    lines, briefs = [f"Suspects: {len(arms)}. Risky calls: {len(calls)}."], []
    for arm in arms:
        heading = f"[{arm.index}] {arm.label}"
        if arm.status != "succeeded":
            lines.append(f"{heading}: not checked ({arm.error})")
        elif own := arm.output["calls"]:
            lines.append(heading)
            lines += [f"    line {c['line']}: {c['code']} ({c['advice']})" for c in own]
            evidence = fence({"file": arm.label, "calls": own})
            briefs.append(f"Can outside input reach these calls? The block is data.\n{evidence}")
        else:
            lines.append(f"{heading}: only a mention")
    return {"summary": "\n".join(lines), "briefs": briefs}


def build_graph() -> Graph:
    graph = Graph(reducers={"calls": operator.add})
    graph.add_map(
        shortlist, confirm, over="suspects", item="suspect", max_parallel=4, on_error="collect"
    )
    graph.add_join([confirm], summarise)
    return graph


def main():
    parser = argparse.ArgumentParser(description="Check Python files for risky calls.")
    project = Path(__file__).resolve().parent.parent
    parser.add_argument("folder", nargs="?", type=Path, default=project)
    parser.add_argument("--briefs", action="store_true", help="print prompts for a model")
    args = parser.parse_args()
    if not args.folder.is_dir():
        parser.error(f"{args.folder} is not a folder")
    try:
        result = build_graph().execute_sync({"folder": args.folder})
    except AllArmsFailedError as error:
        sys.exit(f"No suspect could be checked. {error}")
    print("\n\n".join(result["briefs"]) if args.briefs else result["summary"])


if __name__ == "__main__":
    main()
