# SPDX-License-Identifier: GPL-2.0-only
"""Sessions that send to a healthy lttng-relayd. The differential and random tests have more."""
import pytest

from stalls import KIB, MIB, THREADS, channel, patient
from support import LOSSLESS, PAGE, ROOMY, check_trace, stored_bytes
from tests.harness import Lost, read_trace, status, stream_files, wait_until
from tests.harness.packets import read_index
from tests.harness.relayd import Viewer

LIVE = "--live=50000"


@pytest.mark.parametrize("address, packet", [("127.0.0.1", 2 * MIB), ("::1", PAGE)])
def test_streaming(daemon, sandbox, start_relay, address, packet):
    session = daemon.trace(*channel(packet, 8 * MIB), relay=start_relay(address=address))
    emitted = patient(sandbox, 3 * MIB, threads=THREADS, rate=1000).finish()
    session.stop()
    check_trace(session.output, emitted)
    session.destroy()
    assert daemon.messages() == []


@pytest.mark.own
def test_status_names_the_relay_and_loopback_needs_no_interface(start_daemon, sandbox, relay):
    daemon = start_daemon(config="interfaces: [lo]")
    session = daemon.trace(relay=relay)
    sandbox.emit()
    session.stop()
    now = status(daemon)
    assert {each["sink"] for each in now["streams"]} == {"net://127.0.0.1"}
    assert sum(each["stored_bytes"] for each in now["sinks"]) == sum(
        path.stat().st_size for path in [*stream_files(session.output),
                                         *session.output.rglob("metadata")])


@pytest.mark.own
def test_a_file_size_limit_without_a_count(daemon, sandbox, relay):
    """Passed on as it is, that makes lttng-relayd divide by zero."""
    session = daemon.trace(*LOSSLESS, "--tracefile-size=128K", relay=relay)
    emitted = sandbox.emit(events=2000, size=1000, pin=True)
    session.destroy()
    check_trace(session.output, emitted)
    sizes = [stream.stat().st_size for stream in stream_files(session.output)]
    assert len(sizes) > 15 and max(sizes) <= 128 * KIB


def test_a_local_session_takes_a_snapshot_to_a_url(daemon, sandbox, relay):
    session = daemon.trace(*ROOMY, create=("--snapshot",))
    emitted = sandbox.emit()
    for name in ("first", "second"):
        session.lttng("snapshot record", relay.url(name))
        read_trace(relay.folder(name)).check(emitted)
    read_trace(session.snapshot()).check(emitted)


def watch(daemon, relay, *channel_options):
    session = daemon.trace(*channel_options, create=(LIVE,), relay=relay)
    return session, Viewer(relay, session.name)


def wait_to_see(viewer, emitted):
    wait_until(lambda: viewer.trace().of(emitted) == [range(emitted.events)],
               f"the viewer to show run {emitted.tag}")


def meet(viewer, sandbox, **options):
    """A viewer misses what precedes its discovery of a stream. Returns a program that it shows."""
    emitter = sandbox.emitter(seconds=600, rate=0.005, size=100, pin=True, **options).go()
    wait_until(lambda: viewer.trace().of(emitter), "the viewer to find the program")
    return emitter


def test_a_viewer_sees_past_idle_streams(daemon, sandbox, relay):
    """Without beacons it would wait for the other CPUs, and for the channel that gets nothing."""
    session = daemon.create(LIVE, relay=relay)
    session.add_channel(*LOSSLESS)
    session.add_channel(name="idle", only_tag=999)
    session.start()
    viewer = Viewer(relay, session.name)
    first = meet(viewer, sandbox).interrupt()
    burst = sandbox.emit(events=1000, size=500, pin=True)
    wait_to_see(viewer, burst)
    session.destroy()
    viewer.finish().check(first, burst, lost=Lost.OLDEST)
    check_trace(session.output, first, burst)


def test_a_live_trace_has_no_metadata_before_its_first_packet(daemon, sandbox, relay):
    """babeltrace2 crashes on metadata that has no stream class yet."""
    session = daemon.trace(*LOSSLESS, "--monitor-timer=0", create=("--live=600000000",),
                           relay=relay)
    emitter = sandbox.emitter().ready()
    wait_until(lambda: any(session.output.rglob("metadata")), "the relay to add the stream")
    session.lttng("list")
    assert [path.stat().st_size for path in session.output.rglob("metadata")] == [0]
    emitted = emitter.finish()
    session.destroy()
    check_trace(session.output, emitted)


@pytest.mark.own
def test_an_index_waits_for_the_metadata_that_its_packet_may_need(daemon, sandbox, relay):
    session, viewer = watch(daemon, relay, *LOSSLESS)
    meet(viewer, sandbox).interrupt()
    session.lttng("enable-event", "--userspace", "--channel=chan", "lttng_ust_statedump:*")
    emitter = sandbox.emitter(events=300, size=1000, pin=True).ready()

    # Only the session daemon can say that there is no more metadata.
    with daemon.process.paused():
        stored = stored_bytes(session.output)
        emitted = emitter.result()
        wait_until(lambda: stored_bytes(session.output) >= stored + emitted.bytes, "the packets")
        indexed = sum(packet.packet_bits // 8 for stream in stream_files(session.output)
                      for packet in read_index(stream))
        assert indexed < stored + 64 * KIB
    wait_to_see(viewer, emitted)
    assert "lttng_ust_statedump:end" in viewer.text


def test_a_viewer_follows_programs_with_buffers_of_their_own(daemon, sandbox, relay):
    """One at a time: babeltrace2 can fail on a trace that begins while it follows another."""
    session, viewer = watch(daemon, relay, *LOSSLESS, "--buffers-pid")
    emitted = []
    for _ in range(2):
        emitted.append(meet(viewer, sandbox).interrupt())
        wait_until(lambda: not any("/chan_" in name
                                   for name in relay.process.descriptors().values()),
                   "the program's streams to be closed")
    session.destroy()
    viewer.finish().check(*emitted, lost=Lost.AT_BOTH_ENDS)
    check_trace(session.output, *emitted)


def test_a_viewer_follows_a_clear(daemon, sandbox, relay):
    session, viewer = watch(daemon, relay, *LOSSLESS)
    for _ in range(2):
        meet(viewer, sandbox).interrupt()
        session.clear()
    meet(viewer, sandbox).interrupt()
    wait_to_see(viewer, sandbox.emit(pin=True))
    session.destroy()
    viewer.finish().check_order()
