"""How a worker's process treats memory: it holds on to it in a round, and gives it back later."""

import asyncio
import ctypes
import gc
import platform
from typing import Final

_TIDY_EVERY_S: Final = 15
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


async def manage_memory() -> None:
    """For ever. It changes the whole process."""
    # A round makes many small objects and few cycles, so looking for those is mostly waste.
    gc.freeze()
    gc.set_threshold(500_000, 10, 10)
    if glibc := platform.libc_ver()[0] == "glibc" and ctypes.CDLL(None):
        # Else each round's large buffers go back to the system, and return a page fault at a time.
        glibc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        glibc.mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
    while True:
        await asyncio.sleep(_TIDY_EVERY_S)
        gc.collect()
        if glibc:
            glibc.malloc_trim(0)
