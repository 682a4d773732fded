# SPDX-License-Identifier: GPL-2.0-only
"""CPUs that are missing at the start, or come and go while tracing."""
import pytest

from tests.harness import wait_until

from .cpus import online_cpus
from .machines import ABSENT_NODE, TWO_NODES, on
from .placement import (RINGS, Placement, all_node_disks, check_complete, configure, disk_of,
                        drain_cpus, emitter_on, new_folder, node_disks, observe, ring_node)

pytestmark = pytest.mark.own


@on(TWO_NODES)
@pytest.mark.parametrize("offline, expected", [
    ([1], Placement({0: {0}, 1: {2, 3}}, [0, 1, 1], node_disks(0, 1, 1))),
    ([2], Placement({0: {0, 1}, 1: {3}}, [0, 0, 1], node_disks(0, 0, 1))),
    ([2, 3], Placement({0: {0, 1}}, [0, 0], node_disks(0, 0))),
], ids=["last-of-node", "first-of-node", "whole-node"])
def test_offline_cpus_come_online(hotplug, start_daemon, sandbox, offline, expected):
    hotplug.offline(*offline)
    daemon = start_daemon(config=configure(all_node_disks()))
    assert observe(daemon) == expected

    session = daemon.trace(*RINGS, output=new_folder())
    early = emitter_on(sandbox, online_cpus()).finish()
    hotplug.online(*offline)
    late = emitter_on(sandbox, [0, 1, 2, 3])
    assert [ring_node(late.process, cpu) for cpu in range(4)] == [0, 0, 1, 1]
    check_complete(session, early, late.finish())
    assert [disk_of(session.output, cpu) for cpu in range(4)] == node_disks(0, 0, 1, 1)


@on(TWO_NODES)
def test_node_goes_offline_and_returns(hotplug, start_daemon, sandbox):
    daemon = start_daemon(config=configure(all_node_disks()))
    session = daemon.trace(*RINGS, output=new_folder())
    emitted = [emitter_on(sandbox, [0, 1, 2, 3]).finish()]
    hotplug.offline(2, 3)
    session.stop()  # their last packets are drained while they are away
    session.start()
    emitted.append(emitter_on(sandbox, [0, 1]).finish())
    hotplug.online(2, 3)
    emitted.append(emitter_on(sandbox, [0, 1, 2, 3]).finish())
    check_complete(session, *emitted)
    wait_until(lambda: drain_cpus(daemon.consumer) == {0: {0, 1}, 1: {2, 3}},
               "node 1's thread to return to its CPUs")


@on(ABSENT_NODE)
def test_hole_in_node_numbers_is_filled_while_tracing(hotplug, start_daemon, sandbox):
    """One test, as the CPUs cannot be unplugged again."""
    daemon = start_daemon(config=configure(node_disks(2, 0)))
    assert observe(daemon) == Placement({0: {0, 1}, 2: {2, 3}}, [0, 0, 2, 2],
                                        node_disks(0, 0, 2, 2))

    session = daemon.trace(*RINGS, output=new_folder())
    early = emitter_on(sandbox, [0, 1, 2, 3]).finish()
    hotplug.plug_in(4, 5)
    check_complete(session, early, emitter_on(sandbox, [0, 1, 2, 3, 4, 5]).finish())

    daemon.close()
    assert observe(start_daemon()).threads == {0: {0, 1}, 1: {4, 5}, 2: {2, 3}}
