# SPDX-License-Identifier: GPL-2.0-only
"""The record of how each stream ended, and what a session finds left in its folder."""
import json
import os
import signal

import pytest

from stalls import burst, channel, settle
from support import POSSIBLE_CPUS, ROOMY, check_trace
from tests.harness import wait_until
from tests.harness.accounts import journalled, read_endings
from tests.harness.examples import example

pytestmark = pytest.mark.own


def all_streams(how):
    return {f"chan_{cpu}": how for cpu in range(POSSIBLE_CPUS)}


def test_rotated_and_destroyed_streams_end_in_order(each_daemon, sandbox, buffers):
    session = each_daemon.trace(*ROOMY, buffers)
    sandbox.emit()
    assert read_endings(session.rotate()) == all_streams("in_order")
    sandbox.emit()
    session.lttng("destroy", "--no-wait")
    wait_until(lambda: len(list(session.output.glob("archives/*"))) == 2, "the last chunk")
    assert read_endings(max(session.output.glob("archives/*"), key=lambda path: path.name[-1])) \
        == all_streams("in_order")


def test_a_snapshot_ends_in_order(daemon, sandbox):
    session = daemon.trace(*ROOMY, create=("--snapshot",))
    sandbox.emit()
    snapshot = session.snapshot()
    assert read_endings(snapshot) == all_streams("in_order")
    documented = json.loads(example("journal.md", "numadrain_ended").text)
    assert all(json.loads(path.read_text()).keys() == documented.keys()
               for path in snapshot.rglob(".*.ended"))


@pytest.mark.parametrize("stopped", [False, True], ids=["tracing", "stopped"])
@pytest.mark.parametrize("ending", ["keeper", "sessiond"])
def test_streams_that_outlive_a_daemon_are_cut_unless_stopped(start_service, start_daemon, sandbox,
                                                              buffers, ending, stopped):
    service = start_service()
    daemon = start_daemon(config=service.config)
    session = daemon.trace(*ROOMY, buffers)
    sandbox.emitter().ready()
    if stopped:
        session.stop()
    if ending == "sessiond":
        daemon.kill()
    else:
        daemon.expected_status = -signal.SIGKILL
        os.kill(daemon.keeper.pid, signal.SIGKILL)
    expected = all_streams("in_order" if stopped else "cut")

    def have_ended():
        try:
            endings = read_endings(session.output)
        except ValueError:  # an ending gets its name first, and its text a moment later
            return False
        return endings.keys() == expected.keys() and "unfinished" not in endings.values()

    wait_until(have_ended, "the streams to end")
    assert read_endings(session.output) == expected


def test_programs_that_let_go_of_a_killed_session_daemon_are_cut(daemon, sandbox):
    session = daemon.trace(*ROOMY, "--buffers-pid")
    for emitter in [sandbox.emitter() for _ in range(8)]:
        emitter.ready()
    with daemon.consumer.paused():
        daemon.kill()
    wait_until(lambda: not daemon.consumer.alive, "the consumer to exit")
    assert [read_endings(each) for each in session.output.glob("ust/pid/*")] == \
        [all_streams("cut")] * 8


def test_a_session_inherits_nothing_from_an_earlier_one_in_its_folder(daemon, sandbox):
    lossy = daemon.trace(*channel())
    settle(lossy, sandbox)
    burst(daemon, sandbox)
    lossy.destroy()
    assert journalled(lossy.output)

    clean = daemon.trace(*channel(), output=lossy.output)
    emitted = settle(clean, sandbox)
    assert read_endings(clean.output) == all_streams("unfinished")
    assert not list(clean.output.rglob(".*.ended"))
    clean.destroy()
    check_trace(clean.output, emitted)
    assert not journalled(clean.output) and read_endings(clean.output) == all_streams("in_order")
