# SPDX-License-Identifier: GPL-2.0-only
"""The cost of recording ftrace, in an emulated machine. This file runs on both sides."""
import os
import subprocess
import sys
from pathlib import Path
from typing import Iterator

from tests.harness import Process
from tests.harness.ftrace import Marks

from . import GIB, guest
from .counters import family_cpu_seconds
from .figures import OURS, Figure, Readings, Target
from .measures import turns
from .recorders import start_recorder
from .scratch import scratch_folders

NAME = "ftrace-cpu"
ROUNDS = 3
TITLE = "ftrace at 15 MiB/s, against trace-cmd record (emulated)"

_LOAD = Marks("a", (0, 1), events=48_000, size=1000, rate=8000)
_FIGURES = (Figure("CPU while recording", "s/GiB", Target("at most", 0.5)),
            Figure("CPU until the file is finished", "s/GiB", Target("at most", 0.5)),
            Figure("Events lost", "%"))


def samples(consumers: dict[str, Path], rounds: int) -> Iterator[tuple[str, Readings]]:
    for who, *values in guest.run(__name__, ["--cpus-per-node", "1"], rounds, consumers[OURS]):
        yield who, dict(zip(_FIGURES, map(float, values)))


def _measure(who: str, numadrain: Path, folders: list[Path]) -> None:
    with start_recorder(who, numadrain, folders) as recorder:
        before = family_cpu_seconds(Process(recorder.popen.pid))
        recorder.sandbox.run(_LOAD.command(recorder.instance))
        recording = family_cpu_seconds(Process(recorder.popen.pid)) - before
        finished = recorder.finish() - before
        os.sync()
        stored = int(subprocess.check_output(
            ["sh", "-c", '"$0" cat "$1" | grep -c "mark a"', numadrain, recorder.output]))
    gibibytes = stored * _LOAD.size / GIB
    print(who, recording / gibibytes, finished / gibibytes,
          100 - 100 * stored / (_LOAD.events * len(_LOAD.cpus)), flush=True)


if __name__ == "__main__":
    with scratch_folders([Path("/mnt/node0"), Path("/mnt/node1")], GIB) as scratch:
        for turn in turns(int(sys.argv[1])):
            _measure(turn, Path(sys.argv[2]), scratch)
