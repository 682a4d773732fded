# SPDX-License-Identifier: GPL-2.0-only
"""Threads, ring pages and files on each shape of machine, with only `disks` configured."""
import json
import os

import pytest

from tests.harness import NUMADRAIN, read_trace, wait_until

from .cpus import online_cpus
from .machines import EIGHT_NODES, ISOLATED, LOPSIDED, NUMA_OFF, TWO_NODES, on
from .placement import (EVENT_SIZE, EVENTS, RINGS, Placement, all_node_disks, check_complete,
                        configure, disk_of, drain_cpus, emitter_on, io_workers, new_folder,
                        node_disks, observe, only_node_writes)

pytestmark = pytest.mark.own

EXPECTED = {
    TWO_NODES: Placement({0: {0, 1}, 1: {2, 3}}, [0, 0, 1, 1], node_disks(0, 0, 1, 1)),
    EIGHT_NODES: Placement({node: {node} for node in range(8)}, list(range(8)),
                           node_disks(*range(8))),
    ISOLATED: Placement({0: {0}, 1: {3}, 2: {4, 5}}, [0, 0, 1, 1, 2, 2],
                        node_disks(0, 0, 1, 1, 2, 2)),
}


@pytest.fixture
def daemon(start_daemon):
    return start_daemon(config=configure(all_node_disks()))


@on(*EXPECTED)
def test_everything_stays_on_its_node(machine, daemon):
    assert observe(daemon) == EXPECTED[machine]
    assert daemon.messages() == []


@on(*EXPECTED)
def test_check_prints_that_plan(machine, sandbox):
    config = sandbox.folder / "config.yaml"
    config.write_text(configure(all_node_disks()))
    nodes = json.loads(sandbox.run([NUMADRAIN, "check", "--json", "-c", config]).stdout)["nodes"]
    expected = EXPECTED[machine]
    assert {node["node"]: set(node["thread"]["cpus"]) for node in nodes} == expected.threads
    assert [(node["memory"]["node"], node["disks"]) for node in nodes for _ in node["cpus"]] == \
        [(memory, [str(disk)]) for memory, disk in zip(expected.memory, expected.disks)]


@on(TWO_NODES)
@pytest.mark.parametrize("option", ["--buffers-pid", "--overwrite"])
def test_other_kinds_of_channel(daemon, option):
    assert observe(daemon, option) == EXPECTED[TWO_NODES]


@on(TWO_NODES)
def test_snapshot_is_routed(daemon, sandbox):
    session = daemon.trace(*RINGS, create=("--snapshot",), output=new_folder())
    emitted = emitter_on(sandbox, online_cpus()).finish()
    folder = session.snapshot()
    read_trace(folder).check(emitted)
    assert [disk_of(folder, cpu) for cpu in online_cpus()] == EXPECTED[TWO_NODES].disks


@on(TWO_NODES)
def test_each_node_writes_its_own_cpus_packets(machine, daemon, sandbox):
    session, emitted = daemon.trace(*RINGS, output=new_folder()), []
    for cpu, node in enumerate(EXPECTED[machine].memory):
        with only_node_writes(daemon.consumer, node, EVENTS * EVENT_SIZE):
            emitted.append(emitter_on(sandbox, [cpu]).finish())
            session.stop()
        session.start()
    check_complete(session, *emitted)


@on(TWO_NODES, EIGHT_NODES, ISOLATED)
def test_io_uring_workers_are_pinned(machine, start_daemon, sandbox):
    """On tmpfs, where the kernel hands every write to a worker."""
    daemon = start_daemon(config="io: io_uring")
    session = daemon.trace(*RINGS, output="/dev/shm/trace")
    emitter_on(sandbox, online_cpus()).finish()
    for node, cpus in EXPECTED[machine].threads.items():
        workers = wait_until(lambda: io_workers(daemon.consumer, node), f"a worker on node {node}")
        assert os.sched_getaffinity(workers[0].pid) == cpus
    session.destroy()


@on(LOPSIDED)
def test_nodes_without_memory_or_cpus(start_daemon):
    placement = observe(start_daemon(config=configure(node_disks(2, 1, 0))))
    assert placement.threads == {0: {0}, 1: {1}, 2: {2}}
    assert placement.memory[:2] == [0, 1] and placement.memory[2] in (0, 1)  # equally near
    assert placement.disks == node_disks(0, 1, 2)


@on(LOPSIDED)
def test_disk_of_a_node_without_cpus_is_used(start_daemon):
    assert observe(start_daemon(config=configure(node_disks(3)))).disks == node_disks(3, 3, 3)


@on(NUMA_OFF)
def test_numa_off(daemon):
    placement = observe(daemon)
    assert drain_cpus(daemon.consumer) == {0: {0, 1, 2, 3}}
    assert sorted(placement.disks) == node_disks(0, 0, 1, 1)
    assert daemon.messages() == []
