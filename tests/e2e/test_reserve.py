# SPDX-License-Identifier: GPL-2.0-only
"""The reserve: when it is taken, what it keeps, and what commands do to packets parked in it."""
import re

import pytest

from stalls import (EVENT, KIB, MIB, PACKET, RING, THREADS, channel, exhaust, hasty, node, patient,
                    settle, streams, total, wait_until_drained)
from support import (FIRST_CPU, PAGE, check_trace, files_under, is_sanitized, kibibytes,
                     reserve_memory)
from tests.harness import DEADLINE, Lost, status, stream_files, wait_until
from tests.harness.accounts import check_accounts, journalled, read_journals

pytestmark = pytest.mark.own


@pytest.fixture
def disk(mount):
    return mount("ext4", 64)


@pytest.fixture
def daemon(start_daemon, disk):
    """Only stream files are on the disk, so freezing it does not hold up the session daemon."""
    return start_daemon(config=f"disks: [{disk.path}]\nreserve: 16MiB")


def park(daemon, sandbox, amount=3 * RING):
    """Emits more than a ring holds, on a frozen disk."""
    emitted = patient(sandbox, amount).finish()
    assert node(daemon)["reserve_used_bytes"] >= amount - RING - PACKET
    return emitted


@pytest.mark.root
def test_a_configured_reserve_is_claimed_at_start(start_service):
    service = start_service("reserve: 48MiB")
    nodes = service.status()["nodes"]
    assert {(each["reserve_bytes"], each["reserve_claimed"]) for each in nodes} == \
        {(48 * MIB, True)}
    assert reserve_memory(service.process) == 48 * MIB * len(nodes)


@pytest.mark.locks_memory
def test_a_configured_reserve_is_locked(start_service):
    service = start_service("reserve: 4MiB")
    nodes = service.status()["nodes"]
    assert all(each["reserve_locked"] for each in nodes)
    if not is_sanitized(service.process):  # those make mlock() do nothing
        held = kibibytes(service.process, "VmLck") + kibibytes(service.process, "HugetlbPages")
        assert held * KIB >= 4 * MIB * len(nodes)


def test_the_default_reserve_is_taken_when_needed_and_given_back(start_daemon, sandbox, disk):
    daemon = start_daemon(config=f"disks: [{disk.path}]")
    session = daemon.trace(*channel())
    before = settle(session, sandbox)
    assert not node(daemon)["reserve_claimed"] and reserve_memory(daemon.consumer) == 0
    with disk.frozen():
        during = park(daemon, sandbox, 12 * MIB)
        assert reserve_memory(daemon.consumer) > 10 * MIB
    wait_until(lambda: reserve_memory(daemon.consumer) == 0, "the memory to go back")
    session.destroy()
    check_trace(session.output, before, during)


