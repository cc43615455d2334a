import logging
import subprocess
import sys

import pytest
import structlog
from structlog.testing import LogCapture

from graphai import Retry
from tests.helpers import Boom, fail, script, step, task, wire


@pytest.fixture(autouse=True)
def unconfigured_structlog():
    structlog.reset_defaults()
    yield
    structlog.reset_defaults()


@pytest.fixture
def lines(unconfigured_structlog):
    """What reaches an application's own structlog configuration."""
    capture = LogCapture()
    structlog.configure(processors=[capture])
    return capture.entries


def eventful():
    """A graph with a retry, a collected failure and a failing branch."""
    g = wire(
        "start; flaky, dropped => end",
        flaky=task(script(Boom(), {}), retry=Retry(delay=1)),
        dropped=fail(),
        audit=fail(0, Boom("disk full")),
    )
    g.add_parallel("start", ["flaky", "dropped"], on_error="collect")
    return g.add_branch("start", "audit")


def nodes_at(level, lines):
    return {line["node"] for line in lines if line["log_level"] == level}


async def test_an_ordinary_run_is_silent(capfd):
    await wire("start -> a, b => end").execute({})
    assert capfd.readouterr() == ("", "")


async def test_a_failure_that_is_raised_is_not_also_logged(capfd):
    with pytest.raises(Boom):
        await wire("start -> a, b => end", a=fail()).execute({})
    assert capfd.readouterr() == ("", "")


async def test_by_default_only_a_branch_failure_is_logged_and_to_stderr(capfd):
    result = await eventful().execute({})
    out, err = capfd.readouterr()
    assert all(word in err for word in ("audit", "Boom", "disk full", result.run_id))
    assert (out, "flaky" in err, "dropped" in err) == ("", False, False)


@pytest.mark.parametrize("level", ["info", "INFO"])
async def test_info_adds_retries_and_collected_failures(level, lines, monkeypatch):
    monkeypatch.setenv("GRAPHAI_LOG_LEVEL", level)
    await eventful().execute({})
    assert (nodes_at("info", lines), nodes_at("debug", lines)) == ({"flaky", "dropped"}, set())


async def test_debug_adds_each_nodes_start_and_finish(lines, monkeypatch):
    monkeypatch.setenv("GRAPHAI_LOG_LEVEL", "debug")
    await wire("start -> end").execute({})
    assert [line["node"] for line in lines] == ["start", "start", "end", "end"]


async def test_a_higher_level_silences_branch_failures(capfd, monkeypatch):
    monkeypatch.setenv("GRAPHAI_LOG_LEVEL", "critical")
    await eventful().execute({})
    assert capfd.readouterr() == ("", "")


async def test_every_line_has_its_run_id_and_node(lines, monkeypatch):
    monkeypatch.setenv("GRAPHAI_LOG_LEVEL", "debug")
    result = await eventful().execute({})
    assert {line["run_id"] for line in lines} == {result.run_id}
    assert {line["node"] for line in lines} == {"start", "flaky", "dropped", "audit", "end"}


async def test_ctx_log_carries_the_run_id_and_node(lines):
    g = wire("start -> end", end=lambda ctx: ctx.log.warning("low on credit", left=3))
    result = await g.execute({})
    assert [(x["event"], x["left"], x["run_id"], x["node"]) for x in lines] == [
        ("low on credit", 3, result.run_id, "end")
    ]


async def test_an_applications_configuration_gets_the_lines_instead_of_stderr(lines, capfd):
    await eventful().execute({})
    assert (len(lines), nodes_at("error", lines)) == (1, {"audit"})
    assert capfd.readouterr() == ("", "")


async def test_a_conflict_that_no_node_ever_took_is_a_warning(lines):
    await wire("start -> a, b => end", a=step(verdict=1), b=step(verdict=2)).execute({})
    [line] = lines
    assert (line["log_level"], "verdict" in str(line)) == ("warning", True)


async def test_an_arms_scratch_key_is_no_warning(lines):
    g = wire("start; work -> use => end", work=lambda item: {"draft": item}, use=lambda draft: None)
    result = await g.add_map("start", "work", over="items").execute({"items": [1, 2]})
    assert (list(result.conflicts), lines) == (["draft"], [])


@pytest.mark.parametrize("configured", [False, True])
async def test_values_and_locals_are_never_logged(configured, capfd, monkeypatch):
    monkeypatch.setenv("GRAPHAI_LOG_LEVEL", "debug")
    if configured:
        renderer = structlog.processors.JSONRenderer()
        structlog.configure(processors=[structlog.processors.dict_tracebacks, renderer])
    secret = "hunter" + "2"

    def leaky(password):
        raise Boom

    g = wire(
        "start; a, b, work => end",
        a=step(token=secret),
        b=step(token=secret * 2),
        work=task(leaky, retry=2),
        audit=leaky,
    )
    g.add_parallel("start", ["a", "b", "work"], on_error="collect").add_branch("a", "audit")
    await g.execute({"password": secret}, state={"key": secret}, deps=secret)
    logged = "".join(capfd.readouterr())
    assert "audit" in logged and secret not in logged


async def test_running_leaves_the_applications_logging_alone():
    before = (list(logging.root.handlers), logging.root.level)
    await eventful().execute({})
    assert (logging.root.handlers, logging.root.level) == before
    assert not structlog.is_configured()


def test_importing_leaves_the_applications_logging_alone():
    code = (
        "import graphai, logging, structlog as s; print(s.is_configured(), logging.root.handlers)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("False []\n", "")
