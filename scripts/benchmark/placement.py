# SPDX-License-Identifier: GPL-2.0-only
"""One node's rings, drained from that node and from another. It takes several nodes."""
from dataclasses import replace
from pathlib import Path

from tests.harness import Unavailable

from . import GIB, counters, trials
from .figures import OURS, Figure, Readings
from .rig import Load, start_rig

NAME = "placement"
TITLE = "One node producing, drained by numadrain from near and from far"
ROUNDS = 3


def measure(consumer: Path, folders: list[Path], seconds: float, load: Load = Load()) -> Readings:
    nodes = counters.cpus_by_node()
    if len(nodes) < 2:
        raise Unavailable("needs CPUs on two NUMA nodes")
    home = min(nodes)
    far = max(nodes, key=lambda node: (counters.distance(home, node), node))
    load = replace(load, threads=min(len(nodes[home]), load.threads), cpus=tuple(nodes[home]))
    readings: Readings = {}
    for name, node in (("local", home), ("remote", far)):
        config = {"nodes": {home: {"cpus": ",".join(map(str, nodes[node]))}}}
        with start_rig(OURS, consumer, folders[:1], seconds, config) as rig:
            paced = rig.record(load, seconds)
            best, _ = trials.search_loss_free_rate(rig, load, seconds / 3, trials.emitted_rate)
        readings[Figure(f"Consumer CPU, {name}", "s/GiB")] = \
            paced.consumer_cpu / (paced.stored_bytes / GIB)
        readings[Figure(f"Highest loss-free rate, {name}", "MiB/s")] = best
    return readings
