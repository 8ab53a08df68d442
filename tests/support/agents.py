"""A pipeline as its user meets it: a settings file, commands, and topics."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from contextlib import ExitStack, closing
from pathlib import Path

from confluent_kafka import Consumer, TopicPartition

from consensor import Client
from consensor.access.opening import PUBLIC_ROLES, topic_called
from consensor.access.reading import Reader
from consensor.settings import load_settings

PATIENCE_S = 120


class Command:
    """`consensor ...`, running."""

    def __init__(self, arguments, folder, number):
        self._log = folder / f"{arguments[0]}-{number}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "consensor", *map(str, arguments)],
                cwd=folder,
                stdout=log,
                stderr=log,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
            )
        self.is_expected_to_run = True

    @property
    def output(self):
        return self._log.read_text()

    def stop(self):
        """SIGTERM; returns the exit status."""
        self.is_expected_to_run = False
        self.process.terminate()
        return self.process.wait(PATIENCE_S)

    def kill(self):
        self.is_expected_to_run = False
        self.process.kill()
        self.process.wait()


class Deployment(ExitStack):
    """Whatever it starts is killed at its end. Its settings can name `toy_models`."""

    def __init__(self, folder, name, bootstrap_servers):
        super().__init__()
        self.folder, self.name, self.bootstrap_servers = folder, name, bootstrap_servers
        self.config = folder / "pipeline.toml"
        self._commands, self._readers, self._records = [], {}, {}
        shutil.copy(Path(__file__).with_name("toy_models.py"), folder)

    def configure(self, toml):
        head = f'name = "{self.name}"\nkafka.bootstrap_servers = "{self.bootstrap_servers}"\n'
        self.config.write_text(head + textwrap.dedent(toml))
        self.settings, self.client = load_settings(self.config), Client(self.config)
        self.callback(self.client.flush)

    def start(self, *arguments):
        self._commands.append(command := Command(arguments, self.folder, len(self._commands)))
        self.callback(command.kill)
        return command

    def worker(self):
        return self.start("worker", self.config, "--port", 0)

    def agents(self, *groups):
        """A process for each group of names, or one for everything; all have joined."""
        started = [self.start("classifier", self.config, *names) for names in groups or [()]]
        self.wait_until(lambda: all("Ready" in each.output for each in started))
        return started

    def records(self, role):
        """All that the topic has held so far."""
        if role not in self._readers:
            reader = Reader(
                self.settings, [topic_called(self.settings, role, PUBLIC_ROLES)[1]], "earliest"
            )
            self._readers[role], self._records[role] = self.enter_context(reader), []
        while fresh := self._readers[role].poll(0.01):
            self._records[role] += [json.loads(each.value()) for each in fresh]
        return self._records[role]

    def wait_for(self, role, count):
        self.wait_until(lambda: len(self.records(role)) >= count)
        return self.records(role)

    def wait_until(self, condition):
        give_up_s = time.monotonic() + PATIENCE_S
        while not condition():
            for each in self._commands:
                assert not each.is_expected_to_run or each.process.poll() is None, each.output
            assert time.monotonic() < give_up_s, [each.output for each in self._commands]
            time.sleep(0.01)

    def committed(self, group, role):
        """A group's offset in the topic's first partition."""
        config = {"bootstrap.servers": self.bootstrap_servers, "group.id": f"{self.name}.{group}"}
        with closing(Consumer(config)) as consumer:
            return consumer.committed([TopicPartition(self.settings.topic(role), 0)])[0].offset

    def calls(self):
        """What `toy_models.recorded` was called with."""
        path = self.folder / "calls"
        return path.read_text().split() if path.exists() else []
