# SPDX-License-Identifier: GPL-2.0-only
"""Timing `numadrain cat` and another reader, from the page cache to /dev/null."""
import os
import subprocess
from pathlib import Path
from typing import Iterator, NamedTuple

from tests.harness.sandbox import Command

from .figures import OURS, STOCK, Figure, Readings, Target
from .measures import turns


class Cost(NamedTuple):
    seconds: float
    peak_mib: float


def _cost_of(*command: object) -> Cost:
    result = subprocess.run(["time", "--format=%e %M", *map(str, command)], check=True, text=True,
                            stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    seconds, kib = map(float, result.stderr.splitlines()[-1].split())
    return Cost(seconds, kib / 1024)


def compare_counters(numadrain: Path, trace: Path, events: int,
                     rounds: int) -> Iterator[tuple[str, Readings]]:
    """babeltrace2 has one thread, wherever it may run."""
    theirs = ["babeltrace2", str(trace), "-c", "sink.utils.counter"]
    confined = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    figures: dict[Figure, list[str]] = {
        Figure("Counting, on one CPU", "million events/s", Target("at least", 1)): confined,
        Figure("Counting, on all CPUs", "million events/s"): []}
    for who in turns(rounds):
        command = theirs if who == STOCK else [str(numadrain), "stats", str(trace)]
        yield who, {figure: events / 1e6 / _cost_of(*where, *command).seconds
                    for figure, where in figures.items()}


def compare_readers(numadrain: Path, theirs: Command, trace: Path, events: int, lead: float,
                    short_and_long: tuple[Path, Path],
                    rounds: int) -> Iterator[tuple[str, Readings]]:
    """The other reader's text stands against each of our formats."""
    figures = {name: Figure(f"As {name}", "million events/s",
                            Target("at least", lead) if name == "text" else None)
               for name in ("text", "jsonl", "chrome")}
    for who in turns(rounds):
        if who == STOCK:
            rate = events / 1e6 / _cost_of(*theirs, trace).seconds
            yield who, {figure: rate for figure in figures.values()}
        else:
            yield who, {figure: events / 1e6
                        / _cost_of(numadrain, "cat", "--format", name, trace).seconds
                        for name, figure in figures.items()}

    less, more = (_cost_of(numadrain, "cat", each).peak_mib for each in short_and_long)
    yield OURS, {Figure("Peak memory", "MiB"): less,
                 Figure("The same, for ten times the events", "MiB"): more}
