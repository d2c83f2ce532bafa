"""Run asynchronous work from ordinary code, also in a notebook."""

import asyncio
import signal
import sys
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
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
        with _exiting_cleanly_on_signals(), ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(loop.run_until_complete, task).result()
            finally:
                loop.call_soon_threadsafe(task.cancel)
    finally:
        loop.close()


@contextmanager
def _exiting_cleanly_on_signals() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into SystemExit. By default they end Python at once, and leave its servers running."""
    numbers = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]  # Windows has no SIGHUP
    is_main = threading.current_thread() is threading.main_thread()  # no other thread may set a handler
    unhandled = [number for number in numbers if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
