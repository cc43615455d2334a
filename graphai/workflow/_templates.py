"""Renders goals, prompts and stylesheets, once, in Jinja's sandbox.

A value is only ever a template's data, so braces or `$goal` in an input stay as they are.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .._extras import extra
from ..errors import suggestion
from . import _files
from ._errors import Notes, Place, WorkflowError
from ._files import MAX_BYTES, Text

with extra("workflow"):
    from jinja2 import FunctionLoader, StrictUndefined, TemplateSyntaxError, meta
    from jinja2.ext import Extension
    from jinja2.lexer import Token, TokenStream
    from jinja2.sandbox import ImmutableSandboxedEnvironment


def default_inputs(folder: Path, notes: Notes) -> dict[str, Any]:
    """`[run.inputs]` of the `workflow.toml` in `folder`."""
    if not (folder / "workflow.toml").exists():
        return {}
    source = _files.read(folder / "workflow.toml")
    try:
        settings = tomllib.loads(source.text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        at = re.search(r"line (\d+), column (\d+)", str(error))
        place = Place(source.place.file, *map(int, at.groups())) if at else source.place
        raise place.error(f"This is not valid TOML: {error}.") from None
    run = settings.pop("run", {})
    inputs = run.pop("inputs", {}) if isinstance(run, dict) else None
    if not isinstance(inputs, dict):
        raise source.place.error("[run.inputs] must be a table of names and values.")
    others = [*(f"run.{key}" for key in run), *sorted(settings.keys() - {"_version", "workflow"})]
    if others:
        notes.add(source.place, f"Only [run.inputs] is read, so {', '.join(others)} is ignored.")
    return inputs


def no_input(name: str, inputs: Mapping[str, Any]) -> str:
    return (
        f"The input {name!r} has no value.{suggestion(name, inputs)} Pass it with --input "
        f"{name}=VALUE (inputs= in Python), or set it under [run.inputs] in workflow.toml."
    )


class _Inputs:
    """Not a dict, whose methods would hide inputs called `items` or `values`."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)


class _DollarGoal(Extension):
    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            if token.type != "data":
                yield token
                continue
            for number, part in enumerate(re.split(r"\$goal\b", token.value)):
                if number:
                    yield Token(token.lineno, "variable_begin", "{{")
                    yield Token(token.lineno, "name", "goal")
                    yield Token(token.lineno, "variable_end", "}}")
                yield Token(token.lineno, "data", part)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**"])

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(each) if hasattr(each, "__len__") else abs(each) for each in (left, right)]
        repeats = hasattr(left, "__len__") or hasattr(right, "__len__")
        if (repeats or operator == "**") and sizes[0] * sizes[1] > MAX_BYTES:
            raise ValueError(f"The result of {operator} is too large")
        return super().call_binop(context, operator, left, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, _Inputs):
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, _Inputs) and argument not in obj._values:
            return self.undefined(no_input(argument, obj._values))
        return super().getitem(obj, argument)


class Templates:
    def __init__(self, folder: Path, inputs: Mapping[str, Any], notes: Notes) -> None:
        self.folder, self.inputs, self.notes = folder, inputs, notes
        self.goal: str | None = None

    def note_vars(self, place: Place) -> None:
        text = "Server-held vars are not supported, so vars.NAME reads the input NAME."
        self.notes.add(place, text, "vars")

    def render(self, value: Text | None, *, files: bool = True) -> str:
        if value is None:
            return ""
        source, folder = _files.resolve(value, self.folder) if files else (value, self.folder)
        if not re.search(r"\{[{%#]|\$goal", source.text):
            return source.text
        try:
            return self._render(source, folder)
        except WorkflowError:
            raise
        except TemplateSyntaxError as error:
            raise source.place.error(
                f"Line {error.lineno} of {error.name or 'this template'} is not valid: "
                f"{error.message} (put literal braces between {{% raw %}} and {{% endraw %}})."
            ) from None
        except Exception as error:  # An expression can raise anything.
            cause = str(error).removesuffix(".")
            raise source.place.error(f"Cannot render this template. {cause}.") from None

    def _render(self, source: Text, folder: Path) -> str:
        def checked(text: Text) -> str:
            tree = sandbox.parse(text.text, name=None if text is source else text.place.file)
            if None in meta.find_referenced_templates(tree):
                raise text.place.error("An include needs a literal path, in quotes.")
            if "vars" in text.text and "vars" in meta.find_undeclared_variables(tree):
                self.note_vars(text.place)
            return text.text

        def include(name: str) -> str:
            return checked(_files.read(_files.locate(name, folder, source.place), source.place))

        sandbox = _Sandbox(
            loader=FunctionLoader(include),
            undefined=StrictUndefined,
            extensions=[_DollarGoal],
            keep_trailing_newline=True,
            finalize=lambda value: str(value).lower() if isinstance(value, bool) else value,
        )
        names: dict[str, Any] = dict.fromkeys(("inputs", "vars"), _Inputs(self.inputs))
        if self.goal is not None:
            names["goal"] = self.goal
        parts, size = [], 0
        for part in sandbox.from_string(checked(source)).generate(names):
            parts.append(part)
            if (size := size + len(part)) > MAX_BYTES:
                raise source.place.error(f"A template may give at most {MAX_BYTES:,} characters.")
        return "".join(parts)
