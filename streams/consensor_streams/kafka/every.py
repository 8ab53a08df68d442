"""Work that is due now and then, on the monotonic clock."""

import time


class Every:
    """Says yes at most once in an interval."""

    def __init__(self, interval_s: float, at_once: bool = False) -> None:
        self._interval_s = interval_s
        self._due_s = 0.0 if at_once else time.monotonic() + interval_s

    def is_due(self) -> bool:
        if due := time.monotonic() >= self._due_s:
            self._due_s = time.monotonic() + self._interval_s
        return due
