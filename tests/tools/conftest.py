import os

import pytest

from .servers import MockModel, is_loopback


@pytest.fixture
def model_url():
    """The real server. Only loopback will do, because anything else may charge for the tests."""
    url = os.environ.get("OPENAI_BASE_URL", "")
    if not is_loopback(url):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("Set OPENAI_BASE_URL to a model server on loopback, as .ci/run does.")
    return url


@pytest.fixture
def mock_model():
    with MockModel() as server:
        yield server
