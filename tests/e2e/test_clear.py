# SPDX-License-Identifier: GPL-2.0-only
"""`lttng clear` forgets the current chunk and the rings, and nothing else."""
from support import LOSSLESS, ROOMY, STEADY, check_trace, files_under, wait_for_packets
from tests.harness import Lost, read_trace, stream_files


def test_clear_while_tracing(each_daemon, sandbox, buffers, disk):
    session = each_daemon.trace(buffers, *ROOMY)
    sandbox.emit(events=300, size=1000)
    session.clear()
    kept = sandbox.emit()
    session.destroy()
    check_trace(session.output, kept)
    assert set(files_under(disk)) <= {stream.resolve() for stream in stream_files(session.output)}


def test_clear_while_stopped_removes_every_file(each_daemon, sandbox, buffers, disk):
    session = each_daemon.trace(buffers)
    sandbox.emit()
    session.stop()
    session.clear()
    assert files_under(session.output) == files_under(disk) == []
    session.start()
    kept = sandbox.emit()
    session.destroy()
    check_trace(session.output, kept)


def test_clear_under_load_keeps_an_unbroken_tail(each_daemon, sandbox, buffers):
    session = each_daemon.trace(buffers, *LOSSLESS)
    emitter = sandbox.emitter(pin=True, **STEADY).go()
    for _ in range(2):
        wait_for_packets(session, 2)
        session.clear()
    wait_for_packets(session, 2)
    emitted = emitter.interrupt()
    session.destroy()
    (run,) = check_trace(session.output, emitted, lost=Lost.OLDEST).of(emitted)
    assert run.start > 0 and run.stop == emitted.events


def test_clear_spares_archived_chunks(each_daemon, sandbox):
    session = each_daemon.trace()
    archived = sandbox.emit()
    session.rotate()
    sandbox.emit()
    session.clear()
    kept = sandbox.emit()
    session.destroy()
    check_trace(session.output, archived, kept)


def test_clear_removes_every_file_of_a_limited_channel(each_daemon, sandbox, disk):
    session = each_daemon.trace(*ROOMY, "--tracefile-size=64K", "--tracefile-count=3")
    sandbox.emit(events=500, size=1000, pin=True)
    session.stop()
    session.clear()
    assert files_under(session.output) == files_under(disk) == []


def test_clear_empties_a_snapshot_session(daemon, sandbox):
    session = daemon.trace(create=("--snapshot",))
    sandbox.emit()
    session.clear()
    kept = sandbox.emit()
    read_trace(session.snapshot()).check(kept)
