# SPDX-License-Identifier: GPL-2.0-only
"""Writers that stop or die inside an event, and what their traces must look like."""
import json
import signal
import struct
from collections import Counter

from stalls import streams
from support import FIRST_CPU, wait_for_message
from tests.harness import DEADLINE, LTTNG_MINOR, read_packets, stream_files, wait_until
from tests.harness.packets import HEADER_SIZE

EVENT = 1000
PACKET, PACKETS = 16 * 1024, 8
PER_PACKET = (PACKET - HEADER_SIZE) // EVENT
SHAPE = (f"--subbuf-size={PACKET}", f"--num-subbuf={PACKETS}")

# What a dead writer leaves behind. From LTTng 2.15 it owns its packet, which the tracer finishes.
HAS_OWNERS = LTTNG_MINOR >= 15
REPAIRED = {"stall": 1, "repair": 1} | ({} if HAS_OWNERS else {"salvage": 1})
COST = {"events": int(HAS_OWNERS), "packets": int(not HAS_OWNERS)}
STOPPED = "has not exited" if HAS_OWNERS else "is stopped"

_FIELDS = struct.Struct("=IIQI")


def write(sandbox, events, **options):
    return sandbox.emit(**{"events": events, "size": EVENT, "pin": True, **options})


def kill_in_event(sandbox, events=3, **options):
    """Returns what it emitted before."""
    emitter = sandbox.emitter(events=events, size=EVENT, pin=True, then_signal=signal.SIGKILL.value,
                              **options)
    return emitter.finish(status=-signal.SIGKILL)


def stop_in_event(sandbox, events=3, **options):
    """Returns the program, and what it emitted before."""
    emitter = sandbox.emitter(events=events, size=EVENT, pin=True, then_signal=signal.SIGSTOP.value,
                              **options)
    emitted = emitter.result()
    wait_until(emitter.process.is_stopped, "emit to stop itself")
    return emitter, emitted


def let_finish(emitter):
    emitter.popen.send_signal(signal.SIGUSR1)
    emitter.popen.send_signal(signal.SIGCONT)
    assert emitter.popen.wait(DEADLINE) == 0


def stream(daemon, cpu=FIRST_CPU):
    return streams(daemon, cpu)[-1]


def wait_for_stall(daemon, state, reason=""):
    def found():
        stall = stream(daemon)["stall"]
        return stall and stall["state"] == state and reason in (stall["reason"] or "") and stall

    return wait_until(found, f"a stall that is {state}: {reason}")


def wait_for_repairs(daemon, count=1):
    """Reads the log, as asking for the status would make the consumer look at its rings."""
    wait_for_message(daemon, "its ring is stalled")
    wait_until(lambda: daemon.log.count("its ring is repaired") >= count, f"{count} repairs")


def wait_until_in_service(daemon, packet=PACKET, cpu=FIRST_CPU):
    """No closed packet is left in the ring."""
    def in_service():
        now = stream(daemon, cpu)
        return not now["stall"] and now["ring_used_bytes"] < packet

    wait_until(in_service, "the ring to be in service")


def go_round(daemon, sandbox, packets=PACKETS, packet=PACKET, cpu=FIRST_CPU):
    """Writes to every slot, half a ring at a time, so that none of it may be lost."""
    runs = []
    for _ in range(3):
        wait_until_in_service(daemon, packet, cpu)
        runs.append(write(sandbox, packets // 2 * ((packet - HEADER_SIZE) // EVENT),
                          wrapper=["taskset", "--cpu-list", str(cpu)]))
    wait_until_in_service(daemon, packet, cpu)
    return runs


def check_whole(trace, *emitted):
    for run in emitted:
        assert trace.of(run) == [range(run.events)], f"run {run.tag} has {trace.of(run)}"


def entries(folder, kind=None, cpu=FIRST_CPU):
    """Those of the stream's journal that are about stalls."""
    lines = [line for path in folder.rglob(f".chan_{cpu}.journal")
             for line in path.read_text().splitlines(keepends=True)[1:] if line.endswith("\n")]
    return [entry for entry in map(json.loads, lines)
            if "packet" in entry and kind in (None, entry["type"])]


def incidents(folder, cpu=FIRST_CPU):
    return Counter(entry["type"] for entry in entries(folder, cpu=cpu))


def bytes_of(folder, sequence, cpu=FIRST_CPU):
    """A packet's content after its header, and its padding."""
    (path,) = folder.rglob(f"chan_{cpu}")
    (packet,) = (each for each in read_packets(path) if each.sequence == sequence)
    data = path.read_bytes()[packet.offset:][:packet.packet_bits // 8]
    return data[HEADER_SIZE:packet.content_bits // 8], data[packet.content_bits // 8:]


def events_in(content):
    """Yields each event's tag, thread, number and filler. Its header is CTF's large one."""
    at = 0
    while at < len(content):
        at += 14 if content[at:at + 2] == b"\xff\xff" else 6
        tag, thread, number, size = _FIELDS.unpack_from(content, at)
        at += _FIELDS.size + size
        yield tag, thread, number, content[at - size:at]


def check_no_torn_event(folder, fillers):
    """Outside salvaged packets, each event is its writer's next, and has that writer's filler.
    `fillers` gives those by tag. Returns how many events that covers."""
    seen = {}
    count = 0
    for path in stream_files(folder):
        data, packets = path.read_bytes(), read_packets(path)
        salvaged = {entry["packet"] for entry in entries(folder, "salvage", packets[0].cpu)}
        for packet in packets:
            if packet.sequence in salvaged:
                continue
            content = data[packet.offset + HEADER_SIZE:packet.offset + packet.content_bits // 8]
            for tag, thread, number, filler in events_in(content):
                assert filler == fillers.get(tag) and number > seen.get((path, tag, thread), -1), \
                    f"{path}: packet {packet.sequence} has a torn event: {tag, thread, number}"
                seen[path, tag, thread] = number
                count += 1
    return count
