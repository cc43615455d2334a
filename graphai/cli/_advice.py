"""Where the library's errors advise Python, what the command's user can do instead."""

import re

from ..errors import PASS_ON_ASK, RESUME_A_COPY, UNSTORABLE, GraphError
from ._text import described

_INSTEAD = {
    re.escape(PASS_ON_ASK): "Run it at a terminal, or without --no-store.",
    f"({UNSTORABLE} .*)": r"\1 Or pass --no-store, to run without a journal.",
    re.escape(RESUME_A_COPY).replace(r"\{\}", r"\d+"): ", or begin a new run",
}


def advised(error: BaseException) -> str:
    text = described(error)
    for advice, instead in _INSTEAD.items() if isinstance(error, GraphError) else ():
        text = re.sub(advice, instead, text)
    return text
