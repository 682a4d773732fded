# SPDX-License-Identifier: GPL-2.0-only
"""A memory cgroup of our own, so that running out of memory touches nobody else."""
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Optional

from .build import Unavailable
from .sandbox import Command, Sandbox
from .waiting import wait_until

_ROOT = Path("/sys/fs/cgroup")
_HOG = "import sys; held = b'x' * int(sys.argv[1]); print(flush=True); sys.stdin.read()"


def _own_group() -> Path:
    memberships = Path("/proc/self/cgroup").read_text()
    if found := re.search(r":memory:/(.*)", memberships):
        return _ROOT / "memory" / found[1]
    return _ROOT / memberships.partition("0::/")[2].strip()


class MemoryGroup:
    """By default below the group that we are in. It must outlive its processes."""

    def __init__(self, limit: int, parent: Optional[Path] = None) -> None:
        self.limit = limit
        try:
            self.path = Path(tempfile.mkdtemp(prefix="nd-", dir=parent or _own_group()))
        except OSError as error:
            raise Unavailable(f"needs to make a cgroup: {error}") from None
        names = [("memory.max", "memory.current", "memory.events"),
                 ("memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control")]
        for limit_file, self._usage, self._events in (map(self.path.joinpath, n) for n in names):
            if limit_file.exists():
                limit_file.write_text(str(limit))
                self._forbid_swap()
                return
        self.path.rmdir()
        raise Unavailable(f"needs the memory controller to be delegated to {self.path.parent}")

    def __enter__(self) -> "MemoryGroup":
        return self

    def __exit__(self, *exception: object) -> None:
        wait_until(self._remove, f"{self.path} to empty")

    @property
    def wrapper(self) -> Command:
        """A command that runs another in the group."""
        return ["sh", "-c", 'echo $$ >"$0" && exec "$@"', self.path / "cgroup.procs"]

    @property
    def oom_kills(self) -> int:
        return int(self._events.read_text().partition("\noom_kill ")[2].split()[0])

    def fill(self, sandbox: Sandbox, leaving: int) -> "subprocess.Popen[str]":
        """Starts an application that takes all but about `leaving` bytes, until its input ends."""
        size = self.limit - int(self._usage.read_text()) - leaving
        hog = sandbox.start([*self.wrapper, sys.executable, "-ISc", _HOG, str(size)],
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert hog.stdout and hog.stdout.readline(), f"no application can take {size} bytes"
        return hog

    def _forbid_swap(self) -> None:
        for name in ("memory.swap.max", "memory.swappiness"):
            if (self.path / name).exists():
                (self.path / name).write_text("0")

    def _remove(self) -> bool:
        with suppress(OSError):
            self.path.rmdir()
        return not self.path.exists()
