# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain recover` joins what is left in --shm-path rings to what reached the disk."""
import os
import random
import shutil
import signal
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from recovering import (EVENT, PACKET, RENAMES, contents, crash, ending, interrupted_runs,
                        kill_consumer, leftovers, numbers, overwrite, recover, results, run_recover,
                        stop, stream_in, unindex, wait_until_let_go)
from support import FIRST_CPU, wait_for_message
from tests.harness import (Emitted, LTTNG_MINOR, Lost, Sandbox, Sessiond, read_packets, read_trace,
                           stream_files, wait_until)
from tests.harness.accounts import journalled
from tests.harness.packets import HEADER_SIZE

pytestmark = pytest.mark.own

SHAPE = (f"--subbuf-size={PACKET}", "--num-subbuf=16")


def emit(sandbox, events, **options):
    return sandbox.emit(events=events, size=EVENT, pin=True, **options)


def emit_unread(daemon, sandbox, events):
    """Returns with the consumer stopped."""
    emitter = sandbox.emitter(events=events, size=EVENT, pin=True).ready()
    stop(daemon.consumer)
    return emitter.finish()


def shm_trace(daemon, shm, *options, create=(), **more):
    return daemon.trace(*SHAPE, *options, create=(f"--shm-path={shm}", *create), **more)


class Wreck(NamedTuple):
    """Packets 0 to 4 were stored. The ring has those, and 5 to 12, of which the last is open."""

    folder: Path
    shm: Path
    emitted: list[Emitted]

    @property
    def option(self):
        return f"--shm-path={self.shm}"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    top = tmp_path_factory.mktemp("wreck")
    with Sandbox() as sandbox, Sessiond(sandbox) as daemon:
        session = shm_trace(daemon, top / "rings", output=top / "trace")
        emitted = [emit(sandbox, 400)]
        session.stop()
        session.start()
        emitted.append(emit_unread(daemon, sandbox, 600))
        crash(daemon, top)
    assert len(read_packets(stream_in(top / "trace"))) == 5
    return Wreck(top / "trace", (top / "rings").rename(top / "moved"), emitted)


@pytest.fixture
def wreck(original, tmp_path):
    return original._replace(folder=shutil.copytree(original.folder, tmp_path / "trace"),
                             shm=shutil.copytree(original.shm, tmp_path / "rings"))


def empty_all_files(folder):
    for path in filter(Path.is_file, folder.rglob("*")):
        os.truncate(path, 0)


def make_holes(folder):
    stream = stream_in(folder)
    unindex(stream, 0)
    overwrite(stream, 0, bytes(PACKET))
    overwrite(stream, 2 * PACKET + 4096, bytes(2 * PACKET - 4096))


def lose_metadata_and_packets(folder):
    os.truncate(stream_in(folder), 0)
    os.truncate(stream_in(folder).with_name("metadata"), 1000)


@pytest.mark.parametrize("damage", [make_holes, lose_metadata_and_packets])
def test_rings_make_up_for_the_disk(wreck, damage):
    damage(wreck.folder)
    rings = contents(wreck.shm)
    recover(wreck.folder, wreck.option).check(*wreck.emitted)
    assert not leftovers(wreck.folder) and contents(wreck.shm) == rings
    assert ending(stream_in(wreck.folder)) == "cut"


@pytest.mark.parametrize("damage", [empty_all_files, shutil.rmtree])
def test_rings_alone_give_what_lttng_crash_does(wreck, tmp_path, damage):
    damage(wreck.folder)
    subprocess.run(["lttng-crash", f"--extract={tmp_path}/extracted", wreck.shm], check=True)
    assert recover(wreck.folder, wreck.option).runs == read_trace(tmp_path / "extracted").runs
    read_trace(wreck.folder).check(wreck.emitted[1])


def test_a_ring_laid_out_for_smaller_cache_lines_gives_its_discards(wreck):
    """As on arm64, where the counters follow the control block sooner."""
    ring, hot_at, loss_counter = stream_in(wreck.shm), 40, 392
    content = ring.read_bytes()
    (hot,) = struct.unpack_from("=I", content, hot_at)
    overwrite(ring, hot - 64, content[hot:hot + 16 * 128])
    overwrite(ring, hot_at, struct.pack("=I", hot - 64))
    overwrite(ring, loss_counter, struct.pack("=Q", 7))
    trace = recover(wreck.folder, wreck.option)
    trace.check(*wreck.emitted)
    assert trace.discarded_events == 7


