import pytest


@pytest.fixture(autouse=True)
def quiet(default_log_level, monkeypatch):
    """These graphs fail on purpose, thousands of times."""
    monkeypatch.setenv("GRAPHAI_LOG_LEVEL", "critical")
