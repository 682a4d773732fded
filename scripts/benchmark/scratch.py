# SPDX-License-Identifier: GPL-2.0-only
"""The folders that the benchmark makes on the disks under test. It writes nowhere else there."""
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Iterator

from . import GIB, Failure

_QUIET_SECONDS, _MOST_LOOKS = 0.2, 25


@contextmanager
def scratch_folders(disks: list[Path], space: int) -> Iterator[list[Path]]:
    """A new folder in each of `disks`, which must have `space` bytes free."""
    with ExitStack() as stack:
        yield [Path(stack.enter_context(_make_folder(disk, space))) for disk in disks]


def _make_folder(disk: Path, space: int) -> "tempfile.TemporaryDirectory[str]":
    try:
        free = shutil.disk_usage(disk).free
        if free < space:
            raise Failure(f"{disk} has {free / GIB:.1f} GiB free, and this run needs "
                          f"{space / GIB:.1f}; choose another --disk, or fewer --seconds")
        return tempfile.TemporaryDirectory(prefix="numadrain-bench-", dir=disk.resolve())
    except OSError as error:
        raise Failure(f"cannot make a folder in {disk}: {error.strerror}") from None


def flush(folders: list[Path]) -> None:
    subprocess.run(["sync", "--file-system", *folders], check=True)


def empty(folders: list[Path]) -> None:
    """Also waits for the file systems, so that the next trial does not pay for the deletion."""
    for folder in folders:
        for entry in folder.iterdir():
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()
    flush(folders)
    _await_discards(folders)


def _await_discards(folders: list[Path]) -> None:
    """With `-o discard` they go on after a sync. A disk that others use may never fall quiet."""
    devices = {folder.stat().st_dev for folder in folders}
    files = [Path(f"/sys/dev/block/{os.major(each)}:{os.minor(each)}/stat") for each in devices]
    before = None
    for _ in range(_MOST_LOOKS):
        now = [file.read_text() for file in files if file.exists()]
        if now == before:
            return
        before = now
        time.sleep(_QUIET_SECONDS)
