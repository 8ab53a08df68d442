import json

import numpy as np
import pytest
from click.testing import CliRunner

from consensor.cli import main


class Desk:
    """A working folder, in which files are written and `consensor replay` is run."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return name

    def sheet(self, name="votes.csv", **columns):
        """A column for each keyword, behind the ids 0, 1, 2 and so on."""
        rows = enumerate(zip(*columns.values(), strict=True))
        lines = [("id", *columns), *((number, *row) for number, row in rows)]
        return self.write(name, "".join(",".join(map(str, line)) + "\n" for line in lines))

    def world(self, size, skills, shares=(0.5, 0.5), seed=0):
        """Writes votes.csv and truth.csv, of classifiers that err independently."""
        generator = np.random.default_rng(seed)
        truth = generator.choice(2, size, p=shares)
        votes = {name: truth ^ (generator.random(size) > skill) for name, skill in skills.items()}
        self.sheet(**votes)
        self.sheet("truth.csv", label=truth)
        return truth, votes

    def run(self, arguments):
        return CliRunner().invoke(main, ["replay", *arguments.split()], catch_exceptions=False)

    def summary(self, arguments):
        outcome = self.run(f"{arguments} --json")
        assert outcome.exit_code == 0, outcome.output
        return json.loads(outcome.stdout)

    def messages(self, arguments):
        self.summary(f"{arguments} --out out.jsonl")
        return [json.loads(line) for line in self.read("out.jsonl").splitlines()]

    def refusal(self, arguments):
        outcome = self.run(arguments)
        assert outcome.exit_code == 1
        (line,) = outcome.stderr.splitlines()
        return line

    def read(self, name):
        return (self.folder / name).read_text(encoding="utf-8")


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Desk(tmp_path)
