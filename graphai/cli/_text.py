"""Makes run data safe and short enough for a terminal."""

import json
import re
from typing import Any

# Control characters, lone surrogates, and the marks that reorder a line.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def clean(text: str) -> str:
    """Spells out whatever a terminal would obey, except newlines and tabs."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(clean(text[: 4 * limit]).split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def labelled(key: str, text: str) -> str:
    """`key: text`, or the text indented below if it has several lines."""
    lines = clean(text).rstrip("\n").split("\n")
    if len(lines) == 1:
        return f"{one_line(key)}: {lines[0]}".rstrip()
    return "\n".join([f"{one_line(key)}:", *(f"  {line}".rstrip() for line in lines)])


def as_json(data: Any) -> str:
    # Escaped to ASCII, it holds nothing that a terminal obeys, and fits any encoding.
    return json.dumps(_finite(data), indent=2)


def _finite(data: Any) -> Any:
    if isinstance(data, float) and data - data != 0:
        return str(data)
    if isinstance(data, dict):
        return {key: _finite(each) for key, each in data.items()}
    return [_finite(each) for each in data] if isinstance(data, list | tuple) else data


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def described(error: BaseException) -> str:
    """graphai's own errors are whole sentences, and others need their type."""
    text, kind = str(error), type(error)
    if text and kind.__module__.startswith("graphai."):
        return text
    return f"{kind.__name__}: {text}" if text else kind.__name__
