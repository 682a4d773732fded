# SPDX-License-Identifier: GPL-2.0-only
"""What the configuration, a cpuset and an inherited affinity do to the placement."""
import os
import re
from pathlib import Path

import pytest

from .machines import EIGHT_NODES, ISOLATED, TWO_NODES, on
from .placement import (Placement, all_node_disks, configure, drain_threads, helpers, io_workers,
                        node_disks, observe)

pytestmark = pytest.mark.own

CGROUPS = Path("/sys/fs/cgroup")


@pytest.fixture
def cpuset():
    """cpuset(cpus, memory nodes) is a command that runs another in such a cpuset."""
    group = CGROUPS / "confined"

    def confine(cpus, nodes):
        (group / "cpuset.cpus").write_text(cpus)
        (group / "cpuset.mems").write_text(nodes)
        return ["sh", "-c", f'echo $$ >{group}/cgroup.procs && exec "$@"', "sh"]

    (CGROUPS / "cgroup.subtree_control").write_text("+cpuset")
    group.mkdir(exist_ok=True)
    yield confine
    (CGROUPS / "cgroup.subtree_control").write_text("-cpuset")


@on(TWO_NODES)
@pytest.mark.parametrize("cpus, nodes, threads, memory", [
    ("2-3", "1", {1: {2, 3}}, [1, 1, 1, 1]),
    ("0-1", "0-1", {0: {0, 1}}, [0, 0, 1, 1]),
    ("1-2", "0", {0: {1}, 1: {2}}, [0, 0, 0, 0]),
], ids=["omits-a-node", "omits-its-cpus", "omits-its-memory"])
def test_cpuset(cpuset, start_daemon, cpus, nodes, threads, memory):
    """The traced program is outside it, and runs on every CPU."""
    daemon = start_daemon(config=configure(all_node_disks()), wrapper=cpuset(cpus, nodes))
    assert observe(daemon) == Placement(threads, memory, node_disks(0, 0, 1, 1))


@on(TWO_NODES)
def test_memory_outside_the_cpuset_is_not_available(cpuset, start_service):
    """Each node has 1 GiB, and the claim is 1.25 GiB."""
    service = start_service("rings: [256MiB]", wrapper=cpuset("0-3", "0"), wait=False)
    service.expected_status = 1
    assert service.wait() == 1
    (message,) = service.messages("error")
    assert 0 < int(re.search(r"available \((\d+) bytes", message)[1]) < 1 << 30


@on(TWO_NODES)
def test_a_reserve_takes_its_nodes_huge_pages(start_service):
    pool = Path("/sys/devices/system/node/node1/hugepages/hugepages-2048kB")
    (pool / "nr_hugepages").write_text("4")
    try:
        start_service("reserve: 6MiB")
        assert int((pool / "free_hugepages").read_text()) == 1
    finally:
        (pool / "nr_hugepages").write_text("0")


@on(EIGHT_NODES)
def test_default_reserves_share_a_sixteenth_of_the_memory(start_service):
    sizes = [node["reserve_bytes"] for node in start_service().status()["nodes"]]
    assert min(sizes) > 0 and sum(sizes) <= (8 * 256 << 20) / 16


@on(TWO_NODES)
def test_daemon_bound_to_one_node_does_not_bind_the_drains(start_daemon):
    placement = observe(start_daemon(wrapper=["taskset", "--cpu-list", "1"]))
    assert (placement.threads, placement.memory) == ({0: {1}, 1: {2, 3}}, [0, 0, 1, 1])


@on(TWO_NODES)
def test_fifo_priority(start_daemon):
    daemon = start_daemon(config="priority: fifo:17")
    observe(daemon)
    assert {node: (os.sched_getscheduler(thread.pid) & ~os.SCHED_RESET_ON_FORK,
                   os.sched_getparam(thread.pid).sched_priority)
            for node, thread in drain_threads(daemon.consumer).items()} == \
        {0: (os.SCHED_FIFO, 17), 1: (os.SCHED_FIFO, 17)}
    assert os.sched_getscheduler(daemon.consumer.pid) == os.SCHED_OTHER


@on(TWO_NODES)
def test_sync_back_end(start_daemon):
    daemon = start_daemon(config=configure(all_node_disks(), io="sync"))
    assert observe(daemon) == Placement({0: {0, 1}, 1: {2, 3}}, [0, 0, 1, 1],
                                        node_disks(0, 0, 1, 1))
    for node in (0, 1):
        assert helpers(daemon.consumer, node) and not io_workers(daemon.consumer, node)


@on(TWO_NODES)
def test_overrides_cross_the_nodes(start_daemon):
    nodes = {0: {"cpus": "3", "disks": node_disks(1)}, 1: {"cpus": "0", "disks": node_disks(0)}}
    assert observe(start_daemon(config=configure(all_node_disks(), nodes=nodes))) == \
        Placement({0: {3}, 1: {0}}, [0, 0, 1, 1], node_disks(1, 1, 0, 0))


@on(ISOLATED)
def test_override_may_name_an_isolated_cpu(start_daemon):
    daemon = start_daemon(config="nodes: {0: {cpus: 1}, 1: {cpus: 2}}")
    assert observe(daemon).threads == {0: {1}, 1: {2}, 2: {4, 5}}
