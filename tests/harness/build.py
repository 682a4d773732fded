# SPDX-License-Identifier: GPL-2.0-only
"""Where the programs under test are."""
import os
import platform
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


class Unavailable(Exception):
    """This machine lacks what the message names."""


def workload(name: str) -> Path:
    """A program or library from tests/workload."""
    path = EMIT.with_name(name)
    if not path.exists():
        raise Unavailable(f"needs {path}: run scripts/install-packages test, then build afresh")
    return path
