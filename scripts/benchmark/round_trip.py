# SPDX-License-Identifier: GPL-2.0-only
"""A collector 20 ms away, in an emulated machine, which has netem. This file runs on both sides."""
import os
import subprocess
import sys
from pathlib import Path
from typing import Iterator

from . import MIB, guest, iperf
from .figures import LINK, OURS, Figure, Readings, Target
from .links import delivered_rate
from .remote import Route
from .rig import start_rig
from .scratch import scratch_folders

NAME = "round-trip"
ROUNDS = 3
TITLE = "To a collector 20 ms away (emulated)"

_PEER = ("nsenter", f"--net=/proc/{os.getpid()}/root/run/netns/peer")  # a sandbox hides /run
_ROUTE = Route(host="198.18.0.2", far=_PEER)
_DELAY_EACH_WAY = "10ms"
_SECONDS = 6


def samples(consumers: dict[str, Path], rounds: int) -> Iterator[tuple[str, Readings]]:
    for words in guest.run(__name__, ["--nodes", "1"], rounds, consumers[OURS]):
        near, far, limit = map(float, words)
        yield LINK, {Figure("With the delay", "MiB/s"): limit}
        yield OURS, {
            Figure("Delivered, with no delay", "MiB/s"): near,
            Figure("Delivered", "MiB/s"): far,
            Figure("Share of the rate with no delay", "%", Target("at least", 80, relative=False)):
                100 * far / near,
        }


def _delay(time: str) -> None:
    for side, name in (((), "nic0"), (_PEER, "peer0")):
        subprocess.run([*side, "tc", "qdisc", "replace", "dev", name, "root", "netem", "delay",
                        time, "limit", "100000"], check=True)


def _measure_in_guest(rounds: int, consumer: Path) -> None:
    with scratch_folders([Path("/mnt/node0")], 1024 * MIB) as folders:
        for _ in range(rounds):
            with start_rig(OURS, consumer, folders, _SECONDS, route=_ROUTE) as rig:
                rates = []
                for time in ("0ms", _DELAY_EACH_WAY):
                    _delay(time)
                    rates.append(delivered_rate(rig, 0))
                print(*rates, iperf.rate(rig.daemon.sandbox, _ROUTE, _SECONDS), flush=True)


if __name__ == "__main__":
    _measure_in_guest(int(sys.argv[1]), Path(sys.argv[2]))
