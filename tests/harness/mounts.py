# SPDX-License-Identifier: GPL-2.0-only
"""File systems of our own, which may be filled and frozen."""
import fcntl
import os
import shutil
import struct
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterator, Optional

from .build import Unavailable
from .linux import keep_mounts_private
from .process import Process
from .waiting import wait_until

_SHUTDOWN, _WITHOUT_FLUSHING_THE_LOG = 0x8004587D, struct.pack("I", 2)  # of ext4 and XFS
_MKFS_OPTIONS = {"ext4": ["-m0", "-b4096"], "xfs": ["-K"], "btrfs": ["-K"]}


class Mount:
    """An empty ext4, xfs or btrfs on a loop device, or a tmpfs. XFS needs 300 MiB."""

    def __init__(self, kind: str, mebibytes: int = 320, image_in: Optional[Path] = None) -> None:
        if os.geteuid() != 0:
            raise Unavailable(f"needs root, to mount {kind}")
        keep_mounts_private()
        self.path = Path(tempfile.mkdtemp(prefix=f"nd-{kind}-"))
        try:
            if kind == "tmpfs":
                self._mount(kind, f"size={mebibytes}m", "tmpfs")
            else:
                self._mount_image(kind, mebibytes, image_in)
        except BaseException:
            self.path.rmdir()
            raise
        self.path.chmod(0o755)

    def __enter__(self) -> "Mount":
        return self

    def __exit__(self, *exception: object) -> None:
        subprocess.run(["umount", "--lazy", self.path], check=True)
        self.path.rmdir()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self._check_mounted()
        subprocess.run(["fsfreeze", "--freeze", self.path], check=True)
        try:
            yield
        finally:
            subprocess.run(["fsfreeze", "--unfreeze", self.path], check=True)

    def fill(self) -> Path:
        """Takes all the free space, with the file returned."""
        self._check_mounted()
        ballast = self.path / "ballast"
        with open(ballast, "ab", buffering=0) as file:
            space = os.statvfs(self.path)
            if (most := space.f_bavail * space.f_frsize - (4 << 20)) > 0:  # spares writing it
                os.posix_fallocate(file.fileno(), file.tell(), most)
            for size in (1 << 20, 4096):
                try:
                    while True:
                        file.write(bytes(size))
                except OSError:
                    os.fsync(file.fileno())
        # On ext4, the ballast cannot take a last block for which it needs another extent.
        if os.statvfs(self.path).f_bavail == 1:
            with suppress(OSError):
                (self.path / "last-block").write_bytes(bytes(4096))
        return ballast

    def cut_power(self) -> None:
        """The file system drops all that is not on its disk, and fails from then on."""
        self._check_mounted()
        folder = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.ioctl(folder, _SHUTDOWN, _WITHOUT_FLUSHING_THE_LOG)
        finally:
            os.close(folder)

    def mount_again(self) -> None:
        """Once nobody uses it."""
        kind, device = subprocess.check_output(
            ["findmnt", "--noheadings", "--output=FSTYPE,SOURCE", self.path], text=True).split()
        with open(device, "rb"):  # or the loop device would go
            wait_until(lambda: subprocess.run(["umount", "--quiet", self.path]).returncode == 0,
                       f"{self.path} to be let go")
            self._mount(kind, "rw", device)

    def _check_mounted(self) -> None:
        assert self.path.is_mount(), f"{self.path} is not our own file system"

    def _mount_image(self, kind: str, mebibytes: int, folder: Optional[Path]) -> None:
        mkfs = shutil.which(f"mkfs.{kind}")
        if not mkfs:
            raise Unavailable(f"needs mkfs.{kind}")
        # The loop device keeps the unlinked image, and goes away with the mount.
        with tempfile.NamedTemporaryFile(prefix="nd-image-", dir=folder) as image:
            image.truncate(mebibytes << 20)
            subprocess.run([mkfs, "-q", *_MKFS_OPTIONS[kind], image.name], check=True,
                           stdout=subprocess.DEVNULL)
            self._mount(kind, "loop", image.name)

    def _mount(self, kind: str, options: str, source: str) -> None:
        result = subprocess.run(["mount", "-t", kind, "-o", options, source, self.path],
                                capture_output=True, text=True)
        if result.returncode != 0:
            raise Unavailable(f"needs to mount {kind}: {result.stderr.strip()}")
        self._check_mounted()


class FuseMount:
    """A folder seen through bindfs, whose server can be paused."""

    def __init__(self, source: Path) -> None:
        if os.geteuid() != 0 or not shutil.which("bindfs") or not os.path.exists("/dev/fuse"):
            raise Unavailable("needs root, bindfs and /dev/fuse")
        keep_mounts_private()
        self.path = Path(tempfile.mkdtemp(prefix="nd-fuse-"))
        self._popen = subprocess.Popen(["bindfs", "-f", source, self.path])
        self.server = Process(self._popen.pid)
        wait_until(lambda: self._popen.poll() is not None or self.path.is_mount(), "bindfs")
        if self._popen.returncode is not None:
            self.path.rmdir()
            raise Unavailable("needs to mount a FUSE file system")

    def __enter__(self) -> "FuseMount":
        return self

    def __exit__(self, *exception: object) -> None:
        subprocess.run(["umount", "--lazy", self.path], check=True)
        self._popen.kill()
        self._popen.wait()
        self.path.rmdir()
