# SPDX-License-Identifier: GPL-2.0-only
"""What the kernel counts about processes, files and the machine."""
import os
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Mapping

from tests.harness import Process
from tests.harness.process import GONE

_NODES = Path("/sys/devices/system/node")
_KTHREADD = Process(2)
_BUFFER = re.compile(r"memfd:numadrain-(ring|reserve)|/dev/shm/shm-ust-consumer")
_MAPPING = re.compile(r"^[0-9a-f]+-[0-9a-f]+ (.*)\n((?:[A-Z].*\n)+)", re.MULTILINE)


def cpu_seconds(process: Process) -> float:
    """The process's CPU clock, which covers exited threads and io_uring's workers."""
    clock = ~process.pid << 3 | 2  # as clock_getcpuclockid() makes it
    return time.clock_gettime(clock)


def family_cpu_seconds(process: Process) -> float:
    """With the children: stock opens files in one. Reaped ones count to the nearest tick."""
    reaped_ticks = sum(map(int, process.read("stat").rpartition(")")[2].split()[13:15]))
    return (cpu_seconds(process) + reaped_ticks / os.sysconf("SC_CLK_TCK")
            + sum(map(family_cpu_seconds, process.children())))


def drain_cpu_seconds(process: Process) -> float:
    """The part of a collector's work that more CPUs on a node do not share."""
    return sum(int(thread.read("schedstat").split()[0]) / 1e9
               for thread in process.threads("nd-drain-"))


def kernel_thread_cpu_seconds() -> dict[int, float]:
    """By thread. Empty in a container, which sees none."""
    clocks = {}
    with suppress(*GONE):
        if _KTHREADD.name == "kthreadd":
            for thread in _KTHREADD.children():
                with suppress(OSError):
                    clocks[thread.pid] = cpu_seconds(thread)
    return clocks


def growth(before: Mapping[int, float], after: Mapping[int, float]) -> float:
    """Of a counter that each thread has."""
    return sum(value - before.get(thread, 0) for thread, value in after.items())


def context_switches(process: Process) -> dict[int, int]:
    """By thread, for the process and its children."""
    counts = {}
    for member in [process, *process.children()]:
        for thread in member.threads():
            with suppress(*GONE):
                counts[thread.pid] = int(thread.status("voluntary_ctxt_switches"))
    return counts


def memory_beyond_rings(process: Process) -> int:
    """Resident bytes, less the reserve. Of a child, only those that it does not share."""
    return _resident(process, "Rss") + sum(_resident(child, "Private_Dirty")
                                           for child in process.children())


def _resident(process: Process, counter: str) -> int:
    return sum(int(f"\n{fields}".partition(f"\n{counter}:")[2].split()[0]) << 10
               for header, fields in _MAPPING.findall(process.read("smaps"))
               if not _BUFFER.search(header))


def cached_bytes(files: list[Path]) -> int:
    listing = subprocess.run(["fincore", "--bytes", "--noheadings", "--output=RES", *files],
                             check=True, stdout=subprocess.PIPE, text=True).stdout
    return sum(map(int, listing.split()))


def cpus_by_node() -> dict[int, list[int]]:
    """Those that we may use."""
    nodes: dict[int, list[int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        for link in Path(f"/sys/devices/system/cpu/cpu{cpu}").glob("node[0-9]*"):
            nodes.setdefault(int(link.name.removeprefix("node")), []).append(cpu)
    return nodes


def nodes_with_cpus() -> int:
    return len([cpus for cpus in _NODES.glob("node*/cpulist") if cpus.read_text().strip()]) or 1


def distance(node: int, other: int) -> int:
    online = sorted(int(each.name.removeprefix("node")) for each in _NODES.glob("node[0-9]*"))
    return int((_NODES / f"node{node}/distance").read_text().split()[online.index(other)])
