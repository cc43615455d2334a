import json
import re

import anyio
import pytest

from examples import check_risky_calls
from graphai import AllArmsFailedError, Graph, NodeTimeoutError, node

from .helpers import run_script, starts, watched


class Batch:
    """Runs the example's graph over scripted reads, in place of files."""

    def __init__(self, monkeypatch):
        self.monkeypatch = monkeypatch
        self.reads, self.joins = [], []

    async def run(self, scripts, suspects=None):
        """Each script lists a file's attempts: the seconds a read takes, or the error it raises."""

        async def read_source(path):
            self.reads.append((path, anyio.current_time()))
            outcome = scripts[path].pop(0)
            if isinstance(outcome, Exception):
                raise outcome
            await anyio.sleep(outcome)
            return f"eval({path})"

        @node(start=True)
        async def shortlist():
            return {"suspects": suspects or [{"name": path, "path": path} for path in scripts]}

        summarise = watched(check_risky_calls.summarise, self.joins, end=True)
        self.monkeypatch.setattr(check_risky_calls, "read_source", read_source)
        self.monkeypatch.setattr(check_risky_calls, "shortlist", shortlist)
        self.monkeypatch.setattr(check_risky_calls, "summarise", summarise)
        return await check_risky_calls.build_graph().execute({})

    @property
    def arms(self):
        [(_, _, arguments)] = self.joins
        return arguments["arms"]


@pytest.fixture
def batch(monkeypatch):
    return Batch(monkeypatch)


async def test_four_suspects_are_checked_at_a_time_and_the_join_waits_for_all(batch):
    await batch.run({"a": [9], "b": [1], "c": [2], "d": [3], "e": [4], "f": [1]})
    assert dict(batch.reads) == {"a": 0, "b": 0, "c": 0, "d": 0, "e": 1, "f": 2}
    assert starts(batch.joins) == [("summarise", 9)]


async def test_results_keep_item_order_with_node_index_label_and_writes(batch):
    await batch.run({"a": [3], "b": [1], "c": [2]})
    assert [(arm.node, arm.index, arm.label, arm.status) for arm in batch.arms] == [
        ("confirm", 0, "a", "succeeded"),
        ("confirm", 1, "b", "succeeded"),
        ("confirm", 2, "c", "succeeded"),
    ]
    codes = [arm.output["calls"][0]["code"] for arm in batch.arms]
    assert codes == ["eval(a)", "eval(b)", "eval(c)"]


async def test_a_label_is_the_name_then_the_label_then_the_index(batch):
    suspects = [
        {"path": "a", "name": "named", "label": "unused"},
        {"path": "b", "label": "labelled"},
        {"path": "c"},
    ]
    await batch.run({"a": [1], "b": [1], "c": [1]}, suspects)
    assert [arm.label for arm in batch.arms] == ["named", "labelled", "2"]


async def test_no_suspects_goes_straight_to_the_summary(batch):
    result = await batch.run({})
    assert starts(batch.joins) == [("summarise", 0)]
    assert result["summary"] == "Suspects: 0. Risky calls: 0."


async def test_the_summary_names_a_failed_suspect_beside_the_rest(batch):
    result = await batch.run({"a": [SyntaxError("bad header")], "b": [1]})
    assert result["summary"].splitlines() == [
        "Suspects: 2. Risky calls: 1.",
        "[0] a: not checked (bad header)",
        "[1] b",
        "    line 1: eval(b) (use ast.literal_eval)",
    ]
    assert [arm.label for arm in result.failures] == ["a"]


async def test_the_run_fails_when_every_suspect_does(batch):
    with pytest.raises(AllArmsFailedError):
        await batch.run({"a": [SyntaxError()], "b": [SyntaxError()]})
    assert batch.joins == []


async def test_a_retry_repeats_one_item_and_keeps_its_index(batch):
    await batch.run({"a": [1], "b": [OSError(), OSError(), 1]})
    assert sorted(batch.reads) == [("a", 0), ("b", 0), ("b", 0.25), ("b", 0.75)]
    assert [(arm.index, arm.label, arm.status) for arm in batch.arms] == [
        (0, "a", "succeeded"),
        (1, "b", "succeeded"),
    ]


async def test_an_item_gives_up_its_slot_while_it_backs_off(batch):
    await batch.run({"a": [OSError(), 1], "b": [5], "c": [5], "d": [5], "e": [2]})
    assert sorted(batch.reads) == [("a", 0), ("a", 2), ("b", 0), ("c", 0), ("d", 0), ("e", 0)]


async def test_each_attempt_of_each_item_has_its_own_timeout(batch):
    await batch.run({"a": [60, 60, 60], "b": [9], "c": [9], "d": [9], "e": [9]})
    assert [time for path, time in batch.reads if path == "a"] == [0, 10.25, 20.75]
    assert [arm.status for arm in batch.arms] == ["failed"] + ["succeeded"] * 4
    assert isinstance(batch.arms[0].error, NodeTimeoutError)
    assert anyio.current_time() == 30.75


async def test_each_brief_holds_indented_json_in_a_fresh_fence(batch):
    result = await batch.run({"a": [1], "b": [1]})
    pattern = re.compile(r"<(untrusted-[0-9a-f]{16})>\n(.*)\n</\1>", re.DOTALL)
    (first_tag, body), (second_tag, _) = (pattern.search(b).groups() for b in result["briefs"])
    assert first_tag != second_tag
    assert json.loads(body)["file"] == "a"
    assert body == json.dumps(json.loads(body), indent=2)


@pytest.mark.parametrize(("options", "finish"), [({}, 3), ({"max_parallel": 2}, 4)])
async def test_fixed_checks_overlap_up_to_the_limit_and_report_to_the_join(options, finish):
    @node
    async def check(ctx):
        return {ctx.node: "clear"}

    @node(start=True)
    async def begin():
        return None

    @node(end=True)
    async def collect(arms):
        return {"seen": [(arm.node, arm.status, len(arm.output)) for arm in arms]}

    durations = {"secrets": 1, "layers": 2, "names": 3}
    checks = [watched(check, [], seconds=time, name=name) for name, time in durations.items()]
    graph = Graph().add_parallel(begin, checks, **options).add_join(checks, collect)
    result = await graph.execute({})
    assert result["seen"] == [(name, "succeeded", 1) for name in durations]
    assert anyio.current_time() == finish


def test_the_command_tells_calls_from_mentions(tmp_path):
    code = tmp_path / "code"
    code.mkdir()
    (code / "broken.py").write_text("eval(")
    (code / "call.py").write_bytes("# coding: latin-1\nos.system('é')\n".encode("latin-1"))
    (code / "clean.py").write_text("x = 1\n")
    (code / "mention.py").write_text("# Never eval this.\n")
    lines = run_script("check_risky_calls.py", code, scratch=tmp_path).stdout.splitlines()
    assert lines.pop(1).startswith("[0] broken.py: not checked")
    assert lines == [
        "Suspects: 3. Risky calls: 1.",
        "[1] call.py",
        "    line 2: os.system('é') (use subprocess.run with a list)",
        "[2] mention.py: only a mention",
    ]


def test_the_command_fails_when_nothing_could_be_checked(tmp_path):
    (tmp_path / "broken.py").write_text("eval(")
    done = run_script("check_risky_calls.py", tmp_path, scratch=tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith("No suspect could be checked.")
