# SPDX-License-Identifier: GPL-2.0-only
"""Describes what the figures were measured on."""
import os
import platform
import re
import subprocess
from pathlib import Path

from tests.harness import REPOSITORY

from . import GIB, counters
from .rig import ALL_CPUS


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or "unknown"
    except FileNotFoundError:
        return "unknown"


def describe(disks: list[Path]) -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    mounts = [_output("findmnt", "--first-only", "--noheadings", "--output=SOURCE,FSTYPE",
                      f"--target={disk}") for disk in disks]
    return {
        "CPUs": f"{ALL_CPUS} × {model[1] if model else platform.machine()}",
        "Nodes": str(counters.nodes_with_cpus()),
        "Memory": f"{memory / GIB:.0f} GiB",
        "Disks": ", ".join(" ".join(mount.split()) for mount in mounts),
        "Linux": platform.release(),
        "LTTng": _output("lttng-sessiond", "--version"),
        "Commit": _output("git", "-C", str(REPOSITORY), "describe", "--always", "--dirty"),
        "Load average before": f"{os.getloadavg()[0]:.1f}",
    }
