# SPDX-License-Identifier: GPL-2.0-only
"""Ordinary sessions: every event reaches the trace, once and in order."""
import pytest

from support import (FIRST_CPU, LOSSLESS, PAGE, POSSIBLE_CPUS, ROOMY, STEADY, TINY, check_trace,
                     files_under, indexed_packets, trace_declarations, wait_for_packets)
from tests.harness import Lost, babeltrace, ordinary_user, read_packets, stream_files, wait_until


def test_all_events_are_stored(each_daemon, sandbox, buffers):
    session = each_daemon.trace(buffers, *ROOMY)
    emitted = sandbox.emit(threads=4, events=5000)
    session.stop()
    check_trace(session.output, emitted)
    assert session.discarded_events() == 0
    session.destroy()
    check_trace(session.output, emitted)
    assert each_daemon.messages("error") == []


def test_as_an_ordinary_user(start_daemon, sandbox):
    session = start_daemon(user=ordinary_user()).trace()
    emitted = sandbox.emit(user=ordinary_user())
    session.destroy()
    check_trace(session.output, emitted)


@pytest.mark.parametrize("size, count", [(PAGE, 2), (PAGE, 256), (1 << 21, 2)])
def test_ring_shapes(daemon, sandbox, size, count):
    session = daemon.trace(f"--subbuf-size={size}", f"--num-subbuf={count}",
                           "--blocking-timeout=inf")
    emitted = sandbox.emit(size=1000, events=3 * size * count // 1000, pin=True)
    session.destroy()
    check_trace(session.output, emitted)


@pytest.mark.parametrize("kind", ["ext4", "xfs", "btrfs", "tmpfs"])
def test_file_systems(daemon, sandbox, mount, kind):
    session = daemon.trace(*LOSSLESS, output=mount(kind).path / "trace")
    first = sandbox.emit(events=3000, size=1000)
    session.stop()
    check_trace(session.output, first)
    session.start()
    second = sandbox.emit(events=10)
    session.destroy()
    check_trace(session.output, first, second)
    assert daemon.messages("error") == []


def test_every_possible_cpu_has_a_file(daemon, sandbox):
    session = daemon.trace()
    sandbox.emit(pin=True)
    session.destroy()
    cpus = {stream.name: {packet.cpu for packet in read_packets(stream)}
            for stream in stream_files(session.output)}
    assert cpus == {f"chan_{cpu}": {cpu} for cpu in range(POSSIBLE_CPUS)}


def test_many_sessions_and_channels(each_daemon, sandbox):
    tags = {each_daemon.create(): range(first, first + 3) for first in (1, 4, 7, 10)}
    for session in tags:
        for tag in tags[session]:
            session.add_channel("--subbuf-size=64K", name=f"only{tag}", only_tag=tag)
        session.start()
    emitters = {tag: sandbox.emitter(tag=tag, events=200 * tag) for tag in range(1, 13)}
    emitted = {tag: emitter.finish() for tag, emitter in emitters.items()}
    each_daemon.lttng("destroy", "--all")
    for session in tags:
        check_trace(session.output, *(emitted[tag] for tag in tags[session]))


def test_destroying_a_session_leaves_another_running(daemon, sandbox):
    doomed, survivor = daemon.trace(*LOSSLESS), daemon.trace(*LOSSLESS)
    emitter = sandbox.emitter(**STEADY).go()
    wait_for_packets(doomed)
    doomed.destroy()
    wait_for_packets(survivor)
    emitted = emitter.interrupt()
    survivor.destroy()
    check_trace(survivor.output, emitted)
    (run,) = check_trace(doomed.output, emitted, lost=Lost.NEWEST).of(emitted)
    assert run.start == 0


def test_contexts(daemon, sandbox):
    session = daemon.create()
    session.add_channel()
    session.lttng("add-context", "--userspace", "--type=vpid", "--type=procname")
    session.start()
    emitter = sandbox.emitter(events=100)
    emitted = emitter.finish()
    session.destroy()
    check_trace(session.output, emitted)
    context = f'vpid = {emitter.process.pid}, procname = "emit"'
    assert babeltrace(session.output).count(context) == 100


def test_the_switch_timer_delivers_a_partial_packet(daemon, sandbox):
    session = daemon.trace("--switch-timer=20000")
    emitted = sandbox.emit(events=10, pin=True)
    (stream,) = session.output.rglob(f"chan_{FIRST_CPU}")
    wait_until(lambda: b"xxxxxx" in stream.read_bytes(), "the events to be written")
    session.destroy()
    check_trace(session.output, emitted)


def test_the_read_timer_finds_full_packets(daemon, sandbox):
    session = daemon.trace(*ROOMY, "--read-timer=20000")
    emitted = sandbox.emit(events=300, size=1000, pin=True)
    wait_until(lambda: indexed_packets(session.output) >= 4, "four packets on disk")
    session.destroy()
    check_trace(session.output, emitted)


@pytest.mark.lttng(until=15)
def test_the_metadata_switch_timer(daemon, sandbox):
    session = daemon.create()
    session.lttng("enable-channel", "--userspace", "metadata", "--switch-timer=20000")
    session.add_channel()
    session.start()
    sandbox.emitter().ready()
    (metadata,) = wait_until(lambda: list(session.output.rglob("metadata")), "the metadata")
    wait_until(lambda: b"emit:numbered" in metadata.read_bytes(), "the event's declaration")


@pytest.mark.own
def test_metadata_is_current_while_data_flows(daemon, sandbox):
    session = daemon.trace(*LOSSLESS)
    sandbox.emitter(**STEADY).go()
    (metadata,) = wait_until(lambda: list(session.output.rglob("metadata")), "the metadata")
    wait_until(lambda: b"emit:numbered" in metadata.read_bytes(), "the event's declaration")


def test_programs_come_and_go(each_daemon, sandbox, buffers):
    early = sandbox.emitter(**STEADY).ready()
    session = each_daemon.trace(buffers, *LOSSLESS)
    early.go()
    visitors = [sandbox.emit(events=500) for _ in range(8)]
    late = sandbox.emitter(**STEADY).go()
    emitted = [early.interrupt(), *visitors, late.interrupt()]
    session.destroy()
    check_trace(session.output, *emitted)
    assert len(list(session.output.rglob("metadata"))) == (10 if "pid" in buffers else 1)


def test_events_come_and_go(daemon, sandbox):
    session = daemon.trace()
    first = sandbox.emit()
    session.lttng("disable-event", "--userspace", "--channel=chan", "emit:*")
    sandbox.emit()
    session.lttng("enable-event", "--userspace", "--channel=chan", "emit:*,lttng_ust_statedump:*")
    third = sandbox.emit()
    session.destroy()
    check_trace(session.output, first, third)
    assert "lttng_ust_statedump:end" in babeltrace(session.output)


def test_stop_and_start_again(daemon, sandbox, buffers):
    session = daemon.trace(buffers)
    kept = []
    for _ in range(3):
        kept.append(sandbox.emit(events=300))
        session.stop()
        sandbox.emit(events=300)
        check_trace(session.output, *kept)
        session.start()


def test_a_blocking_channel_holds_writers_up_and_loses_nothing(daemon, sandbox):
    session = daemon.trace(*TINY, "--blocking-timeout=inf")
    emitter = sandbox.emitter(events=12 * PAGE // 1000, size=1000, pin=True).ready()
    with daemon.consumer.paused():
        with pytest.raises(AssertionError, match="silent"):
            emitter.result(deadline=0.3)
    emitted = emitter.finish()
    session.destroy()
    check_trace(session.output, emitted)


def test_no_output(each_daemon, sandbox, disk):
    session = each_daemon.trace(create=("--no-output",))
    sandbox.emit()
    session.stop()
    session.destroy()
    assert not list(sandbox.folder.rglob("chan_*")) and not files_under(disk)


def test_a_saved_session_is_loaded(daemon, sandbox):
    session = daemon.create()
    session.add_channel(*ROOMY)
    session.lttng("save", f"--output-path={daemon.home}")
    session.destroy()
    daemon.lttng("load", f"--input-path={daemon.home}", session.name)
    session.start()
    emitted = sandbox.emit()
    session.destroy()
    check_trace(session.output, emitted)


def test_regenerate_metadata(each_daemon, sandbox):
    session = each_daemon.trace()
    first = sandbox.emit()
    session.stop()
    (metadata,) = session.output.rglob("metadata")
    metadata.write_bytes(b"?" * (metadata.stat().st_size + 100_000))
    session.start()
    session.lttng("regenerate metadata")
    second = sandbox.emit()
    session.destroy()
    check_trace(session.output, first, second)
    assert trace_declarations(session.output) == 1


def test_regenerate_statedump(daemon, sandbox):
    session = daemon.create()
    session.lttng("enable-event", "--userspace", "lttng_ust_statedump:end")
    session.start()
    sandbox.emitter().ready()
    session.lttng("regenerate statedump")
    session.destroy()
    assert babeltrace(session.output).count("lttng_ust_statedump:end") == 2
