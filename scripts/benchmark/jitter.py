# SPDX-License-Identifier: GPL-2.0-only
"""How much later a periodic thread wakes while another program is traced."""
import os
import subprocess

import numpy

from tests.harness import DEADLINE, workload

from .figures import Figure, Readings, Target
from .rig import Load, Rig, count_losses
from .verify import check_trace

_PERCENTILE = 99.9
_POLICIES = {"normal": (), "`SCHED_FIFO`": ("chrt", "--fifo", "50")}


def measure(rig: Rig) -> Readings:
    readings: Readings = {}
    for name, wrapper in _POLICIES.items():
        if subprocess.run([*wrapper, "true"], capture_output=True).returncode != 0:
            continue
        emitter = rig.emitter(Load(), rig.seconds).go()
        untraced = _delay(wrapper, rig.seconds)
        emitter.finish()

        with rig.session(*Load.rings) as session:
            emitter = rig.emitter(Load(), rig.seconds).go()
            traced = _delay(wrapper, rig.seconds)
            emitted = emitter.finish()
            session.stop()
            check_trace(session.output, emitted, count_losses(session))
        readings[Figure(f"Delay of a {name} thread, with no session", "µs")] = untraced
        readings[Figure(f"Delay that tracing adds to a {name} thread", "µs",
                        Target("at most", 0.5))] = max(traced - untraced, 0)
    return readings


def _delay(wrapper: tuple[str, ...], seconds: float) -> float:
    """In microseconds, over one periodic thread on each CPU."""
    sleepers = [subprocess.Popen(["taskset", "--cpu-list", str(cpu), *wrapper, workload("periodic"),
                                  str(seconds)], stdout=subprocess.PIPE, text=True)
                for cpu in os.sched_getaffinity(0)]
    delays = [int(line) for sleeper in sleepers
              for line in sleeper.communicate(timeout=seconds + DEADLINE)[0].split()]
    assert all(sleeper.returncode == 0 for sleeper in sleepers), "a periodic thread failed"
    return float(numpy.percentile(delays, _PERCENTILE)) / 1000
