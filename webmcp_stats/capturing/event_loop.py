"""Run asynchronous work from ordinary code, also in a notebook."""

import asyncio
import sys
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

_Returned = TypeVar("_Returned")


def run_to_end(work: Coroutine[Any, Any, _Returned]) -> _Returned:
    """Run a coroutine in its own loop and thread, since Jupyter's loop is busy. An interrupt cancels it."""
    if sys.platform == "win32":
        loop = asyncio.ProactorEventLoop()  # the kind that Jupyter installs cannot start a process
    else:
        loop = asyncio.new_event_loop()
    task = loop.create_task(work)
    try:
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(loop.run_until_complete, task).result()
            finally:
                loop.call_soon_threadsafe(task.cancel)
    finally:
        loop.close()
