"""Command nodes."""

import os

from ._conditions import as_text, lookup
from ._outcome import Outcome, failed, required_routing
from ._process import Finished, run_process
from ._schemas import Invalid
from ._spec import Stage
from ._visit import Visit


async def run_command(visit: Visit) -> Outcome:
    stage, script = visit.stage, visit.stage.script
    assert script is not None
    given = lookup(visit.context, stage.stdin) if stage.stdin else ""
    if given is None:
        return failed(f"Its stdin_source is {stage.stdin!r}, which no node before it wrote.")
    env = {**os.environ, **script.env}
    done = await run_process(script.argv, visit.settings.workdir, env, as_text(given), visit.heard)
    outcome = _outcome(stage, done)
    outcome.updates |= {"command.output": done.output, "command.stderr": done.errors}
    return outcome


def _outcome(stage: Stage, done: Finished) -> Outcome:
    if done.code:
        last = (done.errors.strip() or done.output.strip()).rpartition("\n")[2][-300:]
        return failed(f"Its script exited with status {done.code}{': ' + last if last else '.'}")
    # Standard output goes last, so that its JSON wins over any in a log line.
    text = f"{done.errors}\n{done.output}"
    try:
        if stage.schema is not None:
            return Outcome(updates={f"output.{stage.id}": stage.schema.read(text)})
        return required_routing(text) if stage.must_route else Outcome()
    except Invalid as problem:
        return failed(f"Its output does not fit output_schema: {problem}.")
