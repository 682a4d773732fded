# SPDX-License-Identifier: GPL-2.0-only
"""From an event to `cat --follow`'s output, in an emulated machine. It runs on both sides."""
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Iterator

from tests.harness import Process, Sandbox, Service, wait_until
from tests.harness.ftrace import Marks, ftrace_config, hide_symbols

from . import guest
from .figures import OURS, Figure, Readings, Target

NAME = "follow"
ROUNDS = 3
TITLE = "From an event to `cat --follow`, one CPU busy and three idle (emulated)"

_LOAD = Marks("a", (1,), events=25_000, size=40, rate=5000)


def samples(consumers: dict[str, Path], rounds: int) -> Iterator[tuple[str, Readings]]:
    for usual, short in guest.run(__name__, [], rounds, consumers[OURS]):
        yield OURS, {
            Figure("99th percentile", "ms", Target("at most", 100, relative=False)): float(usual),
            Figure("With --latency 40ms", "ms", Target("at most", 40, relative=False)):
                float(short),
        }


def _percentile_99(service: Service, numadrain: Path, *options: str) -> float:
    follower = service.sandbox.start([numadrain, "cat", "-f", "-c", service.config_file, *options],
                                     stdout=subprocess.PIPE)
    wait_until(lambda: any(target.endswith("saved_cmdlines") for target
                           in Process(follower.pid).descriptors().values()), "the follower")
    service.sandbox.start(_LOAD.command())
    assert follower.stdout
    arrivals, lines = [], 0
    while lines < _LOAD.events:
        piece = os.read(follower.stdout.fileno(), 1 << 20)
        arrivals.append((time.monotonic(), piece))
        lines += piece.count(b"\n")
        assert piece and b"GAP" not in piece, "the follower missed events"
    follower.kill()

    delays, rest = [], b""
    for now, piece in arrivals:
        *whole, rest = (rest + piece).split(b"\n")
        delays += [now - float(line.partition(b" ")[0]) for line in whole]
    return 1000 * statistics.quantiles(delays, n=100)[-1]


def _measure_in_guest(rounds: int, numadrain: Path) -> None:
    with Sandbox() as sandbox:
        hide_symbols(sandbox)
        with Service(sandbox, ftrace_config(None)) as service:
            for _ in range(rounds):
                print(_percentile_99(service, numadrain),
                      _percentile_99(service, numadrain, "--latency=40ms"), flush=True)


if __name__ == "__main__":
    _measure_in_guest(int(sys.argv[1]), Path(sys.argv[2]))
