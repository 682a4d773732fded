# SPDX-License-Identifier: GPL-2.0-only
"""Partitions, volumes and arrays on the guest's spare disks."""
import os
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

PARTITION_SECTORS = 64 * 2048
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

    def breakable(self, node):
        """A device that works until `break_writes` is called."""
        device = self.partition(node)
        run("modprobe", "dm-flakey")
        run("dmsetup", "create", "breakable", f"--table=0 {PARTITION_SECTORS} linear {device} 0")
        self.callback(run, "dmsetup", "remove", "breakable")
        self._under_breakable = device
        return "/dev/mapper/breakable"

    def break_writes(self):
        table = f"0 {PARTITION_SECTORS} flakey {self._under_breakable} 0 0 1 1 error_writes"
        run("dmsetup", "load", "breakable", f"--table={table}")
        run("dmsetup", "resume", "--nolockfs", "breakable")

    def mount(self, device):
        folder = Path(tempfile.mkdtemp(dir="/mnt"))
        run("mkfs.ext4", "-q", "-F", "-b4096", device)
        run("mount", device, folder)
        self.callback(run, "umount", folder)
        return folder

    @contextmanager
    def frozen(self, folder):
        assert folder.is_mount()
        run("fsfreeze", "--freeze", folder)
        try:
            yield
        finally:
            run("fsfreeze", "--unfreeze", folder)
