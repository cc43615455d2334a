"""Parameter descriptions from Google, NumPy and Sphinx docstrings."""

import re
from inspect import cleandoc

_TITLE = r"(?:(?:Keyword |Other )?(?:Args|Arguments|Parameters|Params)|Attributes)"
_INDENTED = r"(?:\n+[ \t]+\S.*)*"
_GOOGLE = re.compile(rf"^{_TITLE}:[ \t]*$({_INDENTED})", re.MULTILINE)
_NUMPY = re.compile(
    rf"^{_TITLE}[ \t]*\n-{{3,}}[ \t]*$((?s:.*?))(?=^\S.*\n-{{3,}}[ \t]*$|\Z)", re.MULTILINE
)
_SPHINX = re.compile(
    r"^:(param|parameter|arg|argument|key|keyword|ivar|type|vartype) +(?:[^:\n]* )?[\\*]*(\w+) *:"
    rf"(.*{_INDENTED})",
    re.MULTILINE,
)
_GOOGLE_ENTRY = re.compile(r"\**(\w+) *(?:\(.*?\))? *:((?s:.*))")


def parse(docstring: str | None) -> tuple[str, dict[str, str]]:
    """The docstring less its parameter sections, and what they say of each parameter."""
    text, described = cleandoc(docstring or ""), {}
    if re.match(rf"{_TITLE}:\n\S", text):  # With nothing above a section, cleandoc flattens it.
        text = text.replace("\n", "\n ")
    for section in _GOOGLE.findall(text):
        for entry in _entries(section):
            if match := _GOOGLE_ENTRY.match(entry):
                described[match[1]] = match[2]
    for section in _NUMPY.findall(text):
        for entry in _entries(section):
            head, _, body = entry.partition("\n")
            described |= dict.fromkeys(re.findall(r"\w+", head.partition(":")[0]), body)
    for field, name, body in _SPHINX.findall(text):
        if not field.endswith("type"):
            described[name] = body
    for pattern in (_GOOGLE, _NUMPY, _SPHINX):
        text = pattern.sub("", text)
    summary = re.sub(r"\n{3,}", "\n\n", text).strip()
    return summary, {name: " ".join(body.split()) for name, body in described.items()}


def _entries(section: str) -> list[str]:
    """Each line at the section's own indent, with the deeper lines under it."""
    return re.split(r"\n(?=\S)", cleandoc("\n" + section))
