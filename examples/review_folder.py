"""Review a folder of Python code: a fork, a join, a router loop and two side branches.

    uv run examples/review_folder.py [FOLDER] [--top N] [--audit FILE]

Three analysers read the parsed files at once and join into a ranking. A router then opens the
worst files one by one. A detached branch keeps an audit log. Another branch names the reviewers
in FOLDER/OWNERS; where there is no such file it fails, and the review carries on without it.
"""

import argparse
import ast
import json
import operator
import os
import sys
import tempfile
import tokenize
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import structlog

import graphai
from graphai import Graph, node, router

MAX_DECISIONS = 6
FINDINGS_SHOWN = 3
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DECISIONS = (ast.If, ast.IfExp, ast.For, ast.AsyncFor, ast.While, ast.ExceptHandler, ast.BoolOp)


@dataclass(frozen=True)
class Finding:
    file: str
    line: int
    points: int
    message: str


def python_files(folder: Path) -> Iterator[Path]:
    """Yield the source files, leaving out hidden folders and virtual environments."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and not os.path.exists(Path(parent, name, "pyvenv.cfg"))
        )
        yield from (Path(parent, name) for name in sorted(files) if name.endswith(".py"))


@node(start=True)
def parse(folder: Path):
    trees, skipped = {}, {}
    for path in python_files(folder):
        file = path.relative_to(folder).as_posix()
        try:
            with tokenize.open(path) as source:
                trees[file] = ast.parse(source.read(), file)
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            skipped[file] = str(error)
    return {"trees": trees, "skipped": skipped}


@node
def complexity(trees: dict[str, ast.Module]):
    findings = []
    for file, tree in trees.items():
        for function in (part for part in ast.walk(tree) if isinstance(part, FUNCTIONS)):
            count = sum(isinstance(part, DECISIONS) for part in ast.walk(function))
            if count > MAX_DECISIONS:
                message = f"{function.name} makes {count} decisions"
                findings.append(Finding(file, function.lineno, count - MAX_DECISIONS, message))
    return {"findings": findings}


@node
def docstrings(trees: dict[str, ast.Module]):
    findings = [
        Finding(file, part.lineno, 1, f"{part.name} has no docstring")
        for file, tree in trees.items()
        for part in tree.body
        if isinstance(part, (*FUNCTIONS, ast.ClassDef))
        and not part.name.startswith("_")
        and not ast.get_docstring(part)
    ]
    return {"findings": findings}


def hazard(part: ast.AST) -> str | None:
    match part:
        case ast.ExceptHandler(type=None):
            return "a bare except also catches cancellation"
        case ast.Call(func=ast.Name(id="eval" | "exec" as name)):
            return f"{name} runs text as code"
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            defaults = part.args.defaults + part.args.kw_defaults
            if any(isinstance(value, ast.List | ast.Dict | ast.Set) for value in defaults):
                return f"{part.name} has a mutable default"
    return None


@node
def hazards(trees: dict[str, ast.Module]):
    findings = [
        Finding(file, part.lineno, 5, message)
        for file, tree in trees.items()
        for part in ast.walk(tree)
        if (message := hazard(part))
    ]
    return {"findings": findings}


@node
async def rank(findings: list[Finding], top: int):
    scores = Counter()
    for finding in findings:
        scores[finding.file] += finding.points
    return {"queue": scores.most_common(top), "sections": []}


@router
async def triage(queue: list[tuple[str, int]]):
    return "drill" if queue else "report"


@node
async def drill(queue: list[tuple[str, int]], findings: list[Finding]):
    (file, score), *rest = queue
    own = sorted((f for f in findings if f.file == file), key=lambda f: (-f.points, f.line))
    lines = [f"{file}: score {score}"]
    lines += [f"  line {finding.line}: {finding.message}" for finding in own[:FINDINGS_SHOWN]]
    return {"queue": rest, "file": file, "score": score, "sections": ["\n".join(lines)]}


@node(end=True)
async def report(trees: dict, skipped: dict, findings: list[Finding], sections: list[str]):
    summary = [f"Files reviewed: {len(trees)}. Findings: {len(findings)}."]
    summary += [f"Skipped {file}: {reason}" for file, reason in skipped.items()]
    return {"report": "\n\n".join(["\n".join(summary), *sections])}


def append_row(path: Path, **row):
    with path.open("a", encoding="utf-8") as log:
        log.write(json.dumps(row) + "\n")


@node
def audit(audit_log: Path, file: str, score: int, ctx):
    append_row(audit_log, run=ctx.run_id, file=file, score=score)


@node
def assign_owners(folder: Path, audit_log: Path, ctx):
    owners = (folder / "OWNERS").read_text(encoding="utf-8-sig").split()
    append_row(audit_log, run=ctx.run_id, owners=owners)


def build_graph() -> Graph:
    analysers = [complexity, docstrings, hazards]
    graph = Graph(max_steps=10_000, reducers={"findings": operator.add, "sections": operator.add})
    graph.add_parallel(parse, analysers)
    graph.add_join(analysers, rank)
    graph.add_router([rank, drill], triage, [drill, report])
    graph.add_branch(drill, audit, wait=False)
    graph.add_branch(rank, assign_owners)
    return graph


def one_line(logger, level, event):
    """Render a log event without its traceback, since `main` prints each branch's error."""
    return f"[{level}] {event['event']}: {event['node']}"


def main():
    parser = argparse.ArgumentParser(description="Review a folder of Python code.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path(graphai.__file__).parent)
    parser.add_argument("--top", type=int, default=3, help="how many files to open (default: 3)")
    parser.add_argument("--audit", type=Path, help="the log to append to (default: a temp file)")
    args = parser.parse_args()
    if not args.folder.is_dir():
        parser.error(f"{args.folder} is not a folder")
    if not 1 <= args.top <= 1000:
        parser.error("--top must be from 1 to 1000")
    if args.audit is None:
        with tempfile.NamedTemporaryFile(prefix="review-", suffix=".jsonl", delete=False) as log:
            args.audit = Path(log.name)

    structlog.configure([one_line], logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    values = {"folder": args.folder, "top": args.top, "audit_log": args.audit}
    result = build_graph().execute_sync(values)

    print(result["report"])
    print(f"\nAudit log: {args.audit}")
    for failure in result.branch_errors:
        print(f"Branch {failure.destination} failed, and the review went on: {failure.error}")


if __name__ == "__main__":
    main()
