# SPDX-License-Identifier: GPL-2.0-only
"""Settings and steps that many end-to-end tests share."""
import os
import re
import struct
from pathlib import Path

from tests.harness import check_indexes, read_trace, stream_files, wait_until

PAGE = os.sysconf("SC_PAGESIZE")
FIRST_CPU = min(os.sched_getaffinity(0))  # where `pin=True` puts the first thread
POSSIBLE_CPUS = 1 + int(
    Path("/sys/devices/system/cpu/possible").read_text().replace(",", "-").split("-")[-1])

# Channel options. On a slow machine a ring is safe from loss only if it holds the whole load, or
# makes writers wait. Even then, a writer that laps a preempted one loses events.
ROOMY = ("--subbuf-size=64K", "--num-subbuf=32")
LOSSLESS = (*ROOMY, "--blocking-timeout=inf")
TINY = (f"--subbuf-size={PAGE}", "--num-subbuf=4")

# A program that keeps a few packets a second coming until it is interrupted.
STEADY = {"seconds": 600, "size": 1000, "rate": 0.25}

METADATA_MAGIC = 0x75D11D57
RING_MAGIC = bytes.fromhex("177bf177bf177bf177bf177bf177bf17")


def check_trace(folder, *emitted, lost=0):
    trace = read_trace(folder)
    trace.check(*emitted, lost=lost)
    check_indexes(folder)
    return trace


def files_under(folder):
    """Links count as files; numadrain's dot-files and routed copies of metadata do not."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(path for path in paths if not path.name.startswith(".") and not (
        path.name == "metadata" and any((above / ".origin").exists() for above in path.parents)))


def indexed_packets(folder):
    return sum(max(0, index.stat().st_size - 16) // 72 for index in folder.rglob("*.idx"))


def wait_for_packets(session, more=1):
    goal = indexed_packets(session.output) + more
    wait_until(lambda: indexed_packets(session.output) >= goal, f"{more} more packets on disk")


def wait_for_message(daemon, text):
    return wait_until(lambda: [line for line in daemon.messages() if text in line],
                      f"numadrain to say {text!r}")


def stored_bytes(folder):
    return sum(stream.stat().st_size for stream in stream_files(folder))


def metadata_text(folder):
    """From LTTng 2.14 the file is plain text."""
    (path,) = folder.rglob("metadata")
    data, text = path.read_bytes(), b""
    if not data.startswith(struct.pack("=I", METADATA_MAGIC)):
        return data.decode()
    while data:
        magic, content_bits, packet_bits = struct.unpack_from("=I20xII", data)
        assert magic == METADATA_MAGIC and packet_bits // 8 <= len(data), f"{path} is torn"
        text += data[37:content_bits // 8]
        data = data[packet_bits // 8:]
    return text.decode()


def trace_declarations(folder):
    """How often its metadata declares the trace, in CTF 1.8 or 2."""
    return len(re.findall(r'(?m)^trace \{|"trace-class"', metadata_text(folder)))


def clock_of(folder):
    """Its frequency, and its offset in cycles."""
    frequency, seconds, cycles = (
        int(next(iter(re.findall(rf'(?:\s{tsdl} =|"{json}":) (\d+)', metadata_text(folder))), 0))
        for tsdl, json in [("freq", "frequency"), ("offset_s", "seconds"), ("offset", "cycles")])
    return frequency, seconds * frequency + cycles


def is_sanitized(process):
    """Sanitizers bring threads and memory of their own."""
    maps = process.read("maps")
    return "libasan" in maps or "libtsan" in maps


def kibibytes(process, key):
    return int(process.status(key).split()[0])


def open_ring(daemon):
    """The only channel's ring for FIRST_CPU, from the descriptors that programs are given."""
    for number in daemon.process.descriptors():
        path = f"/proc/{daemon.process.pid}/fd/{number}"
        if os.path.isfile(path):
            with open(path, "rb") as file:
                head = file.read(PAGE)
            if head.startswith(RING_MAGIC) and head[264:268] == struct.pack("=i", FIRST_CPU):
                return open(path, "r+b")
    raise AssertionError("the session daemon holds no such ring")


def reserve_memory(process):
    """The bytes that its reserves' memory files have, in the system's pages or reserved ones."""
    mappings = re.findall(r"memfd:numadrain-reserve.*\n((?:[A-Z].*\n)+)", process.read("smaps"))
    assert mappings, "no reserve is mapped"
    return 1024 * sum(map(int, re.findall(r"(?m)^(?:Rss|\w+_Hugetlb): +(\d+)", "".join(mappings))))