def test_a_ring_padded_to_larger_pages_keeps_its_times(daemon, sandbox):
    shm, packet_bits_at = sandbox.folder / "shm", 56
    session = shm_trace(daemon, shm)
    emitted = emit(sandbox, 3)
    session.stop()
    crash(daemon, session.output, shm)
    ring, stream = stream_in(shm), stream_in(session.output)
    short = read_packets(stream)[0]
    at = ring.read_bytes().index(stream.read_bytes()[:HEADER_SIZE])
    overwrite(ring, at + packet_bits_at, struct.pack("=Q", PACKET * 8))
    os.truncate(stream, 0)
    recover(session.output).check(emitted)
    assert read_packets(stream)[0].end == short.end


def test_rings_that_turn_up_later_undo_the_loss(wreck):
    make_holes(wreck.folder)
    assert "no rings are left" in run_recover(wreck.folder).stderr
    assert len(numbers(recover(wreck.folder), wreck.emitted[0])) < 200
    assert journalled(wreck.folder, "packets")["crash"] >= 4
    recover(wreck.folder, wreck.option).check(*wreck.emitted)
    assert journalled(wreck.folder, "packets") == {}


def test_rings_still_join_once_the_marks_have_become_endings(wreck):
    for mark in wreck.folder.rglob(".*.unfinished"):
        mark.write_text("numadrain-unfinished 1\n0\n")
    recover(wreck.folder).check(wreck.emitted[0])
    assert ending(stream_in(wreck.folder)) == "cut" and not any(wreck.folder.rglob(".*.unfinished"))
    recover(wreck.folder, wreck.option).check(*wreck.emitted)
    assert ending(stream_in(wreck.folder)) == "cut" and not leftovers(wreck.folder)


def test_a_kill_during_the_join_changes_nothing_in_the_end(wreck, tmp_path):
    make_holes(wreck.folder)
    expected = shutil.copytree(wreck.folder, tmp_path / "expected")
    run_recover(wreck.option, expected)
    assert interrupted_runs(wreck.folder, results(expected), wreck.option, calls=RENAMES) >= 4


def test_another_sessions_rings_stay_out(wreck):
    for path in filter(Path.is_file, wreck.shm.rglob("*")):
        uuid = stream_in(wreck.folder).read_bytes()[4:20]
        path.write_bytes(path.read_bytes().replace(uuid, uuid[::-1]))
    assert "belongs to no trace" in run_recover(wreck.option, wreck.folder).stderr
    read_trace(wreck.folder).check(wreck.emitted[0])


def test_damaged_rings_never_cost_stored_events(wreck, tmp_path):
    ring, dice = stream_in(wreck.shm), random.Random(7)
    sound = ring.read_bytes()
    header = [*range(32, 72, 4), *range(84, 124, 4), 128, 152]
    tail = range(len(sound) - 17 * 64 - 256, len(sound) - 8, 8)
    for number in range(12):
        ring.write_bytes(sound[:dice.randrange(len(sound))] if number == 0 else sound)
        for offset in (dice.choice(header), dice.randrange(640, 5000, 8), dice.choice(tail)):
            overwrite(ring, offset, struct.pack("=I", dice.choice([0, 1, 4096, 2**31, 2**32 - 1])))
        copy = shutil.copytree(wreck.folder, tmp_path / str(number))
        assert run_recover(wreck.option, copy, status=None).returncode in (0, 1)
        trace = read_trace(copy)
        trace.check(*wreck.emitted, lost=Lost.IN_TOLD_GAPS)
        assert trace.of(wreck.emitted[0]) == [range(400)]


@pytest.mark.parametrize("routed, options", [
    (True, ("--tracefile-size=64K",)), (False, ("--overwrite",)), (False, ("--buffers-pid",))])
def test_a_kill_under_load_leaves_no_gap(start_daemon, sandbox, disk, routed, options):
    daemon, shm = start_daemon(config=f"disks: [{disk}]" if routed else ""), sandbox.folder / "shm"
    session = daemon.trace(f"--subbuf-size={PACKET}", "--num-subbuf=512", *options,
                           create=(f"--shm-path={shm}",))
    load = sandbox.emitter(events=8000, size=1000, rate=4, pin=True).go()
    wait_until(lambda: any(stream.stat().st_size for stream in stream_files(session.output)
                           if stream.exists()), "packets to flow")
    stop(daemon.process)
    kill_consumer(daemon)
    emitted = load.interrupt() if load.popen.poll() is None else load.finish()
    crash(daemon, session.output, shm)
    recover(session.output).check(emitted)
    assert journalled(session.output, "packets") == {}


