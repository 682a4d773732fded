# SPDX-License-Identifier: GPL-2.0-only
"""The cables of a machine with two nodes, and their far end."""
import os
from pathlib import Path

AT_PEER = ("nsenter", f"--net=/proc/{os.getpid()}/root/run/netns/peer")  # a sandbox hides /run
CPUS_OF_NODE = ([0, 1], [2, 3])


def bytes_sent(since=(0, 0)):
    """By each node's interface, after an earlier result."""
    return [int(Path(f"/sys/class/net/nic{node}/statistics/tx_bytes").read_text()) - earlier
            for node, earlier in enumerate(since)]
