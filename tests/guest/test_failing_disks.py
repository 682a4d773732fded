# SPDX-License-Identifier: GPL-2.0-only
"""One node's disk fails or freezes, and the reserve lies on its node."""
import re

import pytest

from tests.harness import read_trace, status, stream_files, wait_until
from tests.harness.accounts import check_accounts, journalled

from .cpus import online_cpus
from .machines import TWO_NODES, on
from .placement import RINGS, check_complete, configure, disk_of, emitter_on, new_folder

pytestmark = [pytest.mark.own, on(TWO_NODES)]

MIB = 1 << 20
CHANNELS = 6


def settled_trace(daemon):
    """A started session whose files have packets, and the load that made them."""
    session = daemon.trace(*RINGS, output=new_folder())
    emitted = emitter_on(daemon.sandbox, online_cpus()).finish()
    session.stop()
    session.start()
    return session, emitted


def sinks_in(daemon, state):
    return {(sink["node"], sink["path"]) for sink in status(daemon)["sinks"]
            if sink["state"] == state}


def test_streams_leave_a_disk_that_returns_errors(storage, start_daemon, sandbox):
    healthy = storage.mount(storage.partition(0))
    failing = storage.mount(storage.breakable(1))
    daemon = start_daemon(config=configure([healthy, failing]))
    session, before = settled_trace(daemon)
    assert disk_of(session.output, 2) == failing

    storage.break_writes()
    after = emitter_on(sandbox, online_cpus()).finish()
    check_complete(session, before, after)
    moved = {file.name: file.resolve() for file in stream_files(session.output)
             if file.name.endswith("-1")}
    assert set(moved) == {"chan_2-1", "chan_3-1"}
    assert all(healthy in path.parents for path in moved.values())
    assert any(f"{failing} has failed" in line for line in daemon.messages())


def test_a_frozen_disk_costs_the_other_node_nothing(storage, start_daemon, sandbox):
    healthy, frozen = (storage.mount(storage.partition(node)) for node in (0, 1))
    daemon = start_daemon(config=configure([healthy, frozen], reserve="2M"))
    session, before = settled_trace(daemon)
    cpus = online_cpus()

    with storage.frozen(frozen):
        # Each is less than a ring, and together they are more than two rings and the reserve.
        during = []
        for _ in range(6):
            during.append(emitter_on(sandbox, cpus, events=700).finish())
            wait_until(lambda: all(stream["ring_used_bytes"] <= 1 << 16
                                   for stream in status(daemon)["streams"] if stream["node"] == 0),
                       "the healthy node's rings to be drained")
        assert wait_until(lambda: sinks_in(daemon, "stalled"), "a stall") == {(1, str(frozen))}
    session.destroy()

    trace = check_accounts(session.output, before, *during, cpus=cpus)
    assert all(trace.of(load, thread) == [range(700)] for load in during for thread in (0, 1))
    assert "reserve_full" in journalled(session.output)


def test_each_reserve_lies_locked_on_its_node(start_daemon):
    daemon = start_daemon(config=configure(nodes={0: {"reserve": "6M"}, 1: {"reserve": "10M"}}))
    daemon.trace(*RINGS, output=new_folder())
    placed = re.findall(r"numadrain-reserve.* dirty=(\d+) .*N(\d)=\1 ",
                        daemon.consumer.read("numa_maps"))
    assert {(str(6 * MIB // 4096), "0"), (str(10 * MIB // 4096), "1")} <= set(placed)
    assert int(daemon.consumer.status("VmLck").split()[0]) >= 16 * 1024


def test_a_frozen_disk_costs_its_own_nodes_other_disk_nothing(storage, start_daemon, sandbox):
    """With this many files, some on each disk share one of io_uring's 64 queues."""
    healthy, frozen = (storage.mount(storage.partition(node)) for node in (0, 1))
    daemon = start_daemon()
    sessions = [daemon.create(output=disk / "trace") for disk in (frozen, healthy)]
    for session in sessions:
        for number in range(CHANNELS):
            session.add_channel(*RINGS, name=f"chan{number}")
        session.start()
    cpus = online_cpus()
    before = emitter_on(sandbox, cpus, events=1).finish()
    for session in sessions:
        session.stop()
        session.start()

    with storage.frozen(frozen):
        during = emitter_on(sandbox, cpus, events=300).finish()
        sessions[1].destroy()
    sessions[0].destroy()
    for session in sessions:
        assert read_trace(session.output).events == CHANNELS * (before.events + during.events)
