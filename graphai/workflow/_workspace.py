"""The files that an agent may reach: those whose real path is in the working directory."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ..tools import ToolError

MAX_RESULT = 30_000
_MAX_LINES = 500
_MAX_SEARCHED_BYTES = 2_000_000
_SKIPPED = {".git", ".venv", "node_modules", "__pycache__"}
# Git also runs what its hooks and config say, so writing there would amount to a shell.
_SECRET = re.compile(
    r"\.(git|git-credentials|graphai|ssh|gnupg|aws|kube|envrc|netrc|npmrc|pgpass|pypirc)"
    r"|id_(rsa|dsa|ecdsa|ed25519)|.*\.(env|pem|key)"
    r"|\.env\.(?!.*(example|sample|template)$).*",
    re.IGNORECASE,
)


class Workspace:
    """A model reads the docstrings of the methods that are its tools."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()

    def text(self, path: str) -> str:
        return self._file(path).read_text(encoding="utf-8-sig", errors="replace")

    def read_file(self, path: str, first_line: int = 1) -> str:
        """Read a text file in the working directory, up to 500 lines from first_line."""
        with self._file(path).open(encoding="utf-8-sig", errors="replace") as file:
            pieces = iter(lambda: file.readline(MAX_RESULT), "")
            lines = islice(pieces, max(first_line - 1, 0), None)
            shown: list[str] = []
            size = 0
            for line in lines:
                if len(shown) == _MAX_LINES or (shown and size + len(line) > MAX_RESULT):
                    return f"{''.join(shown)}[Go on with first_line={first_line + len(shown)}.]"
                shown.append(line)
                size += len(line)
        return "".join(shown)

    def list_files(self, path: str = ".") -> str:
        """List a directory in the working directory. Directories end with a slash."""
        entries = sorted(self._inside(path).iterdir())
        return _some(f"{e.name}/" if e.is_dir() and self._holds(e) else e.name for e in entries)

    def search_files(self, text: str, path: str = ".") -> str:
        """Find the lines that contain this exact text, ignoring case, in a file or directory."""
        return _some(self._matches(text.casefold(), self._inside(path)))

    def write_file(self, path: str, content: str) -> str:
        """Create or replace a text file in the working directory."""
        target = self._writable(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content.encode(errors="surrogateescape"))
        return f"Wrote {path}."

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace the one occurrence of old with new in a text file."""
        content = self._writable(path).read_bytes().decode(errors="surrogateescape")
        # read_file shows plain newlines.
        if "\r\n" in content and "\r" not in old and old.replace("\n", "\r\n") in content:
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        if (count := content.count(old)) != 1:
            raise ToolError(f"old must occur once in {path}, but occurs {count} times.")
        return self.write_file(path, content.replace(old, new))

    def _holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._root)

    def _inside(self, path: str) -> Path:
        # Twice: at a symlink loop, realpath gives up and leaves the links after it unresolved.
        real = Path(os.path.realpath(os.path.realpath(self._root / path)))
        if not real.is_relative_to(self._root) or Path(os.path.realpath(real)) != real:
            raise ToolError(f"{path} is outside the working directory.")
        if any(map(_SECRET.fullmatch, real.relative_to(self._root).parts)):
            raise ToolError(f"{path} may hold secrets, so it is out of reach.")
        return real

    def _file(self, path: str) -> Path:
        if not (real := self._inside(path)).is_file():
            raise ToolError(f"{path} is not a file.")
        return real

    def _writable(self, path: str) -> Path:
        real = self._inside(path)
        return self._file(path) if real.exists() else real

    def _matches(self, text: str, top: Path) -> Iterator[str]:
        for file in self._walk(top):
            try:
                content = self.text(str(file)) if file.stat().st_size <= _MAX_SEARCHED_BYTES else ""
            except (OSError, ToolError):
                continue
            if "\0" in content or text not in content.casefold():
                continue
            for number, line in enumerate(content.split("\n"), 1):
                if text in line.casefold():
                    yield f"{file.relative_to(self._root)}:{number}: {line[:200]}"

    def _walk(self, top: Path) -> Iterator[Path]:
        if not top.is_dir():
            yield self._file(str(top.relative_to(self._root)))
        for folder, folders, files in os.walk(top):
            folders[:] = sorted(set(folders) - _SKIPPED)
            yield from (Path(folder, name) for name in sorted(files))


def _some(lines: Iterator[str]) -> str:
    shown = list(islice(lines, 200))
    if next(lines, None) is not None:
        shown.append("[There are more.]")
    return "\n".join(shown) or "Nothing found."
