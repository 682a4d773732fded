# SPDX-License-Identifier: GPL-2.0-only
"""How long a ring is out of service after a program has died inside an event."""
import random
import signal
import time
from pathlib import Path

from tests.harness import DEADLINE, check_indexes, read_trace, status, wait_until

from .figures import OURS, Figure, Readings, Target
from .rig import ALL_CPUS, RING_BYTES, RINGS, Rig, start_rig

NAME = "killed-writer"
TITLE = "A writer dies inside an event"
ROUNDS = 3

_DEATHS = 4  # in each mode
_EVENT = 1000
_BUSY_RATE = 10 * ALL_CPUS  # MiB/s
_MONITOR_PERIOD = 1  # LTTng's default, in seconds


def measure(consumer: Path, folders: list[Path], seconds: float) -> Readings:
    readings: Readings = {}
    with start_rig(OURS, consumer, folders, seconds) as rig:
        for others, busy in (("busy", True), ("asleep", False)):
            noticed, repaired = zip(*(times for mode in ("--discard", "--overwrite")
                                      for times in _record(rig, mode, busy)))
            readings[Figure(f"Longest until noticed, sharers {others}", "s",
                            Target("under", 2, relative=False))] = max(noticed)
            readings[Figure(f"Longest until back in service, sharers {others}", "s",
                            Target("under", 3, relative=False))] = max(repaired)
        with rig.session(*RINGS):
            readings[Figure("Longest until a stopped writer is noticed", "s",
                            Target("under", 2, relative=False))] = \
                max(_time_a_stop(rig) for _ in range(2 * _DEATHS))
    return readings


def _record(rig: Rig, mode: str, busy: bool) -> list[tuple[float, float]]:
    with rig.session(mode, *RINGS) as session:
        sharer = rig.daemon.sandbox.emitter(threads=ALL_CPUS, pin=True, size=_EVENT,
                                            rate=_BUSY_RATE, seconds=3600).ready()
        if busy:
            sharer.go()
        times = [_time_a_death(rig) for _ in range(_DEATHS)]
        sharer.interrupt()
        session.destroy()
        read_trace(session.output)
        check_indexes(session.output)
    return times


class _Mishap:
    """A writer that raises a signal inside an event, at a random phase of the monitor timer."""

    def __init__(self, rig: Rig, how: signal.Signals) -> None:
        self._daemon = rig.daemon
        self.writer = rig.daemon.sandbox.emitter(events=3, size=_EVENT, pin=True,
                                                 then_signal=how.value).ready()
        time.sleep(random.uniform(0, _MONITOR_PERIOD))
        self._known, self._start = len(rig.daemon.log), time.monotonic()
        self.writer.result()

    def time_until(self, message: str) -> float:
        """By the log, as asking for the status would make the consumer look at its rings."""
        while message not in self._daemon.log[self._known:]:
            assert time.monotonic() < self._start + DEADLINE, f"the log never said: {message}"
            time.sleep(0.005)
        return time.monotonic() - self._start


def _time_a_death(rig: Rig) -> tuple[float, float]:
    death = _Mishap(rig, signal.SIGKILL)
    times = death.time_until("its ring is stalled"), death.time_until("its ring is repaired")
    _go_round(rig)
    return times


def _time_a_stop(rig: Rig) -> float:
    """The slowest case: no program exits, and no packet comes."""
    stop = _Mishap(rig, signal.SIGSTOP)
    noticed = stop.time_until("its ring is stalled")
    stop.writer.popen.kill()
    stop.time_until("its ring is repaired")
    time.sleep(_MONITOR_PERIOD)  # until the consumer has stopped looking at this ring
    return noticed


def _go_round(rig: Rig) -> None:
    """Fails unless the victim's ring stores more than it holds, as no stalled one can."""
    def stored() -> int:
        first = min(status(rig.daemon)["streams"], key=lambda stream: int(stream["cpu"]))
        return int(first["stored_bytes"])

    goal = stored() + RING_BYTES * 5 // 4
    writer = rig.daemon.sandbox.emitter(pin=True, size=_EVENT, rate=50, seconds=DEADLINE).go()
    wait_until(lambda: stored() > goal, "the ring to go round")
    writer.interrupt()
