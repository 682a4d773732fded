# SPDX-License-Identifier: GPL-2.0-only
"""The command line."""
import argparse
from dataclasses import dataclass
from pathlib import Path

from tests.harness import BUILD, NUMADRAIN, STOCK

from . import (cat_ftrace, cat_lttng, cores, crowd, figures, flight, follow, ftrace_cpu,
               ftrace_disks, kernel_cpu, killed_writer, links, placement, restart, round_trip,
               scale, two_disks)
from .measures import MEASURES

FIO, IPERF, TWO_LINKS, CROWD = "fio", "iperf3", "two-links", "crowd"

# Each sets itself up, most in an emulated machine, and has `samples`.
APART = (two_disks, scale, round_trip, kernel_cpu, ftrace_cpu, ftrace_disks, follow, cat_ftrace,
         cat_lttng, flight)

# By name: the title, the rounds, and those of a quick run.
_MEASURES = {
    FIO: ("The disks' limit", 3, 1),
    **{each.name: (each.title, each.rounds, each.quick_rounds) for each in MEASURES},
    placement.NAME: (placement.TITLE, placement.ROUNDS, 1),
    killed_writer.NAME: (killed_writer.TITLE, killed_writer.ROUNDS, 0),
    restart.NAME: (restart.TITLE, restart.ROUNDS, 0),
    cores.NAME: (cores.TITLE, cores.ROUNDS, 0),
    IPERF: ("The limits of loopback, and of durable writes", 3, 0),
    TWO_LINKS: (f"Two links shaped to {links.SHAPED_RATE} MiB/s", 2, 0),
    CROWD: (f"{crowd.SENDERS} senders of {crowd.RATE} MiB/s, with TLS", 1, 0),
    **{each.NAME: (each.TITLE, each.ROUNDS, 0) for each in APART},
}
TITLES = {name: title for name, (title, _, _) in _MEASURES.items()}


@dataclass(frozen=True)
class Options:
    rounds: dict[str, int]  # by measure; 0 leaves it out
    seconds: float
    disks: list[Path]
    consumers: dict[str, Path]
    output: Path


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Compares numadrain with stock lttng-consumerd, in about an hour.",
        epilog="measures:\n" + "\n".join(f"  {name:18}{title}" for name, title in TITLES.items()))
    add = parser.add_argument
    add("--quick", action="store_true",
        help="about a minute: shorter loads, fewer rounds, no emulated machine")
    add("--only", action="append", choices=TITLES, metavar="MEASURE",
        help="a few short rounds of this measure alone; may be repeated")
    add("--disk", action="append", type=Path, metavar="DIR",
        help="write in a new folder under DIR (default /var/tmp); given several, stock writes to "
             "the first and numadrain routes to all")
    add("--rounds", type=int, metavar="N", help="rounds of every measure")
    add("--seconds", type=float, metavar="S", help="length of a load (default 3, or 1 if short)")
    add("--output", type=Path, default=BUILD / "results", metavar="DIR",
        help="where bench.md, bench.json and bench.png go (default %(default)s)")
    add("--numadrain", type=Path, default=NUMADRAIN, metavar="PROGRAM",
        help="another build; name the stock consumer to see the machine's noise")
    add("--stock", type=Path, default=STOCK, metavar="PROGRAM", help="default %(default)s")
    return parser


def _rounds(name: str, given: argparse.Namespace) -> int:
    _, full, quick = _MEASURES[name]
    if given.only:
        return (given.rounds or quick + 1) if name in given.only else 0
    usual = quick if given.quick else full
    return usual and (given.rounds or usual)


def parse() -> Options:
    parser = _parser()
    given = parser.parse_args()
    if given.rounds is not None and given.rounds < 1:
        parser.error("--rounds goes from 1")
    if given.seconds is not None and not 0.1 <= given.seconds <= 50:
        parser.error("--seconds goes from 0.1 to 50")
    consumers = {figures.STOCK: given.stock.resolve(), figures.OURS: given.numadrain.resolve()}
    for program in consumers.values():
        if not program.is_file():
            parser.error(f"there is no program {program}")
    return Options({name: _rounds(name, given) for name in _MEASURES},
                   given.seconds or (1 if given.quick or given.only else 3),
                   given.disk or [Path("/var/tmp")], consumers, given.output)
