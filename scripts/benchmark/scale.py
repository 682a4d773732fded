# SPDX-License-Identifier: GPL-2.0-only
"""Ever more streams, or sessions, in one consumer. This file runs in the emulated machine too."""
import json
import os
import resource
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, NamedTuple
from xml.sax.saxutils import escape

from tests.harness import DEADLINE, Emitted, Session, read_packets, stream_files

from . import counters, guest, scratch
from .figures import OURS, Figure, Readings, Target
from .rig import Rig, start_rig
from .scratch import scratch_folders
from .verify import check_channels

NAME = "streams-emulated"
TITLE = "From 100 to 10,000 streams (emulated)"
ROUNDS = 0  # only on request: it takes a quarter of an hour

_RINGS_PER_CHANNEL = os.sysconf("SC_NPROCESSORS_CONF")
_DESCRIPTORS_PER_STREAM = 6
_PATIENCE = 10 * DEADLINE
_EVENT_SIZE, _SMALL_PACKET, _BUSY_PACKET = 1000, 4096, 64 << 10
# Each event goes through every channel's filter, so only large ones let the program keep its pace.
_BUSY_EVENT_SIZE = 32000
_BUSY_TAG, _SPREAD_TAG = 1, 2
_SPREAD_EVENTS, _SPREAD_SECONDS = 16, 4  # on each CPU: a packet a second in every stream
_RESTING_CPU = 0.002
_FLAT = Target("at most", 1.5, relative=False)


class Cost(NamedTuple):
    set_up: float
    memory: float
    busy: float
    spread: float


_UNITS = {"set_up": ("Set-up time", "ms per stream"), "memory": ("Memory", "KiB per stream"),
          "busy": ("CPU, one busy channel", "µs per packet"),
          "spread": ("CPU, all streams slow", "µs per packet")}


