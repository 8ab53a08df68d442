"""The tutorial, as it is written."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support.pipeline import ROOT


def test_the_tutorial(broker, pipeline_name, tmp_path):
    page = (ROOT / "docs/tutorial.md").read_text()
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    for language, text in blocks:
        if language != "sh":
            (tmp_path / text.split()[1]).write_text(text)
    script = "".join(text for language, text in blocks if language == "sh")
    script = script.replace("consensor worker", "consensor worker --port 0")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "CONSENSOR_KAFKA__BOOTSTRAP_SERVERS": broker.bootstrap_servers,
        "CONSENSOR_NAME": pipeline_name,
    }
    ending = "kill %1 %2; wait; consensor tail reviews.toml regret --no-follow | tail -n 1"
    with subprocess.Popen(
        ["bash", "-e", "-c", script + ending],
        cwd=tmp_path,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            output = shell.communicate(timeout=240)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, output
    assert int(re.search(r"round 9: (\d+)%", output)[1]) >= 90
    assert '"llm":"large"' in output.splitlines()[-1].replace(" ", "")
