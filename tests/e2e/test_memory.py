# SPDX-License-Identifier: GPL-2.0-only
"""Rings that get their memory on demand, and give it back."""
import os

import pytest

from stalls import EVENT, MIB, PACKET, RING, channel, patient, settle
from support import POSSIBLE_CPUS, check_trace
from tests.harness import Lost, read_trace, wait_until

pytestmark = [pytest.mark.own, pytest.mark.lttng(since=15)]

ON_DEMAND = "--buffer-preallocation=on-demand"
MODES = {"discard": channel(), "overwrite": ("--overwrite", *channel()[:2])}


def resident(daemon):
    """The bytes that its rings have, as the kernel counts them."""
    keeper = daemon.keeper
    return sum(512 * os.stat(f"/proc/{keeper.pid}/fd/{number}").st_blocks
               for number, name in keeper.descriptors().items() if "numadrain-ring" in name)


def write(sandbox, amount=RING // 2):
    return patient(sandbox, amount).finish()


def test_lttng_list_shows_what_has_been_touched(daemon, sandbox):
    session = daemon.trace(ON_DEMAND, *channel())
    emitted = [sandbox.emit(events=1, pin=True)]
    assert resident(daemon) < POSSIBLE_CPUS * PACKET
    emitted.append(write(sandbox))
    daemon.kill_engine()
    shown = sum(int(each.text) for each in session.mi("list").iter("memory_usage_bytes"))
    assert RING // 2 <= shown == resident(daemon) < RING // 2 + (POSSIBLE_CPUS + 1) * PACKET
    session.destroy()
    check_trace(session.output, *emitted)


def test_by_default_all_of_it_is_there(daemon, sandbox):
    daemon.trace(*channel())
    sandbox.emit(events=1)
    assert resident(daemon) > POSSIBLE_CPUS * RING


@pytest.mark.parametrize("mode", MODES)
def test_a_reclaim_frees_stored_packets_and_loses_nothing(daemon, sandbox, mode):
    session = daemon.trace(ON_DEMAND, *MODES[mode])
    emitted = []
    for number in range(5):  # each shuffles the sub-buffers further
        emitted.append(write(sandbox))
        assert resident(daemon) > RING // 2
        session.lttng("reclaim-memory", "--userspace", "--all")
        wait_until(lambda: resident(daemon) < POSSIBLE_CPUS * PACKET, "the memory to go")
        if number == 2:
            daemon.kill_engine()
    session.destroy()
    check_trace(session.output, *emitted)


def test_young_packets_are_spared(daemon, sandbox):
    session = daemon.trace(ON_DEMAND, *channel())
    write(sandbox)
    session.lttng("reclaim-memory", "--userspace", "--all", "--older-than=1h")
    assert resident(daemon) > RING // 2


@pytest.mark.parametrize("policy", ["consumed", "older-than:100ms"])
def test_an_automatic_reclaim_keeps_up_with_a_writer(daemon, sandbox, policy):
    session = daemon.trace(ON_DEMAND, f"--auto-reclaim-memory={policy}", *channel())
    emitted = write(sandbox, 8 * MIB)
    wait_until(lambda: resident(daemon) < (POSSIBLE_CPUS + 1) * PACKET, "the memory to go")
    session.destroy()
    check_trace(session.output, emitted)


def test_a_snapshot_session_drops_its_events_with_their_memory(daemon, sandbox):
    session = daemon.trace(ON_DEMAND, *channel()[:2], create=("--snapshot",))
    dropped = write(sandbox)
    session.lttng("reclaim-memory", "--userspace", "--all")
    assert resident(daemon) < POSSIBLE_CPUS * PACKET
    kept = write(sandbox, 100 * EVENT)
    trace = read_trace(session.snapshot())
    trace.check(dropped, kept, lost=Lost.OLDEST)
    assert (trace.of(dropped), trace.of(kept)) == ([], [range(100)])


@pytest.mark.root
def test_a_reclaim_behind_a_frozen_disk_ends_and_loses_nothing(daemon, sandbox, mount):
    disk = mount("ext4", 64)
    session = daemon.trace(ON_DEMAND, *channel(), output=disk.path / "trace")
    emitted = [settle(session, sandbox)]
    with disk.frozen():
        for _ in range(3):
            emitted.append(write(sandbox, RING))
            session.lttng("reclaim-memory", "--userspace", "--all")
    session.destroy()
    check_trace(session.output, *emitted)
