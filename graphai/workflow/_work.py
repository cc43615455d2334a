"""Does one attempt at a node's work, against its timeout."""

import random

import anyio
from anyio.lowlevel import checkpoint

from .. import Retry
from ..errors import GraphError, StoreError
from . import _gates
from ._commands import output_keys, run_command
from ._errors import failure
from ._models import ask_model, reply_keys
from ._outcome import TRANSIENT, Outcome, failed
from ._python import call_python
from ._spec import Backoff
from ._visit import Visit


class AttemptFailed(GraphError):
    """The node has attempts left, and the next is in `wait` seconds."""

    wait: float


def retry_of(backoff: Backoff) -> Retry | None:
    if backoff.attempts == 1:
        return None
    return Retry(
        backoff.attempts, lambda error: vars(error)["wait"], max_delay=90, on=AttemptFailed
    )


async def attempt(visit: Visit) -> Outcome:
    """The node's final outcome. Short of that it raises, for the graph to retry."""
    await checkpoint()  # Or a loop of nodes that never wait could not be cancelled.
    outcome, backoff, number = await _timed(visit), visit.stage.backoff, visit.ctx.attempt
    if outcome.retryable and number < backoff.attempts:
        wait = min(backoff.delay * backoff.factor ** min(number - 1, 10), 60)
        raise AttemptFailed(outcome.reason, wait=wait * random.uniform(0.5, 1.5))
    outcome.updates |= visit.updates | {f"internal.retry_count.{visit.stage.id}": number - 1}
    return outcome


async def _timed(visit: Visit) -> Outcome:
    stage = visit.stage
    with visit.clock:
        try:
            return await _work(visit)
        except StoreError:
            raise
        except Exception as error:
            reason = f"{type(error).__name__}: {error}".removesuffix(": ")
            return failed(reason, retryable=True, cause=error)
    if visit.stalled:
        raise failure(
            stage.id,
            f"It showed no sign of life for {visit.workflow.stall_timeout:g} seconds. If it needs "
            "longer, raise stall_timeout.",
        )
    if stage.default_choice:
        return _gates.default_choice(stage)
    reason = f"It timed out after {stage.timeout:g} seconds."
    return failed(reason, TRANSIENT, retryable=True, timed_out=True)


async def _work(visit: Visit) -> Outcome:
    stage, context, dry = visit.stage, visit.context, visit.settings.dry_run
    if stage.kind == "parallel.fan_in" and "parallel.results" not in context:
        return failed("It is a join, but no fork has run before it.")
    if stage.python is not None:
        return await call_python(visit)
    if stage.ask is not None:
        return Outcome(updates=reply_keys(stage.id, "[dry run]")) if dry else await ask_model(visit)
    match stage.kind:
        case "command" if dry:
            return Outcome(updates=output_keys("", ""))
        case "command":
            return await run_command(visit)
        case "human":
            return _gates.first_option(stage) if dry else await _gates.ask_person(visit)
        case "wait" if not dry:
            await anyio.sleep(stage.duration)
        case "conditional":
            return Outcome(
                context["outcome"],
                label=context["preferred_label"],
                reason=context["failure_reason"],
                failure_class=context["failure_class"],
            )
    return Outcome()
