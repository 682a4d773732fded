# SPDX-License-Identifier: GPL-2.0-only
"""Snapshot sessions under `flight_recorder`, and `lttng snapshot record`."""
import time

import pytest

from killing import SHAPE, check_whole, incidents, kill_in_event, wait_for_repairs
from support import FIRST_CPU, POSSIBLE_CPUS, files_under, stored_bytes
from tests.harness import read_trace, status
from tests.harness.accounts import journalled
from tests.harness.flight import flight_config, wait_until_drained

pytestmark = pytest.mark.own

SNAPSHOT = ("--snapshot",)
PACKET = 64 << 10
RING = ("--subbuf-size=64K", "--num-subbuf=8")


def fill(daemon, sandbox, turns, **options):
    """Each turn is under a ring, so that a slow machine loses nothing."""
    runs = []
    for _ in range(turns):
        runs.append(sandbox.emit(**{"events": 350, "size": 1000, "pin": True, **options}))
        wait_until_drained(daemon, PACKET)
    return runs


@pytest.mark.parametrize("mode", ["--overwrite", "--discard"])
def test_snapshots_reach_beyond_the_ring_overlap_and_clear(start_daemon, sandbox, disk, mode):
    daemon = start_daemon(config=flight_config(more={"disks": [disk]}))
    session = daemon.trace(mode, *RING, create=SNAPSHOT)
    runs = fill(daemon, sandbox, 4)
    assert files_under(session.output) == files_under(disk) == []
    assert status(daemon)["nodes"][0]["history_bytes"] > 16 * PACKET

    read_trace(session.snapshot()).check(*runs)
    assert files_under(disk)
    runs += fill(daemon, sandbox, 1)
    session.stop()
    for _ in range(2):
        read_trace(session.snapshot()).check(*runs)
    limit = 2 * PACKET * POSSIBLE_CPUS
    newest = session.snapshot(f"--max-size={limit}")
    assert stored_bytes(newest) <= limit and read_trace(newest).of(runs[-1])[0].stop == 350

    session.start()
    fill(daemon, sandbox, 1)
    session.clear()
    later = fill(daemon, sandbox, 2)
    read_trace(session.snapshot()).check(*later)
    session.destroy()
    assert status(daemon)["nodes"][0]["reserve_used_bytes"] == 0 and not daemon.messages()


def test_before_bounds_a_busy_stream_and_an_idle_one_keeps_its_history(start_daemon, sandbox):
    daemon = start_daemon(config=flight_config(before="200ms"))
    session = daemon.trace(*RING, create=SNAPSHOT)
    old = sandbox.emit(events=350, size=1000, pin=True)
    for _ in range(3):
        time.sleep(0.15)
        read_trace(session.snapshot()).check(old)
    (new,) = fill(daemon, sandbox, 1)
    trace = read_trace(session.snapshot())
    assert not trace.of(old) and trace.of(new)[-1].stop == new.events


def test_a_busy_stream_leaves_a_quiet_one_its_share(start_daemon, sandbox):
    daemon = start_daemon(config=flight_config(more={"reserve": "4M"}))
    quiet, busy = (daemon.create(*SNAPSHOT) for _ in range(2))
    for tag, session in enumerate((quiet, busy), 100):
        session.add_channel(*RING, only_tag=tag)
        session.start()
    few = sandbox.emit(tag=100, events=350, size=1000, pin=True)
    many = sandbox.emit(tag=101, events=16_000, size=1000, pin=True, rate=20)

    read_trace(quiet.snapshot()).check(few)
    folder = busy.snapshot()
    assert read_trace(folder).of(many)[-1].stop == many.events
    assert 2 << 20 < stored_bytes(folder) < (4 << 20) * 55 // 64 - few.bytes // 2


def test_a_loss_is_in_every_snapshot_that_spans_it(start_daemon, sandbox):
    daemon = start_daemon(config=flight_config())
    session = daemon.trace("--discard", *RING, create=SNAPSHOT)
    emitter = sandbox.emitter(events=2000, size=1000, pin=True).ready()
    with daemon.consumer.paused():
        flood = emitter.result()
    wait_until_drained(daemon, PACKET)
    for _ in range(2):
        folder = session.snapshot()
        lost = journalled(folder)["ring_full"]
        read_trace(folder).check(flood, lost=lost)
        assert lost > 1000


@pytest.mark.lttng(until=14)
def test_a_salvaged_packet_is_marked_in_a_later_snapshot(start_daemon, sandbox):
    daemon = start_daemon(config=flight_config())
    session = daemon.trace(*SHAPE, create=SNAPSHOT)
    killed = kill_in_event(sandbox)
    wait_for_repairs(daemon)
    later = sandbox.emit(events=3, pin=True)
    folder = session.snapshot()
    check_whole(read_trace(folder), killed, later)
    assert incidents(folder, FIRST_CPU)["salvage"] == 1


def test_history_goes_to_lttng_relayd(start_daemon, relay, sandbox):
    daemon = start_daemon(config=flight_config())
    session = daemon.trace(*RING, create=SNAPSHOT, relay=relay)
    runs = fill(daemon, sandbox, 3)
    session.lttng("snapshot record")
    session.destroy()
    relay.close()
    read_trace(relay.output).check(*runs)


def test_shm_path_rings_keep_their_packets_for_a_crash(start_daemon, sandbox):
    daemon = start_daemon(config=flight_config())
    rings, rescued = sandbox.folder / "rings", sandbox.folder / "rescued"
    session = daemon.trace(*RING, create=(*SNAPSHOT, f"--shm-path={rings}"))
    emitted = sandbox.emit(events=350, size=1000, pin=True)
    read_trace(session.snapshot()).check(emitted)
    sandbox.run(["lttng-crash", "--extract", rescued, rings])
    read_trace(rescued).check(emitted)


def test_a_ring_too_big_for_the_reserve_is_used_as_it_is(start_daemon, sandbox):
    daemon = start_daemon(config=flight_config(more={"reserve": "1M"}))
    session = daemon.trace("--subbuf-size=1M", "--num-subbuf=4", create=SNAPSHOT)
    emitted = sandbox.emit(events=2500, size=1000, pin=True)
    read_trace(session.snapshot()).check(emitted)
    assert any("keeps no history" in message for message in daemon.messages())
