# SPDX-License-Identifier: GPL-2.0-only
"""What each session stored and lost, and what each process holds."""
import os
import shutil
import statistics

from tests.harness import NUMADRAIN, check_indexes, read_trace

MAX_GROWTH_KIB = 1024


class Account:
    """Of a session whose chunks arrive in `folder`."""

    def __init__(self, name, session, folder):
        self.name, self.session, self._folder = name, session, folder
        self.stored = self.lost = 0

    def close_round(self):
        self.session.stop()
        self.session.lttng("rotate")

    def settle(self, *emitted, torn=0):
        """Checks and deletes the round's chunks. `torn` writers died inside an event."""
        archives = self._folder / "archives"
        lost = self.session.discarded_events() - self.lost
        trace = read_trace(archives)
        trace.check(*emitted, lost=lost - torn)
        check_indexes(archives)
        self.stored += trace.events
        self.lost += lost

        for chunk in archives.iterdir():
            self.session.client.sandbox.run([NUMADRAIN, "gather", chunk])
            shutil.rmtree(chunk)
        self.session.start()

    def __str__(self):
        return f"{self.name}: {self.stored} events stored, {self.lost} reported lost"


class Holdings:
    """A process's memory and descriptors, at the same point of each round."""

    def __init__(self, name):
        self.name = name
        self._kib, self._descriptors = [], []

    def sample(self, process):
        self._kib.append(int(process.status("RssAnon").split()[0]) + _kept_kib(process))
        self._descriptors.append(len(process.descriptors()))

    def check(self):
        (kib, later_kib), (descriptors, later) = map(_trend, (self._kib, self._descriptors))
        assert later_kib - kib <= MAX_GROWTH_KIB and later <= descriptors, f"it leaks: {self}"

    def __str__(self):
        return "{}: {} KiB, then {}; {} descriptors, then {}".format(
            self.name, *_trend(self._kib), *_trend(self._descriptors))


def _kept_kib(process):
    """The state that it holds for later engines, which need not be mapped."""
    return sum(os.stat(f"/proc/{process.pid}/fd/{number}").st_blocks // 2
               for number, name in process.descriptors().items() if "numadrain-state" in name)


def _trend(samples):
    """The second and last quarters. The first sizes the pools and the heap."""
    count = len(samples)
    return (statistics.median_low(samples[count // 4:count // 2]),
            statistics.median_low(samples[3 * count // 4:]))
