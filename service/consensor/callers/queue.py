"""The calls that wait for one variant. Whatever goes wrong here stays here."""

import asyncio
import logging
import math
import time
from collections import Counter, deque
from collections.abc import Sequence
from typing import Final

from consensor.callers.base import Caller, CallError
from consensor.callers.variants import RunnableVariant
from consensor_streams.messages import Prediction
from consensor_streams.requests import Request

_log = logging.getLogger(__name__)

_WARNING_INTERVAL_S: Final = 10.0
_CAUSES_IN_A_LINE: Final = 5
_LATENCY_SMOOTHING: Final = 0.1


async def attempt(
    caller: Caller, requests: Sequence[Request], timeout_s: float
) -> Sequence[Prediction | CallError]:
    """Make one call, in which any failure is an outcome."""
    try:
        async with asyncio.timeout(timeout_s):
            return await caller.call(requests)
    except TimeoutError:
        failure = CallError(f"no answer within {timeout_s:g} s")
    except CallError as error:
        failure = error
    except Exception as error:  # What a model returns runs code of its own when we read it.
        failure = CallError(f"unusable answer: {type(error).__name__}")
        failure.__cause__ = error
    return [failure] * len(requests)


class VariantQueue:
    """First come, first served, by up to `concurrency` calls at once."""

    def __init__(self, variant: RunnableVariant) -> None:
        self._variant, self._caller = variant, variant.caller()
        self._waiting: deque[Request] = deque()
        self._lanes: set[asyncio.Task[None]] = set()
        self._latency_s = 0.0
        self._troubles = Troubles(variant.title)

    def put(self, requests: Sequence[Request]) -> None:
        self._waiting += requests
        self._drop_hopeless()
        calls = math.ceil(len(self._waiting) / self._caller.batch_size)
        for _ in range(min(calls, self._variant.concurrency - len(self._lanes))):
            self._lanes.add(asyncio.create_task(self._serve()))

    async def close(self) -> None:
        for lane in self._lanes:
            lane.cancel()
        await asyncio.gather(*self._lanes, return_exceptions=True)
        await self._caller.close()

    async def _serve(self) -> None:
        while requests := self._take():
            started_s = time.monotonic()
            outcomes = await attempt(self._caller, requests, self._variant.timeout_s)
            self._latency_s += _LATENCY_SMOOTHING * (time.monotonic() - started_s - self._latency_s)
            for request, outcome in zip(requests, outcomes, strict=True):
                prediction = self._variant.signed(request.id, outcome)
                request.receipt.answer(request, prediction)
                if isinstance(outcome, CallError):
                    self._troubles.note("failed", prediction.error, outcome.__cause__)
            if isinstance(outcomes[0], CallError):
                await asyncio.sleep(0)  # A call can fail without ever yielding to the loop.
        self._lanes.discard(asyncio.current_task())

    def _take(self) -> list[Request]:
        requests: list[Request] = []
        while len(requests) < self._caller.batch_size and self._drop_hopeless():
            requests.append(self._waiting.popleft())
        return requests

    def _drop_hopeless(self) -> bool:
        """Skip those at the front whose answer would come too late. Returns whether any are left.

        In an overload the oldest always has a moment left; calling it would pay for nothing but
        late answers. So it needs the usual latency left too, as long as the newest has that.
        """
        waiting, needed_s = self._waiting, time.time()
        if waiting and waiting[-1].deadline_s > needed_s + 2 * self._latency_s:
            needed_s += 2 * self._latency_s
        while waiting and (waiting[0].deadline_s <= needed_s or waiting[0].receipt.void):
            request = waiting.popleft()
            if not request.receipt.void:
                self._troubles.note("skipped as too late for the deadline")
            request.receipt.answer(request, None)
        return bool(waiting)


class Troubles:
    """Logs the first at once, with its traceback, and then counts by cause every few seconds."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._counts: Counter[str] = Counter()
        self._is_quiet = self._has_traced = False

    def note(
        self, what: str, detail: str | None = None, cause: BaseException | None = None
    ) -> None:
        if detail:
            named = f"{what} ({detail})"
            has_room = named in self._counts or len(self._counts) < _CAUSES_IN_A_LINE
            what = named if has_room else f"{what} (other causes)"
        self._counts[what] += 1
        if cause is not None and not self._has_traced:
            self._has_traced = True
            _log.warning(
                "%s raised; only this first traceback is shown", self._title, exc_info=cause
            )
        if not self._is_quiet:
            self._report()

    def _report(self) -> None:
        self._is_quiet = bool(self._counts)
        if self._counts:
            counts = ", ".join(f"{count:,} {what}" for what, count in self._counts.items())
            _log.warning("%s: %s", self._title, counts)
            self._counts = Counter()
            asyncio.get_running_loop().call_later(_WARNING_INTERVAL_S, self._report)