def test_the_packet_that_was_being_stored_in_overwrite_mode(daemon, sandbox, mount):
    output, shm = mount("ext4", 16), sandbox.folder / "shm"
    session = shm_trace(daemon, shm, "--overwrite", output=output.path / "trace")
    emitted = [emit(sandbox, 10)]
    session.stop()
    session.start()
    output.fill()
    emitted.append(emit(sandbox, 600))
    wait_for_message(daemon, "No space")
    crash(daemon, session.output, shm)
    (output.path / "ballast").unlink()
    recover(session.output).check(*emitted)


def test_programs_that_outlive_the_consumer(daemon, sandbox):
    shm = sandbox.folder / "shm"
    session = shm_trace(daemon, shm)
    emitted = [emit(sandbox, 100)]
    later = [sandbox.emitter(events=events, size=EVENT, pin=True).ready() for events in (20, 3000)]
    stop(daemon.process)
    kill_consumer(daemon)
    wait_until_let_go(session.output)
    assert "still open" in run_recover(session.output).stderr
    read_trace(session.output).check(*emitted)

    # The first adds to the open packet. The second fills the ring, and the tracer counts the rest.
    for emitter in later:
        emitted.append(emitter.finish())
        trace = recover(session.output)
        trace.check(*emitted, lost=trace.discarded_events)
    assert trace.discarded_events > 1000
    crash(daemon)


def test_rotated_and_cleared_packets_do_not_come_back(daemon, sandbox):
    shm = sandbox.folder / "shm"
    session = shm_trace(daemon, shm)
    emit(sandbox, 100)
    session.clear()
    archived = emit(sandbox, 100)
    archive = session.rotate()
    session.stop()
    session.start()
    last = emit_unread(daemon, sandbox, 300)
    crash(daemon, session.output, shm)

    before = contents(archive)
    run_recover(archive)
    recover(session.output).check(archived, last)
    assert contents(archive) == before


@pytest.mark.parametrize("cleared", [False, True])
def test_a_chunk_that_a_power_cut_emptied(daemon, sandbox, cleared):
    shm = sandbox.folder / "shm"
    session = shm_trace(daemon, shm)
    kept = [emit(sandbox, 100)]
    session.rotate()
    if cleared:
        emit(sandbox, 100)
        session.clear()
    stored = emit(sandbox, 200)
    session.stop()
    crash(daemon, session.output, shm)
    (stream,) = session.output.glob(f"2*/**/chan_{FIRST_CPU}")
    os.truncate(stream, 0)
    unindex(stream, 0)

    # After a clear, nothing tells this chunk's packets from those that were meant to go.
    recover(session.output).check(*kept, *([] if cleared else [stored]))


def test_a_snapshot_session_gets_a_folder_for_the_rest(daemon, sandbox):
    shm = sandbox.folder / "shm"
    session = shm_trace(daemon, shm, create=("--snapshot",))
    emitted = [emit(sandbox, 200)]
    snapshot = session.snapshot()
    emitted.append(emit(sandbox, 200))
    crash(daemon, session.output, shm)

    before = contents(snapshot)
    for _ in range(2):
        run_recover(f"--shm-path={shm}", session.output)
        read_trace(session.output).check(*emitted)
    assert contents(snapshot) == before


def test_a_writer_that_died_inside_an_event(daemon, sandbox):
    shm = sandbox.folder / "shm"
    session = shm_trace(daemon, shm)
    emitted = [sandbox.emitter(events=100, size=EVENT, pin=True, then_signal=9).ready(),
               sandbox.emitter(events=300, size=EVENT, pin=True).ready()]
    stop(daemon.consumer)
    dead, later = emitted[0].finish(status=-signal.SIGKILL), emitted[1].finish()
    crash(daemon, session.output, shm)

    trace = recover(session.output)
    (rest,) = trace.of(later)
    assert trace.of(dead) == [range(100)] and rest.start < PACKET // EVENT and rest.stop == 300
    assert (rest.start == 0) == (LTTNG_MINOR >= 15)  # nobody writes behind an owner
    assert journalled(session.output, "packets") == {"crash": 1}
