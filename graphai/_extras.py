"""Names the extra that a missing package belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager

from .errors import MissingExtraError


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Wraps the imports that the extra `name` provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, from graphai's {name!r} extra. In your clone of graphai, "
            f'run: pip install ".[{name}]"'
        ) from error
