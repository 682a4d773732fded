# SPDX-License-Identifier: GPL-2.0-only
"""Snapshot sessions."""
import shutil

import pytest

from catting import cat, gaps, numbers
from recovering import NOTHING, run_recover, stream_in
from reports import only_channel, report
from support import PAGE, POSSIBLE_CPUS, ROOMY, TINY, files_under, stored_bytes
from tests.harness import (LTTNG_MINOR, NUMADRAIN, STOCK, Lost, Sessiond, read_packets, read_trace,
                           stream_files, wait_until)

SNAPSHOT = ("--snapshot",)


def test_successive_snapshots_overlap(each_daemon, sandbox):
    session = each_daemon.trace(*ROOMY, create=SNAPSHOT)
    emitted = []
    for _ in range(3):
        emitted.append(sandbox.emit(threads=2, events=3000))
        folder = session.snapshot()
        read_trace(folder).check(*emitted)
        assert all(map(read_packets, stream_files(folder)))
    assert not list(session.output.rglob("*.idx"))


def test_nothing_is_written_without_a_snapshot(each_daemon, sandbox, disk):
    session = each_daemon.trace(*TINY, create=SNAPSHOT)
    sandbox.emit(events=5000)
    session.destroy()
    assert files_under(session.output) == files_under(disk) == []


@pytest.mark.parametrize("mode, kept_end", [("--overwrite", "stop"), ("--discard", "start")])
def test_a_full_ring_keeps_one_end_of_the_run(daemon, sandbox, mode, kept_end):
    session = daemon.trace(mode, *TINY, create=SNAPSHOT)
    emitted = sandbox.emit(events=PAGE, pin=True)
    (run,) = read_trace(session.snapshot()).of(emitted)
    assert getattr(run, kept_end) == getattr(range(emitted.events), kept_end)
    assert 2 * PAGE < len(run) * 32 < 4 * PAGE


def test_max_size_keeps_the_newest_packets(each_daemon, sandbox):
    session = each_daemon.trace(*ROOMY, create=SNAPSHOT)
    emitted = sandbox.emit(events=1000, size=1000, pin=True)
    limit = 2 * 64 * 1024 * POSSIBLE_CPUS
    folder = session.snapshot(f"--max-size={limit}")
    (run,) = read_trace(folder).of(emitted)
    assert stored_bytes(folder) <= limit and run.start > 0 and run.stop == emitted.events


def test_snapshots_under_load(each_daemon, sandbox, buffers):
    session = each_daemon.trace(buffers, *TINY, create=SNAPSHOT)
    emitter = sandbox.emitter(threads=2, seconds=600, size=100, rate=4, pin=True).go()
    folders = [session.snapshot() for _ in range(8)]
    emitted = emitter.interrupt()
    traces = [read_trace(folder) for folder in folders]
    for trace in traces:
        trace.check(emitted, lost=Lost.IN_TOLD_GAPS)
    assert any(trace.events for trace in traces)


@pytest.mark.own
def test_snapshots_of_a_stopped_session_are_equal(daemon, sandbox):
    session = daemon.trace(*TINY, create=SNAPSHOT)
    sandbox.emit(events=PAGE, pin=True)
    session.stop()
    traces = [read_trace(session.snapshot()) for _ in range(6)]
    assert traces[0].events > 0 and all(trace == traces[0] for trace in traces)


def test_a_snapshot_after_regenerating_metadata(daemon, sandbox):
    session = daemon.trace(create=SNAPSHOT)
    emitted = sandbox.emit()
    session.snapshot()
    session.lttng("regenerate metadata")
    read_trace(session.snapshot()).check(emitted)


def test_a_trigger_takes_a_snapshot(each_daemon, sandbox):
    session = each_daemon.trace(create=SNAPSHOT)
    emitted = sandbox.emit()
    each_daemon.lttng("add-trigger", "--condition=event-rule-matches", "--type=user",
                      "--name=emit:numbered", "--action=snapshot-session", session.name)
    cause = sandbox.emit(events=1)
    wait_until(lambda: list(session.output.rglob("metadata")), "the snapshot")
    session.destroy()  # waits for the snapshot's end
    trace = read_trace(session.output)
    trace.check(emitted, cause, lost=Lost.NEWEST)
    assert trace.of(emitted) == [range(emitted.events)]


@pytest.mark.own
def test_removing_the_folder_fails_that_snapshot_alone(each_daemon, sandbox):
    session = each_daemon.trace(*ROOMY, create=SNAPSHOT)
    emitted = sandbox.emit()
    with each_daemon.consumer.paused():
        recording = sandbox.start(["lttng", "--no-sessiond", "snapshot", "record"])
        wait_until(lambda: list(session.output.glob("*/ust")), "the snapshot's folder")
        # The session daemon may still be making its subfolders.
        wait_until(lambda: shutil.rmtree(session.output, ignore_errors=True)
                   or not session.output.exists(), "the folder to go")
    wait_until(lambda: recording.poll() is not None, "the snapshot to end")
    assert recording.returncode != 0
    read_trace(session.snapshot()).check(emitted)


@pytest.mark.own
def test_a_full_disk_fails_that_snapshot_alone(daemon, sandbox, mount):
    small = mount("tmpfs", 1)
    session = daemon.trace(*ROOMY, create=SNAPSHOT)
    emitted = sandbox.emit(events=1500, size=1000)
    assert session.lttng("snapshot record", small.path, check=False).returncode != 0
    assert any("No space left" in line for line in daemon.messages("error"))
    read_trace(session.snapshot()).check(emitted)


@pytest.mark.own
@pytest.mark.parametrize("writer", [NUMADRAIN, STOCK], ids=["ours", "stock's"])
def test_snapshots_of_an_idle_ring_evict_nothing(sandbox, writer):
    """Stock numbers its closing packet wrongly once the ring has wrapped. Our readers bear that."""
    if writer == STOCK and LTTNG_MINOR == 13:
        pytest.skip("needs LTTng 2.14 or later")
    with Sessiond(sandbox, writer) as daemon:
        session = daemon.trace(*TINY, create=("--snapshot",))
        emitted = sandbox.emit(events=30, size=1000, pin=True)
        snapshots = [session.snapshot() for _ in range(6)]
    (kept,) = read_trace(snapshots[0]).of(emitted)
    assert kept.stop == emitted.events and len(kept) > 6
    for snapshot in snapshots:
        assert numbers(cat(snapshot)) == list(kept) and not gaps(cat(snapshot))
        assert only_channel(report(snapshot))["lost"] == {"events": 0, "packets": 0}
    assert only_channel(report(session.output))["lost"] == {"events": 0, "packets": 0}
    assert NOTHING in run_recover(session.output).stdout
    ends = [read_packets(stream_in(snapshot))[-1].end for snapshot in snapshots]
    assert ends == sorted(set(ends))
