"""`output_schema`, and the JSON in a reply or a command's output."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._extras import extra
from . import _files
from ._files import Text

with extra("workflow"):
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from referencing import Registry

_OPENING = re.compile(r'\{\s*["}]')
_FENCED = re.compile(r"^```(?:json)?\n(.*?)^```", re.DOTALL | re.MULTILINE)
_DECODER = json.JSONDecoder(strict=False)  # Models break lines inside strings.


class Invalid(Exception):
    """The output is not what the node asked for."""


def scan(text: str) -> Iterator[tuple[int, dict[str, Any] | json.JSONDecodeError]]:
    """Each outermost JSON object in `text`, or an error, and where in its `doc` that one begins."""
    position = 0
    while match := _OPENING.search(text, position):
        try:
            found, position = _DECODER.raw_decode(text, match.start())
        except json.JSONDecodeError as error:
            # Past all that was read, or a part of a cut-off object would be taken for the whole.
            found, position = error, max(error.pos, match.start() + 1)
        except (RecursionError, ValueError):  # Too deep, or too long a number.
            return
        yield match.start(), found
        if position > 4096:  # Each error counts the lines before it.
            text, position = text[position:], 0


class Schema:
    def __init__(self, value: Text, folder: Path) -> None:
        source, _ = _files.resolve(value, folder)
        try:
            self.json = json.loads(source.text)
            if not isinstance(self.json, dict):
                raise ValueError("it is not an object")
            kind = validator_for(self.json, Draft202012Validator)
            kind.check_schema(self.json)
        except (ValueError, TypeError, SchemaError, RecursionError) as error:
            raise source.place.error(
                'output_schema must be "routing", a JSON Schema or an @file that holds one: '
                f"{getattr(error, 'message', error)}."
            ) from None
        if remote := re.search(r'"\$ref": "([^#"][^"]*)"', json.dumps(self.json)):
            raise source.place.error(f"The schema refers to {remote[1]!r}. Copy that into $defs.")
        # The default registry fetches what a schema refers to.
        self._validator = kind(self.json, registry=Registry())

    def read(self, text: str, log: str = "") -> Any:
        """All of `text` if it is JSON, else its last object, else the last one in `log`."""
        fenced = _FENCED.findall(text) if self.json.get("type") == "array" else []
        try:
            value = _DECODER.decode(fenced[-1] if fenced else text)
        except (ValueError, RecursionError):
            found = [each for it in (log, text) for _, each in scan(it) if isinstance(each, dict)]
            if not found:
                raise Invalid("it holds no complete JSON object") from None
            value = found[-1]
        if error := best_match(self._validator.iter_errors(value)):
            raise Invalid(f"at {error.json_path}, {error.message[:300]}")
        return value
