"""Puts `{{ goal }}` and `{{ inputs.NAME }}` into a command's script.

Values travel in the environment, and the script only gains references to them. Pasting a quoted
value would not do: between the author's own double quotes, its `$(...)` would run.
"""

import ast
import json
import re
from dataclasses import dataclass
from typing import Any

from ._conditions import as_text
from ._files import Text
from ._templates import Templates, no_input

_SLOT = re.compile(r"\{\{\s*(?:goal|(inputs|vars)\.([\w-]+))\s*\}\}")
_OTHER_FORM = re.compile(r"\{\{-?\s*(?:goal|inputs|vars)\b.{0,40}")
_REFERENCES = {'"': "${%s}", "'": "'\"${%s}\"'", "$'": "'\"${%s}\"$'"}
_MAX_VALUE = 131_000  # Linux takes no longer variable.
_HEREDOC = re.compile(r"<<-?[ \t]*(['\"\\]?)([A-Za-z_][\w-]*)")
_PLAIN = re.compile(r"(?<!\S)#.*|<<<")
"""A comment, or the mark of a here-string."""
_ARITHMETIC = re.compile(r"\(\(|\$\[|\blet\s|\[\[.*\s-(?:eq|ne|lt|le|gt|ge)\s")
# Bash evaluates a variable's text in these places too, wherever in the script it was set.
_EVALUATES = re.compile(
    _ARITHMETIC.pattern
    + r"|\$\{[\w@*]+(?:\[(?![@*]\])|(?:\[.\])?:(?![-=+?]))|\]\+?="
    + r"|\b(?:declare|local|typeset)\s+-\w*i"
)
_SUBSCRIPT = re.compile(r"(?>.*?\w\[(?![\w :,.-]*\])).*[$`]", re.DOTALL)
"""One that may hold an expansion. That of `items[0]` is closed before any."""


@dataclass(frozen=True)
class Script:
    argv: list[str]
    env: dict[str, str]


def script_of(source: Text, language: str, templates: Templates) -> Script:
    if other := _OTHER_FORM.search(_SLOT.sub("", source.text)):
        raise source.place.error(
            f"Cannot fill {other[0]!r}. A script takes {{{{ goal }}}} and {{{{ inputs.NAME }}}}, "
            "with no filters or expressions."
        )
    slots = list(_SLOT.finditer(source.text))
    values = {f"GRAPHAI_VALUE_{n}": _value(each, source, templates) for n, each in enumerate(slots)}
    if language == "python":
        env = {name: json.dumps(value, default=str) for name, value in values.items()}
        argv = ["python3", "-c", _python(source, list(values))]
    else:
        env = {name: as_text(value) for name, value in values.items()}
        argv = ["bash", "-c", _shell(source, env)]
        if re.search(r"\$\{?goal\b", source.text):
            env["goal"] = templates.goal or ""
    evaluates = language == "shell" and _EVALUATES.search(source.text)
    for name, value in zip([*(each[0] for each in slots), "$goal"], env.values(), strict=False):
        if "\0" in value or len(value.encode(errors="replace")) > _MAX_VALUE:
            raise source.place.error(
                f"{name} holds a NUL or over {_MAX_VALUE:,} bytes, which a script's environment "
                "cannot. Put it in the context, and pipe it in with stdin_source."
            )
        if evaluates and _SUBSCRIPT.match(value):
            raise source.place.error(
                f"{name} holds text such as a[$(...)], which this script's arithmetic would run. "
                "Give the arithmetic a node of its own, or use language=python."
            )
    return Script(argv, env)


def _value(slot: re.Match[str], source: Text, templates: Templates) -> Any:
    if slot[1] == "vars":
        templates.note_vars(source.place)
    if slot[2] is not None and slot[2] not in templates.inputs:
        raise source.place.error(no_input(slot[2], templates.inputs))
    return templates.goal if slot[2] is None else templates.inputs[slot[2]]


def _python(source: Text, names: list[str]) -> str:
    def filled(form: str) -> str:
        pending = iter(names)
        return _SLOT.sub(lambda _: form.format(next(pending)), source.text)

    try:
        tree = ast.walk(ast.parse(filled("({})"))) if names else ()
        used = {each.id for each in tree if isinstance(each, ast.Name)}
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise source.place.error(f"This script is not valid Python: {error}.") from None
    if not used.issuperset(names):
        raise source.place.error(
            "In a Python script, {{ ... }} is a whole value. Take it out of the string or comment."
        )
    return filled("__import__('json').loads(__import__('os').environ['{}'])")


def _shell(source: Text, env: dict[str, str]) -> str:
    text, position = source.text, 0
    parts: list[str] = []
    quotings = _quoting(text)
    for slot, (name, value) in zip(_SLOT.finditer(text), env.items(), strict=True):
        start, end = slot.span()
        before, after, part = text[:start], text[end:], text[position:start]
        quoting, number = quotings[start], re.fullmatch(r"-?[0-9]+", value)
        if not number and _ARITHMETIC.search(before.rpartition("\n")[2] + after.partition("\n")[0]):
            raise source.place.error(
                f"{slot[0]} is on a line with shell arithmetic, so it must be a whole number."
            )
        if not number and quoting == "verbatim":
            raise source.place.error(
                f"{slot[0]} is in a quoted here-document, where nothing expands. Pass it as an "
                "argument, or take the quotes off the delimiter."
            )
        if quoting not in ("'", "verbatim"):  # A lone $ or \ would run into the reference.
            part = re.sub(r"\\.|\$\$|([$\\])\Z", lambda m: "\\" * bool(m[1]) + m[0], part)
        if not number:
            reference = _REFERENCES.get(quoting, '"${%s}"') % name
        elif quoting in ("'", "$'", "verbatim") or ".." in (before[-2:], after[:2]):
            reference = value
        else:  # Pasted, it could become a part of `2>` or `$a2`.
            reference = f"${{{name}}}"
        parts += part, reference
        position = end
    return "".join(parts) + text[position:]


def _quoting(text: str, outermost: str = "") -> list[str]:
    """What is open before each character of a script. A wrong answer only misplaces quotes."""
    found: list[str] = []
    opened, heredoc = [outermost], None
    while (position := len(found)) < len(text):
        char, inside, size = text[position], opened[-1], 1
        if len(opened) > 1 and char == (")" if inside == "(" else inside[-1]):
            opened.pop()
        elif inside == "'":
            pass
        elif char == "\\":
            size = 2
        elif inside == "$'":
            pass
        elif char == "`":
            opened.append(char)
        elif text.startswith("$(", position):
            opened.append("(")
            size = 2
        elif inside == '"':
            pass
        elif text.startswith("$'", position):
            opened.append("$'")
            size = 2
        elif char in "'\"(":
            opened.append(char)
        elif match := _PLAIN.match(text, position):
            size = len(match[0])
        elif match := _HEREDOC.match(text, position):
            heredoc = match
        elif char == "\n" and heredoc:
            end = re.compile(rf"^\t*{heredoc[2]}$", re.MULTILINE).search(text, position)
            body = text[position : end.end() if end else None]
            found += ["verbatim"] * len(body) if heredoc[1] else _quoting(body, '"')
            heredoc, size = None, 0
        found += [inside] * size
    return found[: len(text)]
