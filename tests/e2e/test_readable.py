# SPDX-License-Identifier: GPL-2.0-only
"""A trace opens in babeltrace2 at any moment: in a copy made while it is written, and after a kill.
"""
import shutil
import signal
import subprocess

import pytest

from stalls import MIB
from support import stored_bytes
from tests.harness import read_trace, wait_until

pytestmark = pytest.mark.own

ROUNDS = 2


def busy_session(daemon, sandbox, folder):
    """Fast enough to be allocated ahead. The ring is deep, so no write is left behind."""
    session = daemon.trace("--subbuf-size=256K", "--num-subbuf=128", output=folder)
    emitter = sandbox.emitter(seconds=600, size=16000, rate=20, pin=True).go()
    wait_until(lambda: stored_bytes(folder) > 6 * MIB, "the stream to be busy")
    return session, emitter


@pytest.mark.parametrize("kind", ["ext4", "xfs"])
@pytest.mark.slow
def test_copies_and_a_killed_trace_open(start_daemon, sandbox, mount, kind):
    folder, copy = mount(kind).path / "trace", sandbox.folder / "copy"
    daemon = start_daemon()
    session, emitter = busy_session(daemon, sandbox, folder)
    for number in range(ROUNDS):
        subprocess.run(["cp", "-a", folder, f"{copy}{number}"], check=True)
    daemon.expected_status = -signal.SIGKILL
    daemon.kill_consumer()
    wait_until(lambda: not daemon.consumer.alive, "the consumer to die")
    emitted = emitter.interrupt()
    for each in [folder, *(f"{copy}{number}" for number in range(ROUNDS))]:
        run, *_ = read_trace(each).of(emitted)
        assert run.start == 0 and len(run) >= 6 * MIB // 17000
        shutil.rmtree(each)
