# SPDX-License-Identifier: GPL-2.0-only
"""The cost of draining lttng-modules, in an emulated machine. This file runs on both sides."""
import os
import re
import sys
from pathlib import Path
from typing import Iterator

from tests.harness import Sandbox, Sessiond
from tests.harness.ftrace import Marks

from . import GIB, guest
from .counters import family_cpu_seconds
from .figures import OURS, STOCK, Figure, Readings, Target
from .measures import turns
from .rig import count_losses
from .scratch import empty, scratch_folders

NAME = "kernel-cpu"
ROUNDS = 3
TITLE = "LTTng's kernel tracer at 15 MiB/s, in its default rings (emulated)"

_LOAD = Marks("a", (0, 1), events=48_000, size=1000, rate=8000)
_OUTPUTS = ("splice", "mmap")
_FIGURES = [figure for output in _OUTPUTS
            for figure in (Figure(f"Consumer CPU with `{output}`", "s/GiB",
                                  Target("at most", 1 / 3)),
                           Figure(f"Events lost with `{output}`", "%"))]


def samples(consumers: dict[str, Path], rounds: int) -> Iterator[tuple[str, Readings]]:
    machine = ["--lttng-modules", "--nodes", "1", "--cpus-per-node", str(len(_LOAD.cpus))]
    for who, *values in guest.run(__name__, machine, rounds, consumers[STOCK], consumers[OURS],
                                  seconds_a_round=400):
        yield who, dict(zip(_FIGURES, map(float, values)))


def _measure(daemon: Sessiond, output: str, folder: Path) -> tuple[float, float]:
    session = daemon.create(output=folder / "trace")
    session.lttng("enable-channel", "--kernel", f"--output={output}", "chan")
    session.lttng("enable-event", "--kernel", "--channel=chan", "lttng_logger")
    session.start()
    cpu = -family_cpu_seconds(daemon.keeper)
    daemon.sandbox.run(_LOAD.command("/proc/lttng-logger"))
    session.stop()
    os.sync()
    cpu += family_cpu_seconds(daemon.keeper)
    lost, emitted = count_losses(session), _LOAD.events * len(_LOAD.cpus)
    session.destroy()

    counts = daemon.sandbox.run(["babeltrace2", session.output, "-c", "sink.utils.counter",
                                 "-p", "step=+0"]).stdout
    stored = int(re.findall(r"(\d+) Event messages", counts)[0])
    assert stored + lost == emitted, f"{emitted} emitted, but {stored} stored and {lost} lost"
    empty([folder])
    return cpu / (stored * _LOAD.size / GIB), 100 * lost / emitted


def _measure_in_guest(consumers: dict[str, Path], rounds: int) -> None:
    with scratch_folders([Path("/mnt/node0")], GIB // 4) as (folder,):
        for who in turns(rounds):
            with Sandbox() as sandbox, Sessiond(sandbox, consumers[who], kernel=True) as daemon:
                print(who, *(value for output in _OUTPUTS
                             for value in _measure(daemon, output, folder)), flush=True)


if __name__ == "__main__":
    _measure_in_guest({STOCK: Path(sys.argv[2]), OURS: Path(sys.argv[3])}, int(sys.argv[1]))
