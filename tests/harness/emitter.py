# SPDX-License-Identifier: GPL-2.0-only
"""Runs of tests/workload/emit."""
import json
import select
import signal
import subprocess
from dataclasses import dataclass

from .process import Process
from .waiting import DEADLINE, wait_until


@dataclass(frozen=True)
class Emitted:
    tag: int
    threads: list[int]  # how many events each one emitted
    events: int
    bytes: int
    seconds: float


class Emitter:
    """A run that waits for go(). Making one does not wait, so that many can start at once."""

    def __init__(self, popen: "subprocess.Popen[str]", tag: int) -> None:
        self.popen = popen
        self.process = Process(popen.pid)
        self.tag = tag
        self._ready = self._going = False

    def ready(self, deadline: float = DEADLINE) -> "Emitter":
        """Waits until the program has registered and has its rings."""
        if not self._ready:
            line = self._read_line(deadline)
            assert line == "ready\n", f"emit began with {line!r}"
            self._ready = True
        return self

    def go(self) -> "Emitter":
        if not self._going:
            assert self.ready().popen.stdin
            print(file=self.popen.stdin, flush=True)
            self._going = True
        return self

    def result(self, deadline: float = DEADLINE) -> Emitted:
        """Waits for the last event, but not for the exit."""
        return Emitted(tag=self.tag, **json.loads(self.go()._read_line(deadline)))

    def finish(self, deadline: float = DEADLINE, status: int = 0) -> Emitted:
        emitted = self.result(deadline)
        self.popen.communicate(timeout=DEADLINE)
        assert self.popen.returncode == status, f"emit ended with {self.popen.returncode}"
        return emitted

    def interrupt(self) -> Emitted:
        """Ends a run that is under way."""
        self.go()
        wait_until(lambda: self.process.catches(signal.SIGTERM), "emit to begin")
        self.popen.terminate()
        return self.finish()

    def _read_line(self, deadline: float) -> str:
        assert self.popen.stdout
        poll = select.poll()
        poll.register(self.popen.stdout, select.POLLIN)
        assert poll.poll(deadline * 1000), f"emit was silent for {deadline:g} s"
        line = self.popen.stdout.readline()
        assert line, f"emit ended early, with {self.popen.wait(DEADLINE)}"
        return line
