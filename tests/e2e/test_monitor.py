# SPDX-License-Identifier: GPL-2.0-only
"""The monitor timer's samples make the session daemon's conditions fire."""
import subprocess

from support import LOSSLESS
from tests.harness import DEADLINE, workload

MONITORED = (*LOSSLESS, "--monitor-timer=20000")


def await_condition(sandbox, session, condition, threshold):
    waiter = sandbox.start([workload("await-condition"), condition, str(threshold), session.name,
                            "chan"], stdout=subprocess.PIPE)
    assert waiter.stdout.readline() == "ready\n"
    return waiter


def test_buffer_usage_rises_and_falls(daemon, sandbox):
    session = daemon.trace(*MONITORED)
    high = await_condition(sandbox, session, "high", 30_000)
    never = await_condition(sandbox, session, "high", 50_000)
    sandbox.emit(events=40, size=1000, pin=True)  # stays in the open packet
    assert high.wait(DEADLINE) == 0
    low = await_condition(sandbox, session, "low", 10_000)
    assert never.poll() is None  # before the stop, whose closed packet counts whole
    session.stop()
    assert low.wait(DEADLINE) == 0


def test_consumed_size_adds_up_across_a_rotation(daemon, sandbox):
    session = daemon.trace(*MONITORED)
    reached = await_condition(sandbox, session, "consumed", 500_000)
    sandbox.emit(events=300, size=1000, pin=True)
    session.rotate()
    assert reached.poll() is None
    sandbox.emit(events=300, size=1000, pin=True)
    assert reached.wait(DEADLINE) == 0
