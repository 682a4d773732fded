# SPDX-License-Identifier: GPL-2.0-only
"""A ring that a writer has died in is noticed, salvaged and put back in service."""
import mmap
import re

import pytest

from collecting import backlog
from killing import (COST, EVENT, HAS_OWNERS, PACKET, PACKETS, PER_PACKET, REPAIRED, SHAPE, STOPPED,
                     bytes_of, check_whole, entries, events_in, go_round, incidents, kill_in_event,
                     let_finish, stop_in_event, stream, wait_for_repairs, wait_for_stall, write)
from recording import Recorder
from reports import only_channel, report, run_report
from scraping import scrape, total
from support import FIRST_CPU, PAGE, check_trace, open_ring
from tests.harness import NUMADRAIN, Lost, free_port, read_trace, status_command, wait_until
from tests.harness.accounts import journalled
from tests.harness.packets import HEADER_SIZE

pytestmark = pytest.mark.own


def check_cost(folder, killed):
    for unit, count in COST.items():
        assert journalled(folder, unit).get("killed_writer", 0) == count
    (repair,) = entries(folder, "repair")
    content, _ = bytes_of(folder, repair["packet"])
    assert (killed.tag, 0, killed.events - 1) in [event[:3] for event in events_in(content)]
    for salvage in entries(folder, "salvage"):
        assert (salvage["kept_bytes"], salvage["aside_bytes"]) == (len(content), 0)


@pytest.mark.parametrize("mode", ["--discard", "--overwrite"])
def test_the_ring_is_repaired_while_others_share_it(daemon, sandbox, mode):
    """Without a monitor timer, only the exit tells of it."""
    session = daemon.trace(mode, *SHAPE, "--monitor-timer=0")
    sleeper = sandbox.emitter(events=5, pin=True).ready()
    busy = sandbox.emitter(seconds=600, tag=99, size=26, rate=0.0001).go()
    killed = kill_in_event(sandbox, PER_PACKET + 3)
    wait_for_repairs(daemon)
    later = [*go_round(daemon, sandbox), sleeper.finish()]
    assert stream(daemon)["incidents"] == REPAIRED
    shared = busy.interrupt()
    session.destroy()

    trace = check_trace(session.output, killed, shared, *later, lost=Lost.IN_TOLD_GAPS)
    check_whole(trace, killed, *later)
    assert incidents(session.output) == REPAIRED
    check_cost(session.output, killed)


def test_the_monitor_timer_finds_a_stall_that_nothing_signals(daemon, sandbox):
    session = daemon.trace(*SHAPE)
    writer, _ = stop_in_event(sandbox)
    wait_until(lambda: entries(session.output, "stall"), "the stall to be in the journal")
    assert incidents(session.output) == {"stall": 1}
    writer.popen.kill()


@pytest.mark.parametrize("mode", ["--discard", "--overwrite"])
def test_the_packets_around_the_hole_are_kept_and_the_rest_is_counted(daemon, sandbox, mode):
    session = daemon.trace(mode, *SHAPE)
    writer, before = stop_in_event(sandbox, PER_PACKET + 3)
    wait_for_stall(daemon, "waiting", STOPPED)
    flood = write(sandbox, 2 * PACKETS * PER_PACKET)
    writer.popen.kill()
    wait_for_repairs(daemon)
    later = go_round(daemon, sandbox)
    session.destroy()

    fitted = (PACKETS - 1) * PER_PACKET
    trace = check_trace(session.output, before, flood, *later, lost=flood.events - fitted)
    assert trace.of(flood) == [range(fitted)]
    assert journalled(session.output) == {"killed_writer": flood.events - fitted + COST["events"]}
    assert trace.discarded_events == flood.events - fitted + 1  # with the dead writer's own


def test_with_repairs_off_the_ring_is_named_and_left(start_daemon, sandbox):
    port = free_port()
    daemon = start_daemon(config=f"killed_writers: report\nmetrics: 127.0.0.1:{port}")
    session = daemon.trace(*SHAPE)
    killed = kill_in_event(sandbox)
    assert wait_for_stall(daemon, "left")["packet"] == 0
    samples = scrape(port)
    assert total(samples, "stalled_rings") == total(samples, "ring_incidents_total", "stall") == 1
    flood = write(sandbox, 2 * PACKETS * PER_PACKET)
    text = sandbox.run(status_command(daemon, "--interval=1ms")).stdout
    assert re.search(rf"The ring of session 0, \S+/chan_{FIRST_CPU} has been stalled for [\d.]+ s: "
                     "its writer has gone", text)
    fitted = (PACKETS - 1) * PER_PACKET
    wait_until(lambda: stream(daemon)["stored_packets"] >= PACKETS - 1, "the packets around it")
    session.destroy()

    check_trace(session.output, killed, flood, lost=flood.events - fitted)
    assert journalled(session.output) == {"killed_writer": flood.events - fitted}
    assert incidents(session.output) == {"stall": 1, "salvage": 1}


