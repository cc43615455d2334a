"""`model_stylesheet`: rules that give nodes their model settings."""

import re

from ..errors import listing, suggestion
from ._attributes import Attributes
from ._dot import DotNode
from ._errors import Notes
from ._files import Text

_RULE = re.compile(r"\s*+(\*|[.#]?[\w-]++)\s*+\{([^{}]*+)\}\s*+")
_PROPERTIES = ("model", "provider", "reasoning_effort", "speed", "backend")
_SPECIFICITY = {"*": 0, ".": 2, "#": 3}  # A shape's is 1.


class Stylesheet:
    def __init__(self, source: Text, notes: Notes) -> None:
        self._rules: dict[str, list[tuple[int, int, Attributes]]] = {}
        text, position = source.text.strip(), 0
        while position < len(text):
            if not (match := _RULE.match(text, position)):
                raise source.place.error(
                    f"Cannot read the stylesheet at {text[position : position + 40]!r}. Write "
                    "rules such as '.class { model: name; }', with no comments."
                )
            rule = (
                _SPECIFICITY.get(match[1][0], 1),
                position,
                _declarations(match[2], source, notes),
            )
            self._rules.setdefault(match[1], []).append(rule)
            position = match.end()

    def apply(self, node: DotNode) -> None:
        selectors = {"*", node.shape, f"#{node.id}", *(f".{each}" for each in node.classes)}
        styled = Attributes()
        for *_, properties in sorted(r for each in selectors for r in self._rules.get(each, ())):
            styled.update(properties)
        node.attributes = Attributes(styled | node.attributes)


def _declarations(body: str, source: Text, notes: Notes) -> Attributes:
    found = Attributes()
    for declaration in filter(None, map(str.strip, body.split(";"))):
        name, _, value = map(str.strip, declaration.partition(":"))
        if not re.fullmatch(r"\S+", value):
            raise source.place.error(
                f"The stylesheet has {declaration[:60]!r} where 'property: value;' should be."
            )
        if name in _PROPERTIES:
            found[name] = Text(value.strip("\"'"), source.place)
        else:
            notes.add(
                source.place,
                f"The stylesheet property {name!r} is ignored.{suggestion(name, _PROPERTIES)} "
                f"It may set {listing(_PROPERTIES)}.",
            )
    return found
