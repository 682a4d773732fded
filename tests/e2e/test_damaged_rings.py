# SPDX-License-Identifier: GPL-2.0-only
"""Any traced program can write all of its ring. It harms that ring alone."""
import mmap
import random
import struct

import pytest

from support import FIRST_CPU, PAGE, check_trace, open_ring, wait_for_message
from tests.harness import Lost, read_trace

pytestmark = pytest.mark.own

PACKET = 16 * PAGE
SHAPE = (f"--subbuf-size={PACKET}", "--num-subbuf=8")
PACKET_MAGIC = struct.pack("=I", 0xC1FC1FC1)


def put(ring, offset, value):
    struct.pack_into("=Q", ring, offset, value)


def crash_header(ring, offset):
    """The ring's header, there for lttng-crash, says where the other parts lie."""
    return struct.unpack_from("=I", ring, offset)[0]


def overwrite(ring, start, end, make=random.Random(1).randbytes):
    ring[start:end] = make(end - start)


HEADER_DAMAGE = {
    "packet size huge": lambda ring: put(ring, PAGE + 56, 1 << 60),
    "packet size zero": lambda ring: put(ring, PAGE + 56, 0),
    "packet size odd": lambda ring: put(ring, PAGE + 56, 8 * PACKET - 8),
    "content beyond packet": lambda ring: put(ring, PAGE + 48, 16 * PACKET),
}
OTHER_DAMAGE = {
    "write position": lambda ring: put(ring, crash_header(ring, 32), 1 << 62),
    "consumed position": lambda ring: put(ring, crash_header(ring, 36), (1 << 62) + 1),
    "commit counters": lambda ring: overwrite(ring, crash_header(ring, 40), PAGE),
    "tables": lambda ring: overwrite(ring, len(ring) - len(ring) % PAGE, len(ring)),
    "sequence number": lambda ring: put(ring, PAGE + 64, 1 << 63),
    "all random": lambda ring: overwrite(ring, 0, len(ring)),
    "all zeros": lambda ring: overwrite(ring, 0, len(ring), bytes),
    "all ones": lambda ring: overwrite(ring, 0, len(ring), lambda size: b"\xff" * size),
}


class Scene:
    """A victim session with packets waiting in its ring, and a bystander session."""

    def __init__(self, daemon, sandbox, *channel_options, create=()):
        self.daemon, self.sandbox = daemon, sandbox
        self.victim = daemon.create(*create)
        self.victim.add_channel(*SHAPE, *channel_options, only_tag=100)
        self.victim.start()
        self.writer = sandbox.emitter(tag=100, events=3 * PACKET // 1000, size=1000, pin=True)
        self.writer.ready()
        self.ring = open_ring(daemon)
        self.bystander = daemon.trace(*SHAPE)

    def damage(self, harm):
        with self.ring, self.daemon.consumer.paused():
            self.emitted = self.writer.finish()
            harm(self.ring)

    def scribble(self, harm):
        def through_a_mapping(file):
            with mmap.mmap(file.fileno(), 0) as ring:
                assert ring[PAGE:PAGE + 4] == PACKET_MAGIC
                harm(ring)
        self.damage(through_a_mapping)

    def end(self, *steps):
        for step in (*steps, "stop", "destroy"):
            self.victim.lttng(step)
        assert self.victim.lttng("list", check=False).returncode != 0
        later = self.sandbox.emit(pin=True)
        self.bystander.destroy()
        check_trace(self.bystander.output, self.emitted, later)


@pytest.mark.parametrize("damage", HEADER_DAMAGE)
def test_a_bad_packet_is_named_and_kept_out_of_the_trace(daemon, sandbox, damage):
    scene = Scene(daemon, sandbox)
    scene.scribble(HEADER_DAMAGE[damage])
    scene.end()
    wait_for_message(daemon, f"chan_{FIRST_CPU}")
    read_trace(scene.victim.output).check(scene.emitted, lost=Lost.OLDEST)


@pytest.mark.parametrize("mode", ["--discard", "--overwrite"])
@pytest.mark.parametrize("damage", OTHER_DAMAGE)
@pytest.mark.slow
def test_a_scribbled_ring(daemon, sandbox, damage, mode):
    scene = Scene(daemon, sandbox, mode, "--monitor-timer=20000")
    scene.scribble(OTHER_DAMAGE[damage])
    scene.end("rotate", "clear")


@pytest.mark.parametrize("damage", ["write position", "tables", "all random"])
def test_a_snapshot_of_a_scribbled_ring(daemon, sandbox, damage):
    scene = Scene(daemon, sandbox, create=("--snapshot",))
    scene.scribble(OTHER_DAMAGE[damage])
    scene.end("snapshot record", "clear")


def test_a_ring_in_memory_cannot_be_truncated(daemon, sandbox):
    def truncate(file):
        with pytest.raises(PermissionError):
            file.truncate(0)

    scene = Scene(daemon, sandbox)
    scene.damage(truncate)
    scene.end()
    check_trace(scene.victim.output, scene.emitted)


@pytest.mark.parametrize("size", [0, PAGE])
@pytest.mark.parametrize("kind, step", [((), "rotate"), (("--snapshot",), "snapshot record")],
                         ids=["drained", "snapshot"])
def test_a_truncated_ring_file(daemon, sandbox, kind, step, size):
    scene = Scene(daemon, sandbox, "--switch-timer=20000", "--monitor-timer=20000",
                  create=(f"--shm-path={sandbox.home()}/shm", *kind))
    scene.damage(lambda file: file.truncate(size))
    scene.end(step)
    wait_for_message(daemon, f"chan_{FIRST_CPU}")
