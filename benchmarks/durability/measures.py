"""What a process and a folder take up, on Linux."""

import re
from contextlib import suppress
from pathlib import Path


def memory_mb(worker, field="VmRSS"):
    """Resident now, or with "VmHWM" at the most."""
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * 1_024 / 1e6


def disk_mb(folder, pattern="**/*"):
    total = 0
    for path in folder.glob(pattern):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total / 1e6


def metric(worker, name):
    """The sum of a metric's series."""
    series = re.findall(rf"^{name}(?:{{.*}})? (\S+)$", worker.get("/metrics")[1], re.MULTILINE)
    return sum(map(float, series))
