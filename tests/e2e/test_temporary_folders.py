# SPDX-License-Identifier: GPL-2.0-only
"""After `kill -9`, a command leaves no temporary folder and no decoder."""
import os
import signal

import pytest

from recording import Recorder, helper
from stalls import burst, channel, settle
from tests.harness import DEADLINE, NUMADRAIN, Process, wait_until

pytestmark = pytest.mark.own


def test_a_killed_report_takes_its_decoder_and_its_folder_along(daemon, sandbox, tmp_path):
    session = daemon.trace(*channel())
    settle(session, sandbox)
    burst(daemon, sandbox)
    session.destroy()
    stuck, said = sandbox.folder / "babeltrace2", sandbox.folder / "pid"
    stuck.write_text(f"#!/bin/sh\nsleep 600 &\necho $! >{said}.new; mv {said}.new {said}; wait")
    stuck.chmod(0o755)

    report = sandbox.start([NUMADRAIN, "report", session.output], env={
        "TMPDIR": str(tmp_path), "PATH": f"{sandbox.folder}:{os.environ['PATH']}"})
    wait_until(said.exists, "the decoder to start")
    decoder = Process(int(said.read_text()))
    assert list(tmp_path.iterdir())
    report.kill()
    wait_until(lambda: not decoder.alive and not list(tmp_path.iterdir()), "both to go")


def test_a_recording_whose_keeper_is_killed_too_leaves_no_home(sandbox):
    recorder = Recorder(sandbox)
    popen = recorder.start()
    keeper = helper(popen, "keeper")
    assert list(recorder.temporary.iterdir())
    popen.send_signal(signal.SIGSTOP)
    os.killpg(keeper.pid, signal.SIGKILL)
    popen.kill()
    popen.wait(DEADLINE)
    wait_until(lambda: not list(recorder.temporary.iterdir()), "the home to go")
