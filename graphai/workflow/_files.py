"""Reads the files that a workflow is made of."""

from dataclasses import dataclass
from pathlib import Path

from ._errors import Place, WorkflowError

MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class Text:
    """A piece of source, and where it begins."""

    text: str
    place: Place


def read(path: Path, named_at: Place | None = None) -> Text:
    def refuse(cause: str) -> WorkflowError:
        message = f"Cannot read {path}: {cause}."
        return named_at.error(message) if named_at else WorkflowError(message)

    try:
        if path.stat().st_size > MAX_BYTES:
            raise refuse(f"it is over the limit of {MAX_BYTES:,} bytes. Split it")
        if not path.is_file():
            raise refuse("it is not a regular file")
        return Text(path.read_text(encoding="utf-8-sig"), Place(str(path)))
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].split(b"\n")
        place = Place(str(path), len(lines), len(lines[-1]) + 1)
        raise place.error("This is not UTF-8 text. Save the file as UTF-8.") from None
    except (OSError, ValueError) as error:
        raise refuse(getattr(error, "strerror", None) or str(error)) from None


def locate(name: str, folder: Path, place: Place) -> Path:
    try:
        return folder / Path(name.strip()).expanduser()
    except RuntimeError:
        raise place.error(f"{name!r} starts with a home directory that does not exist.") from None


def resolve(value: Text, folder: Path) -> tuple[Text, Path]:
    """`value`, or the file that it names with `@`, and the folder that its includes are in."""
    if not value.text.startswith("@"):
        return value, folder
    path = locate(value.text[1:], folder, value.place)
    return read(path, value.place), path.parent
