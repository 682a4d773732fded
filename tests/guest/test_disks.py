# SPDX-License-Identifier: GPL-2.0-only
"""A disk's node is found under partitions, LVM and md."""
import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from .machines import TWO_NODES, on
from .placement import configure, node_disks, observe

pytestmark = [pytest.mark.own, on(TWO_NODES)]

WITHOUT_UDEV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DM_DISABLE_UDEV": "1",
                "MDADM_NO_UDEV": "1"}


def run(*command, **options):
    subprocess.run(command, check=True, env=WITHOUT_UDEV, text=True, **options)


class Storage(ExitStack):
    """Builds on the spare disks, and takes it all down again."""

    def partitions(self, node):
        disk = os.path.realpath(f"/dev/spare{node}")
        run("sfdisk", "--quiet", "--wipe-partitions=always", disk, input=",64M\n,64M\n")
        return [f"{disk}p1", f"{disk}p2"]

    def partition(self, node):
        return self.partitions(node)[0]

    def array(self, name, level, members):
        device = f"/dev/md{name}"
        run("mdadm", "--create", device, "--run", "--quiet", "--assume-clean", f"--level={level}",
            f"--raid-devices={len(members)}", *members)
        self.callback(run, "mdadm", "--stop", "--quiet", device)
        return device

    def mirror(self, node):
        return self.array(node, 1, self.partitions(node))

    def volume(self, node, device=None):
        group = f"group{node}"
        run("vgcreate", "--quiet", "--yes", group, device or self.partition(node))
        self.callback(run, "vgchange", "--quiet", "--activate=n", group)
        run("lvcreate", "--quiet", "--yes", "--zero=n", "--extents=100%FREE", "--name=lv", group)
        return f"/dev/mapper/{group}-lv"

    def volume_on_mirror(self, node):
        return self.volume(node, self.mirror(node))

    def mount(self, device):
        folder = Path(tempfile.mkdtemp(dir="/mnt"))
        run("mkfs.ext4", "-q", "-F", "-b4096", device)
        run("mount", device, folder)
        self.callback(run, "umount", folder)
        return folder


@pytest.fixture
def storage():
    with Storage() as storage:
        yield storage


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
