# SPDX-License-Identifier: GPL-2.0-only
"""The disks' own limit."""
import json
import os
import subprocess
from enum import Enum
from pathlib import Path

from . import MIB, Failure, scratch


class Flush(Enum):
    NEVER = "--fdatasync=0"
    AT_THE_END = "--end_fsync=1"
    AS_A_COLLECTOR = "--fdatasync=32"


def write_rate(folders: list[Path], seconds: float, most_bytes: int,
               flush: Flush = Flush.NEVER) -> float:
    """MiB/s of direct, sequential writes to a new file in each folder at once. Like a ring, its
    buffers are huge pages of emit's filler, or fio would be slower than what it is to bound."""
    jobs = []
    for number, folder in enumerate(folders):
        jobs += [f"--name=disk{number}", "--directory=" + str(folder).replace(":", r"\:")]
    fio = subprocess.run(
        ["fio", "--output-format=json", "--ioengine=libaio", "--direct=1", "--rw=write", "--bs=1M",
         "--iodepth=8", f"--size={most_bytes}", f"--runtime={int(seconds * 1000)}ms",
         flush.value, "--buffer_pattern=0x78", *jobs],
        env={**os.environ, "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"},
        capture_output=True, text=True)
    scratch.empty(folders)
    if fio.returncode != 0:
        raise Failure(f"fio failed: {' '.join(fio.stderr.split())}")
    report = json.loads(fio.stdout[fio.stdout.index("{"):])
    return float(sum(job["write"]["bw_bytes"] for job in report["jobs"])) / MIB