def streams(rig: Rig, rate: float = 100) -> Readings:
    """It goes as far towards 10,000 as the limit on descriptors allows."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1] // _DESCRIPTORS_PER_STREAM // 100 * 100
    counts = sorted({min(count, most) for count in (100, 1000, 10000)})
    return _climb(rig, rate, {f"{count:,} streams": (1, max(count // _RINGS_PER_CHANNEL, 1))
                              for count in counts})


def sessions(rig: Rig) -> Readings:
    return _climb(rig, 100, {f"{count} sessions": (count, 1) for count in (10, 100)})


def _climb(rig: Rig, rate: float, steps: dict[str, tuple[int, int]]) -> Readings:
    """Each step is so many sessions of so many channels."""
    _take_step(rig, rate, 1, 1, 0)  # for what is paid once
    memory_at_rest = _memory(rig)
    costs = {name: _take_step(rig, rate, *size, memory_at_rest) for name, size in steps.items()}
    first, *_, last = costs.values()
    readings: Readings = {}
    for field, (title, unit) in _UNITS.items():
        for name, cost in costs.items():
            readings[Figure(f"{title}: {name}", unit)] = getattr(cost, field)
        if getattr(first, field) > 0:
            readings[Figure(f"{title}: last over first", "times", _FLAT)] = \
                getattr(last, field) / getattr(first, field)
    return readings


def _memory(rig: Rig) -> int:
    return int(rig.daemon.consumer.status("RssAnon").split()[0])


@contextmanager
def _cpu_clock(rig: Rig, into: list[float]) -> Iterator[None]:
    before = counters.family_cpu_seconds(rig.daemon.keeper)
    yield
    into.append(counters.family_cpu_seconds(rig.daemon.keeper) - before)


def _take_step(rig: Rig, rate: float, session_count: int, channel_count: int,
               memory_at_rest: int) -> Cost:
    made = _load_sessions(rig, session_count, channel_count)
    stream_count = (session_count * channel_count + 1) * _RINGS_PER_CHANNEL
    threads = min(len(os.sched_getaffinity(0)), 256)
    sandbox, cpu = rig.daemon.sandbox, list[float]()

    start = time.monotonic()
    busy_program = sandbox.emitter(tag=_BUSY_TAG, size=_BUSY_EVENT_SIZE, pin=True, rate=rate,
                                   seconds=rig.seconds).ready(_PATIENCE)
    set_up = time.monotonic() - start
    spread_program = sandbox.emitter(
        tag=_SPREAD_TAG, size=_EVENT_SIZE, pin=True, threads=threads, events=_SPREAD_EVENTS,
        seconds=60, rate=threads * _SPREAD_EVENTS * _EVENT_SIZE / _SPREAD_SECONDS / 2 ** 20
    ).ready(_PATIENCE)
    _await_rest(rig)

    with _cpu_clock(rig, cpu):
        busy = busy_program.result(_PATIENCE)
    with _cpu_clock(rig, cpu):
        spread = spread_program.result(_PATIENCE)
        _await_rest(rig)
    memory = _memory(rig) - memory_at_rest
    for program in (busy_program, spread_program):
        program.popen.communicate(timeout=_PATIENCE)

    busy_packets, spread_packets = _finish(rig, made, busy, spread)
    return Cost(1000 * set_up / stream_count, memory / stream_count,
                1e6 * cpu[0] / busy_packets, 1e6 * cpu[1] / spread_packets)


def _await_rest(rig: Rig) -> None:
    """Until the consumer has had a second with next to nothing to do."""
    spent = [1.0]
    while spent[-1] > _RESTING_CPU:
        assert len(spent) < _PATIENCE, "the consumer does not come to rest"
        with _cpu_clock(rig, spent):
            time.sleep(1)


def _finish(rig: Rig, made: list[Session], busy: Emitted, spread: Emitted) -> tuple[int, int]:
    """Checks every channel. Returns the packets that each program filled before the stop."""
    busy_session, *others = made
    packets = [sum(len(read_packets(file)) for session in group
                   for file in stream_files(session.output))
               for group in ([busy_session], others)]
    for session in made:
        session.lttng("stop", deadline=_PATIENCE)
    lost = busy_session.discarded_events()
    rig.daemon.lttng("destroy", "--all", "--no-wait", deadline=_PATIENCE)
    _await_rest(rig)
    check_channels(busy_session.output, busy, lost)
    for session in others:
        check_channels(session.output, spread, 0)
    scratch.empty(rig.folders)
    return packets[0], packets[1]


def _load_sessions(rig: Rig, session_count: int, channel_count: int) -> list[Session]:
    """A busy one, then the others. Making each channel by a command would take minutes."""
    slow = "".join(_channel(f"chan{number}", _SMALL_PACKET, 8, _SPREAD_TAG)
                   for number in range(channel_count))
    channels = {"busy": _channel("chan", _BUSY_PACKET, 64, _BUSY_TAG),
                **{f"slow{number}": slow for number in range(session_count)}}
    file = rig.daemon.home / "scale.lttng"
    file.write_text("<sessions>" + "".join(f"""<session><name>{name}</name>
        <domains><domain><type>UST</type><buffer_type>PER_UID</buffer_type>
        <channels>{text}</channels></domain></domains><started>true</started>
        <output><consumer_output><enabled>true</enabled><destination>
        <path>{escape(str(rig.folders[0] / name))}</path>
        </destination></consumer_output></output></session>"""
                                           for name, text in channels.items()) + "</sessions>")
    rig.daemon.lttng("load", "--all", f"--input-path={file}", deadline=_PATIENCE)
    return [Session(rig.daemon.lttng, name, rig.folders[0] / name) for name in channels]


def _channel(name: str, packet_size: int, packet_count: int, tag: int) -> str:
    return f"""<channel><name>{name}</name><enabled>true</enabled>
        <overwrite_mode>DISCARD</overwrite_mode><subbuffer_size>{packet_size}</subbuffer_size>
        <subbuffer_count>{packet_count}</subbuffer_count><output_type>MMAP</output_type>
        <monitor_timer_interval>0</monitor_timer_interval>
        <read_timer_interval>0</read_timer_interval>
        <events><event><name>emit:*</name><enabled>true</enabled><type>TRACEPOINT</type>
        <filter>tag == {tag}</filter></event></events></channel>"""


def samples(consumers: dict[str, Path], rounds: int) -> Iterator[tuple[str, Readings]]:
    """Without the CPU per packet, as an emulated CPU's clock runs while the others do."""
    machine = ["--nodes", "2", "--cpus-per-node", "8"]
    for words in guest.run(__name__, machine, rounds, consumers[OURS], seconds_a_round=2400):
        yield OURS, {Figure(name, unit, _FLAT if flat else None): value
                     for name, unit, flat, value in json.loads(" ".join(words))
                     if not name.startswith("CPU")}


def _measure_in_guest(consumer: Path, rounds: int) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1 << 17, 1 << 17))
    with scratch_folders([Path("/mnt/node0")], 0) as folders:
        for _ in range(rounds):
            with start_rig(OURS, consumer, folders, seconds=3) as rig:
                print(json.dumps([(figure.name, figure.unit, bool(figure.target), value)
                                  for figure, value in streams(rig, rate=4).items()]), flush=True)


if __name__ == "__main__":
    _measure_in_guest(Path(sys.argv[2]), int(sys.argv[1]))
