# SPDX-License-Identifier: GPL-2.0-only
"""How long rings go undrained when one engine follows another."""
import os
import signal
import statistics
import time
from pathlib import Path
from typing import Callable

from tests.harness import DEADLINE, Sessiond, status, wait_until

from .figures import OURS, Figure, Readings, Target
from .rig import Load, Rig, start_rig

NAME = "restart"
TITLE = "A new engine, at 100 MiB/s in LTTng's default rings"
ROUNDS = 3

_TIMES = 10
_LOAD = Load(rate=100, rings=())
_RESUMED = "going on for session daemon"


def measure(consumer: Path, folders: list[Path], seconds: float) -> Readings:
    with start_rig(OURS, consumer, folders, seconds) as rig:
        readings = _under_load(rig, "kill", 100, _time_a_kill)
        with open(os.devnull, "w") as nowhere:
            rig.daemon.sandbox.start([consumer, "run", "-c", rig.daemon.config_file],
                                     stderr=nowhere, start_new_session=True)
        wait_until(lambda: rig.daemon.consumer == rig.daemon.keeper, "the service to take over")
        readings |= _under_load(rig, "hand-over", 10, _time_a_hand_over)
        service = int(status(rig.daemon)["pid"])
        rig.daemon.close()
        os.kill(service, signal.SIGTERM)
    return readings


def _under_load(rig: Rig, name: str, bound: float, step: Callable[[Rig], float]) -> Readings:
    with rig.session(*_LOAD.rings) as session:
        emitter = rig.emitter(_LOAD, DEADLINE).go()
        times = []
        for _ in range(_TIMES):
            time.sleep(0.6)  # sooner, and the keeper would back off
            times.append(step(rig))
        emitter.interrupt()
        session.stop()
        lost = session.discarded_events()
    target = Target("under", bound, relative=False)
    return {Figure(f"Median pause after a {name}", "ms", target): statistics.median(times),
            Figure(f"Longest pause after a {name}", "ms"): max(times),
            Figure(f"Events lost in {_TIMES} {name}s", "events"): lost}


def _time_a_kill(rig: Rig) -> float:
    """From the signal to the new engine's message, so with the new process's start."""
    engine, known = rig.daemon.consumer, len(rig.daemon.log)
    start = time.monotonic()
    os.kill(engine.pid, signal.SIGKILL)
    while _RESUMED not in rig.daemon.log[known:]:
        assert time.monotonic() < start + DEADLINE, "no engine went on"
        time.sleep(0.001)
    return 1000 * (time.monotonic() - start)


def _time_a_hand_over(rig: Rig) -> float:
    """By the product's own count, from the old engine's letting go."""
    restarts, away = _counts(rig.daemon)
    rig.daemon.sandbox.run([rig.consumer, "restart", "-c", rig.daemon.config_file])
    time.sleep(0.1)  # asking sooner would take a CPU from the new engine
    wait_until(lambda: _counts(rig.daemon)[0] > restarts, "the new engine")
    return (_counts(rig.daemon)[1] - away) / 1e6


def _counts(daemon: Sessiond) -> tuple[int, int]:
    answer = status(daemon)
    return answer["restarts"], answer["away_ns"]
