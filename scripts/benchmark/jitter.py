# SPDX-License-Identifier: GPL-2.0-only
"""How much later a periodic thread wakes while another program is traced."""
import os
import subprocess
from contextlib import contextmanager
from typing import Iterator

import numpy

from tests.harness import DEADLINE, Emitted, workload

from .figures import Figure, Readings, Target
from .rig import Load, Rig, count_losses
from .verify import check_trace

_PERCENTILE = 99.9
_POLICIES = {"normal": (), "`SCHED_FIFO` 50": ("chrt", "--fifo", "50"),
             "`SCHED_FIFO` 1": ("chrt", "--fifo", "1")}


@contextmanager
def _cpus_awake(seconds: float) -> Iterator[None]:
    """As `idle=poll` would keep them. An idle CPU, above all a virtual one, can take longer to wake
    than anything that tracing adds."""
    spinners = [subprocess.Popen(["taskset", "--cpu-list", str(cpu), "chrt", "--idle", "0",
                                  "timeout", str(seconds + DEADLINE), "sh", "-c",
                                  "while :; do :; done"])
                for cpu in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.terminate()
        for spinner in spinners:
            spinner.wait()


def measure(rig: Rig) -> Readings:
    readings: Readings = {}
    for name, wrapper in _POLICIES.items():
        if subprocess.run([*wrapper, "true"], capture_output=True).returncode != 0:
            continue
        untraced, _ = _beside_load(rig, wrapper)

        with rig.session(*Load.rings) as session:
            traced, emitted = _beside_load(rig, wrapper)
            session.stop()
            check_trace(session.output, emitted, count_losses(session))
        readings[Figure(f"Delay of a {name} thread, with no session", "µs")] = untraced
        readings[Figure(f"Delay that tracing adds to a {name} thread", "µs",
                        Target("at most", 0.5))] = max(traced - untraced, 0)

        with rig.session(*Load.rings, create=("--snapshot",)):
            undrained, _ = _beside_load(rig, wrapper)
        readings[Figure(f"Delay added to a {name} thread with nothing drained", "µs")] = \
            max(undrained - untraced, 0)
    return readings


def _beside_load(rig: Rig, wrapper: tuple[str, ...]) -> tuple[float, Emitted]:
    emitter = rig.emitter(Load(), rig.seconds)
    with _cpus_awake(rig.seconds):
        emitter.go()
        return _delay(wrapper, rig.seconds), emitter.finish()


def _delay(wrapper: tuple[str, ...], seconds: float) -> float:
    """In microseconds, over one periodic thread on each CPU."""
    sleepers = [subprocess.Popen(["taskset", "--cpu-list", str(cpu), *wrapper, workload("periodic"),
                                  str(seconds)], stdout=subprocess.PIPE, text=True)
                for cpu in os.sched_getaffinity(0)]
    delays = [int(line) for sleeper in sleepers
              for line in sleeper.communicate(timeout=seconds + DEADLINE)[0].split()]
    assert all(sleeper.returncode == 0 for sleeper in sleepers), "a periodic thread failed"
    return float(numpy.percentile(delays, _PERCENTILE)) / 1000
