"""A Python node in the place of one of the file's."""

from functools import partial

from ..errors import MissingInputError, unprovided
from ._outcome import ROUTING, Outcome, declared, failed
from ._schemas import Invalid
from ._scope import ITEM, public
from ._visit import Visit


async def call_python(visit: Visit) -> Outcome:
    node, context = visit.stage.python, visit.context
    assert node is not None
    values = {key: value for key, value in context.items() if not key.startswith("internal.")}
    values.pop("state", None)
    if ITEM in context:
        values["item"] = context[ITEM]
    if "context" in node.signature.parameters:
        values["context"] = dict(values)
    for key in node.signature.required:
        if key not in values:
            return _missing(visit, key)
    if "ctx" in node.signature.parameters:  # The run's own, and not that of `invoke`.
        node = node.with_function(partial(node.fn, ctx=visit.ctx))
    try:
        output = await node.invoke(values, state=visit.state)
    except MissingInputError as error:  # Inside a subgraph.
        return failed(str(error), cause=error)
    fields = {key: output.pop(key) for key in ROUTING if key in output}
    if node.is_router:
        fields["suggested_next_ids"] = output.pop("choices", None) or [output.pop("choice", "")]
    try:
        return declared(fields | {"context_updates": output})
    except Invalid as problem:
        return failed(f"In what it returned, {problem}.")


def _missing(visit: Visit, key: str) -> Outcome:
    # The step was given only the keys that it reads.
    keys = dict.fromkeys([*visit.ctx._call.path.values.visible(), *visit.context])
    reason = f"It {unprovided(key, public(keys))}"
    return failed(reason, cause=MissingInputError(reason, node=visit.stage.id, key=key))
