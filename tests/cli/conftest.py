import os
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.cli.helpers import COMMAND, Session, graphai, missing
from tests.cli.model import Model
from tests.stores import postgres_url  # noqa: F401

_REAL_MODEL = os.environ.get("OPENAI_BASE_URL", "")
_SETTINGS = "GRAPHAI_STORE OPENAI_API_KEY FORCE_COLOR NO_COLOR COLUMNS LINES TTY_COMPATIBLE"


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """Each test has a directory that holds `graphs.py`, and no server but this one."""
    shutil.copy(Path(__file__).with_name("graphs.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    for name in _SETTINGS.split():
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    with Model() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


@pytest.fixture
def real_model(monkeypatch):
    if urlsplit(_REAL_MODEL).hostname not in ("127.0.0.1", "::1", "localhost"):
        missing("Set OPENAI_BASE_URL to a model server on loopback, as .ci/run does.")
    monkeypatch.setenv("OPENAI_BASE_URL", _REAL_MODEL)


@pytest.fixture
def terminal():
    if not hasattr(os, "login_tty"):
        pytest.skip("This system has no pseudo-terminals.")
    with ExitStack() as stack:

        def start(*arguments, **size):
            session = Session(*arguments, **size)
            stack.callback(session.close)
            return session

        yield start


@pytest.fixture
def background():
    with ExitStack() as stack:

        def start(*arguments):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = subprocess.Popen([*COMMAND, *arguments], stdin=subprocess.DEVNULL, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def graphviz():
    if shutil.which("dot") is None:
        missing("Graphviz's dot is not on the PATH.")


# Playwright keeps an event loop running in this thread, so it must be gone before async tests.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if (program := shutil.which("chromium")) is None:
        missing("chromium is not on the PATH.")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program)
        yield chromium
        chromium.close()


@pytest.fixture
def viewed(browser):
    """Opens a run's page. Any script error, refusal by its policy or request fails the test."""
    page, trouble, requests = browser.new_page(viewport={"width": 1400, "height": 800}), [], []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def view(*arguments, **options):
        address = Path(graphai("view", *arguments, **options).stdout.strip()).resolve().as_uri()
        page.goto(address)
        requests.remove(address)
        return page

    yield view
    page.close()
    assert trouble + requests == []


@pytest.fixture(autouse=True)
def interruptible():
    """A shell starts a background job with Ctrl-C ignored, which the command would inherit."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
