"""An edge's `condition`: clauses joined by `&&` and `||`, with no parentheses."""

import json
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._files import Text

_WORD = r'[^\s=!<>&|"]'
_CLAUSE = re.compile(
    rf"""(?P<nots>[\s!]*+) (?P<key>[^\s=!<>&|"()]++) \s*+
    (?: (?P<op> != | <= | >= | ==? | < | > | (?:contains|matches)(?!{_WORD}) ) \s*+
        (?: "(?P<quoted>(?:[^"\\]|\\.)*+)" | (?P<bare>{_WORD}*+) ) \s*+ )?
    (?P<then> && | \|\| | \Z )""",
    re.VERBOSE | re.DOTALL,
)
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OF_FAILURE = {"failure_class", "failure_reason"}


def lookup(context: Mapping[str, Any], key: str) -> Any:
    return context[key] if key in context else context.get(key.removeprefix("context."))


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if not isinstance(value, int | float | list | tuple | dict):
        return str(value)
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)


@dataclass(frozen=True)
class _Clause:
    negated: bool
    key: str
    op: str | None
    value: str

    def holds(self, found: Any) -> bool:
        return self._test(found) != self.negated

    def _test(self, found: Any) -> bool:
        text = as_text(found)
        match self.op:
            case None:
                return text not in ("", "false", "0")
            case "=" | "==":
                return text == self.value
            case "!=":
                return text != self.value
            case "contains":
                array = isinstance(found, list | tuple | set)
                return self.value in (map(as_text, found) if array else text)
            case "matches":
                return re.search(self.value, text) is not None
        try:
            return bool(_ORDER[self.op](float(text), float(self.value)))
        except ValueError:
            return False


class Condition:
    def __init__(self, source: Text) -> None:
        self._any: list[list[_Clause]] = [[]]
        position, then = 0, "&&"
        while then:
            match = _CLAUSE.match(source.text, position)
            if match is None:
                raise source.place.error(
                    f"Cannot read the condition {source.text[:200]!r} from character "
                    f"{position + 1}. Write clauses such as outcome=succeeded or "
                    'context.name="two words", joined by && or ||, with no parentheses.'
                )
            self._any[-1].append(_clause(match, source))
            position, then = match.end(), match["then"]
            if then == "||":
                self._any.append([])
        clauses = [each for group in self._any for each in group]
        self.keys = {each.key.removeprefix("context.") for each in clauses}
        outcomes = [each for each in clauses if each.key.removeprefix("context.") == "outcome"]
        self.outcomes = [each.value for each in outcomes if each.op in ("=", "==", "!=")]
        self.tests_outcome = bool(outcomes or self.keys & _OF_FAILURE)
        self.awaits_failure = bool(self.keys & _OF_FAILURE) or any(
            each.holds("failed") and not each.holds("succeeded") for each in outcomes
        )

    def holds(self, context: Mapping[str, Any]) -> bool:
        return any(
            all(each.holds(lookup(context, each.key)) for each in group) for group in self._any
        )


def _clause(match: re.Match[str], source: Text) -> _Clause:
    value = match["bare"] or re.sub(r'\\(["\\])', r"\1", match["quoted"] or "")
    if match["bare"] == "" and match["op"] not in ("=", "==", "!="):
        raise source.place.error(f"The condition has no value after {match['op']!r}.")
    if match["op"] == "matches":
        try:
            re.compile(value)
        except (re.error, RecursionError, OverflowError) as error:
            raise source.place.error(f"{value!r} is not a regular expression: {error}.") from None
    return _Clause(match["nots"].count("!") % 2 == 1, match["key"], match["op"], value)
