import operator

import pytest

from tests.helpers import Boom, Traced, step

OVERLAPPING = "start -> a, b; a, b => c; a, b => d; c, d => e; c, d => f; e, f => end"


async def test_new_values_replace_what_overlapping_joins_have_merged(store):
    def check(x, log):
        if x != 2:
            raise Boom
        return {"seen": list(log)}

    g = Traced(reducers={"log": operator.add})
    g.wire(OVERLAPPING, a=step(x=1, log=["a"]), c=check, d=check, e=step(log=["e"]))
    with pytest.raises(Boom):
        await g.execute({}, store=store, run_id="r")
    result = await g.resume("r", store=store, values={"x": 2, "log": ["new"]})
    assert result == {"x": 2, "seen": ["new"], "log": ["new", "e"]}
    assert await g.resume("r", store=store) == result
