"""Begins, resumes and ends a run in a store."""

import json
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from time import time
from typing import Any

import anyio

from .._journal import memory, wiring
from .._journal.decoder import Decoder
from .._journal.encoder import Encoder, dumps
from .._journal.known import known_of
from .._plan.plan import Plan
from .._records import Overwrite
from .._result import Result
from .._values.isolation import isolate
from .._values.layers import Values
from ..errors import GraphError, Paused, StoreError, listing
from ..store import Record, Store
from ..store._refusals import refusal
from .flow import Flow
from .journal import Journal
from .replay import Replay
from .run import Run

_FORMATS = {
    n: f"runs on a graphai that reads journal format {n}, so upgrade graphai" for n in (2, 3)
}
"""Facts of the wiring, as that is all that 0.1.0 checks of a run: "The graph no longer ..."."""


class Durable:
    """One stay of a run in this process, from taking hold of it to letting go."""

    def __init__(self, run: Run, plan: Plan, store: Store) -> None:
        if not isinstance(store, Store):
            raise GraphError(
                f"store= takes an open store, not {type(store).__name__}. Write `async with "
                "graphai.open_store(...) as store`."
            )
        self.run, self.plan, self.store = run, plan, store
        self.known = known_of(plan)
        self.wiring = _marked(self.known.wiring)
        self.settled = False  # Whether the store already has the run as finished.

    async def begin(
        self,
        input: dict[str, Any],
        defaulted: list[str],
        state: dict[str, Any],
        conversation: str | None = None,
        carry: Collection[str] = (),
        abandon: bool = False,
        labels: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """Returns the run's first values."""
        encoder = Encoder(self.known.classes)
        start = {
            "input": encoder.fields("The input", input),
            "state": encoder.fields("The state", state),
            "defaulted": defaulted,
            "carry": [carry] if isinstance(carry, str) else list(carry),
            "wiring": self.wiring,
        }
        first = Record(0, "start", "", "", time(), time(), dumps(start))
        input = isolate(input)  # As it is stored, whatever the caller does to it meanwhile.
        hold = await self.store.create(
            self.run.id,
            first,
            conversation=conversation,
            abandon=abandon,
            labels=dict(labels or {}),
        )
        self.run.journal = Journal(hold, self.known)
        return self._first_values(input, start)

    def _first_values(self, input: dict[str, Any], start: dict[str, Any]) -> dict[str, Any]:
        past = memory.recall(self.known.classes, self.journal.hold.memory)
        return memory.carried(self.plan.rules, past, start["carry"], input, start["defaulted"])

    @property
    def journal(self) -> Journal:
        assert self.run.journal is not None
        return self.run.journal

    async def resume(
        self,
        state: dict[str, Any],
        formers: Iterable[Plan],
        answers: Mapping[str, Any] | None = None,
        retry_failed: bool = False,
        values: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Returns the run's first values, and refills `state`. If it raises, it wrote nothing."""
        hold = await self.store.claim(self.run.id, patience=60)
        journal = self.run.journal = Journal(hold, self.known)
        self.settled = True
        start = json.loads(hold.records[0].body)
        self.run.patient = _FORMATS[3] in start["wiring"][""]
        described, overrides = self._sort(hold.records, start["wiring"])
        self._fit(described, formers)
        decoder = Decoder(self.known.classes)
        input, first_state = decoder.fields(start["input"]), decoder.fields(start["state"])
        input = self._first_values(input, start)
        records = self._answers(answers or {})
        if retry_failed:
            records += self._drop_failures()
        if values:
            if self.plan.schema is not None:
                self.plan.schema.check_keys(values, "values=")
            body = dumps(Encoder(self.known.classes).fields("values=", values))
            overrides.append(journal.record("values", "", "", body))
            records.append(overrides[-1])
        if records or hold.status not in ("finished", "finishing"):
            await journal.commit(records, status="running")
            self.settled = False
        if described != self.wiring:  # Only reading a run leaves it as it is.
            journal.rewiring = dumps(self.wiring)
        state.clear()
        state.update(first_state)
        journal.replaying = Replay([*journal.calls.values(), *overrides], self.known.racing)
        return input

    def _fit(self, described: wiring.Description, formers: Iterable[Plan]) -> None:
        """Takes the first plan that fits the recorded calls: its own, or an earlier release's."""
        calls, misfits = self.journal.calls.values(), list[list[str]]()
        ran = {name for record in calls for name in (record.node, *_around(record, described))}
        for plan in chain([self.plan], formers):
            self.plan, self.wiring = plan, _marked(known_of(plan).wiring)
            if not (changes := wiring.differences(_marked(described), self.wiring, ran)):
                return
            misfits.append(changes)
        changes = min(misfits, key=len)
        raise StoreError(
            f"The graph's wiring no longer fits run {self.run.id!r}. {' '.join(changes)} "
            "Resume it on the wiring that it began with."
        )

    def _sort(self, records: list[Record], described: Any) -> tuple[Any, list[Record]]:
        """Files the records with the journal. Returns the last wiring, and the changed values."""
        journal, overrides = self.journal, []
        dropped: dict[str, set[int]] = {"retry": set(), "failed": set()}
        for record in records:
            match record.kind:
                case "call" | "failure":
                    journal.calls[record.call_id] = record
                case "question" | "answer" | "once":
                    journal.named[record.kind, record.call_id] = record
                case "state":
                    journal.states.setdefault(record.call_id, []).append(record)
                case "wiring":
                    described = json.loads(record.body)
                case "values":
                    overrides.append(record)
                case "failed" | "retry":
                    dropped[record.kind].update(json.loads(record.body)["retry"])
        journal.drop(dropped["retry"], dropped["failed"])
        journal.unabsorbed = {r.step for r in journal.calls.values() if r.kind == "failure"}
        return described, overrides

    def _answers(self, answers: Mapping[str, Any]) -> list[Record]:
        journal, records = self.journal, []
        for name, answer in answers.items():
            asked = journal.named.get(("question", name))
            if asked is None:
                open_ = [n for k, n in journal.named if k == "question"]
                open_ = [each for each in open_ if ("answer", each) not in journal.named]
                raise GraphError(
                    f"Run {self.run.id!r} asked no question with the id {name!r}. Unanswered: "
                    f"{listing(open_)}."
                )
            text = dumps(Encoder(self.known.classes).field("answers=", name, answer))
            given = journal.named.get(("answer", name))
            if given is None:
                records.append(journal.name("answer", name, asked.node, text))
            elif given.body != text:
                raise refusal(
                    "answered", f"Question {name!r} of {asked.node!r} already has another answer."
                )
        return records

    def _drop_failures(self) -> list[Record]:
        failures = [each for each in self.journal.calls.values() if each.kind == "failure"]
        steps = [each.step for each in failures if not json.loads(each.body)["side"]]
        self.journal.drop(set(steps))
        return [self.journal.record("retry", "", "", dumps({"retry": steps}))] if steps else []

    async def replay(self, flow: Flow) -> None:
        replay = self.journal.replaying
        assert replay is not None

        def set_values(record: Record) -> None:
            for key, value in Decoder(self.known.classes).fields(json.loads(record.body)).items():
                # The first layer, and each that has its own version on the way to a coming call.
                layers = {id(flow.scheduler.root.values): flow.scheduler.root.values}
                for path in replay.waiting:
                    layers |= {id(each): each for each in _holding(path.values, key)}
                for layer in layers.values():
                    layer.write("values=", {key: Overwrite(isolate(value))})

        await replay.run(set_values)
        self.journal.replayed(flow)

    async def end(self, flow: Flow, result: Result, error: BaseException | None) -> None:
        journal, classes = self.journal, self.known.classes
        if journal.broken is not None and error is None:
            raise journal.broken  # Only a branch met it, but the run is not safe.
        if self.settled:
            ended = error is None or isinstance(error, Paused)  # Only a branch can have paused.
            journal.finishing = ended and journal.hold.status == "finishing"
        if self.settled or journal.broken is not None:
            return
        status, body, remembered, records = "cancelled", {}, None, []
        if error is None:
            status = "finished"
            if journal.hold.conversation is not None:
                past = memory.recall(classes, journal.hold.memory)
                remembered = memory.remember(classes, past, result)
            if flow.scratch is not None and journal.users == 1:
                records = flow.scratch.save("")
        elif isinstance(error, Paused) and error.run_id == self.run.id:
            status, body = "paused", {"questions": [each.id for each in error.questions]}
        elif isinstance(error, Exception):
            status = "failed"
            # Arms that fail at the same moment are all recorded, though only one ends the run.
            retry = (causes := journal.causes(error)) and sorted({*causes, *journal.unabsorbed})
            body = {"retry": retry, "error": Encoder(classes).error(error)}
        records.append(journal.record(status, "", flow.scheduler.failed_at, dumps(body)))
        if status == "finished" and journal.unended:
            status, journal.finishing = "finishing", True
        with anyio.CancelScope(shield=True):
            await journal.commit(records, status=status, memory=remembered)


def _marked(described: wiring.Description) -> wiring.Description:
    return described | {"": list(dict.fromkeys([*described[""], *_FORMATS.values()]))}


def _around(record: Record, described: wiring.Description) -> list[str]:
    """The subgraph nodes that a call is inside. They have no records of their own."""
    if "#" not in record.call_id:
        return []
    return [name for name in described if f":{name}#" in record.call_id]


def _holding(values: Values | None, key: str) -> list[Values]:
    layers = []
    while values is not None:
        if key in values or key in values.unsettled or key in values.given:
            layers.append(values)
        values = values.parent
    return layers[::-1]
