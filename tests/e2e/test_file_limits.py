# SPDX-License-Identifier: GPL-2.0-only
"""--tracefile-size and --tracefile-count."""
from support import FIRST_CPU, ROOMY, check_trace, files_under
from tests.harness import stream_files

LIMIT = 128 * 1024


def sizes(folder):
    return {stream.name: stream.stat().st_size for stream in stream_files(folder)
            if stream.name.startswith(f"chan_{FIRST_CPU}_")}


def test_a_size_limit_splits_the_stream(each_daemon, sandbox):
    session = each_daemon.trace(*ROOMY, f"--tracefile-size={LIMIT}")
    emitted = sandbox.emit(events=1000, size=1000, pin=True)
    session.destroy()
    check_trace(session.output, emitted)
    assert sizes(session.output).keys() == {f"chan_{FIRST_CPU}_{number}" for number in range(8)}
    assert max(sizes(session.output).values()) == LIMIT


def test_a_count_limit_keeps_the_newest_files(each_daemon, sandbox, disk):
    session = each_daemon.trace(*ROOMY, f"--tracefile-size={LIMIT}", "--tracefile-count=3")
    emitted = sandbox.emit(events=1500, size=1000, pin=True)
    session.destroy()
    (run,) = check_trace(session.output, emitted, lost=None).of(emitted)
    assert len(run) > 250 and run.stop == emitted.events
    assert len(sizes(session.output)) == 3 and max(sizes(session.output).values()) == LIMIT
    assert set(files_under(disk)) <= {stream.resolve() for stream in stream_files(session.output)}
    assert all(stream.stat().st_blocks * 512 <= LIMIT + 8192
               for stream in stream_files(session.output))


def test_a_count_of_one_reuses_its_file(each_daemon, sandbox):
    session = each_daemon.trace(*ROOMY, "--tracefile-size=64K", "--tracefile-count=1")
    emitted = sandbox.emit(events=1000, size=1000, pin=True)
    session.destroy()
    (run,) = check_trace(session.output, emitted, lost=None).of(emitted)
    assert run.stop == emitted.events and len(sizes(session.output)) == 1


def test_numbering_restarts_in_each_chunk(each_daemon, sandbox):
    session = each_daemon.trace(*ROOMY, f"--tracefile-size={LIMIT}")
    for _ in range(2):
        emitted = sandbox.emit(events=300, size=1000, pin=True)
        chunk = session.rotate()
        check_trace(chunk, emitted)
        assert sizes(chunk).keys() == {f"chan_{FIRST_CPU}_{number}" for number in range(3)}
