"""Threads for users' code, so that the event loop never waits for it.

They are daemons: `ThreadPoolExecutor` joins its threads at exit, and a model may never return.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue
from typing import Any, Final

from consensor.callers.base import CallError

_HUNG_THREADS: Final = 64
"""Python cannot stop a thread, so calls that were given up on are only bounded."""

_Job = tuple[Callable[[], Any], asyncio.Future[Any]]


class Threads:
    """Grows on demand, so that a call that hangs does not take another's place."""

    def __init__(self, concurrency: int) -> None:
        self._limit = concurrency + _HUNG_THREADS
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._started = self._busy = 0

    def run(self, function: Callable[[], Any]) -> asyncio.Future[Any]:
        """`function` must not raise."""
        if self._busy == self._limit:
            raise CallError(f"{_HUNG_THREADS} earlier calls have not returned", cost=0)
        if self._busy == self._started:
            threading.Thread(target=self._work, name="consensor-model", daemon=True).start()
            self._started += 1
        self._busy += 1
        future = asyncio.get_running_loop().create_future()
        self._jobs.put((function, future))
        return future

    def close(self) -> None:
        for _ in range(self._started):
            self._jobs.put(None)

    def _work(self) -> None:
        for function, future in iter(self._jobs.get, None):
            result = function()
            with contextlib.suppress(RuntimeError):  # The loop has closed meanwhile.
                future.get_loop().call_soon_threadsafe(self._finish, future, result)

    def _finish(self, future: asyncio.Future[Any], result: Any) -> None:
        self._busy -= 1
        if not future.cancelled():
            future.set_result(result)


@cache
def models_loop() -> asyncio.AbstractEventLoop:
    """The loop of all `async` models: one, as they may share a client that is bound to it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="consensor-models", daemon=True).start()
    return loop
