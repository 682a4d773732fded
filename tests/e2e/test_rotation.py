# SPDX-License-Identifier: GPL-2.0-only
"""A finished chunk is whole the moment LTTng says so, and the chunks add up to the run."""
import time

import pytest

from support import LOSSLESS, STEADY, TINY, check_trace, stored_bytes, wait_for_packets
from tests.harness import Lost, check_indexes, read_trace, stream_files, wait_until


def chunks(session):
    """The archived chunks, oldest first."""
    return sorted(session.output.glob("archives/*"), key=lambda path: int(path.name.split("-")[-1]))


def test_each_chunk_has_the_events_of_its_stretch(each_daemon, sandbox, buffers):
    session = each_daemon.trace(buffers)
    for _ in range(3):
        emitted = sandbox.emit(events=500)
        check_trace(session.rotate(), emitted)
    last = sandbox.emit(events=500)
    session.destroy()
    check_trace(chunks(session)[-1], last)
    assert [path.name for path in session.output.iterdir()] == ["archives"]


def test_rotating_under_load(each_daemon, sandbox, buffers):
    session = each_daemon.trace(buffers, *LOSSLESS)
    emitter = sandbox.emitter(threads=2, **STEADY).go()
    counted = 0
    for _ in range(3):
        wait_for_packets(session)
        chunk = session.rotate()
        check_indexes(chunk)
        counted += read_trace(chunk).events
    emitted = emitter.interrupt()
    session.destroy()
    check_trace(session.output, emitted)
    assert counted + read_trace(chunks(session)[-1]).events == emitted.events


def test_rotating_while_stopped(each_daemon, sandbox):
    session = each_daemon.trace()
    first = sandbox.emit()
    session.stop()
    check_trace(session.rotate(), first)
    session.start()
    second = sandbox.emit()
    session.destroy()
    check_trace(chunks(session)[-1], second)


def test_a_chunk_without_events_is_readable(daemon, sandbox):
    session = daemon.trace()
    sandbox.emit()
    session.rotate()
    check_trace(session.rotate())


def test_rotating_with_no_program(daemon):
    assert stream_files(daemon.trace().rotate()) == []


def test_a_moved_chunk_is_readable(each_daemon, sandbox):
    session = each_daemon.trace()
    emitted = sandbox.emit()
    moved = session.rotate().rename(sandbox.folder / "moved")
    sandbox.emit()
    session.destroy()
    check_trace(moved, emitted)


def test_rotating_by_timer_among_short_lived_programs(each_daemon, sandbox, buffers):
    session = each_daemon.trace(buffers)
    session.lttng("enable-rotation", "--timer=100ms")
    emitted = []

    def emit_until_three_chunks():
        emitted.append(sandbox.emit(events=20))
        return len(chunks(session)) >= 3

    wait_until(emit_until_three_chunks, "three rotations")
    session.lttng("disable-rotation", "--timer")
    session.destroy()
    check_trace(session.output, *emitted)


def test_rotating_by_size(each_daemon, sandbox):
    session = each_daemon.create()
    session.add_channel(*LOSSLESS, "--monitor-timer=20000")
    session.lttng("enable-rotation", "--size=128K")
    session.start()
    emitter = sandbox.emitter(**STEADY).go()
    wait_until(lambda: len(chunks(session)) >= 2, "two rotations")
    emitted = emitter.interrupt()
    session.lttng("disable-rotation", "--size")
    session.destroy()
    check_trace(session.output, emitted)
    assert stored_bytes(chunks(session)[0]) >= 128 * 1024


@pytest.mark.parametrize("mode", ["--discard", "--overwrite"])
def test_rotating_rings_that_overflow(daemon, sandbox, mode):
    session = daemon.trace(mode, *TINY)
    emitter = sandbox.emitter(seconds=600, size=1000, rate=4).go()
    for _ in range(2):
        with daemon.consumer.paused():
            time.sleep(0.05)
        check_indexes(session.rotate())
    emitted = emitter.interrupt()
    session.destroy()
    assert check_trace(session.output, emitted, lost=Lost.IN_TOLD_GAPS).events > 0
