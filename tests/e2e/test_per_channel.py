# SPDX-License-Identifier: GPL-2.0-only
"""A channel with one ring for all CPUs, whose packets have a shorter header."""
import re

import pytest

from catting import cat, events
from killing import PER_PACKET, SHAPE, kill_in_event, let_finish, stop_in_event, wait_for_repairs
from recovering import crash, recover, stop
from reports import report, run_report
from stalls import THREADS, burst
from support import LOSSLESS, POSSIBLE_CPUS, check_trace
from tests.harness import LTTNG_MINOR, read_packets, read_trace, stream_files
from tests.harness.packets import PER_CHANNEL_HEADER_SIZE

pytestmark = pytest.mark.lttng(since=14)

SHARED = "--buffer-allocation=per-channel"
FORMATS = [("--trace-format=ctf-2",), ("--trace-format=ctf-1.8",)] if LTTNG_MINOR >= 15 else [()]


def test_all_cpus_write_one_stream(each_daemon, sandbox, buffers):
    session = each_daemon.trace(SHARED, buffers, *LOSSLESS)
    emitter = sandbox.emitter(threads=THREADS, events=500, size=1000, pin=True).ready()
    session.rotate()
    emitted = emitter.finish()
    session.destroy()
    check_trace(session.output, emitted)
    streams = stream_files(session.output)
    assert {stream.name for stream in streams} == {"chan_0"}
    assert read_packets(streams[0])[0].content_bits == 8 * PER_CHANNEL_HEADER_SIZE


def test_through_lttng_relayd_and_in_a_snapshot(daemon, sandbox, relay):
    relayed = daemon.trace(SHARED, *LOSSLESS, relay=relay)
    snapping = daemon.trace(SHARED, create=("--snapshot",))
    emitted = sandbox.emit(threads=THREADS, events=500, pin=True)
    relayed.destroy()
    check_trace(relayed.output, emitted)
    read_trace(snapping.snapshot()).check(emitted)


@pytest.mark.own
@pytest.mark.parametrize("create", FORMATS, ids="".join)
def test_readers_give_its_events_and_losses_no_cpu(daemon, sandbox, create):
    session = daemon.create(*create)
    session.add_channel(*LOSSLESS, name="own")
    session.add_channel(SHARED, *SHAPE)
    session.start()
    emitted = [sandbox.emit(events=PER_PACKET + 1, size=1000), burst(daemon, sandbox, 1 << 18)]
    session.destroy()

    found = events(cat(session.output))
    assert {event["cpu"] for event in found if event["channel"] == "chan"} == {None}
    assert None not in {event["cpu"] for event in found if event["channel"] == "own"}
    channels = {each["name"]: each for each in report(session.output)["channels"]}
    assert [stream["cpu"] for stream in channels["chan"]["streams"]] == [None]
    assert len(channels["own"]["streams"]) == POSSIBLE_CPUS
    lost = channels["chan"]["lost"]["events"]
    assert lost > 0 and len(found) + lost == 2 * sum(run.events for run in emitted)
    assert re.search(rf"\n +all +{lost} ", run_report(session.output).stdout)


@pytest.mark.own
def test_writers_that_stop_or_die_in_it(daemon, sandbox):
    session = daemon.trace(SHARED, *SHAPE)
    killed = kill_in_event(sandbox)
    wait_for_repairs(daemon)
    writer, stopped = stop_in_event(sandbox)
    session.rotate()
    let_finish(writer)
    later = sandbox.emit(events=10)
    session.destroy()
    check_trace(session.output, killed, stopped, later)


@pytest.mark.own
def test_it_outlives_an_engine_and_is_recovered_after_a_crash(daemon, sandbox):
    shm = sandbox.folder / "shm"
    session = daemon.trace(SHARED, *LOSSLESS, create=(f"--shm-path={shm}",))
    first = sandbox.emit(threads=THREADS, events=200, size=1000)
    daemon.kill_engine()
    session.stop()
    session.start()
    emitter = sandbox.emitter(events=200, size=1000).ready()
    stop(daemon.consumer)
    second = emitter.finish()
    crash(daemon, session.output, shm)
    recover(session.output).check(first, second)
