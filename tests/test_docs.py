"""Every Python block in the README and the docs runs, and prints what the page says it does.

The blocks of a page share a namespace and an event loop, may use `await` at the top level, and
run in an empty folder. When the next block under the same heading is `text`, it is the output.
"""

import ast
import asyncio
import inspect
import os
import re
import sys
import textwrap
import types
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest
import structlog

import graphai

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(
    r"^(?P<fence> *`{3,})(?P<language>\w*)[^\n]*\n(?P<body>.*?)^(?P=fence) *$",
    re.MULTILINE | re.DOTALL,
)


class Block(NamedTuple):
    line: int
    code: str
    output: str | None


def python_blocks(markdown):
    fences = list(FENCE.finditer(markdown))
    for fence, after in zip(fences, [*fences[1:], None], strict=False):
        if fence["language"] not in ("python", "py"):
            continue
        has_output = (
            after is not None
            and after["language"] == "text"
            and "\n#" not in markdown[fence.end() : after.start()]
        )
        yield Block(
            line=markdown.count("\n", 0, fence.start("body")) + 1,
            code=textwrap.dedent(fence["body"]),
            output=textwrap.dedent(after["body"]) if has_output else None,
        )


def read(page):
    return page.read_text(encoding="utf-8")


def page_name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture
def namespace(tmp_path, monkeypatch):
    # A real module, because dataclasses and type hints look names up in sys.modules.
    module = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", module)
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):
        yield vars(module)
    structlog.reset_defaults()


@pytest.mark.parametrize("page", [p for p in PAGES if any(python_blocks(read(p)))], ids=page_name)
def test_blocks_run_and_print_what_the_page_shows(page, namespace, capsys):
    with asyncio.Runner() as runner:
        for block in python_blocks(read(page)):
            # The padding makes a traceback point at the right line of the page.
            source = "\n" * (block.line - 1) + block.code
            code = compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
            if inspect.iscoroutine(pending := eval(code, namespace)):
                runner.run(pending)
            printed = capsys.readouterr().out
            if block.output is not None:
                assert printed == block.output, f"{page_name(page)}:{block.line}"


def test_output_is_paired_only_with_the_block_before_it_under_one_heading():
    markdown = (
        "```python\na\n```\nIt prints:\n```text\nA\n```\n"
        "```python\nb\n```\n## Next\n```text\nB\n```\n"
        "- item\n  ```python\n  c\n  ```\n"
    )
    assert list(python_blocks(markdown)) == [(2, "a\n", "A\n"), (9, "b\n", None), (17, "c\n", None)]


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", FENCE.sub("", read(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_is_documented():
    words = {word for page in PAGES for word in re.findall(r"\w+", read(page))}
    assert sorted(set(graphai.__all__) - words) == []
