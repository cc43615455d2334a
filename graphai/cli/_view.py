"""`view`. It reads the store, and never loads a run's graph."""

import asyncio
import os
import re
from pathlib import Path

from .._viewer.page import page
from ._exits import BadInput
from ._stores import Location
from ._streams import emit, say


def view(location: Location, name: str, output: Path | None, browse: bool) -> None:
    history = asyncio.run(location.history(name))
    path = output or Path(f"run-{re.sub(r'[^A-Za-z0-9_.-]', '_', history.info.id)[:100]}.html")
    # SQLite keeps a run's newest records beside the store, in a file that ends in "-wal".
    if f"{os.path.realpath(path)}-".startswith(f"{os.path.realpath(location.address)}-"):
        raise BadInput("--output would overwrite the store. Choose another name.")
    html = page(history)
    try:
        # It holds what the store does, and so is as private.
        with open(path, "w", encoding="utf-8", opener=lambda p, f: os.open(p, f, 0o600)) as file:
            file.write(html)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None
    emit(str(path))
    if browse:
        import webbrowser

        if not webbrowser.open(path.resolve().as_uri()):
            say("No browser would open it.")
