import pytest

from graphai import open_store
from tests.stores import postgres_url, store_url  # noqa: F401


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    """A store has a thread, which a virtual clock would outrun."""
    return request.param


@pytest.fixture
async def store(store_url):  # noqa: F811
    async with open_store(store_url) as store:
        yield store


@pytest.fixture
async def sqlite(tmp_path):
    """For tests of what goes into a record, which is the same in either database."""
    async with open_store(tmp_path / "runs.db") as store:
        yield store
