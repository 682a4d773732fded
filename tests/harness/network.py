# SPDX-License-Identifier: GPL-2.0-only
"""Two network namespaces of our own, joined by cables. Nothing else can reach either."""
import os
import shutil
import subprocess
from pathlib import Path

from .build import Unavailable
from .sandbox import Sandbox

FAR_ADDRESS = "198.18.255.2"


class Cables:
    """`near` and `far` are commands that exec another on that side. Near's interfaces are link0,
    link1 and so on, and each leads to FAR_ADDRESS."""

    def __init__(self, sandbox: Sandbox, count: int) -> None:
        if os.geteuid() != 0 or not shutil.which("ip"):
            raise Unavailable("needs root and iproute2, for network namespaces")
        self._near_pid, far_pid = _hold_namespace(sandbox), _hold_namespace(sandbox)
        self.near, self.far = (["nsenter", f"--net=/proc/{pid}/ns/net"]
                               for pid in (self._near_pid, far_pid))
        self.names = [f"link{number}" for number in range(count)]

        _run(self.near, "ip link set lo up")
        _run(self.far, "ip link set lo up", f"ip address add {FAR_ADDRESS}/32 dev lo")
        for number, name in enumerate(self.names):
            _run(self.near, f"ip link add {name} type veth peer name {name} netns {far_pid}")
            for side, host in ((self.far, 2), (self.near, 1)):
                _run(side, f"ip address add 198.18.{number}.{host}/24 dev {name}",
                     f"ip link set {name} up")
            _run(self.near, f"ip route add {FAR_ADDRESS} via 198.18.{number}.2 dev {name} "
                            f"metric {number}")

    def shape(self, name: str, mebibytes_per_second: float) -> None:
        _run(self.near, f"tc qdisc replace dev {name} root tbf burst 256k latency 20ms "
                        f"rate {int(mebibytes_per_second * (1 << 20))}bps")

    def plug(self, name: str, plugged: bool) -> None:
        """At the far end, so that the near one keeps its routes and hears nothing."""
        _run(self.far, f"ip link set {name} {'up' if plugged else 'down'}")

    def sent_bytes(self, name: str) -> int:
        counters = Path(f"/proc/{self._near_pid}/net/dev").read_text().partition(f"{name}:")[2]
        return int(counters.split()[8])


def _hold_namespace(sandbox: Sandbox) -> int:
    holder = sandbox.start(["unshare", "--net", "sh", "-c", "echo ready && exec cat"],
                           stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    if not holder.stdout or holder.stdout.readline() != "ready\n":
        raise Unavailable("needs network namespaces")
    return holder.pid


def _run(side: list[str], *commands: str) -> None:
    for command in commands:
        result = subprocess.run([*side, *command.split()], capture_output=True, text=True)
        if result.returncode != 0:
            raise Unavailable(f"needs `{command}`: {result.stderr.strip()}")
