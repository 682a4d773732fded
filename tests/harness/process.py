# SPDX-License-Identifier: GPL-2.0-only
"""A process as /proc shows it."""
import os
import signal
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from .waiting import wait_until

GONE = (FileNotFoundError, ProcessLookupError)


@dataclass(frozen=True)
class Process:
    """Also stands for one thread, given its id."""

    pid: int

    def read(self, name: str) -> str:
        return Path(f"/proc/{self.pid}/{name}").read_text(errors="replace")

    def status(self, key: str) -> str:
        return self.read("status").partition(f"\n{key}:")[2].partition("\n")[0].strip()

    @property
    def name(self) -> str:
        return self.read("comm").rstrip("\n")

    @property
    def argv(self) -> list[str]:
        return self.read("cmdline").split("\0")[:-1]

    @property
    def alive(self) -> bool:
        try:
            return self.status("State")[0] not in "ZX" or self.status("Threads") != "1"
        except GONE:
            return False

    def threads(self, prefix: str = "") -> list["Process"]:
        found = []
        for tid in sorted(map(int, os.listdir(f"/proc/{self.pid}/task"))):
            with suppress(*GONE):
                if Process(tid).name.startswith(prefix):
                    found.append(Process(tid))
        return found

    def children(self) -> list["Process"]:
        found = []
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(*GONE, PermissionError):
                if Process(pid).read("stat").rpartition(")")[2].split()[1] == str(self.pid):
                    found.append(Process(pid))
        return found

    def descriptors(self) -> dict[int, str]:
        """What each open descriptor names."""
        found = {}
        for number in os.listdir(f"/proc/{self.pid}/fd"):
            with suppress(*GONE):
                found[int(number)] = os.readlink(f"/proc/{self.pid}/fd/{number}")
        return found

    def listening_sockets(self) -> list[str]:
        """The paths of the Unix sockets on which it accepts connections."""
        own = set(self.descriptors().values())
        rows = [line.split() for line in self.read("net/unix").splitlines()]
        return [row[-1] for row in rows if row[3] == "00010000" and f"socket:[{row[6]}]" in own]

    def catches(self, number: int) -> bool:
        return bool(int(self.status("SigCgt"), 16) >> (number - 1) & 1)

    def is_stopped(self) -> bool:
        with suppress(*GONE):
            return all(thread.status("State")[0] == "T" for thread in self.threads())
        return False

    @contextmanager
    def paused(self) -> Iterator[None]:
        os.kill(self.pid, signal.SIGSTOP)
        try:
            wait_until(self.is_stopped, f"process {self.pid} to stop")
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)


def group_members(group: int) -> list[Process]:
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(ProcessLookupError):
            if os.getpgid(pid) == group:
                found.append(Process(pid))
    return found
