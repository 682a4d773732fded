# SPDX-License-Identifier: GPL-2.0-only
"""Whatever fails between a sender and its collector, nothing is missing unsaid, or stored twice."""
import os
import random
import shutil
import signal
import time

import pytest

from collecting import backlog, link_of
from stalls import MIB, channel, hasty, patient, settle, total
from support import LOSSLESS, check_trace, wait_for_message
from tests.harness import Lost, check_indexes, read_trace, status_command, wait_until
from tests.harness.accounts import check_accounts, journalled
from tests.harness.collector import Site

pytestmark = pytest.mark.own


def spooled(network, amount=1):
    wait_until(lambda: network.site.spooled_bytes() >= amount, f"{amount} bytes in the spool")


@pytest.mark.slow
@pytest.mark.parametrize("seed, options, compression", [
    (1, (), "none"), (2, ("--tracefile-size=512K",), "lz4")])
def test_random_failures_under_load(network, sandbox, disk, seed, options, compression):
    dice, routing = random.Random(seed), f"disks: [{disk}]" if seed % 2 else ""
    collector, cable = network.collector(routing), network.cable()
    daemon = network.sender("reserve: 4MiB", to=cable.address, compression=compression)
    session = daemon.trace(*LOSSLESS, *options)
    load = sandbox.emitter(threads=2, seconds=600, size=4000, rate=4).go()

    for _ in range(int(os.environ.get("NUMADRAIN_TEST_STEPS", 14))):
        time.sleep(dice.uniform(0, 0.2))
        mishap = dice.choice(["kill", "kill", "stop", "snap", "deaf", "rotate"])
        print(mishap)
        if mishap in ("kill", "stop"):
            if mishap == "kill":
                collector.kill()
            collector.close()
            if dice.random() < 0.4:
                session.rotate()
            collector = network.collector(routing)
        elif mishap == "rotate":
            session.rotate()
        else:
            cable.passes_replies = mishap != "deaf"
            time.sleep(dice.uniform(0, 0.7))
            cable.passes_replies = True
            cable.snap()
        wait_until(lambda: link_of(daemon)["connected"], "the sender to connect again")

    emitted = load.interrupt()
    session.destroy()
    wait_until(lambda: backlog(daemon) == 0, "the backlog to be delivered")
    check_trace(network.site.folder(session), emitted)
    assert daemon.messages("error") == collector.messages("error") == []


def test_commands_finish_without_a_collector_and_the_next_start_delivers(
        network, sandbox, start_service):
    daemon = network.sender()
    session = daemon.trace(*LOSSLESS)
    sandbox.emit(events=1000, size=1000)
    session.clear()
    runs = [sandbox.emit(events=1000, size=1000)]
    first = session.rotate().name
    runs.append(sandbox.emit(events=1000, size=1000))
    session.destroy()

    link = link_of(daemon)
    assert link["spool_bytes"] == network.site.spooled_bytes() > 3_000_000
    assert not link["connected"] and "Connection refused" in link["error"]
    assert "(down)" in sandbox.run(status_command(daemon, "--interval=1ms")).stdout
    daemon.close()
    assert any("waits in" in line for line in daemon.messages())

    # As if it had been killed each time before it could remove what was acknowledged.
    stale = shutil.copytree(network.site.spool, sandbox.folder / "stale")
    network.collector()
    for _ in range(2):
        service = start_service(network.site.sender_config())
        network.wait_for_delivery()
        service.close()
        folder = network.site.folder(session)
        check_trace(folder / "archives" / first, runs[0])
        check_trace(folder, *runs)
        assert [path.name for path in folder.iterdir()] == ["archives"]
        shutil.copytree(stale, network.site.spool, dirs_exist_ok=True)


def test_a_killed_sender_loses_nothing_that_was_spooled(network, sandbox, start_service):
    collector = network.collector()
    daemon = network.sender()
    session = daemon.trace(*channel())
    first = settle(session, sandbox)
    collector.close()

    load = patient(sandbox, 4 * MIB).finish()
    spooled(network, 3 * MIB)
    daemon.kill_consumer()
    daemon.expected_status = -signal.SIGKILL
    daemon.kill()
    wait_until(lambda: not daemon.consumer.alive, "the sender to die")

    collector = network.collector()
    service = start_service(network.site.sender_config())
    network.wait_for_delivery()
    service.close()
    collector.close()
    (kept,) = check_trace(network.site.folder(session), first, load, lost=Lost.NEWEST).of(load)
    assert kept.start == 0 and len(kept) * 1000 > 2.9 * MIB


