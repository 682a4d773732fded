# SPDX-License-Identifier: GPL-2.0-only
"""A writer that may yet finish its event is not repaired over. One that does so all the same, after
it seemed to have moved on, is recovered from."""
import os
import signal
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from killing import (PACKETS, PER_PACKET, SHAPE, check_no_torn_event, check_whole, entries,
                     go_round, incidents, kill_in_event, let_finish, stop_in_event, stream,
                     wait_for_repairs, wait_for_stall, wait_until_in_service, write)
from support import check_trace, wait_for_message
from tests.harness import ordinary_user, read_trace, wait_until
from tests.harness.linux import traced

pytestmark = [pytest.mark.own, pytest.mark.lttng(until=14)]


@contextmanager
def stopped(pid):
    yield


@contextmanager
def asleep_in_a_handler(pid):
    os.kill(pid, signal.SIGCONT)
    yield


@contextmanager
def in_new_cgroup(pid, *choices):
    """Each choice is a hierarchy, and a file with its values for holding and for letting go."""
    for hierarchy, name, hold, release in choices:
        try:
            group = Path(tempfile.mkdtemp(prefix="nd-", dir=f"/sys/fs/cgroup/{hierarchy}"))
        except OSError:
            continue
        if (group / name).exists():
            break
        group.rmdir()
    else:
        pytest.skip(f"needs a cgroup with {name}")
    try:
        (group / "cgroup.procs").write_text(str(pid))
        if (group / "cpu.cfs_period_us").exists():
            (group / "cpu.cfs_period_us").write_text("1000000")
        (group / name).write_text(hold)
        os.kill(pid, signal.SIGCONT)
        yield
    finally:
        os.kill(pid, signal.SIGUSR1)
        (group / name).write_text(release)
        wait_until(lambda: removed(group), "the writer to end")


def removed(group):
    """A group stays busy for a moment after its last process has left `cgroup.procs`."""
    with suppress(OSError):
        group.rmdir()
    return not group.exists()


def frozen(pid):
    return in_new_cgroup(pid, ("", "cgroup.freeze", "1", "0"),
                         ("unified", "cgroup.freeze", "1", "0"))


def starved(pid):
    """It is runnable, and would take half a minute to run for a while."""
    return in_new_cgroup(pid, ("", "cpu.max", "1000 1000000", "max"),
                         ("cpu", "cpu.cfs_quota_us", "1000", "-1"))


def test_a_writer_that_is_held_up_is_waited_for(daemon, sandbox):
    session = daemon.trace(*SHAPE)
    runs = []
    for hold, reason in [(stopped, "is stopped"), (asleep_in_a_handler, "in a signal handler"),
                         (traced, "is traced")]:
        runs += wait_out(daemon, sandbox, hold, reason, then_sleep=True)
    check_nothing_lost(session, runs)


@pytest.mark.root
@pytest.mark.parametrize("hold, reason", [(frozen, "is frozen"), (starved, "has yet to run")])
def test_a_writer_that_gets_no_cpu_is_waited_for(daemon, sandbox, hold, reason):
    session = daemon.trace(*SHAPE)
    check_nothing_lost(session, wait_out(daemon, sandbox, hold, reason, then_spin=True))


def wait_out(daemon, sandbox, hold, reason, **lingering):
    writer, before = stop_in_event(sandbox, **lingering)
    behind = write(sandbox, 2)
    with hold(writer.popen.pid):
        stall = wait_for_stall(daemon, "waiting", reason)
        assert f"process {writer.popen.pid} " in stall["reason"]
    let_finish(writer)
    wait_until_in_service(daemon)
    return [(before, behind)]


def check_nothing_lost(session, runs):
    session.destroy()
    trace = read_trace(session.output)
    for before, _ in runs:
        assert trace.runs.pop((before.tag, 1)) == [range(1)]  # the interrupted event
    trace.check(*(run for pair in runs for run in pair))
    assert incidents(session.output) == {"stall": len(runs), "resumption": len(runs)}


def test_without_evidence_it_reports_and_waits(start_daemon, sandbox):
    user = ordinary_user()
    daemon = start_daemon(user=user)
    session = daemon.trace(*SHAPE)
    hidden = sandbox.emitter(user, undumpable=True, events=0).ready()
    killed = kill_in_event(sandbox, user=user)
    wait_for_stall(daemon, "waiting", "/proc may not say where")
    assert "repair" not in stream(daemon)["incidents"]
    hidden.finish()
    wait_for_repairs(daemon)
    session.destroy()
    check_trace(session.output, killed)


