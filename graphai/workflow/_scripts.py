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
_HEREDOC = re.compile(r"<<-?[ \t]*(['\"\\]?)([A-Za-z_][\w-]*)")
_ARITHMETIC = re.compile(r"\(\(|\$\[|\blet\s|\[\[.*\s-(?:eq|ne|lt|le|gt|ge)\s")


@dataclass(frozen=True)
class Script:
    argv: list[str]
    env: dict[str, str]


def script_of(source: Text, language: str, templates: Templates) -> Script:
    slots = list(_SLOT.finditer(source.text))
    values = {f"GRAPHAI_VALUE_{n}": _value(each, source, templates) for n, each in enumerate(slots)}
    if language == "python":
        env = {name: json.dumps(value, default=str) for name, value in values.items()}
        return Script(["python3", "-c", _python(source, list(values))], env)
    env = {name: as_text(value) for name, value in values.items()}
    named = iter(env.items())
    text = _SLOT.sub(lambda slot: _reference(source, slot, *next(named)), source.text)
    if re.search(r"\$\{?goal\b", text):
        env["goal"] = templates.goal or ""
    return Script(["bash", "-c", text], env)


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


def _reference(source: Text, slot: re.Match[str], name: str, value: str) -> str:
    text = source.text
    line = text[: slot.start()].rpartition("\n")[2] + text[slot.start() :].partition("\n")[0]
    if re.fullmatch(r"-?[0-9]+", value):
        return value
    if _ARITHMETIC.search(line):  # Bash evaluates a variable's text there.
        raise source.place.error(
            f"{slot[0]} is on a line with shell arithmetic, so it must be a whole number."
        )
    quoting = _quoting(text[: slot.start()])
    if quoting == "verbatim":
        raise source.place.error(
            f"{slot[0]} is in a quoted here-document, where nothing expands. Pass it as an "
            "argument, or take the quotes off the delimiter."
        )
    return {'"': "${%s}", "'": "'\"${%s}\"'"}.get(quoting, '"${%s}"') % name


def _quoting(before: str) -> str:
    """What is open at the end of a script's beginning. A wrong answer only misplaces quotes."""
    opened, position, heredoc = [""], 0, None
    while position < len(before):
        char, inside = before[position], opened[-1]
        if char == inside and char != "(":
            opened.pop()
        elif inside == "'":
            pass
        elif char == "\\":
            position += 1
        elif char == "`":
            opened.append(char)
        elif before.startswith("$(", position):
            opened.append("(")
            position += 1
        elif inside == '"':
            pass
        elif char in "'\"(":
            opened.append(char)
        elif char == ")" and inside == "(":
            opened.pop()
        elif char == "#" and not before[position - 1 : position].strip():
            position += len(before[position:].partition("\n")[0]) - 1
        elif before.startswith("<<<", position):
            position += 2
        elif match := _HEREDOC.match(before, position):
            heredoc = match
        elif char == "\n" and heredoc:
            end = re.compile(rf"^\t*{heredoc[2]}$", re.MULTILINE).search(before, position)
            if end is None:
                return "verbatim" if heredoc[1] else '"'
            position, heredoc = end.end(), None
        position += 1
    return opened[-1]