@pytest.mark.slow
def test_the_default_reserve_follows_a_long_stall(start_daemon, sandbox, mount):
    disk, daemon = mount("ext4", 256), start_daemon()
    session = daemon.trace(*channel(MIB // 2, 4 * MIB), output=disk.path / "trace")
    before = settle(session, sandbox)
    if node(daemon)["reserve_bytes"] < 128 * MIB:
        pytest.skip("needs 2 GiB of memory on each node")
    with disk.frozen():
        during = patient(sandbox, 100 * MIB, size=16000, rate=256).finish()
    session.destroy()
    check_trace(session.output, before, during)


def test_nothing_is_copied_while_the_sink_keeps_up(daemon, sandbox):
    """Four laps of the ring, never more than a quarter of it ahead of the disk."""
    session = daemon.trace(*channel())
    emitted = [settle(session, sandbox)]
    for _ in range(16):
        goal = total(daemon, "stored_bytes") + RING // 4 - PACKET
        emitted.append(patient(sandbox, RING // 4).finish())
        wait_until(lambda: total(daemon, "stored_bytes") >= goal, "the burst to be stored")
    session.destroy()
    assert total(daemon, "parked_bytes") == total(daemon, "reserve_peak_bytes") == 0
    check_trace(session.output, *emitted)


@pytest.mark.parametrize("kind, io, packet", [
    ("ext4", "auto", PAGE), ("ext4", "auto", 4 * MIB), ("ext4", "sync", PAGE),
    ("ext4", "sync", PACKET), ("xfs", "auto", PACKET), ("btrfs", "auto", PACKET),
    ("btrfs", "sync", PACKET)])
def test_a_stall_loses_nothing(start_daemon, sandbox, mount, kind, io, packet):
    """The writers lap the packets of the hung writes, so those must be written again."""
    disk, ring = mount(kind), max(RING, 2 * packet)
    daemon = start_daemon(config=f"reserve: 96MiB\nio: {io}")
    session = daemon.trace(*channel(packet, ring), output=disk.path / "trace")
    emitted = [settle(session, sandbox)]
    for _ in range(2):
        with disk.frozen():
            emitted.append(patient(sandbox, 2 * ring, threads=THREADS, rate=128).finish())
        wait_until_drained(daemon)
    session.destroy()
    assert check_accounts(session.output, *emitted).discarded_events == 0
    assert total(daemon, "parked_bytes") >= 2 * THREADS * ring
    assert total(daemon, "reserve_used_bytes") == 0


def bytes_written(daemon):
    return int(re.search(r"^write_bytes: (\d+)", daemon.consumer.read("io"), re.MULTILINE)[1])


@pytest.mark.parametrize("amount, most_written", [(RING - PACKET, RING + 2 * PACKET),
                                                  (RING, 3 * RING)],
                         ids=["short-of-a-lap", "just-past-a-lap"])
def test_a_hung_write_is_made_again_only_if_its_bytes_changed(daemon, sandbox, disk, amount,
                                                              most_written):
    """With their headers, a ring's worth of events overwrites a third of the first packet."""
    session = daemon.trace(*channel())
    first = settle(session, sandbox)
    before = bytes_written(daemon)
    with disk.frozen():
        emitted = patient(sandbox, amount).finish()
        wait_until(lambda: total(daemon, "parked_bytes") >= 4 * PACKET, "packets to be parked")
    wait_until_drained(daemon)
    assert bytes_written(daemon) - before < most_written
    session.destroy()
    assert check_accounts(session.output, first, emitted).discarded_events == 0


@pytest.mark.parametrize("kind", ["btrfs", "ext4"])
def test_the_default_reserve_covers_the_first_packet(start_daemon, sandbox, mount, kind):
    """btrfs checksums what it writes, so the bytes under a hung write must stay as they are."""
    disk = mount(kind)
    session = start_daemon().trace(*channel(), output=disk.path / "trace")
    emitter = patient(sandbox, 4 * RING).ready()
    with disk.frozen():
        emitted = emitter.finish()
    session.destroy()
    assert check_accounts(session.output, emitted).discarded_events == 0


def test_the_reserve_covers_a_rotation_on_btrfs(start_daemon, sandbox, mount):
    disk = mount("btrfs")
    session = start_daemon(config=f"disks: [{disk.path}]").trace(*channel())
    emitted = [settle(session, sandbox), sandbox.emit(pin=True)]
    with disk.frozen():
        session.lttng("rotate", "--no-wait")
        emitted.append(patient(sandbox, 3 * RING).finish())
    session.destroy()
    check_trace(session.output, *emitted)


def test_without_the_reserve_a_stall_is_a_counted_loss(start_daemon, sandbox, disk):
    daemon = start_daemon(config="reserve: 0")
    session = daemon.trace(*channel(), output=disk.path / "trace")
    before = settle(session, sandbox)
    with disk.frozen():
        during = hasty(sandbox, 3 * RING, rate=32).finish()
        assert total(daemon, "parked_bytes") == 0
    session.destroy()
    assert check_accounts(session.output, before, during).discarded_events >= 2 * RING // EVENT
    assert journalled(session.output).keys() == {"ring_full"}


def test_a_shm_path_channel_keeps_its_packets_where_a_crash_leaves_them(daemon, sandbox, disk):
    session = daemon.trace(*channel(), create=(f"--shm-path={sandbox.home()}/shm",))
    before = settle(session, sandbox)
    with disk.frozen():
        during = hasty(sandbox, 3 * RING, rate=32).finish()
    session.destroy()
    assert total(daemon, "parked_bytes") == 0
    assert check_accounts(session.output, before, during).discarded_events >= 2 * RING // EVENT


def test_a_busy_stream_leaves_room_for_a_quiet_one(daemon, sandbox, disk):
    busy, quiet = daemon.create(), daemon.create()
    busy.add_channel(*channel(), only_tag=101)
    quiet.add_channel(*channel(ring=RING // 4), only_tag=102)
    for session in (busy, quiet):
        session.start()
    sandbox.emit(events=0)
    with disk.frozen():
        flood = exhaust(daemon, sandbox, 16 * MIB, tag=101)
        trickle = patient(sandbox, RING, tag=102).finish()
        smaller, larger = sorted(each["reserve_used_bytes"] for each in streams(daemon))
        assert RING // 2 < smaller < 8 * MIB < larger
    for session, emitted in ((quiet, trickle), (busy, flood.finish())):
        session.destroy()
        check_trace(session.output, emitted)


def test_rotation_sends_parked_packets_to_their_own_chunk(daemon, sandbox, disk):
    session = daemon.trace(*channel())
    before = settle(session, sandbox)
    with disk.frozen():
        old = park(daemon, sandbox)
        session.lttng("rotate", "--no-wait")
        new = park(daemon, sandbox)
        assert not list(session.output.glob("archives/*"))
    (first,) = wait_until(lambda: list(session.output.glob("archives/*")), "the first chunk")
    check_trace(first, before, old)
    session.destroy()
    (second,) = set(session.output.glob("archives/*")) - {first}
    check_trace(second, new)


def test_clear_discards_parked_packets(daemon, sandbox, disk):
    session = daemon.trace(*channel())
    settle(session, sandbox)
    with disk.frozen():
        park(daemon, sandbox)
        clearing = sandbox.start(["lttng", "--no-sessiond", "clear", session.name])
        wait_until(lambda: list(session.output.glob(".tmp_*")) or clearing.poll() is not None,
                   "the clear to begin")
        session.lttng("list")  # answered after the clear has reached the consumer
    assert clearing.wait(DEADLINE) == 0
    after = patient(sandbox, 2 * RING).finish()
    session.destroy()
    check_trace(session.output, after)
    assert not journalled(session.output) and not journalled(session.output, "packets")
    assert total(daemon, "reserve_used_bytes") == 0
    assert set(files_under(disk.path)) == {each.resolve() for each in stream_files(session.output)}


def test_destroy_stores_parked_packets(daemon, sandbox, disk):
    session = daemon.trace(*channel())
    before = settle(session, sandbox)
    with disk.frozen():
        during = park(daemon, sandbox)
        session.lttng("destroy", "--no-wait")
    wait_until(lambda: not status(daemon)["streams"], "the streams to end")
    check_trace(session.output, before, during)
    assert total(daemon, "reserve_used_bytes") == 0


def test_parked_packets_outlive_their_process(daemon, sandbox, disk):
    session = daemon.trace("--buffers-pid", *channel())
    with disk.frozen():
        emitted = [patient(sandbox, 3 * RING).finish() for _ in range(2)]
    session.destroy()
    check_trace(session.output, *emitted)


@pytest.mark.parametrize("count", [0, 3])
def test_size_limits_apply_to_parked_packets(daemon, sandbox, disk, count):
    limit = 4 * PACKET
    session = daemon.trace(*channel(), f"--tracefile-size={limit}", f"--tracefile-count={count}")
    before = settle(session, sandbox)
    with disk.frozen():
        during = park(daemon, sandbox)
    session.destroy()
    lost = Lost.OLDEST if count else 0
    (run,) = check_trace(session.output, before, during, lost=lost).of(during)
    assert run.stop == during.events
    sizes = [each.stat().st_size for each in stream_files(session.output)
             if re.fullmatch(rf"chan_{FIRST_CPU}_\d+", each.name)]
    assert max(sizes) == limit and (len(sizes) == count if count else len(sizes) > 12)
    journals = [each.path.name for each in read_journals(session.output)]
    assert f".chan_{FIRST_CPU}.journal" in journals


def test_overwrite_mode_parks_packets_before_they_are_overwritten(daemon, sandbox, disk):
    """Its writers cannot be made to wait, so each burst is sent once the ring has room for it."""
    session = daemon.trace("--overwrite", *channel()[:2])
    emitted = [settle(session, sandbox)]
    with disk.frozen():
        for sent in range(RING // 4, 2 * RING + 1, RING // 4):
            emitted.append(hasty(sandbox, RING // 4).finish())
            wait_until(lambda: sent - total(daemon, "parked_bytes") <= RING * 5 // 8, "room")
    session.stop()
    assert session.lost_packets() == 0
    check_trace(session.output, *emitted)
