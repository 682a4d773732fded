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
    plugins = sandbox.folder / "plugins"
    plugins.mkdir(0o755)
    os.mkfifo(plugins / "stuck.so")  # the decoder blocks as it loads this

    report = sandbox.start([NUMADRAIN, "report", session.output],
                           env={"TMPDIR": str(tmp_path), "BABELTRACE_PLUGIN_PATH": str(plugins)})
    decoder = wait_until(lambda: next((
        child for child in Process(report.pid).children()
        if "--decode-packet" in child.argv and child.status("NoNewPrivs") == "1"), None),
        "the decoder to block")
    assert list(tmp_path.iterdir())
    report.kill()
    wait_until(lambda: not decoder.alive and not list(tmp_path.iterdir()), "both to go")


def test_a_recording_whose_owner_is_killed_too_leaves_no_home(sandbox):
    recorder = Recorder(sandbox)
    popen = recorder.start()
    owner = helper(popen, "owner")
    assert list(recorder.temporary.iterdir())
    popen.send_signal(signal.SIGSTOP)
    os.killpg(owner.pid, signal.SIGKILL)
    popen.kill()
    popen.wait(DEADLINE)
    wait_until(lambda: not list(recorder.temporary.iterdir()), "the home to go")
