# SPDX-License-Identifier: GPL-2.0-only
"""LTTng-UST's clock and getcpu plug-ins."""
from support import POSSIBLE_CPUS, ROOMY, check_trace, clock_of
from tests.harness import babeltrace, read_packets, stream_files, workload


def test_the_consumer_stamps_packets_with_the_plugged_clock(start_daemon, sandbox):
    sandbox.env["LTTNG_UST_CLOCK_PLUGIN"] = str(workload("still-clock.so"))
    session = start_daemon().trace(*ROOMY)
    emitted = sandbox.emit(events=5000, pin=True)
    chunk = session.rotate()
    session.destroy()
    check_trace(chunk, emitted)  # babeltrace2 2.1 cannot order two files of the same time
    assert {time for stream in stream_files(session.output) for packet in read_packets(stream)
            for time in (packet.begin, packet.end)} == {42000}
    assert clock_of(chunk)[0] == 1000


def test_events_follow_the_plugged_cpu_number(each_daemon, sandbox):
    cpu = POSSIBLE_CPUS - 1  # on many machines an absent one
    session = each_daemon.trace()
    emitted = sandbox.emit(threads=2, pin=True, env={
        "LTTNG_UST_GETCPU_PLUGIN": str(workload("chosen-cpu.so")), "CHOSEN_CPU": str(cpu)})
    session.destroy()
    check_trace(session.output, emitted)
    assert babeltrace(session.output).count(f"cpu_id = {cpu} ") == emitted.events
