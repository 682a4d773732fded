# SPDX-License-Identifier: GPL-2.0-only
"""Routed files laid out by hand, in states that a consumer cannot be made to leave on demand."""
import os
import uuid
from pathlib import Path

USUAL = "uid/0/64-bit"


class RoutedTrace:
    """Two streams on `disk`, and links to them under `output`."""

    def __init__(self, disk: Path, output: Path, user=None, size: int = 8192):
        uid, gid = (user.pw_uid, user.pw_gid) if user else (os.getuid(), os.getgid())
        self.output = output
        self.user_folder = disk / str(uid)
        self.routed = self.user_folder / str(uuid.uuid4()) / "0/0/ust"
        self.origin = self.routed / ".origin"
        self.folder = output / "ust" / USUAL
        self.contents = {f"chan_{cpu}": os.urandom(size) for cpu in range(2)}
        self.links = [self.folder / name for name in self.contents]
        self.targets = [self.routed / USUAL / name for name in self.contents]

        self.folder.mkdir(parents=True)
        (self.routed / USUAL).mkdir(parents=True)
        self.user_folder.chmod(0o700)
        self.origin.write_text(f"numadrain-origin 1\n{output}/ust")
        for link, target in zip(self.links, self.targets):
            link.symlink_to(target)
            target.write_bytes(self.contents[target.name])
        for top in (output, self.user_folder):
            for path in (top, *top.rglob("*")):
                os.lchown(path, uid, gid)

    def is_whole(self) -> bool:
        return all(link.read_bytes() == self.contents[link.name] for link in self.links)

    def is_on_disk(self) -> bool:
        return all(target.exists() for target in self.targets)
