"""Which arm a failure ends, and which join hears of it."""

from .._plan.reach import Reach
from .._plan.vertices import Join, Vertex
from ..errors import AllArmsFailedError, listing
from .arms import result_of
from .joins import gatherers, in_arm_order
from .observer import Observer, patient
from .tree import Fork, Path


def mask_at(path: Path, at: Vertex, reach: Reach) -> int:
    """The joins that `path` could have gone on to."""
    if at is reach.end:
        return reach.end.bit
    return path.reach[at.out[0].id if isinstance(at, Join) else at.id] & ~path.spent


def catcher(path: Path, at: Vertex, reach: Reach, observer: Observer | None) -> Path | None:
    """The innermost arm around `path` whose fork collects failures."""
    for arm in path.lineage():
        fork = arm.fork
        if fork is None or arm.first is None:
            continue
        left = fork.dynamic and arm.nest.left_at(at)
        if left and not (_named(fork, mask_at(path, at, reach), reach) and patient(observer)):
            continue
        if fork.vertex.options.on_error != "raise":
            return arm
        if reach.needy and races(arm, mask_at(path, at, reach)):
            return arm
    return None


def _named(fork: Fork, mask: int, reach: Reach) -> bool:
    """Whether a join in `mask` names `fork`, and so gathers even arms that have left its loop."""
    name = fork.vertex.name
    return fork.vertex.claimed and any(j.fork == name and j.bit & mask for j in reach.joins)


def races(arm: Path, mask: int) -> bool:
    """Whether `arm` may end at a `need` join in `mask`."""
    return any(join.need and join.bit & mask for join in gatherers(arm))


def next_join(arm: Path, mask: int, reach: Reach) -> Join:
    """Where a failed arm waits to be reported. If nothing else comes there, it moves on."""
    own = mask & sum(join.bit for join in gatherers(arm))
    if not own:
        barred = (j for j in reach.joins if j.need or (j.returns and not j.bit & arm.returning))
        own = mask & ~sum(join.bit for join in barred)
    return next(reach.first(own), reach.end)


def closes(join: Join, arm: Path) -> bool:
    return join in gatherers(arm)


def rivals(arm: Path, join: Join, mask: int) -> list[Join]:
    """The joins that close `arm` instead, if `join` is there for a router inside it."""
    later = (each for each in gatherers(arm) if each.bit & mask and each.earlier & join.bit)
    return [each for each in later if each.single]


def all_failed(fork: Fork, join: Join, rivals: list[Join]) -> AllArmsFailedError:
    name = fork.vertex.name
    results = [result_of(arm, {}, arm) for arm in sorted(fork.failures, key=in_arm_order)]
    fix = "Use on_error='settle' to go on to the join regardless."
    if fork.vertex.options.on_error == "settle":
        joins = listing(each.name for each in (join, *rivals))
        fix = (
            f"The joins into {joins} might each gather it: give fork={name!r} to the one that does."
        )
    error = AllArmsFailedError(
        f"Every arm of the fork at {name!r} failed ({len(results)} in all), the first with "
        f"{results[0].error!r}. {fix}",
        failures=results,
    )
    error.__cause__ = results[0].error
    return error
