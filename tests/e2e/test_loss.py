# SPDX-License-Identifier: GPL-2.0-only
"""Rings that overflow: emitted = stored + reported lost, and what is stored is sound."""
import pytest

from support import FIRST_CPU, PAGE, TINY, check_trace, indexed_packets, wait_for_packets
from tests.harness import Lost, read_packets, read_trace, wait_until


def overflow(daemon, sandbox):
    """Emits many times what a TINY ring holds, with no one draining it."""
    emitter = sandbox.emitter(events=PAGE // 10, size=1000, pin=True).ready()
    with daemon.consumer.paused():
        return emitter.finish()


def test_discarded_events_are_counted(each_daemon, sandbox):
    session = each_daemon.trace(*TINY)
    emitted = [overflow(each_daemon, sandbox) for _ in range(2)]
    session.stop()
    lost = session.discarded_events()
    assert lost > 0
    assert check_trace(session.output, *emitted, lost=lost).discarded_events == lost


def test_per_process_losses_are_in_the_trace(daemon, sandbox):
    session = daemon.trace("--buffers-pid", *TINY)
    emitted = overflow(daemon, sandbox)
    session.destroy()
    lost = read_trace(session.output).discarded_events
    assert lost > 0
    check_trace(session.output, emitted, lost=lost)


@pytest.mark.own
def test_the_losses_of_ended_processes_add_up(daemon, sandbox):
    session = daemon.trace("--buffers-pid", *TINY)
    emitted = [overflow(daemon, sandbox) for _ in range(2)]
    session.stop()
    lost = sum(run.events for run in emitted) - read_trace(session.output).events
    assert lost > 0
    wait_until(lambda: session.discarded_events() == lost, f"lttng list to show {lost} events")


def test_a_flat_out_program_is_accounted_for(daemon, sandbox):
    session = daemon.trace(*TINY)
    emitted = sandbox.emit(events=100_000, size=100, pin=True)
    session.stop()
    session.start()  # a ring that was full at the stop had no room for a packet with the count
    session.stop()
    check_trace(session.output, emitted, lost=session.discarded_events())


def test_events_larger_than_a_packet_are_counted(daemon, sandbox):
    session = daemon.trace(*TINY)
    emitted = [sandbox.emit(events=7, size=2 * PAGE), sandbox.emit(events=5)]
    session.stop()
    assert session.discarded_events() == 7
    check_trace(session.output, *emitted, lost=7)


def test_overwrite_mode_with_room_loses_nothing(each_daemon, sandbox, buffers):
    session = each_daemon.trace(buffers, "--overwrite", "--subbuf-size=64K", "--num-subbuf=16")
    emitted = sandbox.emit(threads=2, events=300, size=1000)
    session.stop()
    assert session.lost_packets() == 0
    check_trace(session.output, emitted)


def test_overwritten_packets_are_counted(daemon, sandbox):
    session = daemon.trace("--overwrite", *TINY)
    first = sandbox.emit(events=PAGE // 1000 + 1, size=1000, pin=True)
    wait_until(lambda: indexed_packets(session.output), "the first packet")
    second = overflow(daemon, sandbox)
    session.stop()
    trace = check_trace(session.output, first, second, lost=Lost.IN_TOLD_GAPS)
    assert trace.of(second)[-1].stop == second.events
    packets = read_packets(*session.output.rglob(f"chan_{FIRST_CPU}"))
    missing = packets[-1].sequence + 1 - len(packets)
    assert session.lost_packets() == trace.discarded_packets == missing > 0


def test_no_packet_is_torn_while_writers_overwrite(daemon, sandbox):
    session = daemon.trace("--overwrite", *TINY)
    emitter = sandbox.emitter(threads=2, seconds=60, size=200, rate=20).go()
    wait_for_packets(session, 300)
    emitted = emitter.interrupt()
    session.destroy()
    assert check_trace(session.output, emitted, lost=Lost.IN_TOLD_GAPS).events > 0
