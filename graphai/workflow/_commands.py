"""Command nodes."""

import os

from ._conditions import as_text, lookup
from ._outcome import Outcome, failed, required_routing
from ._process import MAX_OUTPUT, Process
from ._schemas import Invalid
from ._spec import Stage
from ._visit import Visit


async def run_command(visit: Visit) -> Outcome:
    stage, script, process = visit.stage, visit.stage.script, Process(visit.heard)
    assert script is not None
    try:
        given = lookup(visit.context, stage.stdin) if stage.stdin else ""
        if given is None:
            return failed(f"Its stdin_source is {stage.stdin!r}, which no node before it wrote.")
        env = {**os.environ, **script.env}
        code = await process.run(script.argv, visit.settings.workdir, env, as_text(given))
        return _outcome(stage, code, process)
    finally:
        visit.updates = output_keys(str(process.output), str(process.errors))


def output_keys(output: str, errors: str) -> dict[str, str]:
    return {"command.output": output, "command.stderr": errors}


def _outcome(stage: Stage, code: int, process: Process) -> Outcome:
    output, errors = str(process.output), str(process.errors)
    if code:
        last = (errors.strip() or output.strip()).rpartition("\n")[2][-300:]
        return failed(f"Its script exited with status {code}{': ' + last if last else '.'}")
    note = ""
    if process.output.skipped:  # A part of a cut-off object could be taken for the whole.
        output = "".join(output.partition("\n")[2].partition("\n{")[1:])
        note = f" Only its last {MAX_OUTPUT:,} bytes are kept."
    try:
        if stage.schema is not None:
            return Outcome(updates={f"output.{stage.id}": stage.schema.read(output, errors)})
        # Standard output goes last, so that its JSON wins over any in a log line.
        return required_routing(f"{errors}\n{output}") if stage.must_route else Outcome()
    except Invalid as problem:
        return failed(f"Its output does not fit output_schema: {problem}.{note}")
