# SPDX-License-Identifier: GPL-2.0-only
"""Runs the measures that were asked for, and reports."""
import os
import shutil
import signal
import sys
from pathlib import Path
from typing import Iterator

from tests.harness import Sandbox, Unavailable, ordinary_user

from . import (GIB, Failure, cores, crowd, fio, iperf, killed_writer, links, machine, options,
               placement, plot, report, restart)
from .figures import DISK, LINK, OURS, Figure, Readings, Results
from .measures import MEASURES, Measure, turns
from .options import APART, CROWD, FIO, IPERF, TITLES, TWO_LINKS, Options
from .progress import Progress
from .remote import Route
from .rig import space_for, start_rig
from .scratch import scratch_folders

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SENT = Figure("Sent", "MiB/s")


class Run:
    def __init__(self, chosen: Options, results: Results, progress: Progress) -> None:
        self._options = chosen
        self._results = results
        self._progress = progress

    def measure_all(self) -> None:
        with scratch_folders(self._options.disks, space_for(self._options.seconds)) as folders:
            self._measure_disks(folders)
            for measure in MEASURES:
                self._compare(measure, folders)
            self._measure_ours_alone(folders)
            self._measure_route(folders[:1])
            self._measure_two_links(folders[:1])
            self._measure_crowd(folders[:1])
        self._compare_apart()

    def _rounds(self, name: str) -> Iterator[None]:
        for _ in range(self._options.rounds[name]):
            self._progress.begin(name)
            yield

    def _add(self, name: str, who: str, readings: Readings) -> None:
        self._results.add(name, TITLES[name], who, readings)

    def _measure_disks(self, folders: list[Path]) -> None:
        seconds = self._options.seconds
        for _ in self._rounds(FIO):
            try:
                rate = fio.write_rate(folders, seconds, space_for(seconds))
            except Failure as failure:  # as without O_DIRECT, where the consumers still work
                self._results.note(str(failure))
            else:
                self._add(FIO, DISK, {Figure("Written", "MiB/s"): rate})

    def _measure_ours_alone(self, folders: list[Path]) -> None:
        for each in (placement, killed_writer, restart, cores):
            try:
                for _ in self._rounds(each.NAME):
                    self._add(each.NAME, OURS, each.measure(
                        self._options.consumers[OURS],
                        folders if each is placement else folders[:1], self._options.seconds))
            except Unavailable as lack:
                self._results.note(f"`{each.NAME}` is left out: it {lack}")

    def _measure_route(self, folders: list[Path]) -> None:
        seconds = self._options.seconds
        for _ in self._rounds(IPERF):
            with Sandbox() as sandbox:
                self._add(IPERF, LINK, {_SENT: iperf.rate(sandbox, Route(), seconds)})
            rate = fio.write_rate(folders, seconds, space_for(seconds), fio.Flush.AS_A_COLLECTOR)
            self._add(IPERF, DISK, {Figure("Written durably", "MiB/s"): rate})

    def _measure_two_links(self, folders: list[Path]) -> None:
        for _ in self._rounds(TWO_LINKS):
            try:
                readings, limit = links.two_links(self._options.consumers[OURS], folders,
                                                  self._options.seconds)
            except Unavailable as lack:
                self._results.note(f"`{TWO_LINKS}` is left out: it {lack}")
                return
            self._add(TWO_LINKS, OURS, readings)
            self._add(TWO_LINKS, LINK, {_SENT: limit})

    def _measure_crowd(self, folders: list[Path]) -> None:
        for _ in self._rounds(CROWD):
            self._add(CROWD, OURS,
                      crowd.measure(self._options.consumers[OURS], folders, self._options.seconds))

    def _compare(self, measure: Measure, folders: list[Path]) -> None:
        if not self._options.rounds[measure.name]:
            return
        needed = measure.extra_space + GIB
        if measure.extra_space and min(shutil.disk_usage(each).free for each in folders) < needed:
            self._results.note(f"`{measure.name}` is left out: it needs {needed // GIB} GiB free")
            return
        if measure.freezes and os.geteuid() != 0:
            self._results.note(f"`{measure.name}` is left out: freezing a file system needs root")
            return
        if measure.route and measure.route.over_veth and os.geteuid() != 0:
            self._results.note(f"`{measure.name}` is left out: network namespaces need root")
            return
        if measure.freezes:
            folders = folders[:1]
        for who in turns(self._options.rounds[measure.name]):
            self._progress.begin(f"{measure.name}: {who}")
            with start_rig(who, self._options.consumers[who], folders, self._options.seconds,
                           measure.config, measure.route,
                           ordinary_user() if measure.unprivileged else None) as rig:
                try:
                    self._results.add(measure.name, measure.title, who, measure.trial(rig))
                except AssertionError as error:
                    raise Failure(f"{measure.name}, under {who}: {error}\n{rig.daemon.log}")
                for message in [] if measure.freezes else rig.daemon.messages():
                    self._results.note(f"numadrain said: {message}")

    def _compare_apart(self) -> None:
        for each in APART:
            rounds = self._options.rounds[each.NAME]
            if rounds:
                self._progress.begin(f"{each.NAME}: some minutes")
                for who, readings in each.samples(self._options.consumers, rounds):
                    self._add(each.NAME, who, readings)


def _count_steps(rounds: dict[str, int]) -> int:
    return (sum(rounds[name] for name in (FIO, placement.NAME, killed_writer.NAME, restart.NAME,
                                          cores.NAME, IPERF, TWO_LINKS, CROWD))
            + sum(len(turns(rounds[measure.name])) for measure in MEASURES)
            + sum(bool(rounds[each.NAME]) for each in APART))


def _publish(results: Results, description: dict[str, str], folder: Path) -> None:
    text = report.markdown(results, description)
    print(text, end="", flush=True)
    (folder / "bench.md").write_text(text)
    (folder / "bench.json").write_text(report.as_json(results, description))
    plot.draw(results.rows, folder)
    print(f"Wrote bench.md, bench.json and bench.png in {folder}", file=sys.stderr)


def _interrupt(*_: object) -> None:
    """Only once: a second Ctrl-C must not cut the cleaning short."""
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def main() -> int:
    chosen, results = options.parse(), Results()
    description = machine.describe(chosen.disks)
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt)
    problem = ""
    try:
        chosen.output.mkdir(parents=True, exist_ok=True)
        with Progress(_count_steps(chosen.rounds)) as progress:
            Run(chosen, results, progress).measure_all()
    except KeyboardInterrupt:
        problem = "interrupted"
    except (Failure, Unavailable, AssertionError, OSError) as error:
        problem = str(error)
    if problem:
        results.note(f"The run is incomplete: {problem.splitlines()[0]}")
    if results.rows:
        _publish(results, description, chosen.output)
    if problem:
        print(f"scripts/bench: {problem}", file=sys.stderr)
    return 1 if problem else 0


if __name__ == "__main__":
    sys.exit(main())
