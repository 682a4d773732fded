# SPDX-License-Identifier: GPL-2.0-only
"""The guest's CPUs: which there are, and taking them away."""
import os
import subprocess
from pathlib import Path

from tests.harness import wait_until

_CPUS = Path("/sys/devices/system/cpu")


def online_cpus() -> list[int]:
    spans = [span.split("-") for span in (_CPUS / "online").read_text().split(",")]
    return [cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)]


class Hotplug:
    """Brings back, at the end, the CPUs that it took offline."""

    def __init__(self) -> None:
        self._offline: set[int] = set()
        self._affinity = os.sched_getaffinity(0)

    def __enter__(self) -> "Hotplug":
        return self

    def __exit__(self, *exception: object) -> None:
        self.online(*self._offline)
        # One that was set meanwhile lacks the offline CPUs, and later daemons would inherit it.
        os.sched_setaffinity(0, self._affinity)

    def offline(self, *cpus: int) -> None:
        for cpu in cpus:
            (_CPUS / f"cpu{cpu}/online").write_text("0")
            self._offline.add(cpu)

    def online(self, *cpus: int) -> None:
        for cpu in cpus:
            (_CPUS / f"cpu{cpu}/online").write_text("1")
            self._offline.discard(cpu)

    def plug_in(self, *cpus: int) -> None:
        """Adds the absent node's CPUs, for good."""
        subprocess.run(["/run/numa-guest/plug-cpus"], check=True)
        for cpu in cpus:
            wait_until((_CPUS / f"cpu{cpu}/online").exists, f"CPU {cpu} to appear")
        self.online(*cpus)
