# SPDX-License-Identifier: GPL-2.0-only
"""Where threads, ring pages and files really are, as the kernel tells it."""
import json
import os
import re
import tempfile
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterable, Iterator

from tests.harness import (Emitted, Emitter, Process, Sandbox, Session, Sessiond, check_indexes,
                           read_trace, stream_files)
from tests.harness.process import GONE

from .cpus import online_cpus

RINGS = ("--subbuf-size=64K", "--num-subbuf=8")
EVENTS, EVENT_SIZE = 400, 500  # per CPU: several packets, but less than a ring


@dataclass
class Placement:
    threads: dict[int, set[int]]  # the CPUs that each node's drain thread may use
    memory: list[int]  # for each online CPU, the node that has all its ring's pages
    disks: list[Path]  # for each online CPU, the mount point that has its stream file


def node_disks(*nodes: int) -> list[Path]:
    return [Path(f"/mnt/node{node}") for node in nodes]


def all_node_disks() -> list[Path]:
    """Last node first, so that the order in the file cannot be what routes them."""
    return sorted(Path("/mnt").glob("node[0-9]"), reverse=True)


def configure(disks: Iterable[Path] = (), **keys: Any) -> str:
    return json.dumps({"disks": list(disks), **keys}, default=str)


def new_folder() -> Path:
    """On a real disk, unlike the sandbox's."""
    return Path(tempfile.mkdtemp(dir="/mnt/node0"))


def emitter_on(sandbox: Sandbox, cpus: list[int], events: int = EVENTS) -> Emitter:
    """A program with a thread on each of `cpus`, isolated or not."""
    return sandbox.emitter(wrapper=["taskset", "--cpu-list", ",".join(map(str, cpus))], pin=True,
                           threads=len(cpus), events=events, size=EVENT_SIZE).ready()


def drain_threads(consumer: Process) -> dict[int, Process]:
    threads = consumer.threads("nd-drain-")
    by_node = {int(thread.name.removeprefix("nd-drain-")): thread for thread in threads}
    assert len(by_node) == len(threads), "a node has two drain threads"
    return by_node


def drain_cpus(consumer: Process) -> dict[int, set[int]]:
    return {node: os.sched_getaffinity(thread.pid)
            for node, thread in drain_threads(consumer).items()}


def io_workers(consumer: Process, node: int) -> list[Process]:
    """The kernel names them after the thread whose ring they serve."""
    return _named(consumer, f"iou-wrk-{drain_threads(consumer)[node].pid}")


def helpers(consumer: Process, node: int) -> list[Process]:
    return _named(consumer, f"nd-work-{node}") + io_workers(consumer, node)


def _named(consumer: Process, name: str) -> list[Process]:
    found = []
    for thread in consumer.threads(name):
        with suppress(*GONE):
            if thread.name == name:
                found.append(thread)
    return found


def check_helpers_follow_drains(consumer: Process) -> None:
    for node, cpus in drain_cpus(consumer).items():
        for helper in helpers(consumer, node):
            with suppress(*GONE):
                assert os.sched_getaffinity(helper.pid) <= cpus, f"{helper.name} of node {node}"


def _written(consumer: Process, counters: str) -> int:
    return int(consumer.read(counters).partition("\nwrite_bytes:")[2].split()[0])


def _written_by_threads(consumer: Process) -> Counter[tuple[int, int]]:
    totals: Counter[tuple[int, int]] = Counter()
    for node, drain in drain_threads(consumer).items():
        for thread in [drain, *helpers(consumer, node)]:
            with suppress(*GONE):
                totals[node, thread.pid] = _written(consumer, f"task/{thread.pid}/io")
    return totals


@contextmanager
def only_node_writes(consumer: Process, node: int, least: int) -> Iterator[None]:
    """An idle worker exits, and leaves its count to the process. So the other nodes are asked."""
    in_all, by_thread = _written(consumer, "io"), _written_by_threads(consumer)
    yield
    elsewhere = sum(written for (its_node, _), written in
                    (_written_by_threads(consumer) - by_thread).items() if its_node != node)
    assert elsewhere < least <= _written(consumer, "io") - in_all - elsewhere


def ring_node(program: Process, cpu: int) -> int:
    """Of the pages that a traced program has mapped."""
    pages: Counter[int] = Counter()
    for line in re.findall(rf"memfd:numadrain-ring-{cpu}\\040.*", program.read("numa_maps")):
        pages.update({int(node): int(count) for node, count in re.findall(r" N(\d+)=(\d+)", line)})
    assert len(pages) == 1, f"the ring of CPU {cpu} has these pages, by node: {dict(pages)}"
    assert pages.total() * 4096 >= EVENTS * EVENT_SIZE
    return next(iter(pages))


def disk_of(folder: Path, cpu: int) -> Path:
    (stream,) = [file for file in stream_files(folder) if file.name.endswith(f"_{cpu}")]
    return next(parent for parent in stream.resolve(strict=True).parents if parent.is_mount())


def check_complete(session: Session, *emitted: Emitted) -> None:
    session.destroy()
    read_trace(session.output).check(*emitted)
    check_indexes(session.output)


def observe(daemon: Sessiond, *channel_options: str) -> Placement:
    """Records events from every online CPU, and checks that all arrive."""
    cpus = online_cpus()
    session = daemon.trace(*RINGS, *channel_options, output=new_folder())
    emitter = emitter_on(daemon.sandbox, cpus)
    memory = [ring_node(emitter.process, cpu) for cpu in cpus]
    check_complete(session, emitter.finish())
    check_helpers_follow_drains(daemon.consumer)
    return Placement(drain_cpus(daemon.consumer), memory,
                     [disk_of(session.output, cpu) for cpu in cpus])
