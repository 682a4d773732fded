# SPDX-License-Identifier: GPL-2.0-only
"""--tracefile-size and --tracefile-count."""
import os
import resource
import signal

import pytest

from support import FIRST_CPU, ROOMY, check_trace, files_under
from tests.harness import Lost, stream_files, wait_until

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
    (run,) = check_trace(session.output, emitted, lost=Lost.OLDEST).of(emitted)
    assert len(run) > 250 and run.stop == emitted.events
    assert len(sizes(session.output)) == 3 and max(sizes(session.output).values()) == LIMIT
    assert set(files_under(disk)) <= {stream.resolve() for stream in stream_files(session.output)}
    assert all(stream.stat().st_blocks * 512 <= LIMIT + 8192
               for stream in stream_files(session.output))


def test_a_count_of_one_reuses_its_file(each_daemon, sandbox):
    session = each_daemon.trace(*ROOMY, "--tracefile-size=64K", "--tracefile-count=1")
    emitted = sandbox.emit(events=1000, size=1000, pin=True)
    session.destroy()
    (run,) = check_trace(session.output, emitted, lost=Lost.OLDEST).of(emitted)
    assert run.stop == emitted.events and len(sizes(session.output)) == 1


def test_numbering_restarts_in_each_chunk(each_daemon, sandbox):
    session = each_daemon.trace(*ROOMY, f"--tracefile-size={LIMIT}")
    for _ in range(2):
        emitted = sandbox.emit(events=300, size=1000, pin=True)
        chunk = session.rotate()
        check_trace(chunk, emitted)
        assert sizes(chunk).keys() == {f"chan_{FIRST_CPU}_{number}" for number in range(3)}


@pytest.mark.own
def test_the_count_limit_holds_across_moves(start_service, start_daemon, sandbox, disk):
    service = start_service(f"disks: [{disk}]")
    session = start_daemon(config=service.config).trace(
        *ROOMY, f"--tracefile-size={LIMIT}", "--tracefile-count=3")
    emitted = []
    for number in range(4):
        emitted.append(sandbox.emit(events=400, size=1000, pin=True))
        session.stop()
        other = disk / f"other{number}"
        other.mkdir()
        service.config_file.write_text(f"disks: [{other}]")
        os.kill(service.process.pid, signal.SIGHUP)
        wait_until(lambda: service.log.count("reloaded") > number, "the reload")
        session.start()
    emitted.append(sandbox.emit(events=100, size=1000, pin=True))
    session.destroy()
    assert check_trace(session.output, *emitted, lost=Lost.OLDEST).of(emitted[-1]) == [range(100)]
    streams = stream_files(session.output)
    assert len([each for each in streams if each.name.startswith(f"chan_{FIRST_CPU}")]) == 3
    assert {each for each in files_under(disk) if each.name != "metadata"} == \
        {each.resolve() for each in streams}


@pytest.mark.own
def test_a_stream_outgrows_the_largest_file_that_it_may_write(start_daemon, sandbox):
    daemon = start_daemon()
    session = daemon.trace(*ROOMY)
    emitter = sandbox.emitter(events=1500, size=1000, pin=True).ready()
    resource.prlimit(daemon.consumer.pid, resource.RLIMIT_FSIZE, (4 * LIMIT + 100,) * 2)
    emitted = emitter.finish()
    session.destroy()
    check_trace(session.output, emitted)
    assert f"chan_{FIRST_CPU}-2" in {each.name for each in stream_files(session.output)}
