"""These tests need the Temporal server at GRAPHAI_TEST_TEMPORAL, such as 127.0.0.1:7233."""

import os
import uuid
from contextlib import asynccontextmanager
from functools import partial

import anyio
import pytest
from temporalio.client import Client

from graphai import temporal


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def address():
    address = os.environ.get("GRAPHAI_TEST_TEMPORAL")
    if not address:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("GRAPHAI_TEST_TEMPORAL is not set. Start a Temporal server and set it to its address.")
    return address


@pytest.fixture
async def client(address):
    return await Client.connect(address)


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.fixture
def serving(client, name):
    """`async with serving(graph) as execute` runs a worker in this process."""

    @asynccontextmanager
    async def serve(graph, **options):
        async with temporal.worker(client, graph, name=name, **options):
            with anyio.fail_after(90):  # So that a stuck run fails its test.
                yield partial(temporal.execute, client, graph, name=name)

    return serve
