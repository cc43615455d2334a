"""A graph's wiring in words, to tell whether it still fits a run that was begun on another."""

import re
from collections.abc import Callable, Collection
from functools import cache
from hashlib import sha256

from .._plan.plan import Plan
from .._plan.vertices import Join, Map, Step, Vertex

Description = dict[str, list[str]]
"""For each node, what a replay of its calls depends on. The graph's own facts are under ""."""

NAME = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
"""Matches a name in a fact."""
_SOURCES = re.compile(rf"(?<=the join of )\[{NAME}(?:, {NAME})+\](?= into )")


def describe(main: Plan) -> Description:
    found: Description = {"": [f"starts at {main.entry.name!r}"]}
    said = cache(_way)
    for plan in main.everything():
        facts = [f"reduces {key!r}" for key in plan.rules.reducers]
        facts += ["lets the last arm win"] * plan.rules.last_wins
        found[""] += [fact for fact in facts if fact not in found[""]]
        for step in plan.steps:
            found[step.name] = list(dict.fromkeys(found.get(step.name, []) + _facts(step, said)))
    return found


def _facts(step: Step, said: Callable[[Vertex], str]) -> list[str]:
    if step.is_router:
        facts = [f"may choose {said(way)}" for way in step.out]
    else:
        facts = [f"has way {n} to {said(way)}" for n, way in enumerate(step.out, 1)]
    if step.may_fork:
        facts.append(f"has on_error={step.options.on_error!r}")
    if step.node.subgraph is not None:
        facts.append(f"is a subgraph that starts at {step.node.subgraph.plan.entry.name!r}")
    for n, (spec, _) in enumerate(step.branches, 1):
        facts.append(f"has branch {n} to {spec.destination!r} on {spec.on}")
    return facts + ["is an end"] * step.is_end


def _way(way: Vertex) -> str:
    if isinstance(way, Join):
        options = {"need": way.need, "fork": way.fork}
        given = "".join(f" with {key}={value!r}" for key, value in options.items() if value)
        return _brief(f"the join of {sorted(v.name for v in way.into)} into {way.name!r}{given}")
    if isinstance(way, Map):
        spec = way.spec
        return f"a map of {spec.worker!r} over {spec.over!r} with on_error={way.options.on_error!r}"
    return repr(way.name)


def _brief(fact: str) -> str:
    """Each source of a join has it as a fact, so a long list of them is given as a digest."""

    def digest(sources: re.Match[str]) -> str:
        names = sources[0].encode()
        return sources[0] if len(names) < 500 else f"[many nodes, {sha256(names).hexdigest()[:16]}]"

    return _SOURCES.sub(digest, fact, 1)


def differences(old: Description, new: Description, ran: Collection[str]) -> list[str]:
    """What has changed about the nodes in `ran`. A router may have gained choices."""
    found = []
    for name, facts in old.items():
        who = f"Node {name!r}" if name else "The graph"
        if name and name not in ran:
            continue
        if name not in new:
            found.append(f"{who} is gone.")
            continue
        # A stored description may still list every source.
        was, now = dict.fromkeys(map(_brief, facts)), dict.fromkeys(new[name])
        found += [f"{who} no longer {fact}." for fact in was if fact not in now]
        gained = [each for each in now if each not in was]
        found += [f"{who} now {fact}." for fact in gained if not fact.startswith("may choose")]
    return found
