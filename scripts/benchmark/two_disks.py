# SPDX-License-Identifier: GPL-2.0-only
"""Two nodes with a throttled disk each, in an emulated machine. This file runs on both sides."""
import subprocess
import sys
from pathlib import Path
from typing import Iterator

from tests.harness import BUILD, REPOSITORY

from . import MIB, Failure, fio, trials
from .figures import DISK, OURS, STOCK
from .measures import turns
from .rig import Load, start_rig
from .scratch import scratch_folders

NAME = "two-disks"
ROUNDS = 2

_DISK_RATE = 12  # MiB/s: so low that the disks are the limit, not the emulated CPUs
_LOAD = Load(rate=3 * _DISK_RATE, threads=2)
_SECONDS = 4

TITLE = f"Two nodes, two disks of {_DISK_RATE} MiB/s (emulated)"


def samples(consumers: dict[str, Path], rounds: int) -> Iterator[tuple[str, float]]:
    """Who stored how many MiB/s, as the guest reports it."""
    with subprocess.Popen(
            [REPOSITORY / "tests/guest/numa-guest", "--nodes", "2", "--cpus-per-node", "1",
             "--disk-mbps", str(_DISK_RATE), "--timeout", str(180 + 120 * rounds), "--",
             "env", f"NUMADRAIN_BUILD={BUILD}", sys.executable, "-m", __name__,
             consumers[STOCK], consumers[OURS], str(rounds)],
            cwd=REPOSITORY, stdout=subprocess.PIPE, text=True) as guest:
        assert guest.stdout
        try:
            for who, rate in map(str.split, guest.stdout):
                yield who, float(rate)
            guest.wait()
        finally:
            guest.terminate()
    if guest.returncode != 0:
        raise Failure(f"the emulated machine ended with status {guest.returncode}")


def _measure_in_guest(consumers: dict[str, Path], rounds: int) -> None:
    space = int(_LOAD.rate * _SECONDS * MIB)
    with scratch_folders([Path("/mnt/node0"), Path("/mnt/node1")], space) as folders:
        print(DISK, fio.write_rate(folders, _SECONDS, space), flush=True)
        for who in turns(rounds):
            with start_rig(who, consumers[who], folders, _SECONDS) as rig:
                print(who, trials.stored_rate(_LOAD, rig)[trials.STORED_RATE], flush=True)


if __name__ == "__main__":
    _measure_in_guest({STOCK: Path(sys.argv[1]), OURS: Path(sys.argv[2])}, int(sys.argv[3]))
