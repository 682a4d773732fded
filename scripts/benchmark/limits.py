# SPDX-License-Identifier: GPL-2.0-only
"""A consumer against what the machine allows: a bare write loop, fio, and the program itself."""
import subprocess
from dataclasses import replace

from tests.harness import workload

from . import MIB, Failure, fio
from .figures import Figure, Readings, Target
from .rig import Load, Rig, space_for

FLOOR = Figure("A bare write loop's CPU", "s/GiB")


def floor(load: Load, rig: Rig) -> Readings:
    """It writes the same packets at the same pace, beside the same program. Empty where the machine
    has no io_uring or no direct writes."""
    with rig.session(*load.rings, create=("--snapshot",)):
        emitter = rig.emitter(load, rig.seconds).go()
        loop = subprocess.run(
            [workload("write-loop"), rig.folders[0],
             *map(str, (load.threads, load.packet_size, load.rate, rig.seconds))],
            capture_output=True, text=True)
        emitter.finish()
    return {FLOOR: float(loop.stdout)} if loop.returncode == 0 else {}


def undrained_rate(load: Load, rig: Rig, seconds: float) -> float:
    """MiB/s that the program emits flat out into rings that never fill."""
    with rig.session(*load.rings, create=("--snapshot",)):
        emitted = rig.emitter(replace(load, rate=0), seconds).finish()
    return emitted.bytes / MIB / emitted.seconds


def share_of_disk(load: Load, rig: Rig) -> Readings:
    """The program is held to the pace at which it can store events. Losing one takes far less time,
    so at the first full ring it would spend its whole load within moments. Both clocks include a
    flush of the disk's cache, which can take as long as the load."""
    offered = undrained_rate(load, rig, rig.seconds / 3)
    recording = rig.record(replace(load, rate=offered), rig.seconds)
    stored = recording.stored_bytes / MIB / recording.seconds
    readings = {Figure("Stored, flat out", "MiB/s"): stored,
                Figure("Emitted with nothing drained", "MiB/s"): offered}
    if not rig.is_numadrain:
        return readings
    try:
        disk = fio.write_rate(rig.folders, rig.seconds, space_for(rig.seconds),
                              fio.Flush.AT_THE_END)
    except Failure:  # the `fio` measure says why
        return readings
    return {**readings, Figure("fio", "MiB/s"): disk,
            Figure("Stored, of the lesser of those", "%", Target("at least", 80, relative=False)):
                100 * stored / min(disk, offered)}