@pytest.mark.parametrize("spool", [{}, {"spool": "off"}], ids=["spool", "no spool"])
def test_a_collector_that_was_away_gets_the_same_record(network, sandbox, spool):
    daemon = network.sender(**spool)
    session = daemon.trace(*SHAPE)
    killed = kill_in_event(sandbox)
    wait_for_repairs(daemon)
    later = go_round(daemon, sandbox)
    network.collector()
    wait_until(lambda: backlog(daemon) == 0, "the backlog to be delivered")
    session.destroy()

    folder = network.site.folder(session)
    check_trace(folder, killed, *later)
    assert incidents(folder) == REPAIRED
    check_cost(folder, killed)


def test_lttng_relayd_stores_a_salvaged_packet(daemon, sandbox, relay):
    session = daemon.trace(*SHAPE, relay=relay)
    runs = [write(sandbox, PER_PACKET)]  # readers give no count for a stream's first packet
    for count, events in enumerate([3, 0], 1):
        runs.append(kill_in_event(sandbox, events))
        wait_for_repairs(daemon, count)
    runs += go_round(daemon, sandbox)
    session.destroy()
    assert check_trace(session.output, *runs).discarded_events == 2


@pytest.mark.parametrize("mode", ["--discard", "--overwrite"])
@pytest.mark.parametrize("fate", ["dies", "finishes"])
def test_a_packet_that_a_rotation_gave_up_on_still_frees_its_slot(daemon, sandbox, fate, mode):
    session = daemon.trace(mode, *SHAPE)
    writer, before = stop_in_event(sandbox)
    check_trace(session.rotate(), before)
    if fate == "dies":
        writer.popen.kill()
        wait_for_repairs(daemon)
    else:
        let_finish(writer)
    later = go_round(daemon, sandbox)
    session.destroy()
    check_trace(session.output, before, *later)


@pytest.mark.lttng(until=14)
@pytest.mark.root
def test_a_container_waits_for_a_writer_that_it_cannot_see(start_daemon, sandbox):
    consumer = sandbox.folder / "contained"
    consumer.write_text(f'#!/bin/sh\nexec unshare --pid --fork --mount-proc {NUMADRAIN} "$@"')
    consumer.chmod(0o755)
    daemon = start_daemon(env={"LTTNG_CONSUMERD64_BIN": str(consumer)})
    session = daemon.trace(*SHAPE)
    stopped, before = stop_in_event(sandbox)
    wait_for_stall(daemon, "waiting", "outside this PID namespace")
    let_finish(stopped)
    killed = kill_in_event(sandbox)
    wait_for_repairs(daemon)
    later = go_round(daemon, sandbox)
    session.destroy()

    check_whole(read_trace(session.output), before, killed, *later)
    assert incidents(session.output) == {"stall": 2, "resumption": 1, "salvage": 1, "repair": 1}


@pytest.mark.root
def test_a_container_repairs_among_its_own_programs(sandbox):
    recorder = Recorder(sandbox, wrapper=["unshare", "--pid", "--fork", "--mount-proc"])
    script = """sleep 600 | "$0" --wait --tag=1 | {
        read ready; "$0" --seconds=600 --rate=0.0001 --size=26 --tag=2 &
        "$0" --tag=3 --then-signal=9
        until grep -qrs repair "$1"; do sleep 0.1; done; kill -TERM $PPID; }"""
    result = recorder.run("sh", "-c", script, recorder.emit, recorder.output, status=143)
    assert "PID namespace" not in result.stderr


def test_the_report_tells_of_each_incident(daemon, sandbox):
    session = daemon.trace(*SHAPE)
    kill_in_event(sandbox)
    wait_for_repairs(daemon)
    writer, _ = stop_in_event(sandbox)
    wait_for_stall(daemon, "waiting")
    let_finish(writer)
    session.destroy()

    channel = only_channel(report(session.output))
    assert channel["lost_by_cause"] == {"killed_writer": COST}
    (told,) = (each["incidents"] for each in channel["streams"] if each["cpu"] == FIRST_CPU)
    second = 2 if HAS_OWNERS else 1  # a fix-up adds an empty packet
    assert sorted((each["packet"], each["type"]) for each in told) == [
        *((0, kind) for kind in sorted(REPAIRED)), (second, "resumption"), (second, "stall")]
    assert all(channel["begin_ns"] <= each["end_ns"] <= channel["end_ns"] for each in told)
    page = sandbox.folder / "report.html"
    for text in run_report(session.output, f"--html={page}").stdout, page.read_text():
        assert re.search("2 stalls, 1 resumption, (1 salvaged packet, )?1 repair", text)
        assert HAS_OWNERS != bool(
            re.search(rf" {FIRST_CPU} +0 .* salvaged, with 2.9 KiB of events", text))


