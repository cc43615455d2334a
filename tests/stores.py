"""Fixtures that give a test an empty database. Import the ones you use into your conftest.

PostgreSQL is the server at GRAPHAI_TEST_POSTGRES, which `.ci/postgres` can provide.
"""

import os
import uuid
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest


@contextmanager
def empty_postgres(options=""):
    import psycopg

    server = os.environ.get("GRAPHAI_TEST_POSTGRES")
    if not server:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("GRAPHAI_TEST_POSTGRES is not set. Run .ci/postgres and set it to that URL.")
    name = f"graphai_test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} {options}")
        try:
            yield urlsplit(server)._replace(path=f"/{name}").geturl()
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path):
    """What to pass to `open_store`, once for each database."""
    if request.param == "sqlite":
        yield str(tmp_path / "runs.db")
    else:
        with empty_postgres() as url:
            yield url


@pytest.fixture
def postgres_url():
    with empty_postgres() as url:
        yield url
