# SPDX-License-Identifier: GPL-2.0-only
"""A kill at every step of a session's life and of a hand-over, and engines that keep crashing."""
import itertools
import os
import shlex
import signal
import struct
from contextlib import suppress

import pytest

from restarting import CONTROL, engines_of, restarts, serving
from support import LOSSLESS, ROOMY, check_trace, wait_for_message
from tests.harness import NUMADRAIN, Sessiond, wait_until, workload
from tests.harness.accounts import read_endings

pytestmark = [pytest.mark.own, pytest.mark.slow]

PARTS = 8


class Fuse:
    def __init__(self, sandbox, library="kill-at.so"):
        self._path = sandbox.folder / "steps"
        self._path.write_bytes(bytes(4))
        self.wrapper = ["env", f"KILL_AT={self._path}", f"LD_PRELOAD={workload(library)}"]
        self.consumer = sandbox.folder / "consumer"
        self.consumer.write_text(f'#!/bin/bash\nexport {shlex.join(self.wrapper[1:])}\n'
                                 f'exec -a lttng-consumerd {NUMADRAIN} "$@"\n')
        self.consumer.chmod(0o755)

    def set(self, steps):
        """Returns how many were left."""
        with open(self._path, "r+b", buffering=0) as file:
            (left,) = struct.unpack("i", file.read())
            file.seek(0)
            file.write(struct.pack("i", steps))
        return left


@pytest.mark.parametrize("part", range(PARTS))
def test_a_kill_at_each_step_of_a_session(sandbox, buffers, part):
    fuse = Fuse(sandbox)
    with Sessiond(sandbox, fuse.consumer, config=CONTROL) as daemon:
        daemon.trace().destroy()
        for step in itertools.count(1 + part, PARTS):
            fuse.set(step)
            session = daemon.trace(*LOSSLESS, buffers)
            emitter = sandbox.emitter(events=300, size=1000).ready()
            session.clear()
            first = emitter.finish()
            session.rotate()
            later = sandbox.emit(events=10)
            session.destroy()
            left = fuse.set(0)
            print("step", step)
            check_trace(session.output, first, later)
            assert set(read_endings(session.output).values()) == {"in_order"}
            if left > 0:
                break
        assert step > 100 and restarts(daemon) > 100 // PARTS


@pytest.mark.parametrize("part", range(PARTS))
def test_a_kill_at_each_step_of_a_hand_over(start_service, start_daemon, sandbox, part):
    """Whichever engine reaches the step dies. If none is left, another service is started."""
    fuse = Fuse(sandbox)
    service = start_service(CONTROL, wrapper=fuse.wrapper)
    daemon = start_daemon(config=CONTROL)
    session = daemon.trace(*LOSSLESS)
    emitter = sandbox.emitter(seconds=600, size=1000, rate=0.5, pin=True).go()
    for step in itertools.count(1 + part, PARTS):
        before, started = restarts(daemon), service.log.count(": ready on")
        service.expected_status = None
        fuse.set(step)
        done = sandbox.run([NUMADRAIN, "restart", "-c", service.config_file], check=False)
        wait_until(lambda: done.returncode or not engines_of(service) or
                   len(engines_of(service)) == 1 and service.log.count(": ready on") > started,
                   "the hand-over to end")
        left = fuse.set(0)
        session.lttng("list")
        if not engines_of(service) or serving(daemon) not in engines_of(service):
            service.close()
            service = start_service(CONTROL, wrapper=fuse.wrapper)
        wait_until(lambda: daemon.consumer == daemon.keeper and restarts(daemon) >= before,
                   "the service to have the session")
        if left > 0:
            break
    service.expected_status = None
    emitted = emitter.interrupt()
    session.destroy()
    check_trace(session.output, emitted)
    assert step > 40


def test_a_ring_that_crashes_each_engine_is_set_aside(sandbox):
    with Sessiond(sandbox, Fuse(sandbox, "poison-ring.so").consumer) as daemon:
        poisoned, healthy = daemon.create(), daemon.create()
        for tag, session in enumerate((poisoned, healthy), 100):
            session.add_channel(*ROOMY, only_tag=tag)
            session.start()
        emitter = sandbox.emitter(tag=100, seconds=600, size=1000, rate=2, pin=True).go()
        wait_for_message(daemon, "3 engines in a row crashed while they drained it")
        emitter.interrupt()
        emitted = sandbox.emit(tag=101, events=1000, size=1000, pin=True)
        daemon.lttng("destroy", "--all")
        check_trace(healthy.output, emitted)
        assert "cut" in read_endings(poisoned.output).values()
        assert daemon.log.count("another takes its place") == 3


def test_a_keeper_backs_off_and_then_gives_up(daemon):
    daemon.trace()
    daemon.expected_status = 1

    def crash_until_it_ends():
        if daemon.consumer != daemon.keeper:
            with suppress(ProcessLookupError):
                os.kill(daemon.consumer.pid, signal.SIGABRT)
        return not daemon.keeper.alive

    wait_until(crash_until_it_ends, "the keeper to give up")
    wait_for_message(daemon, "12 engines in a row have failed")
