# SPDX-License-Identifier: GPL-2.0-only
"""Loss journals, and the sum that they must make: emitted = stored + reported lost, per CPU."""
import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional, Sequence

from .emitter import Emitted
from .packets import check_indexes, read_packets, stream_files
from .trace import Trace, read_trace

Entry = dict[str, Any]


@dataclass(frozen=True)
class Journal:
    path: Path
    header: Entry
    losses: list[Entry]
    delays: list[Entry]


def read_journals(folder: Path) -> list[Journal]:
    journals = []
    for path in sorted(folder.rglob(".*.journal")):
        header, *entries = map(json.loads, path.read_text().splitlines())
        assert header["numadrain_journal"] == 1, f"{path} begins with {header}"
        for entry in entries:
            assert entry["end"] is None or entry["begin"] <= entry["end"], f"{path} has {entry}"
        journals.append(Journal(path, header, *(
            [entry for entry in entries if entry["type"] == kind] for kind in ("loss", "delay"))))
    return journals


def read_ending(path: Path) -> list[Entry]:
    """The lines of an .ended file."""
    heading, *entries = map(json.loads, path.read_text().splitlines())
    assert heading["numadrain_ended"] == 1, f"{path} begins with {heading}"
    return [heading, *entries]


def read_endings(folder: Path) -> dict[str, str]:
    """How each stream ended, by its name. A stream that has not is "unfinished"."""
    endings = {path.name[1:-len(".unfinished")]: "unfinished"
               for path in folder.rglob(".*.unfinished")}
    for path in folder.rglob(".*.ended"):
        endings.setdefault(path.name[1:-len(".ended")], read_ending(path)[0]["ended"])
    return endings


def journalled(folder: Path, unit: str = "events") -> dict[str, int]:
    """The lost events or packets of all streams, by cause."""
    totals: Counter[str] = Counter()
    losses = [loss for journal in read_journals(folder) for loss in journal.losses]
    for ending in folder.rglob(".*.ended"):
        losses += [entry for entry in read_ending(ending)[1:] if entry["type"] == "loss"]
    for loss in losses:
        totals[loss["cause"]] += loss.get(unit, 0)
    return dict(+totals)


def check_accounts(folder: Path, *emitted: Emitted, cpus: Optional[Sequence[int]] = None) -> Trace:
    """The events missing from each CPU are those in its journal and in its packets' counter, and
    babeltrace2 warns of them all. Each run's thread N must have been pinned to `cpus[N]`."""
    cpus = cpus or sorted(os.sched_getaffinity(0))
    trace = read_trace(folder)
    trace.check(*emitted, lost=trace.discarded_events)
    check_indexes(folder)

    missing: Counter[int] = Counter()
    for run in emitted:
        for thread, count in enumerate(run.threads):
            missing[cpus[thread % len(cpus)]] += count - sum(map(len, trace.of(run, thread)))
    in_packets: Counter[int] = Counter()
    for stream in stream_files(folder):
        for packet in read_packets(stream):
            in_packets[packet.cpu] = max(in_packets[packet.cpu], packet.discarded)
    in_journals: Counter[int] = Counter()
    for journal in read_journals(folder):
        in_journals[journal.header["cpu"]] += sum(loss["events"] for loss in journal.losses)

    assert missing == in_packets == in_journals, \
        f"by CPU, {missing} are missing; the packets say {in_packets}, the journals {in_journals}"
    assert not journalled(folder, "packets") and not trace.discarded_packets, "packets are missing"
    return trace
