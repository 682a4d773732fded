# SPDX-License-Identifier: GPL-2.0-only
"""Each trial takes one sample of some figures, from one consumer."""
import json
import time
from dataclasses import replace
from typing import Callable, Optional, TypeVar

from tests.harness import Session, status, stream_files

from . import GIB, MIB, counters, limits
from .figures import Figure, Readings, Target
from .rig import RING_BYTES, RINGS, Load, Recording, Rig, count_losses
from .verify import check_snapshot, check_trace

T = TypeVar("T")

NO_MORE = Target("at most", 1)
REPORTED_BYTES = 10 * GIB
STORED_RATE = Figure("Stored", "MiB/s", Target("at least", 1.8))

_BURST_SECONDS = 0.3
_SETTLING_SECONDS = 2


def _cost(recording: Recording, target: Optional[Target]) -> Readings:
    gibibytes = recording.stored_bytes / GIB
    readings = {Figure("Consumer CPU", "s/GiB", target): recording.consumer_cpu / gibibytes}
    if recording.kernel_cpu is not None:
        readings[Figure("Consumer and kernel threads' CPU", "s/GiB")] = \
            (recording.consumer_cpu + recording.kernel_cpu) / gibibytes
    readings[Figure("Events lost", "%")] = 100 * recording.lost / recording.emitted.events
    return readings


def cost(load: Load, target: Optional[Target], rig: Rig) -> Readings:
    return _cost(rig.record(load, rig.seconds), target)


def beside_floor(trial: Callable[[Load, Target, Rig], Readings], load: Load, target: Target,
                 rig: Rig) -> Readings:
    return {**trial(load, target, rig), **(limits.floor(load, rig) if rig.is_numadrain else {})}


def cost_and_footprint(load: Load, target: Target, rig: Rig) -> Readings:
    seconds = max(rig.seconds, 1.5) if load.rotate_every else rig.seconds  # or none would come
    recording = rig.record(load, seconds)
    nodes = status(rig.daemon)["nodes"] if rig.is_numadrain else []
    copied = {Figure("Copied to the reserve", "%"):
              100 * sum(node["parked_bytes"] for node in nodes) / recording.stored_bytes}
    return {
        **_cost(recording, target),
        **(copied if nodes else {}),
        Figure("Trace left in the page cache", "%", Target("under", 1, relative=False)):
            100 * recording.cached_share,
        Figure("Memory beyond rings and reserve", "MiB per node",
               Target("under", 16, relative=False)):
            recording.memory / MIB / counters.nodes_with_cpus(),
    }


def search_loss_free_rate(rig: Rig, load: Load, seconds: float,
                          rate_of: Callable[[Recording], float]) -> tuple[float, Recording]:
    """Bisects between nothing and what the program emits flat out, which it returns too."""
    flat_out = rig.record(replace(load, rate=0), seconds)
    if not flat_out.lost:
        return rate_of(flat_out), flat_out
    low, high, best = 0.0, emitted_rate(flat_out), 0.0
    for _ in range(5 if rig.seconds >= 3 else 3):
        rate = (low + high) / 2
        recording = rig.record(replace(load, rate=rate), seconds)
        if recording.lost:
            high = rate
        else:
            low, best = rate, max(best, rate_of(recording))
    return best, flat_out


def emitted_rate(recording: Recording) -> float:
    return recording.emitted.bytes / MIB / recording.emitted.seconds


def loss_free_rate(load: Load, target: Target, rig: Rig) -> Readings:
    best, flat_out = search_loss_free_rate(rig, load, rig.seconds / 3, emitted_rate)
    return {
        Figure("Highest loss-free rate", "MiB/s", target): best,
        Figure("Stored, flat out", "MiB/s"):
            flat_out.stored_bytes / MIB / flat_out.emitted.seconds,
        Figure("Emitted with nothing drained", "MiB/s"):
            limits.undrained_rate(load, rig, rig.seconds / 3),
    }


def slowdown(rig: Rig) -> Readings:
    """Only stored events count, or a consumer would gain by losing some: those cost less."""
    load, seconds = Load(rate=0, size=32), rig.seconds / 2
    drained = rig.record(load, seconds)
    with rig.session(*RINGS, create=("--snapshot",)):
        undrained = rig.emitter(load, seconds).finish()
    return {
        Figure("Time per stored event", "ns", NO_MORE):
            1e9 * load.threads * drained.emitted.seconds / (drained.stored_bytes / load.size),
        Figure("Time per event with nothing drained", "ns"):
            1e9 * load.threads * undrained.seconds / undrained.events,
    }


def idle(rig: Rig) -> Readings:
    """After a burst, so that a timer which outlives the work shows."""
    seconds = rig.seconds + 1
    with rig.session(*RINGS, "--monitor-timer=0") as session:
        emitted = rig.emitter(Load(), _BURST_SECONDS).finish()
        time.sleep(_SETTLING_SECONDS)
        before = counters.context_switches(rig.daemon.consumer)
        time.sleep(seconds)
        after = counters.context_switches(rig.daemon.consumer)
        session.stop()
        check_trace(session.output, emitted, count_losses(session))
    return {Figure("Wake-ups", "per s", Target("at most", 0.5, relative=False)):
            counters.growth(before, after) / seconds}


def _timed(readings: Readings, name: str, action: Callable[[], T]) -> T:
    start = time.perf_counter()
    result = action()
    readings[Figure(name, "ms", NO_MORE)] = 1000 * (time.perf_counter() - start)
    return result


def latency(rig: Rig) -> Readings:
    readings: Readings = {}
    with rig.session(*RINGS) as session:
        _time_recording(rig, session, readings)
    with rig.session(*RINGS, create=("--snapshot",)) as session:
        emitted = rig.daemon.sandbox.emit(threads=Load.threads, pin=True, size=Load.size,
                                          events=2 * RING_BYTES // Load.size)
        folder = _timed(readings, "`lttng snapshot record`", session.snapshot)
        check_snapshot(folder, emitted, at_least=RING_BYTES * 3 // 4)
    return readings


def _time_recording(rig: Rig, session: Session, readings: Readings) -> None:
    emitter = _timed(readings, "Start-up of the first traced program",
                     lambda: rig.emitter(Load(), 60))
    emitter.go()
    time.sleep(_BURST_SECONDS)
    _timed(readings, "`lttng rotate`", session.rotate)
    time.sleep(_BURST_SECONDS)
    emitted = emitter.interrupt()
    _timed(readings, "`lttng stop`", session.stop)
    lost = count_losses(session)
    _timed(readings, "`lttng destroy`", session.destroy)
    check_trace(session.output, emitted, lost)


def report_time(rig: Rig) -> Readings:
    if not rig.is_numadrain:
        return {}
    with rig.session(*RINGS) as session:
        while sum(file.stat().st_size for file in stream_files(session.output)) < REPORTED_BYTES:
            rig.emitter(Load(), 1).finish()
        session.destroy()
        start = time.perf_counter()
        answer = rig.daemon.sandbox.run([rig.consumer, "report", "--json", session.output])
        seconds = time.perf_counter() - start
        size = sum(file.stat().st_size for file in stream_files(session.output))
        assert json.loads(answer.stdout)["stored"]["bytes"] == size, "report missed some packets"
    return {Figure("`numadrain report`", "s", Target("under", 2, relative=False)): seconds}


def stored_rate(load: Load, rig: Rig) -> Readings:
    """Up to the moment when all is on the disks, or the rings and the page cache would count."""
    recording = rig.record(load, rig.seconds)
    return {STORED_RATE: recording.stored_bytes / MIB / recording.seconds}
