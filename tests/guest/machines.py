# SPDX-License-Identifier: GPL-2.0-only
"""The emulated machines. Each is booted once, for all the tests that name it."""
from typing import NamedTuple

import pytest


class Machine(NamedTuple):
    name: str
    options: tuple[str, ...]  # of numa-guest


# CPUs 0-1 are node 0, and 2-3 node 1.
TWO_NODES = Machine("two-nodes", ("--spare-disks",))
KERNEL_TRACER = Machine("kernel-tracer", ("--lttng-modules",))
NUMA_OFF = Machine("numa-off", ("--append", "numa=off"))

# CPU K is node K.
EIGHT_NODES = Machine("eight-nodes", ("--nodes", "8", "--cpus-per-node", "1", "--node-mib", "256"))

# CPU K is node K. Node 2 has no memory, and node 3 no CPU.
LOPSIDED = Machine("lopsided", ("--cpus-per-node", "1", "--memoryless-node", "--cpuless-node"))

# Two CPUs on each of three nodes. Those of node 2 are both isolated.
ISOLATED = Machine("isolated", ("--nodes", "3", "--append", "isolcpus=1,4,5 nohz_full=2"))

# CPUs 0-1 are node 0, and 2-3 node 2. CPUs 4-8 are possible; 4-5 can be plugged in, as node 1.
ABSENT_NODE = Machine("absent-node", ("--nodes", "3", "--absent-node", "1"))


def on(*machines: Machine) -> pytest.MarkDecorator:
    """Runs a test in each of these machines."""
    return pytest.mark.parametrize("machine", machines, ids=[each.name for each in machines])
