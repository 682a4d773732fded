# SPDX-License-Identifier: GPL-2.0-only
"""ftrace on two throttled disks, in an emulated machine. This file runs on both sides."""
import sys
import time
from pathlib import Path
from typing import Iterator

from tests.harness.ftrace import Marks

from . import GIB, MIB, guest
from .figures import OURS, Figure, Readings, Target
from .measures import turns
from .recorders import start_recorder
from .scratch import scratch_folders

NAME = "ftrace-disks"
ROUNDS = 1

_DISK_RATE = 8
_SECONDS = 50
_NODE_MIB = 384  # the page cache may then hold a few seconds of the load
_LOAD = Marks("a", (0, 1), events=11_000 * _SECONDS, size=1000, rate=11_000)

TITLE = f"ftrace on two disks of {_DISK_RATE} MiB/s, against trace-cmd record (emulated)"


def samples(consumers: dict[str, Path], rounds: int) -> Iterator[tuple[str, Readings]]:
    machine = ["--cpus-per-node", "1", "--node-mib", str(_NODE_MIB), "--disk-mbps", str(_DISK_RATE)]
    for who, rate in guest.run(__name__, machine, rounds, consumers[OURS]):
        yield who, {Figure("Kept", "MiB/s", Target("at least", 1.8)): float(rate)}


def _measure(who: str, numadrain: Path, folders: list[Path]) -> None:
    with start_recorder(who, numadrain, folders) as recorder:
        start = time.monotonic()
        recorder.sandbox.run(_LOAD.command(recorder.instance), deadline=3 * _SECONDS)
        print(who, recorder.events_read() * _LOAD.size / MIB / (time.monotonic() - start),
              flush=True)


if __name__ == "__main__":
    with scratch_folders([Path("/mnt/node0"), Path("/mnt/node1")], GIB) as scratch:
        for turn in turns(int(sys.argv[1])):
            _measure(turn, Path(sys.argv[2]), scratch)
