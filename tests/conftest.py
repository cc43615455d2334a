"""Every async test runs on asyncio and on trio, against a clock that starts at 0 and jumps.

Tests that wait for threads, processes or sockets opt out with `@pytest.mark.real_clock`.
"""

import asyncio
import selectors

import pytest
import trio.testing


class JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            return super().select()
        ready = super().select(0)
        if not ready:
            self.now += timeout
        return ready


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.clock = JumpingSelector()
        super().__init__(self.clock)

    def time(self):
        return self.clock.now


def virtual_clock(backend):
    """Options for `anyio.run` that skip every wait."""
    if backend == "asyncio":
        return {"loop_factory": VirtualLoop}
    return {"clock": trio.testing.MockClock(autojump_threshold=0)}


def pytest_collection_modifyitems(items):
    def wanted(item):
        return not item.get_closest_marker("asyncio_only") or (
            item.callspec.params["anyio_backend"] == "asyncio"
        )

    items[:] = filter(wanted, items)


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    real = request.node.get_closest_marker("real_clock")
    return request.param, {} if real else virtual_clock(request.param)


@pytest.fixture(autouse=True)
def default_log_level(monkeypatch):
    monkeypatch.delenv("GRAPHAI_LOG_LEVEL", raising=False)
