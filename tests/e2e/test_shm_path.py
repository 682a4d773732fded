# SPDX-License-Identifier: GPL-2.0-only
"""--shm-path: rings in real files, which lttng-crash reads."""
import os
import signal
import stat

import pytest

from support import POSSIBLE_CPUS, check_trace
from tests.harness import read_trace, wait_until


@pytest.fixture
def shm(sandbox):
    return sandbox.home() / "shm"


def test_ring_files_last_as_long_as_the_session(daemon, sandbox, shm):
    session = daemon.trace(create=(f"--shm-path={shm}",))
    emitted = sandbox.emit()
    modes = [stat.S_IMODE(ring.stat().st_mode) for ring in shm.rglob("chan_*")]
    assert modes == [0o600] * POSSIBLE_CPUS
    session.destroy()
    check_trace(session.output, emitted)
    wait_until(lambda: not list(shm.glob("*")), "the ring files and their folders to go")


def test_ring_files_go_with_their_process(daemon, sandbox, shm):
    daemon.trace("--buffers-pid", create=(f"--shm-path={shm}",))
    emitter = sandbox.emitter().ready()
    assert list(shm.rglob("chan_*"))
    emitter.finish()
    wait_until(lambda: not any("chan_0" in names for _, _, names in os.walk(shm)),
               "the ring files to go")


@pytest.mark.parametrize("kind", [(), ("--snapshot",), ("--no-output",)], ids="".join)
def test_lttng_crash_extracts_the_rings(daemon, sandbox, shm, kind):
    daemon.trace(create=(f"--shm-path={shm}", *kind))
    emitted = sandbox.emit(threads=2)
    daemon.expected_status = -signal.SIGKILL
    with daemon.consumer.paused():
        daemon.kill()
        daemon.kill_consumer()
    extracted = sandbox.folder / "extracted"
    sandbox.run(["lttng-crash", f"--extract={extracted}", shm])
    read_trace(extracted).check(emitted)
