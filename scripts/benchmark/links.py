# SPDX-License-Identifier: GPL-2.0-only
"""Trials of sending to another machine."""
from contextlib import ExitStack
from pathlib import Path
from typing import Optional

from tests.harness import Sandbox
from tests.harness.network import FAR_ADDRESS, Cables

from . import GIB, MIB, iperf
from .figures import OURS, Figure, Readings, Target
from .remote import Route
from .rig import Load, Rig, start_rig
from .trials import search_loss_free_rate

STEADY = Load(rate=200)  # which stock carries
IN_DEFAULT_RINGS = Load(rate=200, rings=(), packet_size=MIB // 2)
SHAPED_RATE = 40  # MiB/s


def cost(load: Load, sender: Optional[Target], total: Optional[Target], rig: Rig) -> Readings:
    recording = rig.record(load, rig.seconds)
    gibibytes = recording.stored_bytes / GIB
    return {
        Figure(f"Sender CPU at {load.rate:g} MiB/s", "s/GiB", sender):
            recording.consumer_cpu / gibibytes,
        Figure("Sender and receiver CPU", "s/GiB", total):
            (recording.consumer_cpu + recording.server_cpu) / gibibytes,
    }


def cost_and_rate(sender: Optional[Target], total: Optional[Target], rate: Optional[Target],
                  rig: Rig) -> Readings:
    """A rate counts the time until all is delivered, or the reserve would pass for the link."""
    readings = cost(STEADY, sender, total, rig)
    best, _ = search_loss_free_rate(
        rig, Load(), rig.seconds, lambda each: each.emitted.bytes / MIB / each.stopped_after)
    return {**readings, Figure("Highest loss-free rate", "MiB/s", rate): best}


def delivered_rate(rig: Rig, offered: float) -> float:
    recording = rig.record(Load(rate=offered, threads=2), rig.seconds)
    return recording.stored_bytes / MIB / recording.stopped_after


def two_links(consumer: Path, folders: list[Path], seconds: float) -> tuple[Readings, float]:
    """Also returns what iperf3 gets through one link."""
    with ExitStack() as stack:
        sandbox = stack.enter_context(Sandbox())
        cables = Cables(sandbox, 2)
        for name in cables.names:
            cables.shape(name, SHAPED_RATE)
        route, rates = Route(host=FAR_ADDRESS, near=cables.near, far=cables.far), []
        for count in (1, 2):
            config = {"interfaces": cables.names[:count], "reserve": "64MiB"}
            with start_rig(OURS, consumer, folders, seconds, config, route) as rig:
                rates.append(delivered_rate(rig, 3 * SHAPED_RATE))
        limit = iperf.rate(sandbox, route, seconds)
    return {
        Figure("Delivered through one", "MiB/s"): rates[0],
        Figure("Delivered through two", "MiB/s"): rates[1],
        Figure("Two against one", "×", Target("at least", 1.8, relative=False)):
            rates[1] / rates[0],
    }, limit
