"""Values to JSON data. docs/journal-format.md lists the tags.

An encoder serves one record. What a call reuses of its arguments is written as a place in them,
which keeps a growing history from being stored again at each step, and keeps it the same objects.
"""

import json
from collections.abc import Iterable, Mapping
from enum import Enum
from itertools import compress, count, islice
from operator import is_, is_not
from typing import Any

from ..errors import UNSTORABLE, GraphError
from ..nodes import Node
from .classes import STANDARD_ERRORS, Classes, storable
from .parts import Place, attributes, step_to
from .scalars import WRITERS
from .shadows import Changes, Shadow

_LONG = 64  # A shorter string is cheaper to write out than to point at.

_EXACT = 1 << 53  # A greater integer may be rounded by whoever else reads the JSON.
_SEQUENCES = (list, tuple)
_TEXT = frozenset({str})

_Run = tuple[Place, int, int]  # A list in the arguments, and the start and length of a part of it.


class Unstorable(Exception):
    pass


_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def dumps(data: Any) -> str:
    text = _to_json(data)
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def tagged(tag: str, value: Any, **more: Any) -> dict[str, Any]:
    return {"$": tag, "v": value, **more}


class Encoder:
    def __init__(self, classes: Classes, before: Mapping[str, Any] | None = None) -> None:
        """`before` holds a shadow of each argument."""
        self.classes = classes
        self.before = before or {}
        self.written: dict[int, tuple[int, Any]] = {}  # By id: its number, and itself.

    def field(self, who: str, key: Any, value: Any) -> Any:
        """Encodes `value`. `who` and `key` are for the error."""
        try:
            base = self.before.get(key)
            return self._value(value, base.source if type(base) is Shadow else base, (key,))
        except (Unstorable, RecursionError) as error:
            raise self._refusal(who, key, error) from None

    def fields(self, who: str, values: Mapping[Any, Any]) -> list[Any]:
        field = self.field
        return [
            [k if type(k) is str else field(who, k, k), field(who, k, v)] for k, v in values.items()
        ]

    def changes(self, who: str, found: Changes) -> list[Any]:
        encoded = []
        for place, source, _ in found:
            try:
                encoded.append([place, self._content(source, source, place)])
            except (Unstorable, RecursionError) as error:
                raise self._refusal(who, place[0], error) from None
        return encoded

    def number(self, containers: Iterable[Any]) -> None:
        """Gives numbers for `lends` to those that are neither in the arguments nor written."""
        for each in containers:
            if not self._pointer(each):
                self.written[id(each)] = len(self.written), each

    def lends(self, other: "Encoder") -> list[Any]:
        """The containers that `other` wrote out and this has too: its number for each, and ours."""
        theirs = other.written
        common = theirs.keys() & self.written.keys()
        for before in self.before.values():
            if type(before) is Shadow:
                common |= theirs.keys() & before.inside.keys() | theirs.keys() & {id(before.source)}
        return sorted([theirs[each][0], self._pointer(theirs[each][1])] for each in common)

    def _pointer(self, container: Any) -> Any:
        """How to refer to `container`, if it is in the arguments or already in this record."""
        number = id(container)
        for key, before in self.before.items():
            if type(before) is Shadow and before.parts_of(number) is not None:
                return tagged("ref", (key, *before.steps_to(number)))
        written = self.written.get(number)
        return written and tagged("again", written[0])

    @staticmethod
    def _refusal(who: str, key: Any, error: Exception) -> GraphError:
        reason = "it is nested too deeply." if isinstance(error, RecursionError) else error
        return GraphError(f"{who} has a value under {key!r} that {UNSTORABLE} {reason}")

    def _value(self, value: Any, base: Any = None, place: Place = ()) -> Any:
        """`base` is what was at `place`, of which `value` may be a new version."""
        kind = type(value)
        if kind is str:
            return value if len(value) < _LONG else self._text(value, base, place)
        if value is None or kind is bool or kind is float or (kind is int and abs(value) < _EXACT):
            return value
        if kind in WRITERS:
            tag, write = WRITERS[kind]
            return tagged(tag, write(value))
        if kind is tuple or kind is frozenset:
            return tagged(kind.__name__, self._list(self._in_order(value), base, place))
        if kind is not list and kind is not dict:
            if isinstance(value, Node):
                return value.name
            if isinstance(value, Exception):
                return self.error(value)
            if isinstance(value, Enum):
                return tagged("enum", self._value(value.value), of=self._name(kind))
            if isinstance(value, tuple):
                return tagged("row", self._list(list(value), base, place), of=self._name(kind))
        if base is value:
            return tagged("ref", place)
        if pointer := self._pointer(value):
            return pointer
        self.written[id(value)] = len(self.written), value
        if kind is list:
            return self._list(value, base, place)
        if kind is dict:
            return self._dict(value, base, place)
        if kind is set:
            return tagged("set", self._content(value, base, place))
        name = self._name(kind)
        return tagged("object", self._content(value, base, place), of=name)

    def _content(self, value: Any, base: Any, place: Place) -> Any:
        if isinstance(value, list | set):
            return self._list(self._in_order(value), base, place)
        return self._dict(value if type(value) is dict else attributes(value), base, place)

    def _name(self, kind: type) -> str:
        if kind in self.classes.names:
            return self.classes.names[kind]
        if storable(kind):
            raise Unstorable(
                f"the graph does not know the class {kind.__qualname__}. Use it in an annotation, "
                "or list it in Graph(types=[...])."
            )
        raise Unstorable(
            f"it is or holds a {kind.__qualname__}. Use plain data, dataclasses or pydantic "
            "models, and pass clients and connections as deps."
        )

    def _text(self, value: str, base: Any, place: Place) -> Any:
        if type(base) is str and len(base) >= _LONG and value.startswith(base):
            return tagged("more", value[len(base) :], of=place)
        known = self._near(value)
        return tagged("ref", known) if known else value

    def _in_order(self, items: Any) -> list[Any]:
        # A set's own order differs between processes, and a question is known again by its text.
        if isinstance(items, set | frozenset):
            return sorted(items, key=lambda each: dumps(Encoder(self.classes)._value(each)))
        return items if type(items) is list else list(items)

    def _held(self, base: Any, place: Place) -> Any:
        """The parts that `base` had, if it is a container."""
        before = self.before.get(place[0]) if place else None
        return before.parts_of(id(base)) if type(before) is Shadow else None

    def _list(self, value: list[Any], base: Any, place: Place) -> Any:
        own = self._held(base, place) if isinstance(base, _SEQUENCES) else None
        lists = [
            (each.parts, (key,))
            for key, each in (self.before.items() if len(value) > 2 else ())
            if type(each) is Shadow and isinstance(each.source, _SEQUENCES)
        ]
        if own is None and not lists:
            return value.copy() if _are_numbers(value) else list(map(self._value, value))
        items: list[Any] = []
        sliced, position = False, 0
        while position < len(value):
            run = self._run(value, position, own, place, lists)
            if run is None:
                like: tuple[Any, ...] = ()
                if own is not None and position < len(own):
                    like = own[position], (*place, position)
                items.append(self._value(value[position], *like))
                position += 1
            else:
                items.append(tagged("slice", run[1:], of=run[0]))
                sliced, position = True, position + run[2]
        return tagged("list", items) if sliced else items

    def _run(
        self, value: list[Any], at: int, own: list[Any] | None, place: Place, lists: list[Any]
    ) -> _Run | None:
        """The stretch of an argument that `value` has at `at`, if it is worth naming."""
        # A reducer tells the old items of its list from new ones by identity, so even one counts.
        if own is not None and (run := self._stretch(value, at, own, place)):
            return run if run[2] > 2 or not _is_unique(value[at]) else None
        if len(value) - at > 2:
            for parts, start in lists:
                run = None if parts is own else self._stretch(value, at, parts, start)
                if run and run[2] > 2:
                    return run
        return None

    def _stretch(self, value: list[Any], at: int, parts: list[Any], place: Place) -> _Run | None:
        start = at
        if at >= len(parts) or parts[at] is not value[at]:
            if not isinstance(found := self.before[place[0]].step_of(value[at], parts), int):
                return None
            start = found
        most = min(len(value) - at, len(parts) - start)
        # Not `islice`, which walks to its start, and so is quadratic over a shuffled list.
        if most == 1 or value[at + 1] is not parts[start + 1]:
            return place, start, 1
        differs = map(is_not, value[at:], parts[start:])
        return place, start, next(compress(count(), differs), most)

    def _dict(self, value: dict[Any, Any], base: Any, place: Place) -> Any:
        old = held if base is not None and type(held := self._held(base, place)) is dict else {}
        if not old and "$" not in value and _TEXT.issuperset(map(type, value)):
            return {key: self._value(each) for key, each in value.items()}
        # Worth an edit only if the old keys are all still there, and still first.
        edit = len(old) > 2 and len(value) >= len(old) and all(map(is_, value, old))
        if edit:
            positions = list(compress(count(), map(is_not, value.values(), old.values())))
            listed = list(old) if positions else []
            steps = {listed[at]: step_to(at, listed[at]) for at in positions}
            keys = [*steps, *islice(value, len(old), None)]
        else:
            steps, keys = {key: step_to(at, key) for at, key in enumerate(old)}, list(value)
        pairs = [
            (
                self._value(key),
                self._value(value[key], old[key], (*place, steps[key]))
                if key in steps
                else self._value(value[key]),
            )
            for key in keys
        ]
        if edit:
            return tagged("dict", pairs, of=place)
        if all(type(key) is str and key != "$" for key, _ in pairs):
            return dict(pairs)
        return tagged("dict", pairs)

    def _near(self, text: str) -> Place | None:
        """Where `text` is an argument, or directly inside one."""
        for key, before in self.before.items():
            if before is text:
                return (key,)
            indexed = type(before) is Shadow and before.has_text and type(before.source) is not set
            if indexed and (step := before.step_of(text, before.parts)) is not None:
                return key, step
        return None

    def error(self, error: Exception) -> Any:
        """Any exception can be stored: if not whole, then as its name, text and standard base."""
        kind = type(error)
        base = next(each for each in kind.__mro__ if STANDARD_ERRORS.get(each.__name__) is each)
        data = tagged("error", str(error), of=kind.__name__, base=base.__name__, repr=repr(error))
        if kind is base or kind in self.classes.names:
            arguments = error.__reduce__()[1] if kind is base else error.args
            try:
                whole = Encoder(self.classes)._value([list(arguments), vars(error)])
            except (Unstorable, RecursionError):
                return data
            data |= {"whole": whole, "of": self.classes.names.get(kind, kind.__name__)}
        return data


def _are_numbers(items: list[Any]) -> bool:
    """Whether it is a long list that JSON can hold as it is, such as an embedding."""
    if len(items) < 16:
        return False
    kinds = set(map(type, items))
    return kinds == {float} or (kinds == {int} and max(map(abs, items)) < _EXACT)


def _is_unique(value: Any) -> bool:
    """Whether Python has only one object with this value, so that writing it out loses nothing."""
    return value is None or type(value) is bool or (type(value) is int and 0 <= value < 256)
