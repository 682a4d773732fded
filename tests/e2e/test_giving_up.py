# SPDX-License-Identifier: GPL-2.0-only
"""Which commands may give up the backlog of a full disk, and how that is counted."""
import shutil

import pytest

from stalls import RING, channel, patient, settle, total, wait_for_sink
from support import FIRST_CPU, PAGE, check_trace, wait_for_message
from tests.harness import DEADLINE, read_trace, wait_until
from tests.harness.accounts import journalled, read_endings

pytestmark = pytest.mark.own


@pytest.fixture
def disk(mount):
    return mount("ext4", 24)


@pytest.fixture
def daemon(start_daemon, disk):
    """Only stream files are on the disk, so the session daemon can make its folders."""
    return start_daemon(config=f"disks: [{disk.path}]")


def backlog(daemon, sandbox):
    emitted = patient(sandbox, 3 * RING).finish()
    wait_for_sink(daemon, "full")
    return emitted


def test_a_rotated_chunk_stays_open_until_its_backlog_is_stored(daemon, sandbox, disk, buffers):
    """With per-process buffers, the programs have also exited by then."""
    session = daemon.trace(*channel(), buffers)
    first = sandbox.emitter(events=3000, size=1000, rate=32, pin=True).ready()
    session.stop()
    session.start()
    ballast = disk.fill()
    old = first.finish()
    wait_for_sink(daemon, "full")
    session.lttng("rotate", "--no-wait")
    failures = wait_for_sink(daemon, "full")[0]["failed_writes"]
    wait_until(lambda: wait_for_sink(daemon, "full")[0]["failed_writes"] > failures + 2, "retries")
    assert not list(session.output.glob("archives/*"))
    ballast.unlink()
    (chunk,) = wait_until(lambda: list(session.output.glob("archives/*")), "the rotation")
    check_trace(chunk, old)
    assert set(read_endings(chunk).values()) == {"in_order"}


def test_a_stop_outlasts_a_disk_that_is_full_for_a_moment(daemon, sandbox, disk):
    session = daemon.trace(*channel())
    before = settle(session, sandbox)
    ballast = disk.fill()
    during = backlog(daemon, sandbox)
    stopping = sandbox.start(["lttng", "--no-sessiond", "stop", session.name])
    failures = wait_for_sink(daemon, "full")[0]["failed_writes"]
    wait_until(lambda: wait_for_sink(daemon, "full")[0]["failed_writes"] > failures + 2, "retries")
    ballast.unlink()
    assert stopping.wait(DEADLINE) == 0
    check_trace(session.output, before, during)


def test_clear_drops_its_backlog_and_that_is_no_loss(daemon, sandbox, disk):
    session = daemon.trace(*channel())
    settle(session, sandbox)
    ballast = disk.fill()
    backlog(daemon, sandbox)
    session.clear()
    ballast.unlink(missing_ok=True)
    after = sandbox.emit(pin=True)
    session.stop()
    assert session.discarded_events() == session.lost_packets() == 0
    check_trace(session.output, after)


def test_what_a_stop_gives_up_is_counted_though_the_journal_has_no_room(start_daemon, sandbox,
                                                                        disk):
    daemon = start_daemon()
    session = daemon.trace(*channel(), output=disk.path / "trace")
    before = settle(session, sandbox)
    disk.fill()
    during = backlog(daemon, sandbox)
    session.stop()
    lost = session.discarded_events()
    session.destroy()
    check_trace(session.output, before, during, lost=lost)
    assert lost > 2000 and not journalled(session.output), "the tracer discarded nothing"
    assert journalled(session.output, "decoded_events") == {"disk_full": lost}
    assert journalled(session.output, "decoded_packets") == journalled(session.output, "packets")
    assert read_endings(session.output)[f"chan_{FIRST_CPU}"] == "cut"
    assert total(daemon, "reserve_used_bytes") == 0


def test_a_destroy_that_nobody_waits_for_ends_behind_a_rotation(daemon, sandbox, disk):
    session = daemon.trace(*channel())
    before = settle(session, sandbox)
    disk.fill()
    backlog(daemon, sandbox)
    session.lttng("rotate", "--no-wait")
    session.lttng("destroy", "--no-wait")
    (chunk, *_) = wait_until(lambda: sorted(session.output.glob("archives/*")), "the rotation")
    assert read_trace(chunk).of(before) == [range(10)]
    assert journalled(chunk, "packets").keys() == {"disk_full"}


def test_a_deleted_chunk_does_not_hold_up_the_next(start_daemon, sandbox):
    daemon = start_daemon(config="reserve: 0")
    session = daemon.trace(*channel(), "--tracefile-size=64K")
    settle(session, sandbox)
    shutil.rmtree(session.output / "ust" / "uid")
    sandbox.emit(events=300, size=1000, pin=True)
    session.rotate()
    after = patient(sandbox, 2 * RING).finish()
    check_trace(session.rotate(), after)


def test_streams_whose_metadata_was_given_up_are_cut(start_daemon, sandbox, disk):
    """The stream files have room, on another disk."""
    daemon = start_daemon(config=f"disks: [{sandbox.home()}]")
    session = daemon.trace(*channel(), output=disk.path / "trace")
    settle(session, sandbox)
    disk.fill()
    session.lttng("enable-event", "--userspace", "--channel=chan", "lttng_ust_statedump:*")
    sandbox.emit()
    session.lttng("destroy", "--no-wait")
    wait_for_message(daemon, "metadata: lost")
    daemon.close()
    assert set(read_endings(session.output).values()) == {"cut"}


def test_a_ring_that_lends_one_packet_at_a_time_has_one_budget(start_daemon, sandbox, mount):
    """There is no time for a decoder for each of these packets in turn."""
    disk = mount("tmpfs", 8)
    session = start_daemon(config="reserve: 0").trace(
        f"--subbuf-size={PAGE}", "--num-subbuf=4096", "--overwrite", output=disk.path / "trace")
    settle(session, sandbox)
    disk.fill()
    sandbox.emit(events=3000, size=PAGE * 3 // 4, pin=True)
    session.destroy()
    assert journalled(session.output, "decoded_packets").get("disk_full", 0) < 3000 \
        <= journalled(session.output, "packets")["disk_full"]
