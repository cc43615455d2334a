"""Tells asyncio from trio."""

import asyncio


def asyncio_loop() -> asyncio.AbstractEventLoop | None:
    loop = asyncio._get_running_loop()
    # Trio's guest mode runs on an asyncio loop, but outside its tasks.
    return loop if loop is not None and asyncio.current_task(loop) is not None else None