@pytest.mark.root
def test_a_process_whose_map_hangs_is_named(start_daemon, sandbox):
    """In the daemon's own mount namespace, a FIFO stands in for the map."""
    fifo = sandbox.folder / "maps"
    os.mkfifo(fifo)
    stuck = sandbox.start(["sleep", "600"])
    pid = stuck.pid
    daemon = start_daemon(wrapper=["unshare", "--mount", "sh", "-c",
                                   f'mount --bind "$0" /proc/{pid}/task/{pid}/maps && exec "$@"',
                                   fifo])
    session = daemon.trace(*SHAPE)
    try:
        kill_in_event(sandbox)
        wait_for_stall(daemon, "waiting", f"reading process {pid} in /proc is overdue")
    finally:
        release = os.open(fifo, os.O_RDWR)
        stuck.kill()
        stuck.wait()
        os.close(release)
    wait_for_repairs(daemon)
    session.destroy()


def test_a_commit_after_the_verdict_revokes_it(start_daemon, sandbox):
    """With repairs off, the time between verdict and repair has no end."""
    daemon = start_daemon(config="killed_writers: report")
    session = daemon.trace(*SHAPE)
    first, second = (stop_in_event(sandbox, then_spin=True)[0] for _ in range(2))
    for writer in first, second:
        writer.popen.send_signal(signal.SIGCONT)
    wait_for_stall(daemon, "left")
    second.popen.send_signal(signal.SIGSTOP)
    let_finish(first)
    wait_for_stall(daemon, "waiting", f"process {second.popen.pid} is stopped")
    second.popen.kill()
    wait_for_stall(daemon, "left")
    session.destroy()


@pytest.mark.parametrize("then", ["idles", "ends"])
def test_a_late_commit_to_a_quiet_ring_is_recorded(daemon, sandbox, then):
    session = daemon.trace(*SHAPE, "--monitor-timer=0")
    writer, _ = stop_in_event(sandbox, then_spin=True)
    writer.popen.send_signal(signal.SIGCONT)
    wait_until(lambda: stream(daemon)["incidents"].get("repair"), "the repair")
    wait_until_in_service(daemon)
    write(sandbox, 0)  # after this exit, the next finds the write position unchanged
    let_finish(writer)
    if then == "idles":
        wait_for_message(daemon, "taken for dead has written")
    session.destroy()
    assert incidents(session.output)["late_commit"] == 1


@pytest.mark.parametrize("mode", ["--discard", "--overwrite"])
def test_a_late_commit_is_recorded_and_recovered_from(daemon, sandbox, mode):
    """A handler that spins inside an event looks like a thread that has moved on. The commit comes
    before the slot is used again, then into an open packet, then into one that waits to be read."""
    session = daemon.trace(mode, *SHAPE)
    runs, whole = [], []
    for count, packets_meanwhile in enumerate([0, PACKETS - 0.5, PACKETS + 0.5]):
        repairs = daemon.log.count("its ring is repaired")
        writer, before = stop_in_event(sandbox, then_spin=True)
        writer.popen.send_signal(signal.SIGCONT)
        wait_for_repairs(daemon, repairs + 1)
        writer.popen.send_signal(signal.SIGSTOP)
        wait_until_in_service(daemon)
        early = min(packets_meanwhile, PACKETS // 2)
        runs += [before, write(sandbox, int(early * PER_PACKET))]
        wait_until_in_service(daemon)
        rest = sandbox.emitter(events=int((packets_meanwhile - early) * PER_PACKET), size=1000,
                               pin=True).ready()
        with daemon.consumer.paused():
            runs.append(rest.finish())
            let_finish(writer)
        wait_until(lambda: stream(daemon)["incidents"].get("late_commit") == count + 1,
                   "the late commit to be noticed")
        wait_for_repairs(daemon, repairs + 2)
        whole += go_round(daemon, sandbox)
    session.destroy()

    trace = read_trace(session.output)
    check_whole(trace, *whole)
    check_no_torn_event(session.output, {run.tag: b"x" * 974 for run in runs + whole})
    first, *others = (entry["packet"] for entry in entries(session.output, "late_commit"))
    stalled = [entry["packet"] for entry in entries(session.output, "stall")]
    assert first in stalled and [packet - PACKETS in stalled for packet in others] == [True, True]
    assert set(others) <= {entry["packet"] for entry in entries(session.output, "salvage")}
