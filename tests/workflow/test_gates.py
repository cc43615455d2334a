import anyio
import pytest

from graphai import Paused, open_store

from .helpers import Trail, failure_of, flow

GATE = """g [shape=hexagon, label="Ship?"] node [shape=insulator, duration=0s]
    start -> g; g -> ship [label="[Y] Ship it"] g -> wait [label="N) Not yet"] g -> drop
    {ship wait drop} -> exit """


async def answered(body, *answers):
    pending, asked, trail = list(answers), [], Trail()

    async def on_ask(question):
        asked.append(question.question)
        return pending.pop(0) if pending else await anyio.sleep_forever()

    result = await flow(body).execute({}, on_ask=on_ask, on_event=trail)
    return trail[-2], result, asked


@pytest.mark.parametrize(
    ("answer", "target", "key"),
    [
        ("y", "ship", "Y"),
        (" NOT YET ", "wait", "N"),
        ("n) not yet", "wait", "N"),
        ("D", "drop", "d"),
    ],
)
async def test_an_answer_is_a_key_or_a_label(answer, target, key):
    went, result, _ = await answered(GATE, answer)
    assert (went, result["human.gate.selected"]) == (target, key)


async def test_other_text_takes_the_freeform_edge():
    went, result, [asked] = await answered(GATE + "g -> talk [freeform=true] talk -> exit", "Why?")
    assert (went, result["human.gate.text"], asked["freeform"]) == ("talk", "Why?", True)
    assert len(asked["options"]) == 3


async def test_a_slip_is_asked_again_and_approves_nothing():
    went, _, asked = await answered(GATE, "nope", "n")
    assert (went, asked[1]["text"]) == ("wait", "'nope' is not one of the options. Ship?")
    assert "None of 3" in (await failure_of(answered(GATE, "a", "b", "c"))).reason
    assert "Nobody answered" in (await failure_of(answered(GATE, ""))).reason


async def test_question_types():
    assert (await answered(GATE + "g [question_type=yes_no]", "no"))[0] == "wait"
    went, result, _ = await answered(GATE + "g [question_type=multi_select]", "d, y")
    assert (went, result["human.gate.selected"]) == ("drop", "d,Y")


async def test_a_timeout_takes_the_default_or_fails():
    assert (await answered(GATE + "g [timeout=1m, human.default_choice=drop]"))[0] == "drop"
    assert "timed out" in (await failure_of(answered(GATE + "g [timeout=1m]"))).reason


@pytest.mark.real_clock
async def test_a_gate_pauses_a_stored_run():
    graph = flow(GATE)
    async with open_store("runs.db") as store:
        with pytest.raises(Paused) as paused:
            await graph.execute({"last_stage": "p", "response.p": "Plan"}, store=store, run_id="r")
        [question] = paused.value.questions
        result = await graph.resume("r", store=store, answers={question.id: "n"})
    assert question.question == {
        "text": "Ship?",
        "context": "Plan",
        "options": [
            {"key": "Y", "label": "[Y] Ship it"},
            {"key": "N", "label": "N) Not yet"},
            {"key": "d", "label": "drop"},
        ],
        "freeform": False,
    }
    assert result["human.gate.label"] == "N) Not yet"


@pytest.mark.parametrize(
    ("first", "second", "yes"),
    [
        ("Notify everyone", "Cancel", "a"),
        ("[N] Nope", "[Y] Yep", "b"),
        ("Cancel", "Yes, ship", "b"),
        ("No, stop", "Go on", "b"),
    ],
)
async def test_no_never_means_yes(first, second, yes):
    body = f"""g [shape=hexagon, question_type=confirmation] node [shape=insulator, duration=0s]
        start -> g; g -> a [label="{first}"] g -> b [label="{second}"] {{a b}} -> exit"""
    went = [(await answered(body, answer))[0] for answer in ("yes", "no")]
    assert went == (["a", "b"] if yes == "a" else ["b", "a"])


async def test_an_option_whose_condition_does_not_hold_leads_to_no_other():
    body = (
        GATE
        + """g -> undo [condition="can_undo"] g -> back [condition="human.gate.selected=b"]
                     {undo back} -> exit"""
    )
    went, _, asked = await answered(body, "undo", "b")
    assert (went, asked[1]["text"]) == ("back", "'undo' cannot be chosen now. Ship?")


@pytest.mark.real_clock
@pytest.mark.parametrize("slips", [[""], ["a", "a", "a"]])
async def test_a_gate_that_failed_asks_again_on_resume(slips):
    graph, pending = flow(GATE), [*slips, "y"]
    async with open_store("runs.db") as store:
        options = {"store": store, "on_ask": lambda _: pending.pop(0)}
        await failure_of(graph.execute({}, run_id="r", **options))
        assert (await graph.resume("r", **options))["human.gate.selected"] == "Y"
