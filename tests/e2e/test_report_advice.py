# SPDX-License-Identifier: GPL-2.0-only
"""numadrain report: with its advice pasted, the load that lost events loses none."""
import json
import re
import struct
import subprocess

import pytest

from made_ctf import MadeTrace, numbered
from recording import helper
from reports import SHAPE, causes, lose, only_channel, paste, report, run_report
from stalls import EVENT, MIB, PACKET, RING, THREADS, hasty, node, settle, streams
from support import check_trace
from tests.harness import DEADLINE, EMIT, NUMADRAIN, STOCK, Emitter, Sessiond, wait_until

pytestmark = pytest.mark.own


def advised(folder, start):
    """The lines to paste, as the text has them."""
    return re.findall(rf"(?m)^    ({start}.*)$", run_report(folder).stdout)


def follow(daemon, command, **options):
    session = daemon.create(**options)
    paste(session, command)
    session.lttng("enable-event", "--userspace", "--channel=chan", "emit:*")
    session.start()
    return session


def ring_bytes(proposal):
    return proposal["subbuf_size"] * proposal["num_subbuf"]


@pytest.mark.parametrize("writer", [NUMADRAIN, STOCK], ids=["numadrain", "stock"])
def test_the_advised_ring_holds_a_burst(sandbox, writer):
    amount = 5 * RING
    with Sessiond(sandbox, writer) as daemon:
        first = daemon.trace(*SHAPE)
        lose(daemon, sandbox, first, amount, threads=THREADS)
        first.destroy()
        found = only_channel(report(first.output))
        advice = found["advice"]
        assert advice["estimated_lost_bytes"] \
            == pytest.approx(found["lost"]["events"] * EVENT, rel=0.02)
        assert ring_bytes(advice["recorded_with"]) == RING
        assert ring_bytes(advice["without_reserve"]) <= 3 * (amount + RING)

        second = follow(daemon, advised(first.output, "lttng")[0])
        emitted = lose(daemon, sandbox, second, amount, threads=THREADS)
        second.destroy()
    check_trace(second.output, emitted)


def stall(daemon, sandbox, session, disk, steps):
    """A load on a frozen disk. It pauses for the drain thread, so that only memory decides."""
    def drain_has_done_all_it_can():
        (stream,), reserve = streams(daemon), node(daemon)
        return (stream["ring_used_bytes"] < stream["ring_bytes"] // 2
                or reserve["reserve_used_bytes"] > reserve["reserve_bytes"] * 8 // 9 - PACKET)

    emitted = [settle(session, sandbox)]
    with disk.frozen():
        for amount in steps:
            emitted.append(hasty(sandbox, amount, rate=8).finish())
            wait_until(drain_has_done_all_it_can, "room in the ring, or none in the reserve")
    session.destroy()
    return emitted


def test_the_advised_reserve_outlasts_a_stall(start_daemon, sandbox, mount):
    steps, disk = [6 * PACKET] * 12, mount("ext4", 32)
    daemon = start_daemon(config="reserve: 1MiB")
    first = daemon.trace(*SHAPE, output=disk.path / "first")
    stall(daemon, sandbox, first, disk, steps)
    daemon.close()
    document = report(first.output)
    assert causes(document) == {"reserve_full"}
    assert document["reserve"]["recorded_bytes"] == MIB
    assert ring_bytes(only_channel(document)["advice"]["with_reserve"]) < sum(steps) // 2
    assert document["reserve"]["advised_bytes"] <= 3 * sum(steps)

    (command,), (config,) = advised(first.output, "lttng"), advised(first.output, "reserve:")
    daemon = start_daemon(config=config)
    second = follow(daemon, command, output=disk.path / "second")
    check_trace(second.output, *stall(daemon, sandbox, second, disk, steps))


def overflow_all_the_time(folder, period, lost, cause):
    """Six seconds of a ring of 2 x 4 KiB that loses `lost` events of 17 bytes with each packet."""
    trace, count = MadeTrace(folder), 6 * 10**9 // period
    for number in range(count):
        path = trace.add_packet(0, number, *[numbered(10**9 + number * period, 0)] * 235,
                                numbered(10**9 + (number + 1) * period, 0))
    with open(path, "r+b") as file:
        for number in range(2, count):
            file.seek(number * 4096 + 72)
            file.write(struct.pack("<Q", (number - 1) * lost))
    if cause != "unknown":
        (folder / ".chan_0.journal").write_text("".join(json.dumps(line) + "\n" for line in [
            {"numadrain_journal": 1, "subbuf_size": 4096, "num_subbuf": 2,
             "reserve_bytes": 64 * MIB},
            {"type": "loss", "cause": cause, "begin": 10**9 + 2 * period, "end": 7 * 10**9,
             "events": (count - 2) * lost}]))
    return only_channel(report(folder, "--num-subbuf=2"))["advice"]


@pytest.mark.parametrize("cause", ["ring_full", "unknown"])
def test_a_tiny_ring_needs_room_for_one_wait_and_the_disk_is_not_blamed(tmp_path, cause):
    advice = overflow_all_the_time(tmp_path / "trace", 10**7, MIB // 17, cause)  # 100 MiB/s
    assert advice["estimated_lost_bytes"] == pytest.approx(598 * MIB, rel=0.01)
    assert ring_bytes(advice["without_reserve"]) == 32 * MIB and not advice["overloaded"]
    text = run_report(tmp_path / "trace").stdout
    assert "too small for 100" in text and "disk" not in text


@pytest.mark.parametrize("cause", ["reserve_full", "unknown"])
def test_a_disk_that_is_too_slow_is_blamed(tmp_path, cause):
    advice = overflow_all_the_time(tmp_path / "trace", 10**8, 1000, cause)
    assert ring_bytes(advice["without_reserve"]) > advice["estimated_lost_bytes"]
    assert advice["overloaded"] and "faster disk" in run_report(tmp_path / "trace").stdout


def record_burst(sandbox, command, output):
    """Runs a `numadrain record` line on a burst that comes while its consumer is paused."""
    options = re.fullmatch("numadrain record (.*) -- COMMAND", command)[1].split()
    popen = sandbox.start(
        [NUMADRAIN, "record", *options, "--userspace=emit:*", f"--output={output}", "--",
         EMIT, "--wait", "--pin", f"--size={EVENT}", f"--events={3 * RING // EVENT}"],
        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    emitter = Emitter(popen, tag=0).ready()
    with helper(popen, "engine").paused():
        emitted = emitter.result()
    assert popen.wait(DEADLINE) == 0
    return emitted


def test_a_trace_from_record_gets_options_for_record(sandbox):
    first, second = sandbox.home() / "first", sandbox.home() / "second"
    emitted = record_burst(sandbox, f"numadrain record {' '.join(SHAPE)} -- COMMAND", first)
    lost = report(first)["lost"]["events"]
    assert lost > 0
    check_trace(first, emitted, lost=lost)

    (command,) = advised(first, "numadrain record")
    check_trace(second, record_burst(sandbox, command, second))
