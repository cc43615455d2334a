"""Marks data as data inside a prompt."""

import os
from typing import Any

from ._values.schema import fields_of


def fence(item: Any) -> str:
    """`item` as indented JSON, between tags that its own text cannot close.

    A fence is no sandbox: a model may still follow what it reads inside.
    """
    import json

    text = json.dumps(item, indent=2, ensure_ascii=False, default=_plain)
    while (mark := os.urandom(8).hex()) in text:
        pass
    return f"<untrusted-{mark}>\n{text}\n</untrusted-{mark}>"


def _plain(value: Any) -> Any:
    fields = fields_of(value)
    if fields is not None:
        return fields
    return list(value) if isinstance(value, set | frozenset) else str(value)
