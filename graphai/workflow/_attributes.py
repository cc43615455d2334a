"""A graph's, node's or edge's attributes, read as the type that each should have."""

import re
from collections.abc import Collection

from ..errors import listing, suggestion
from ._files import Text

_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86400}


class Attributes(dict[str, Text]):
    """Quoting makes no difference to a value, and a value of the wrong type is an error."""

    def text(self, key: str, default: str = "") -> str:
        return self[key].text if key in self else default

    def first(self, *keys: str) -> Text | None:
        return next((self[key] for key in keys if self.text(key)), None)

    def flag(self, key: str, default: bool = False) -> bool:
        return self.choice(key, ("true", "false"), str(default).lower()) == "true"

    def choice(self, key: str, allowed: Collection[str], default: str = "") -> str:
        word = self.text(key).strip().lower()
        if word and word not in allowed:
            raise self[key].place.error(
                f"{key} must be one of {listing(allowed)}, not {self[key].text!r}."
                f"{suggestion(word, allowed)}"
            )
        return word or default

    def count(self, key: str, default: int = 0, least: int | None = 0) -> int:
        word = self.text(key).strip()
        if not word:
            return default
        if not re.fullmatch(r"-?\d{1,15}", word) or (least is not None and int(word) < least):
            bound = "" if least is None else f" of at least {least}"
            raise self[key].place.error(f"{key} must be a whole number{bound}, not {word!r}.")
        return int(word)

    def seconds(self, key: str, default: float = 0) -> float:
        word = self.text(key).strip()
        if not word:
            return default
        if not (match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(ms|s|m|h|d|)", word)):
            raise self[key].place.error(
                f"{key} must be a duration such as 250ms, 30s, 5m, 2h or 1d, not {word!r}."
            )
        return float(match[1]) * _SECONDS[match[2]]
