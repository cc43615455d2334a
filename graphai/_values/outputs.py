"""What the logged writes of arms and subgraphs come to."""

from collections.abc import Mapping
from typing import Any

from .._records import ArmOnly
from .layers import Values
from .writes import ABSENT, Echo, Rules, Several, Write, by_key, concatenates, fold


def output_of(writes: list[Write], rules: Rules) -> dict[str, Any]:
    """What `writes` come to on their own. A key that they leave in conflict is left out."""
    alone = Values(rules)
    alone.update({write.key: write.value for write in writes if type(write) is Echo})
    for key, group in by_key(writes).items():
        if key in rules.reducers and len(group) > 1 and not concatenates(rules.reducers[key]):
            alone[key] = _reduced_alone(rules, key, group)
        else:
            alone.absorb(group)
    alone.settle()
    return dict(alone)


def _reduced_alone(rules: Rules, key: str, writes: list[Write]) -> Any:
    try:
        return fold(rules.reducers[key], ABSENT, writes)
    except Exception:  # A reducer such as `lambda all, one: [*all, one]` needs its starting value.
        return [write.value for write in writes]


def displayed(output: Mapping[str, Any], rules: Rules) -> dict[str, Any]:
    """A subgraph's output as users see it."""
    several = [write for value in output.values() if type(value) is Several for write in value]
    plain = {key: value for key, value in output.items() if type(value) is not Several}
    return plain | output_of(several, rules)


def unwrapped(output: Mapping[str, Any]) -> dict[str, Any]:
    """A call's output for its readers, to whom an `ArmOnly` is a value like any other."""
    return {key: each.value if type(each) is ArmOnly else each for key, each in output.items()}


def passed_up(inner: Values, outer: Rules) -> dict[str, Any]:
    """The output of a subgraph whose first layer was `inner`."""
    output: dict[str, Any] = {}
    for key, group in by_key(inner.log).items():
        if key in inner.rules.reducers:
            if key not in outer.reducers:
                output[key] = inner[key]
            else:
                output[key] = group[0].value if len(group) == 1 else Several(group)
        elif key in inner.unsettled:
            output[key] = Several(inner.unsettled[key])
        else:
            output[key] = inner[key]
    return output
