from tests.helpers import Boom


def failing_once(**writes):
    calls = []

    def fn():
        calls.append(None)
        if len(calls) == 1:
            raise Boom("first time")
        return writes

    return fn


def outcome(result):
    errors = sorted((e.source, e.node, repr(e.error)) for e in result.branch_errors)
    failures = [(arm.node, arm.index, arm.item, repr(arm.error)) for arm in result.failures]
    return dict(result), result.conflicts, result.state, errors, failures


def cuts(history):
    """The steps that a crash may leave as the last. State is committed with the calls after it."""
    return [record.step for record in history if record.kind != "state"]


async def check_every_prefix(build, store, input):
    """Wherever a run is cut off, resuming it ends the same, and makes only the missing calls."""
    graph = build()
    whole = await graph.execute(input, store=store, run_id="whole")
    history = await store.history("whole")
    for record in history:
        if record.kind == "state":  # It is committed with the calls that follow it.
            continue
        later = [each for each in history if each.step > record.step]
        await store.copy("whole", f"cut {record.step}", step=record.step)
        graph = build()
        assert outcome(await graph.resume(f"cut {record.step}", store=store)) == outcome(whole)
        missing = {each.node for each in later if each.kind in ("call", "failure")}
        assert {name for name, starts in graph.started.items() if starts} <= missing
    return whole
