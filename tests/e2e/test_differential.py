# SPDX-License-Identifier: GPL-2.0-only
"""One scenario, run under lttng-consumerd and under numadrain, leaves the same things behind."""
import re
import stat
import tempfile
from contextlib import nullcontext
from pathlib import Path

import pytest

from support import PAGE, POSSIBLE_CPUS, ROOMY, TINY, indexed_packets, metadata_text
from tests.harness import (STOCK, Sandbox, Sessiond, babeltrace, read_packets, stream_files,
                           wait_until, workload)
from tests.harness.packets import index_of, read_index
from tests.harness.relayd import Relayd

# What differs between any two runs.
INCIDENTAL = [
    (r"/nd-\w+", "/SANDBOX"),
    (r"(?<=127.0.0.1:)[\d:]+|(?<=_port>)\d+|(?<=data: )\d+|(?<=/relayd-)\w+", "ANY"),
    (r"\d{8}T\d{6}[+-]\d{4}|\d{8}-\d{6}", "TIME"),
    (r"emit-\d+|emit:\(\d+\)", "emit-PID"),
    (r"(?m)^\s*(offset|uuid|vpid|tracer_buffering_id|\w+_datetime) = .*$", ""),
    (r'"uuid": \[[^]]*]|"(uid|seconds|cycles|vpid|tracer_buffering_id|\w+_datetime)": .*', ""),
]


def general(text):
    for pattern, replacement in INCIDENTAL:
        text = re.sub(pattern, replacement, str(text))
    return text


def events_in(stream):
    """babeltrace2 2.1 cannot order two files of the same time, so it gets one."""
    with tempfile.TemporaryDirectory() as folder:
        for file in (stream, stream.with_name("metadata")):
            Path(folder, file.name).symlink_to(file)
        return babeltrace("--clock-cycles", "--no-delta", folder)


class Run:
    """Plays a scenario and notes all that a user could see."""

    def __init__(self, daemon, relay):
        self.daemon = daemon
        self.relay = relay
        self.seen = []

    def begin(self, *channel_options, create=()):
        self.session = self.daemon.create(*create, relay=self.relay)
        self.session.add_channel(*channel_options)
        self.lttng("start")

    def lttng(self, *commands):
        for command in commands:
            result = self.session.lttng(command, mi=True, check=False)
            self.seen.append((command, result.returncode, general(result.stdout)))

    def emit(self, events, size=1000):
        self.daemon.sandbox.emit(events=events, size=size, pin=True)

    def note_files(self):
        output = self.session.output
        self.seen += sorted((general(path), stat.filemode(path.stat().st_mode))
                            for path in output.rglob("[!.]*"))
        for metadata in sorted(output.rglob("metadata"), key=general):
            self.seen += general(metadata_text(metadata.parent)).splitlines()
        for stream in sorted(stream_files(output), key=general):
            self.seen.append((general(stream), read_packets(stream)))
            self.seen += general(events_in(stream)).splitlines()
            if index_of(stream).exists():
                self.seen.append(read_index(stream))


def plain(run):
    run.begin(*ROOMY)
    run.emit(200)
    run.lttng("stop", "list", "start")
    run.emit(10, size=32)
    run.lttng("stop", "stop", "destroy", "destroy")


def destroyed_while_tracing(run):
    run.begin(*ROOMY, "--overwrite")
    run.emit(200)
    run.lttng("list", "destroy")


def no_events(run):
    run.begin()
    run.emit(0)
    run.lttng("stop", "start", "stop", "destroy")


def per_process(run):
    run.begin(*ROOMY, "--buffers-pid")
    run.emit(200)
    wait_until(lambda: indexed_packets(run.session.output) >= 3 + POSSIBLE_CPUS, "the last packets")
    run.lttng("stop", "list", "destroy")


def discarded(run):
    run.begin(*TINY)
    emitter = run.daemon.sandbox.emitter(events=PAGE // 10, size=1000, pin=True).ready()
    with run.daemon.consumer.paused():
        emitter.finish()
    wait_until(lambda: indexed_packets(run.session.output) >= 3, "room in the ring")
    run.lttng("stop", "list", "destroy")


def rotated(run):
    run.begin(*ROOMY)
    run.emit(100)
    run.lttng("rotate", "rotate")
    run.emit(100)
    run.lttng("stop", "rotate", "rotate", "start")
    run.emit(10)
    run.lttng("destroy")


def cleared(run):
    """Under lttng-consumerd, clearing a stream that has sent nothing races with its rotation, so
    every stream first sends a packet."""
    run.begin(*ROOMY)
    run.emit(100)
    run.lttng("stop", "start", "clear")
    run.emit(10)
    run.lttng("rotate", "stop", "clear", "rotate", "start")
    run.emit(100)
    run.lttng("stop", "list", "destroy")


def limited(run):
    run.begin(*ROOMY, "--tracefile-size=128K", "--tracefile-count=3")
    run.emit(600)
    run.lttng("stop", "destroy")


def regenerated(run):
    run.begin(*ROOMY)
    run.emit(10)
    run.lttng("stop", "regenerate metadata", "start", "regenerate metadata", "destroy")


def snapshots(run):
    run.begin(*TINY, create=("--snapshot",))
    run.lttng("snapshot record")
    run.emit(5)
    run.lttng("snapshot record")
    run.emit(100)
    run.lttng("snapshot record", "rotate", "list", "destroy")


def no_output(run):
    run.begin(create=("--no-output",))
    run.emit(100)
    run.lttng("rotate", "snapshot record", "stop", "list", "destroy")


def play(scenario, consumer, routed=False, relayed=False):
    # Under a clock that stands still, even timestamps and packet sizes repeat.
    with Sandbox({"LTTNG_UST_CLOCK_PLUGIN": str(workload("still-clock.so"))}) as sandbox:
        config = f"disks: [{sandbox.folder}]" if routed else ""
        with Relayd(sandbox) if relayed else nullcontext() as relay, \
                Sessiond(sandbox, consumer, config) as daemon:
            run = Run(daemon, relay)
            scenario(run)
            run.note_files()
    return run.seen


@pytest.mark.parametrize("scenario", [
    plain, destroyed_while_tracing, no_events, per_process, discarded, rotated, cleared, limited,
    regenerated, snapshots, no_output])
@pytest.mark.slow
def test_same_as_stock(consumer, scenario):
    expected = play(scenario, STOCK)
    for routed in (False, True):
        assert play(scenario, consumer, routed) == expected


@pytest.mark.parametrize("scenario", [
    plain, per_process, discarded, rotated, cleared, limited, regenerated, snapshots])
@pytest.mark.slow
def test_same_as_stock_through_relayd(consumer, scenario):
    assert play(scenario, consumer, relayed=True) == play(scenario, STOCK, relayed=True)
