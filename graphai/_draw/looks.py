"""The kinds of shape and arrow, and the colours that both formats give them.

Colour is never the only difference: the outline, the dashes or a label differs too.
"""

from enum import Enum, auto
from typing import NamedTuple


class Kind(Enum):
    START = auto()
    NODE = auto()
    SIDE = auto()
    ROUTER = auto()
    SUBGRAPH = auto()
    FORK = auto()
    SELECT = auto()
    MAP = auto()
    JOIN = auto()


class Line(Enum):
    EDGE = auto()
    CHOICE = auto()
    ARM = auto()
    SELECTED = auto()
    ITEMS = auto()
    BRANCH = auto()
    DETACHED = auto()
    ON_ERROR = auto()
    DETACHED_ON_ERROR = auto()
    IGNORED = auto()


class Paint(NamedTuple):
    fill: str
    stroke: str


TEXT = "#0f172a"
SLATE, GREY, AMBER, BLUE = "#475569", "#94a3b8", "#b45309", "#2563eb"
VIOLET, GREEN, TEAL, RED = "#7c3aed", "#15803d", "#0e7490", "#dc2626"

PAINTS = {
    Kind.START: Paint(SLATE, SLATE),
    Kind.NODE: Paint("#f1f5f9", SLATE),
    Kind.SIDE: Paint("#ffffff", TEAL),
    Kind.ROUTER: Paint("#fef3c7", AMBER),
    Kind.SUBGRAPH: Paint("#fcfcfd", GREY),
    Kind.FORK: Paint("#dbeafe", BLUE),
    Kind.SELECT: Paint("#dbeafe", BLUE),
    Kind.MAP: Paint("#ede9fe", VIOLET),
    Kind.JOIN: Paint("#dcfce7", GREEN),
}

INKS = {
    Line.EDGE: SLATE,
    Line.CHOICE: AMBER,
    Line.ARM: BLUE,
    Line.SELECTED: BLUE,
    Line.ITEMS: VIOLET,
    Line.BRANCH: TEAL,
    Line.DETACHED: TEAL,
    Line.ON_ERROR: RED,
    Line.DETACHED_ON_ERROR: RED,
    Line.IGNORED: GREY,
}
