import pytest

from graphai.store import open_store
from tests.stores import postgres_url, store_url

__all__ = ["postgres_url", "store_url"]


@pytest.fixture
async def store(store_url):
    async with open_store(store_url) as store:
        yield store


@pytest.fixture
async def other(store_url):
    """A second store on the same database, as another process would have."""
    async with open_store(store_url) as store:
        yield store


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.db"