def test_past_the_limit_the_tracer_counts(network, sandbox):
    daemon = network.sender("reserve: 2MiB", limit="2MiB")
    session = daemon.trace(*channel())
    runs = [settle(session, sandbox), patient(sandbox, 3 * MIB).finish()]
    wait_for_message(daemon, "the spool has reached its limit of 2 MiB")
    runs.append(hasty(sandbox, 6 * MIB, rate=20).finish())
    assert MIB < network.site.spooled_bytes() <= 2 * MIB

    network.collector()
    wait_until(lambda: backlog(daemon) == 0, "the backlog to be delivered")
    session.stop()
    wait_until(lambda: backlog(daemon) == 0, "the backlog to be delivered")
    folder = network.site.folder(session)
    assert check_accounts(folder, *runs).discarded_events == session.discarded_events() > 0
    assert "spool_full" in journalled(folder)


@pytest.mark.slow
def test_what_a_stop_gives_up_is_counted_at_both_ends(network, sandbox):
    daemon = network.sender(limit="1MiB")
    session = daemon.trace(*channel())
    lost = patient(sandbox, 3 * MIB).finish()
    session.stop()
    given_up = total(daemon, "lost_packets")
    assert given_up > 20 and session.discarded_events() > 20
    assert any("neither delivered nor spooled" in line for line in daemon.messages("error"))

    network.collector()
    wait_until(lambda: link_of(daemon)["connected"] and backlog(daemon) == 0, "the rest to arrive")
    session.start()
    later = sandbox.emit(events=100, pin=True)
    session.destroy()
    folder = network.site.folder(session)
    trace = check_trace(folder, lost, later, lost=Lost.IN_TOLD_GAPS)
    assert trace.of(later) == [range(100)]
    assert journalled(folder, "packets") == {"relay_failed": given_up}


def test_what_a_clear_drops_is_not_missed_at_the_collector(network, sandbox):
    daemon = network.sender(limit="0")
    session = daemon.trace(*channel())
    patient(sandbox, MIB).finish()
    session.clear()
    collector = network.collector()
    later = sandbox.emit(events=100, pin=True)
    session.destroy()
    check_trace(network.site.folder(session), later)
    assert total(collector, "lost_packets") == 0 and not collector.messages()


@pytest.mark.slow
def test_a_rotation_gives_nothing_up(network, sandbox):
    daemon = network.sender(limit="1MiB")
    session = daemon.trace(*channel())
    runs = [patient(sandbox, 3 * MIB).finish()]
    session.lttng("rotate", "--no-wait")
    runs.append(patient(sandbox, MIB).finish())
    time.sleep(6)  # longer than a link waits before it drops what it has been told to

    network.collector()
    session.destroy()
    wait_until(lambda: backlog(daemon) == 0, "the backlog to be delivered")
    check_trace(network.site.folder(session), *runs)
    assert total(daemon, "lost_packets") == 0 and daemon.messages("error") == []


@pytest.mark.slow
def test_a_collector_that_only_acknowledges_repeats_is_stuck(network, sandbox):
    collector = network.collector(wrapper=["prlimit", f"--fsize={48 << 10}"])
    daemon = network.sender(limit="4MiB")
    session = daemon.trace(*channel())
    patient(sandbox, 8 * MIB).finish()
    session.stop()
    assert total(daemon, "lost_packets") > 0
    assert 0 < sum("File too large" in line for line in collector.messages()) < 50


