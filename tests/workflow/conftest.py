import pytest

from graphai.workflow import _chat
from tests.tools.conftest import model_url  # noqa: F401
from tests.tools.servers import MockModel


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model(monkeypatch):
    with MockModel() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "test-key")
        monkeypatch.setattr(_chat, "WAITS", (0, 0, 0))
        yield server