def test_the_key_takes_no_other_value(sandbox):
    config = sandbox.folder / "config.yaml"
    config.write_text("killed_writers: ignore")
    result = sandbox.run([NUMADRAIN, "check", "-c", config], check=False)
    assert result.returncode == 2
    assert all(word in result.stderr for word in ("killed_writers", "repair", "report"))


SPOILT = {
    "unknown kind": (0, b"\x34\x12"),
    "time beyond the end": (0, b"\xff\xff\0\0\0\0" + b"\0" * 7 + b"\x01"),
    "filler beyond the end": (22, b"\xff\xff\xff\x7f"),
}


@pytest.mark.lttng(until=14)
def test_events_that_do_not_decode_are_put_aside(daemon, sandbox):
    session = daemon.trace(*SHAPE)
    spoilt = []
    for offset, garbage in SPOILT.values():
        writer, before = stop_in_event(sandbox)
        with open_ring(daemon) as file, mmap.mmap(file.fileno(), 0) as ring:
            start = PAGE + len(spoilt) * PACKET + HEADER_SIZE
            event = ring.find(b"x" * (EVENT - 26), start) + EVENT - 26  # the second
            ring[event + offset:event + offset + len(garbage)] = garbage
            spoilt.append(ring[start:start + 3 * EVENT])
        writer.popen.kill()
        wait_for_repairs(daemon, len(spoilt))
    later = go_round(daemon, sandbox)
    session.destroy()

    check_trace(session.output, *later)
    salvages = entries(session.output, "salvage")
    assert [each["packet"] for each in salvages] == [0, 1, 2]
    for salvage, original in zip(salvages, spoilt):
        content, padding = bytes_of(session.output, salvage["packet"])
        assert content == b"" and salvage["kept_bytes"] == 0
        assert padding[:salvage["aside_bytes"]].startswith(original)


def test_a_snapshot_session_goes_on_recording(daemon, sandbox):
    session = daemon.trace(*SHAPE, create=("--snapshot",))
    killed = kill_in_event(sandbox, PER_PACKET + 3)
    wait_for_repairs(daemon)
    for _ in range(2):
        snapshot = session.snapshot()
        read_trace(snapshot).check(killed)
        assert incidents(snapshot) == ({} if HAS_OWNERS else {"salvage": 1})
    both = only_channel(report(session.output))
    assert sum(len(each["incidents"]) for each in both["streams"]) == COST["packets"]
    assert both["lost"] == COST
    flood = write(sandbox, 3 * PACKETS * PER_PACKET)
    snapshot = session.snapshot()
    (last,) = read_trace(snapshot).of(flood)
    assert last.stop == flood.events and not incidents(snapshot)


def test_lttng_crash_reads_a_repaired_ring(daemon, sandbox):
    shm, found = sandbox.home() / "shm", sandbox.home() / "found"
    daemon.trace(*SHAPE, create=("--snapshot", f"--shm-path={shm}"))
    killed = kill_in_event(sandbox)
    wait_for_repairs(daemon)
    later = write(sandbox, PER_PACKET + 1)
    sandbox.run(["lttng-crash", f"--extract={found}", shm])
    read_trace(found).check(killed, later)


def test_a_program_of_its_own_keeps_the_events_before_its_death(daemon, sandbox):
    session = daemon.trace("--buffers-pid", *SHAPE)
    killed = kill_in_event(sandbox, PER_PACKET + 3)
    session.destroy()
    assert check_trace(session.output, killed).discarded_events == 1


@pytest.mark.lttng(since=15)
def test_a_ring_is_fixed_up_after_its_engine_died_in_a_flush(daemon, sandbox):
    session = daemon.trace(*SHAPE)
    before = write(sandbox, 3)
    with open_ring(daemon) as file, mmap.mmap(file.fileno(), 0) as ring:
        ring[640 + 16] = 1  # the first slot's owner is the consumer
    daemon.kill_engine()
    wait_for_repairs(daemon)
    later = go_round(daemon, sandbox)
    session.destroy()
    assert check_trace(session.output, before, *later).discarded_events == 0


@pytest.mark.lttng(since=15)
def test_a_clear_forgets_the_packet_that_a_writer_is_stopped_in(daemon, sandbox):
    session = daemon.trace(*SHAPE, create=("--snapshot",))
    writer, before = stop_in_event(sandbox)
    daemon.lttng("clear", session.name)
    let_finish(writer)
    after = write(sandbox, 3)
    trace = read_trace(session.snapshot())
    assert trace.of(after) and not trace.of(before)


@pytest.mark.lttng(since=15)
def test_a_restart_repeats_nothing_behind_a_packet_that_was_given_up(daemon, sandbox):
    session = daemon.trace(*SHAPE)
    writer, before = stop_in_event(sandbox)
    session.stop()
    session.rotate()
    daemon.kill_engine()
    session.start()
    let_finish(writer)
    later = go_round(daemon, sandbox)
    session.destroy()
    check_trace(session.output, before, *later)
    assert len(entries(session.output, "salvage")) == 1
