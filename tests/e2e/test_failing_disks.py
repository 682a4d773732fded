# SPDX-License-Identifier: GPL-2.0-only
"""A full or frozen disk delays and loses its own streams alone, and never silently."""
import subprocess

import pytest

from support import LOSSLESS, ROOMY, check_trace, indexed_packets, wait_for_message
from tests.harness import DEADLINE, Lost, read_trace, wait_until
from tests.harness.mounts import FuseMount

pytestmark = pytest.mark.own

SMALL = ("--subbuf-size=64K", "--num-subbuf=4")


@pytest.fixture(params=["auto", "sync"])
def daemon(request, start_daemon):
    """Without a reserve, which would hold these loads whole."""
    return start_daemon(config=f"io: {request.param}\nreserve: 0")


def begin_trace(daemon, sandbox, output):
    """A session whose files exist and whose metadata is written."""
    session = daemon.trace(*SMALL, output=output)
    emitted = sandbox.emit(events=100, size=1000, pin=True)
    session.stop()
    session.start()
    return session, emitted


@pytest.mark.parametrize("kind", ["ext4", "tmpfs"])
def test_writing_resumes_when_there_is_room_again(daemon, sandbox, mount, kind):
    disk = mount(kind, 16)
    session, before = begin_trace(daemon, sandbox, disk.path / "trace")
    bystander = daemon.trace(*LOSSLESS)
    ballast = disk.fill()
    during = sandbox.emit(events=3000, size=1000, pin=True)
    assert "chan_" in wait_for_message(daemon, "No space left")[0]
    bystander.destroy()
    check_trace(bystander.output, during)

    with daemon.consumer.paused():
        goal = indexed_packets(session.output) + 3
        ballast.unlink()
    wait_until(lambda: indexed_packets(session.output) >= goal, "the ring to drain")
    after = sandbox.emit(events=50, size=1000, pin=True)
    session.stop()
    lost = session.discarded_events()
    assert lost > 0
    assert check_trace(session.output, before, during, after, lost=lost).of(after) == [range(50)]
    assert len(daemon.messages()) < 10


@pytest.mark.parametrize("kind, daemon", [("ext4", "sync"), ("tmpfs", "auto")], indirect=["daemon"])
@pytest.mark.slow
def test_a_disk_that_stays_full_leaves_a_readable_trace(daemon, sandbox, mount, kind):
    disk = mount(kind, 16)
    session, before = begin_trace(daemon, sandbox, disk.path / "trace")
    disk.fill()
    during = sandbox.emit(events=3000, size=1000, pin=True)
    session.stop()
    lost = session.discarded_events()
    session.destroy()
    assert check_trace(session.output, before, during, lost=lost).of(before) == [range(100)]
    wait_for_message(daemon, "No space left")


@pytest.mark.parametrize("daemon", ["auto"], indirect=True)
def test_a_trace_that_fills_its_disk_is_readable(daemon, sandbox, mount):
    session, before = begin_trace(daemon, sandbox, mount("ext4", 8).path / "trace")
    emitter = sandbox.emitter(seconds=600, size=4000, rate=16, pin=True).go()
    wait_for_message(daemon, "No space left")
    emitted = emitter.interrupt()
    session.destroy()
    assert check_trace(session.output, before, emitted, lost=Lost.IN_TOLD_GAPS).events > 500


def test_a_frozen_disk_delays_its_own_streams_alone(daemon, sandbox, mount):
    disk = mount("ext4", 32)
    session, before = begin_trace(daemon, sandbox, disk.path / "trace")
    with disk.frozen():
        bystander = daemon.trace(*LOSSLESS)
        during = sandbox.emit(events=3000, size=1000, pin=True)
        check_trace(bystander.rotate(), during)
        bystander.destroy()
    session.stop()
    check_trace(session.output, before, during, lost=session.discarded_events())


def test_a_stalled_fuse_server_delays_its_own_streams_alone(daemon, sandbox, disk):
    with FuseMount(disk) as fuse:
        session, before = begin_trace(daemon, sandbox, fuse.path / "trace")
        bystander = daemon.trace(*LOSSLESS)
        emitter = sandbox.emitter(events=3000, size=1000, pin=True).ready()
        with fuse.server.paused():
            during = emitter.finish()
            wait_until(lambda: indexed_packets(bystander.output) >= 40, "the other session")
        bystander.destroy()
        check_trace(bystander.output, during)
        session.stop()
        lost = session.discarded_events()
        session.destroy()
        check_trace(session.output, before, during, lost=lost)


def test_many_frozen_streams_leave_workers_for_the_others(daemon, sandbox, mount):
    disk = mount("ext4", 64)
    session = daemon.create(output=disk.path / "trace")
    for number in range(24):
        session.add_channel(*SMALL, "--tracefile-size=64K", name=f"chan{number}")
    session.start()
    sandbox.emit(events=0)
    with disk.frozen():
        bystander = daemon.trace(*ROOMY)
        during = sandbox.emit(threads=2, events=100, size=1000, pin=True)
        bystander.destroy()
        check_trace(bystander.output, during)
    session.destroy()
    assert read_trace(session.output).events == 24 * during.events


def test_stop_waits_for_a_frozen_disk(start_daemon, sandbox, mount):
    disk = mount("ext4", 32)
    daemon = start_daemon(config=f"disks: [{disk.path}]")
    session, before = begin_trace(daemon, sandbox, None)
    with disk.frozen():
        during = sandbox.emit(events=100, size=1000, pin=True)
        stopping = sandbox.start(["lttng", "--no-sessiond", "stop", session.name])
        with pytest.raises(subprocess.TimeoutExpired):
            stopping.wait(1)
        daemon.lttng("list", session.name)
    assert stopping.wait(DEADLINE) == 0
    check_trace(session.output, before, during)


def test_a_frozen_btrfs_costs_another_nothing(daemon, sandbox, mount):
    """With this many files, some on each disk share one of io_uring's 64 queues."""
    frozen, healthy = mount("btrfs"), mount("btrfs")
    sessions = [daemon.create(output=disk.path / "trace") for disk in (frozen, healthy)]
    for session in sessions:
        for number in range(12):
            session.add_channel(*SMALL, name=f"chan{number}")
        session.start()
    before = sandbox.emit(threads=2, events=1, pin=True)
    for session in sessions:
        session.stop()
        session.start()
    with frozen.frozen():
        during = sandbox.emit(threads=2, events=100, size=1000, pin=True)
        sessions[1].destroy()
    sessions[0].destroy()
    for session in sessions:
        assert read_trace(session.output).events == 12 * (before.events + during.events)
