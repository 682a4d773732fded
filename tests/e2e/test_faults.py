# SPDX-License-Identifier: GPL-2.0-only
"""Frozen and full disks, an exhausted reserve, and channels for which there is no room."""
import os
import re
import resource

import pytest

from stalls import (EVENT, KIB, MIB, RING, THREADS, channel, exhaust, hasty, node, patient,
                    settle, wait_for_sink, wait_until_drained)
from support import FIRST_CPU, POSSIBLE_CPUS, check_trace, is_sanitized, kibibytes, reserve_memory
from tests.harness import status, wait_until, workload
from tests.harness.accounts import check_accounts, journalled, read_journals

pytestmark = pytest.mark.own


def in_status(engine, unit="events"):
    """Losses by cause, as journalled() gives them."""
    totals = {}
    for each in status(engine)["nodes"]:
        for cause, count in each["losses"].items():
            totals[cause] = totals.get(cause, 0) + count[unit]
    return {cause: count for cause, count in totals.items() if count}


@pytest.mark.slow
def test_a_second_of_200_mebibytes_waits_for_a_frozen_disk(start_daemon, sandbox, mount):
    disk, daemon = mount("ext4", 320), start_daemon(config="reserve: 512MiB")
    session = daemon.trace(*channel(MIB, 8 * MIB), output=disk.path / "trace")
    before = settle(session, sandbox)
    with disk.frozen():
        during = patient(sandbox, 200 * MIB // THREADS, threads=THREADS, rate=200).finish()
    session.destroy()
    assert check_accounts(session.output, before, during).discarded_events == 0


@pytest.mark.parametrize("io", ["auto", "sync"])
def test_a_disk_frozen_for_good_is_named_and_costs_others_nothing(start_daemon, sandbox, mount, io):
    frozen, sound = mount("ext4", 32), mount("ext4", 32)
    daemon = start_daemon(config=f"reserve: 2MiB\nio: {io}")
    stuck = daemon.create(output=frozen.path / "trace")
    bystander = daemon.create(output=sound.path / "trace")
    for tag, session in enumerate([stuck, bystander], start=101):
        session.add_channel(*channel(), only_tag=tag)
        session.start()
    sandbox.emit(events=0)
    stuck.stop()
    stuck.start()
    with frozen.frozen():
        # More than its share of the reserve, yet it ends: the session daemon would drop a program
        # that is waiting for room when the other session is destroyed.
        flood = patient(sandbox, 2 * MIB + RING // 2, tag=101).finish()
        meanwhile = patient(sandbox, 4 * RING, threads=THREADS, tag=102).finish()
        wait_until(lambda: {each["path"] for each in wait_for_sink(daemon, "stalled")}
                   == {str(frozen.path)}, "status to name the frozen disk alone")
        bystander.destroy()
        check_trace(bystander.output, meanwhile)
    stuck.destroy()
    check_trace(stuck.output, flood)


@pytest.mark.parametrize("io", ["auto", "sync"])
def test_an_exhausted_reserve_is_a_counted_loss(start_daemon, sandbox, mount, io):
    disk, daemon = mount("ext4", 32), start_daemon(config=f"reserve: 4MiB\nio: {io}")
    session = daemon.trace(*channel(), output=disk.path / "trace")
    before = settle(session, sandbox)
    with disk.frozen():
        filler = exhaust(daemon, sandbox, 4 * MIB)
        during = hasty(sandbox, 6 * MIB, threads=THREADS, rate=64).finish()
    emitted = [before, during, filler.finish(), patient(sandbox, RING, threads=THREADS).finish()]
    session.stop()
    lost = session.discarded_events()
    session.destroy()
    assert check_accounts(session.output, *emitted).discarded_events == lost > 5 * MIB // EVENT
    assert journalled(session.output) == in_status(daemon)
    first = next(each for each in read_journals(session.output) if each.header["cpu"] == FIRST_CPU)
    assert {loss["cause"] for loss in first.losses} == {"reserve_full"}


def test_memory_stays_within_its_bound(start_daemon, sandbox, mount):
    disk, daemon, reserve = mount("ext4", 64), start_daemon(config="reserve: 16MiB"), 16 * MIB
    session = daemon.trace(*channel(), output=disk.path / "trace")
    settle(session, sandbox)
    if is_sanitized(daemon.consumer):
        pytest.skip("needs a build without sanitizers")
    with disk.frozen():
        filler = exhaust(daemon, sandbox, reserve)
        hasty(sandbox, 64 * MIB, threads=THREADS, rate=512).finish()
    filler.finish()
    session.stop()
    assert reserve * 3 // 4 < node(daemon)["reserve_peak_bytes"] <= reserve
    peak, shared = (kibibytes(daemon.consumer, key) * KIB for key in ("VmHWM", "RssShmem"))
    rings = shared - reserve_memory(daemon.consumer)
    assert rings <= POSSIBLE_CPUS * 2 * RING + MIB
    assert peak - rings < len(status(daemon)["nodes"]) * (reserve + 16 * MIB)


def test_the_reserve_rides_out_a_full_disk(start_daemon, sandbox, mount):
    disk, daemon = mount("ext4", 16), start_daemon(config="reserve: 8MiB")
    session = daemon.trace(*channel(), output=disk.path / "trace")
    before = settle(session, sandbox)
    ballast = disk.fill()
    during = patient(sandbox, 4 * RING).finish()
    wait_for_sink(daemon, "full")
    ballast.unlink()
    wait_until_drained(daemon)
    session.destroy()
    assert check_accounts(session.output, before, during).discarded_events == 0


@pytest.mark.parametrize("kind, size, io", [("ext4", 24, "auto"), ("ext4", 24, "sync"),
                                            ("xfs", 320, "auto")])
def test_a_full_disk_leaves_a_counted_gap_then_resumes(start_daemon, sandbox, mount, kind, size,
                                                       io):
    disk, daemon = mount(kind, size), start_daemon(config=f"reserve: 2MiB\nio: {io}")
    session = daemon.trace(*channel(), output=disk.path / "trace")
    before = settle(session, sandbox)
    ballast = disk.fill()
    filler = exhaust(daemon, sandbox, 2 * MIB)
    sink = wait_for_sink(daemon, "full")[0]
    assert sink["path"] == str(disk.path) and "No space left" in sink["error"]
    during = hasty(sandbox, 3 * RING).finish()
    ballast.unlink()
    emitted = [before, during, filler.finish(), patient(sandbox, 2 * RING).finish()]
    wait_until_drained(daemon)
    session.destroy()
    trace = check_accounts(session.output, *emitted)
    assert trace.of(emitted[-1]) == [range(emitted[-1].events)]
    assert journalled(session.output) == in_status(daemon) == {"disk_full": trace.discarded_events}


def refusal(daemon):
    """The text that both the status and the log have."""
    now = status(daemon)
    assert now["refused"] >= 1
    text = now["refusals"][0]["text"]
    assert text in daemon.log
    return text


def check_still_records(daemon, sandbox):
    session = daemon.trace(*channel())
    emitted = sandbox.emit()
    session.destroy()
    check_trace(session.output, emitted)


@pytest.mark.parametrize("denied", ["", "mbind"])
def test_a_channel_too_large_for_its_shm_path_is_refused(start_daemon, sandbox, mount, denied):
    """Placing rings without mbind fills them, which must not come before the check."""
    daemon = start_daemon(wrapper=[workload("deny"), denied] if denied else ())
    room = min(12, 8 * POSSIBLE_CPUS)
    shm = mount("tmpfs", room)
    session = daemon.trace(*channel(MIB, 8 * MIB), create=(f"--shm-path={shm.path}/rings",))
    sandbox.emit()
    found = re.search(r"needs ([\d.]+) ?([MG])iB.* ([\d.]+) ?MiB is available", refusal(daemon))
    assert float(found[1]) * (1024 if found[2] == "G" else 1) >= 8 * POSSIBLE_CPUS
    assert room - 1 < float(found[3]) <= room
    session.destroy()
    wait_until(lambda: not list(shm.path.rglob("chan_*")), "the rings' files to go")
    check_still_records(daemon, sandbox)


@pytest.mark.root
def test_rings_need_no_room_in_dev_shm(daemon, sandbox):
    assert sandbox.outside("/dev/shm").stat().st_dev != os.stat("/dev/shm").st_dev
    sandbox.run(["mount", "-o", "remount,size=256k", "/dev/shm"])
    check_still_records(daemon, sandbox)
    assert status(daemon)["refused"] == 0


def test_a_channel_is_refused_for_want_of_descriptors(daemon, sandbox):
    session = daemon.trace(*channel())
    limit = len(daemon.consumer.descriptors()) + 4
    usual = resource.prlimit(daemon.consumer.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.consumer.pid, resource.RLIMIT_NOFILE, (limit, usual[1]))
    sandbox.emit()
    resource.prlimit(daemon.consumer.pid, resource.RLIMIT_NOFILE, usual)
    found = re.search(rf"needs (\d+) file descriptors, and (\d+) .*{limit}", refusal(daemon))
    assert int(found[1]) > 4 >= int(found[2])
    session.destroy()
    check_still_records(daemon, sandbox)


def test_the_soft_descriptor_limit_is_raised(start_service):
    service = start_service(wrapper=["prlimit", "--nofile=128:1024"])
    assert resource.prlimit(service.process.pid, resource.RLIMIT_NOFILE) == (1024, 1024)
