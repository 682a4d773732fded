# SPDX-License-Identifier: GPL-2.0-only
"""Two nodes with a throttled disk each, in an emulated machine. This file runs on both sides."""
import sys
from pathlib import Path
from typing import Iterator

from . import MIB, fio, guest, trials
from .figures import DISK, OURS, STOCK, Readings
from .measures import turns
from .rig import Load, start_rig
from .scratch import scratch_folders

NAME = "two-disks"
ROUNDS = 2

_DISK_RATE = 12  # MiB/s: so low that the disks are the limit, not the emulated CPUs
_LOAD = Load(rate=3 * _DISK_RATE, threads=2)
_SECONDS = 4

TITLE = f"Two nodes, two disks of {_DISK_RATE} MiB/s (emulated)"


def samples(consumers: dict[str, Path], rounds: int) -> Iterator[tuple[str, Readings]]:
    machine = ["--nodes", "2", "--cpus-per-node", "1", "--disk-mbps", str(_DISK_RATE)]
    for who, rate in guest.run(__name__, machine, rounds, consumers[STOCK], consumers[OURS]):
        yield who, {trials.STORED_RATE: float(rate)}


def _measure_in_guest(consumers: dict[str, Path], rounds: int) -> None:
    space = int(_LOAD.rate * _SECONDS * MIB)
    with scratch_folders([Path("/mnt/node0"), Path("/mnt/node1")], space) as folders:
        print(DISK, fio.write_rate(folders, _SECONDS, space), flush=True)
        for who in turns(rounds):
            with start_rig(who, consumers[who], folders, _SECONDS) as rig:
                print(who, trials.stored_rate(_LOAD, rig)[trials.STORED_RATE], flush=True)


if __name__ == "__main__":
    _measure_in_guest({STOCK: Path(sys.argv[2]), OURS: Path(sys.argv[3])}, int(sys.argv[1]))
