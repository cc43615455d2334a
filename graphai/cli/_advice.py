"""Where the library's errors advise Python, what the command's user can do instead."""

import re

from ..errors import GraphError
from ._text import described

# tests/cli/test_advice.py provokes each of these, and so notices a message that is reworded.
_INSTEAD = {
    r"Pass on_ask=.*": "Run it at a terminal, or without --no-store.",
    r"(cannot be stored: .*)": r"\1 Or pass --no-store, to run without a journal.",
    r", or resume `store\.copy\(.*?\)`": ", or begin a new run",
}


def advised(error: BaseException) -> str:
    text = described(error)
    for advice, instead in _INSTEAD.items() if isinstance(error, GraphError) else ():
        text = re.sub(advice, instead, text)
    return text
