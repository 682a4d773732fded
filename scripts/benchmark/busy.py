# SPDX-License-Identifier: GPL-2.0-only
"""Tracing a machine whose CPUs are all taken, and whose disk may be flooded."""
import os
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Iterator, Optional

from tests.harness import DEADLINE, Process, Sandbox
from tests.harness.sandbox import Command

from . import GIB, MIB
from .counters import cpu_seconds
from .figures import Figure, Readings, Target
from .limits import undrained_rate
from .rig import ALL_CPUS, Load, Rig, count_losses
from .verify import check_trace

LOOPS = 4 * ALL_CPUS
FLOOD_BYTES = 2 * GIB

_LOAD = Load(rate=200, threads=2, rings=())
_LOOP = ("sh", "-c", "while :; do :; done")
_HEAD_START = 1  # seconds, in which the flood fills the disk's queue


@contextmanager
def _running(sandbox: Sandbox, commands: list[Command], seconds: float) -> Iterator[list[Process]]:
    """They end by themselves if we are killed."""
    started = [sandbox.start(["timeout", "--foreground", str(seconds + DEADLINE), *command],
                             stdout=subprocess.DEVNULL) for command in commands]
    try:
        yield [Process(popen.pid) for popen in started]
        assert all(popen.poll() is None for popen in started), "a competing load ended early"
    finally:
        for popen in started:
            popen.terminate()
        for popen in started:
            popen.wait()


def _flood(folder: Path) -> Command:
    return ["fio", "--name=flood", "--thread", "--rw=write", "--bs=1M", f"--size={FLOOD_BYTES}",
            "--fsync=256", "--time_based", "--runtime=1h",
            "--directory=" + str(folder).replace(":", r"\:")]


def loss(flooded: bool, target: Optional[Target], rig: Rig) -> Readings:
    competitors: list[Command] = [_LOOP] * LOOPS
    if flooded:
        competitors.append(_flood(rig.folders[0]))
    with rig.session(*_LOAD.rings) as session:
        emitter = rig.emitter(_LOAD, rig.seconds)
        with _running(rig.daemon.sandbox, competitors, rig.seconds):
            time.sleep(_HEAD_START)
            emitted = emitter.finish()
        session.stop()
        lost = count_losses(session)
        session.destroy()
        check_trace(session.output, emitted, lost)
    return {Figure("Events lost", "%", target): 100 * lost / emitted.events}


def neighbours(rig: Rig) -> Readings:
    """What is left for one ordinary loop on each CPU, beside a program that emits flat out. That
    is held to the pace at which it can store events, as losing them takes far less time."""
    load = Load(rate=undrained_rate(Load(size=16000), rig, rig.seconds / 6), size=16000)
    pinned: list[Command] = [("taskset", "--cpu-list", str(cpu), *_LOOP)
                             for cpu in os.sched_getaffinity(0)]
    with rig.session(*load.rings) as session, ExitStack() as stack:
        emitter = rig.emitter(load, rig.seconds)
        timeouts = stack.enter_context(_running(rig.daemon.sandbox, pinned, rig.seconds))
        time.sleep(_HEAD_START / 4)
        loops = [timeout.children()[0] for timeout in timeouts]
        before, start = list(map(cpu_seconds, loops)), time.monotonic()
        emitted = emitter.finish()
        least = min(cpu_seconds(loop) - earlier for loop, earlier in zip(loops, before))
        share = least / (time.monotonic() - start)
        stack.close()
        session.stop()
        lost = count_losses(session)
        session.destroy()
        stored = check_trace(session.output, emitted, lost)
    return {Figure("CPU left for the worst-placed loop", "%"): 100 * share,
            Figure("Stored", "MiB/s"): stored / MIB / emitted.seconds}
