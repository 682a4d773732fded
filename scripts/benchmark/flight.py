# SPDX-License-Identifier: GPL-2.0-only
"""The flight recorder: what a snapshot reaches back to, and what keeping and firing cost."""
import json
import shutil
import statistics
import subprocess
import time
from pathlib import Path
from typing import Iterator, Optional

from tests.harness import Sandbox, Session, read_packets, status, stream_files, workload
from tests.harness.flight import flight_config, snapshots, wait_for_count

from . import GIB, MIB, counters
from .figures import OURS, STOCK, Figure, Readings, Target
from .measures import turns
from .rig import ALL_CPUS, Load, Rig, start_rig
from .scratch import scratch_folders

NAME = "flight"
TITLE = "The flight recorder"
ROUNDS = 3

_BEFORE = 5
_SMALL = ("--subbuf-size=256K", "--num-subbuf=8")
_RESERVE = 512 * MIB
_AS_LARGE = (f"--subbuf-size={_RESERVE // 128 >> (ALL_CPUS - 1).bit_length()}", "--num-subbuf=128")
_SNAPSHOT = ("--snapshot",)
_FIRINGS = 100

_HISTORY = Figure("History at 50 MiB/s, rings of 8 × 256 KiB", "s",
                  Target("at least", _BEFORE, relative=False))
_EQUAL = Figure("The same, with stock's rings as large as the reserve", "s",
                Target("at least", 0.85))
_CPU = Figure("CPU at 600 MiB/s, keeping history against writing", "s/GiB", Target("under", 0.5))
_CALL = Figure("Firing, against `system(\"lttng snapshot record\")`", "µs", Target("under", 0.01))
_FOUND = Figure("Snapshots that have their trigger's event, under load", f"of {_FIRINGS}",
                Target("at least", _FIRINGS, relative=False))


def samples(consumers: dict[str, Path], rounds: int) -> Iterator[tuple[str, Readings]]:
    with scratch_folders([Path("/var/tmp")], 8 * GIB) as folders:
        for who in turns(rounds):
            yield who, _measure(who, consumers[who], folders)


def _measure(who: str, consumer: Path, folders: list[Path]) -> Readings:
    def keys(before: str) -> dict[str, object]:
        config: dict[str, object] = json.loads(flight_config(
            folders[0] / "snapshots", {"reserve": _RESERVE}, before=before, hold_off=0,
            sessions="s0"))
        return config

    readings = {}
    with start_rig(who, consumer, folders, 3, keys("200ms")) as rig:
        readings[_CALL], readings[_FOUND] = _fire(rig)
    with start_rig(who, consumer, folders, 3, keys(f"{_BEFORE}s")) as rig:
        readings[_HISTORY] = _history(rig, _SMALL, 50, _BEFORE + 2)
        readings[_CPU] = _keep(rig) if who == OURS else _write(rig)
    with start_rig(who, consumer, folders, 3, keys("1h")) as rig:
        readings[_EQUAL] = _history(rig, _AS_LARGE if who == STOCK else _SMALL, 50, 12)
    return readings


def _history(rig: Rig, rings: tuple[str, ...], rate: float, seconds: float) -> float:
    """What every CPU has without a gap, up to the snapshot."""
    with rig.session(*rings, create=_SNAPSHOT) as session:
        emitter = rig.emitter(Load(rate), 3600).go()
        time.sleep(seconds)
        spans = [_whole_span(file) for file in stream_files(session.snapshot())]
        emitter.interrupt()
    return min(spans)


def _whole_span(file: Path) -> float:
    packets = read_packets(file)
    first = len(packets) - 1
    while first > 0 and packets[first - 1].sequence + 1 == packets[first].sequence:
        first -= 1
    return (packets[-1].end - packets[first].begin) / 1e9


def _write(rig: Rig) -> float:
    recording = rig.record(Load(), rig.seconds)
    return recording.consumer_cpu / (recording.stored_bytes / GIB)


def _keep(rig: Rig) -> float:
    def kept() -> int:
        return sum(node["kept_bytes"] for node in status(rig.daemon)["nodes"])

    with rig.session(*Load().rings, create=_SNAPSHOT):
        emitter, before = rig.emitter(Load(), rig.seconds), kept()
        cpu = -counters.family_cpu_seconds(rig.daemon.keeper)
        emitter.finish()
        cpu += counters.family_cpu_seconds(rig.daemon.keeper)
        return cpu / ((kept() - before) / GIB)


def _fire(rig: Rig) -> tuple[float, int]:
    """The median cost, and how many snapshots have the event that came just before."""
    with rig.session(*_SMALL, create=_SNAPSHOT) as session:
        session.lttng("enable-event", "--userspace", "--channel=chan", "lttng_ust_tracef:*")
        load = rig.emitter(Load(50), 3600).go()
        caller = _start_caller(rig.daemon.sandbox, None if rig.who == OURS else session)
        assert caller.stdin and caller.stdout
        costs, found = [], 0
        for number in range(_FIRINGS):
            print(file=caller.stdin, flush=True)
            costs.append(int(caller.stdout.readline()) / 1000)
            if rig.who == OURS:
                wait_for_count(rig.daemon, "written", number + 1)
            (folder,) = (snapshots(rig.folders[0] / "snapshots") if rig.who == OURS
                         else session.output.iterdir())
            found += any(f"trigger {number}".encode() in file.read_bytes()
                         for file in stream_files(folder))
            shutil.rmtree(folder)
        load.interrupt()
    return statistics.median(costs), found


def _start_caller(sandbox: Sandbox, through: Optional[Session]) -> "subprocess.Popen[str]":
    command = [f"lttng snapshot record -s {through.name} >/dev/null"] if through else []
    return sandbox.start([workload("fire"), *command], stdin=subprocess.PIPE,
                         stdout=subprocess.PIPE)
