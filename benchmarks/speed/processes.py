"""The processes under measurement. Their CPU time and memory are read from Linux's /proc."""

import os
import re
import subprocess
from pathlib import Path


class Processes:
    """Runs some commands for as long as the `with` lasts."""

    def __init__(self, commands, folder):
        self._commands, self._folder = commands, folder
        self._log = folder / "log"

    def __enter__(self):
        with self._log.open("w") as log:
            self._running = [
                subprocess.Popen(list(map(str, command)), cwd=self._folder, stdout=log, stderr=log)
                for command in self._commands
            ]
        return self

    def __exit__(self, *_):
        for process in self._running:
            process.terminate()
        for process in self._running:
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def output(self):
        return self._log.read_text()

    def check_alive(self):
        if any(process.poll() is not None for process in self._running):
            raise RuntimeError(f"a subject has exited:\n{self.output()[-3_000:]}")

    def cpu_s(self):
        return sum(cpu_s(process.pid) for process in self._running)

    def peak_mib(self):
        statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in self._running)
        return sum(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) for status in statuses) / 1_024


def cpu_s(pid):
    """User and system time, of all its threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
