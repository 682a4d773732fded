# SPDX-License-Identifier: GPL-2.0-only
"""The list of measures, and the order in which the consumers take turns."""
from dataclasses import dataclass, field
from functools import partial
from typing import Callable, Mapping, Optional

from . import GIB, MIB, busy, jitter, limits, links, scale, stalls, trials
from .figures import OURS, STOCK, Readings, Target
from .remote import Route
from .rig import ALL_CPUS, RINGS, Load, Rig


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    trial: Callable[[Rig], Readings]
    rounds: int
    quick_rounds: int
    config: Mapping[str, object] = field(default_factory=dict)
    freezes: bool = False
    extra_space: int = 0
    route: Optional[Route] = None
    unprivileged: bool = False


_A_THIRD = Target("at most", 1 / 3)
_CHEAPER = Target("at most", 0.8)

MEASURES = [
    Measure("busy", "200 MiB/s beside CPU hogs and a disk flood",
            partial(busy.loss, True, Target("at most", 1 / 20)), 5, 0,
            extra_space=busy.FLOOD_BYTES + GIB),
    Measure("busy-user", "CPU hogs and a disk flood, unprivileged",
            partial(busy.loss, True, Target("at most", 1 / 10)), 5, 0,
            extra_space=busy.FLOOD_BYTES + GIB, unprivileged=True),
    Measure("hogs", "200 MiB/s beside CPU hogs alone",
            partial(busy.loss, False, Target("at most", 0, relative=False)), 5, 1),
    Measure("neighbours", "Ordinary loops beside a program that emits flat out",
            busy.neighbours, 3, 0),
    Measure("neighbours-tls", "Ordinary loops beside that program and a collector with TLS",
            busy.neighbours, 3, 0, route=Route(tls=True)),
    Measure("cpu", "1,000-byte events at 600 MiB/s",
            partial(trials.beside_floor, trials.cost_and_footprint, Load(),
                    Target("at most", 0.1)), 5, 2),
    Measure("rotation", "600 MiB/s, rotating every second",
            partial(trials.cost_and_footprint, Load(rotate_every="1s"), _A_THIRD), 3, 1),
    Measure("reserve", "600 MiB/s, with a 512 MiB reserve",
            partial(trials.cost_and_footprint, Load(), _A_THIRD), 3, 0, stalls.EQUAL_RINGS.config),
    Measure("default-rings", "600 MiB/s, in LTTng's default rings",
            partial(trials.beside_floor, trials.cost, Load(rings=(), packet_size=MIB // 2),
                    Target("at most", 0.15)), 5, 1),
    Measure("overwrite", "600 MiB/s, in overwrite mode",
            partial(trials.cost, Load(rings=(*RINGS, "--overwrite")), _A_THIRD), 3, 0),
    Measure("small-events", "32-byte events at 100 MiB/s",
            partial(trials.cost, Load(size=32, rate=100), None), 3, 1),
    Measure("rate-one", "One core producing",
            partial(trials.loss_free_rate, Load(threads=1), Target("at least", 1)), 3, 1),
    Measure("rate-all", f"All {ALL_CPUS} cores producing",
            partial(trials.loss_free_rate, Load(), Target("at least", 2)), 3, 1),
    Measure("flat-out", "16,000-byte events, flat out",
            partial(limits.share_of_disk, Load(rate=0, size=16000)), 3, 0),
    Measure("jitter", "A periodic thread on each CPU, beside 600 MiB/s: 99.9th percentile",
            jitter.measure, 5, 0),
    Measure("streams", "Ever more streams", scale.streams, 1, 0),
    Measure("sessions", "Ever more sessions", scale.sessions, 1, 0),
    Measure("slowdown", "A program that only emits 32-byte events", trials.slowdown, 4, 1),
    Measure("idle", "An idle session", trials.idle, 2, 1),
    Measure("latency", "Commands", trials.latency, 5, 1),
    Measure("freeze", "Frozen for 1 s of 4, at 200 MiB/s, with a 512 MiB reserve",
            stalls.one_second, 2, 1, stalls.EQUAL_RINGS.config, freezes=True),
    Measure("stall-rings", "Frozen output: equal rings, and a 512 MiB reserve",
            partial(stalls.limits, stalls.EQUAL_RINGS), 2, 0, stalls.EQUAL_RINGS.config,
            freezes=True),
    Measure("stall-memory", f"Frozen output: {stalls.EQUAL_MEMORY.total // MIB} MiB in all",
            partial(stalls.limits, stalls.EQUAL_MEMORY), 2, 0, stalls.EQUAL_MEMORY.config,
            freezes=True),
    Measure("report", "10 GiB of indexed trace", trials.report_time, 2, 0,
            extra_space=trials.REPORTED_BYTES),
    Measure("relayd", "To lttng-relayd",
            partial(links.cost_and_rate, _CHEAPER, None, Target("at least", 1)), 3, 0,
            route=Route(to_collector=False)),
    Measure("collect", "To a collector, against stock and lttng-relayd",
            partial(links.cost_and_rate, _CHEAPER, _A_THIRD, Target("at least", 2)), 3, 0,
            route=Route()),
    Measure("collect-default", "To a collector, in LTTng's default rings",
            partial(links.cost, links.IN_DEFAULT_RINGS, _CHEAPER, _A_THIRD), 3, 0, route=Route()),
    Measure("collect-veth", "To a collector over veth",
            partial(links.cost_and_rate, _CHEAPER, _A_THIRD, Target("at least", 2)), 3, 0,
            route=Route(over_veth=True)),
    Measure("tls", "To a collector with TLS, against the same in plain text",
            partial(links.cost_and_rate, None, Target("at most", 1), Target("at least", 1)), 3, 0,
            route=Route(tls=True)),
    *(Measure(name, f"To a collector with {name}, against the same uncompressed",
              partial(links.cost_and_rate, None, None, None), 1, 0, route=Route(compression=name))
      for name in ("lz4", "zstd")),
]


def turns(rounds: int) -> list[str]:
    """Each consumer goes first in every other round."""
    return [who for number in range(rounds)
            for who in ((OURS, STOCK) if number % 2 else (STOCK, OURS))]
