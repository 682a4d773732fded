# SPDX-License-Identifier: GPL-2.0-only
"""What one TCP connection carries on a route, when neither end has anything else to do."""
import json
import math
import subprocess

from tests.harness import Sandbox, free_port

from . import MIB, Failure
from .remote import Route


def rate(sandbox: Sandbox, route: Route, seconds: float) -> float:
    """In MiB/s."""
    port = f"--port={free_port()}"
    server = sandbox.start([*route.far, "iperf3", "--server", "--one-off", "--forceflush",
                            f"--bind={route.host}", port], stdout=subprocess.PIPE)
    assert server.stdout
    if not any("listening" in line for line in server.stdout):
        raise Failure("iperf3 did not start")
    answer = sandbox.run([*route.near, "iperf3", f"--client={route.host}", port, "--json",
                          "--length=1M", f"--time={math.ceil(seconds)}"]).stdout
    return float(json.loads(answer)["end"]["sum_received"]["bits_per_second"]) / 8 / MIB