def test_damage_in_the_spool_costs_only_the_packet_that_it_hits(network, sandbox, start_service):
    daemon = network.sender()
    session = daemon.trace(*channel())
    emitted = patient(sandbox, 2 * MIB).finish()
    session.destroy()
    daemon.close()
    (segment,) = network.site.spool.glob("*.spool")
    with open(segment, "r+b") as file:
        file.seek(MIB)
        file.write(b"damage")
    future = network.site.spool / "00000000000000ff-0.spool"
    future.write_text("numadrain-spool 2\n")

    network.collector()
    service = start_service(network.site.sender_config())
    wait_until(lambda: not segment.exists(), "the spool to be delivered")
    assert future.exists()
    assert [("later numadrain" in line, "damaged" in line)
            for line in service.messages("error")] == [(True, False), (False, True)]
    folder = network.site.folder(session)
    trace = check_trace(folder, emitted, lost=Lost.IN_TOLD_GAPS)
    assert len(trace.of(emitted)) == 2 and trace.discarded_packets == 1
    assert journalled(folder, "packets") == {"relay_failed": 1}


def test_a_snapshot_goes_behind_a_long_backlog(network, sandbox):
    network.collector()
    cable = network.cable()
    cable.pause = 0.1
    daemon = network.sender("reserve: 4MiB", to=cable.address)
    recording = daemon.trace(*channel())
    load = patient(sandbox, 40 * MIB, size=16000, rate=100).finish()
    recording.destroy()

    snapshots = daemon.trace(*channel()[:2], create=("--snapshot",))
    emitted = sandbox.emit(events=900, size=1000, pin=True)
    name = snapshots.snapshot().name
    assert not network.site.folder(snapshots).exists()
    cable.pause = 0
    network.wait_for_delivery()
    read_trace(network.site.folder(snapshots) / name).check(emitted)
    check_trace(network.site.folder(recording), load)


def test_a_second_engine_has_a_spool_of_its_own(network, sandbox, start_service):
    first = start_service(network.site.sender_config(f"control: {sandbox.folder}/other"))
    daemon = network.sender()
    session = daemon.trace(*LOSSLESS)
    emitted = sandbox.emit(events=100)
    session.destroy()
    wait_for_message(daemon, "belongs to another numadrain")
    daemon.close()
    first.close()

    network.collector()
    start_service(network.site.sender_config())
    network.wait_for_delivery()
    check_trace(network.site.folder(session), emitted)
    assert not list(network.site.spool.rglob("*.spool"))


@pytest.mark.root
def test_a_full_disk_at_the_collector(mount, network, sandbox):
    volume = mount("ext4", 64)
    network.site = Site(sandbox, volume.path)
    network.collector()
    daemon = network.sender()
    session = daemon.trace(*channel())
    runs = [settle(session, sandbox)]

    ballast = volume.fill()
    runs.append(patient(sandbox, 3 * MIB).finish())
    wait_for_message(daemon, "No space left on device")
    session.stop()
    ballast.unlink()
    network.wait_for_delivery()
    check_accounts(network.site.folder(session), *runs)


@pytest.mark.root
def test_a_frozen_disk_at_the_collector(mount, network, sandbox):
    volume = mount("ext4", 128)
    network.site = Site(sandbox, volume.path)
    network.collector("reserve: 4MiB")
    daemon = network.sender("reserve: 4MiB")
    session = daemon.trace(*channel())
    runs = [settle(session, sandbox)]
    with volume.frozen():
        runs.append(patient(sandbox, 24 * MIB).finish())
        session.destroy()
        assert link_of(daemon)["connected"]
    network.wait_for_delivery()
    check_accounts(network.site.folder(session), *runs)


@pytest.mark.root
@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_what_is_acknowledged_survives_a_power_cut(mount, network, sandbox, kind):
    volume = mount(kind)
    network.site = Site(sandbox, volume.path)
    collector = network.collector()
    daemon = network.sender()
    session = daemon.trace(*LOSSLESS)
    load = sandbox.emitter(seconds=600, size=4000, rate=4).go()
    for _ in range(3):
        goal = link_of(daemon)["delivered_bytes"] + MIB // 2
        wait_until(lambda: link_of(daemon)["delivered_bytes"] > goal, "packets to flow")
        volume.cut_power()
        collector.kill()
        collector.close()
        volume.mount_again()
        collector = network.collector()

    emitted = load.interrupt()
    session.destroy()
    wait_until(lambda: backlog(daemon) == 0, "the backlog to be delivered")
    read_trace(network.site.folder(session)).check(emitted)
    check_indexes(network.site.folder(session))
