"""What is worked out once for each plan that is stored or sent."""

from dataclasses import dataclass

from .._plan.plan import Plan
from .._values.writes import concatenates, unites
from .classes import Classes, hints_of
from .wiring import Description, describe


@dataclass(frozen=True)
class Known:
    classes: Classes
    wiring: Description
    racing: bool
    """Whether some join takes the first arms to arrive."""
    trusting: bool
    """Whether only calls can change a value in place, which a reducer of the user's might too."""


def known_of(main: Plan) -> Known:
    if main.stored is None:
        plans = list(main.everything())
        reducers = [fn for plan in plans for fn in plan.rules.reducers.values()]
        main.stored = Known(
            Classes(hints_of(main)),
            describe(main),
            racing=any(plan.reach.needy for plan in plans),
            trusting=all(concatenates(fn) or unites(fn) for fn in reducers),
        )
    known: Known = main.stored
    return known
