# SPDX-License-Identifier: GPL-2.0-only
"""A disk's node is found under partitions, LVM and md."""
import pytest

from .machines import TWO_NODES, on
from .placement import configure, node_disks, observe

pytestmark = [pytest.mark.own, on(TWO_NODES)]


@pytest.mark.parametrize("kind", ["partition", "volume", "mirror", "volume_on_mirror"])
def test_disk_serves_the_node_under_it(storage, start_daemon, kind):
    first, second = (storage.mount(getattr(storage, kind)(node)) for node in (0, 1))
    daemon = start_daemon(config=configure([second, first]))
    assert observe(daemon).disks == [first, first, second, second]


def test_stripe_over_both_nodes_serves_both(storage, start_daemon):
    stripe = storage.mount(storage.array(0, 0, [storage.partition(0), storage.partition(1)]))
    disks = observe(start_daemon(config=configure([*node_disks(1), stripe]))).disks
    assert disks[:2] == [stripe, stripe]
    assert set(disks[2:]) == {stripe, *node_disks(1)}


def test_node_without_a_disk_uses_the_nearest(start_daemon):
    assert observe(start_daemon(config=configure(node_disks(1)))).disks == node_disks(1, 1, 1, 1)
