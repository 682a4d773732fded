# SPDX-License-Identifier: GPL-2.0-only
"""Where the programs under test are."""
import os
import platform
import re
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("NUMADRAIN_BUILD", REPOSITORY / "build")).resolve()
NUMADRAIN = BUILD / "consumerd/numadrain"
EMIT = BUILD / "tests/workload/emit"

_STOCK_PLACES = [
    Path(libdir, "lttng/libexec/lttng-consumerd")
    for libdir in (f"/usr/lib/{platform.machine()}-linux-gnu", "/usr/lib64", "/usr/lib")
]
STOCK = next(filter(Path.exists, _STOCK_PLACES), _STOCK_PLACES[0])


def _built_with(name: str) -> int:
    """A number that meson gave the compiler; 0 before there is a build."""
    commands = BUILD / "build.ninja"
    with open(commands if commands.exists() else os.devnull) as file:
        found = re.search(rf"-DND_{name}=(\d+)", file.read(1 << 16))
    return int(found[1]) if found else 0


LTTNG_MINOR = _built_with("LTTNG_MINOR")
DECODES_CTF_2 = bool(_built_with("DECODES_CTF_2"))


class Unavailable(Exception):
    """This machine lacks what the message names."""


def workload(name: str) -> Path:
    """A program or library from tests/workload."""
    path = EMIT.with_name(name)
    if not path.exists():
        raise Unavailable(f"needs {path}: run scripts/install-packages test, then build afresh")
    return path
