# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain recover` on what reached the disk."""
import fcntl
import os
import random
import re
import shutil
import struct
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from collecting import backlog
from recovering import (ASIDE, EVENT, NOTHING, PACKET, RENAMES, contents, crash, ending, files_of,
                        interrupted_runs, leftovers, numbers, numbers_by_packet, overwrite, recover,
                        results, run_recover, stream_in, undone, unindex, wait_until_let_go)
from reports import causes, gaps, only_channel, report
from support import LOSSLESS, check_trace, metadata_text
from tests.harness import (Emitted, LTTNG_MINOR, Sandbox, Sessiond, ordinary_user, read_packets,
                           read_trace, status, stream_files, wait_until)
from tests.harness.accounts import journalled

pytestmark = pytest.mark.own

TAG = 0x5A17C0DE


class Sample(NamedTuple):
    folder: Path
    emitted: Emitted
    by_packet: list

    @property
    def stream(self):
        return stream_in(self.folder)

    def without(self, *lost):
        return [number for place, some in enumerate(self.by_packet) if place not in lost
                for number in some]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    with Sandbox() as sandbox, Sessiond(sandbox) as daemon:
        session = daemon.trace(f"--subbuf-size={PACKET}", "--num-subbuf=16", output=folder)
        emitted = sandbox.emit(events=780, size=EVENT, pin=True, tag=TAG)
        session.destroy()
    by_packet = numbers_by_packet(stream_in(folder), TAG)
    assert len(by_packet) == 10 and sum(by_packet, []) == list(range(emitted.events))
    return Sample(folder, emitted, by_packet)


@pytest.fixture
def sample(finished, tmp_path):
    return finished._replace(folder=shutil.copytree(finished.folder, tmp_path / "trace"))


def zero(stream, packet, start=0, size=PACKET):
    overwrite(stream, packet * PACKET + start, bytes(size))


def grow(stream):
    os.truncate(stream, stream.stat().st_size + (8 << 20))


def mark(stream):
    """As if its writer had been killed."""
    stream.with_name(f".{stream.name}.ended").unlink()
    stream.with_name(f".{stream.name}.unfinished").write_text("numadrain-unfinished 1\n0\n")


def punch(stream, offset):
    subprocess.run(["fallocate", "--punch-hole", f"--offset={offset}", "--length=4096", stream],
                   check=True)


def take_later_lap(stream):
    overwrite(stream, 3 * PACKET, stream.read_bytes()[7 * PACKET:8 * PACKET])


# What happened, how many packets the index has, and which are lost.
DAMAGE = {
    "tail": (grow, 10, ()),
    "short index": (lambda stream: None, 4, ()),
    "no indexes": (lambda stream: shutil.rmtree(stream.parent / "index"), 0, ()),
    "tail of noise": (lambda stream: overwrite(stream, stream.stat().st_size + 9000, b"?"), 10, ()),
    "noise at the start": (lambda stream: overwrite(stream, 0, b"noise"), 10, (0,)),
    "padding cut": (lambda stream: os.truncate(stream, stream.stat().st_size - 1), 10, ()),
    "cut short": (lambda stream: os.truncate(stream, 8 * PACKET + 5000), 10, (8, 9)),
    "holes": (lambda stream: (zero(stream, 4, size=2 * PACKET), zero(stream, 7), grow(stream)),
              4, (4, 5, 7)),
    "hole at the start": (lambda stream: zero(stream, 0), 0, (0,)),
    "hole under the index": (lambda stream: zero(stream, 5), 10, (5,)),
    "end unwritten": (lambda stream: zero(stream, 6, 8192, 8192), 3, (6,)),
    "end unwritten under the index": (lambda stream: zero(stream, 6, 8192, 8192), 10, (6,)),
    "middle unwritten": (lambda stream: zero(stream, 6, 4096, 4096), 3, (6,)),
    "middle unwritten under the index": (lambda stream: punch(stream, 6 * PACKET + 4096), 10, (6,)),
    "noise": (lambda stream: overwrite(stream, 5 * PACKET + 4096, random.Random(1).randbytes(4096)),
              3, (5,)),
    "later lap": (take_later_lap, 3, (3,)),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_only_damaged_packets_are_lost(sample, kind):
    damage, indexed, lost = DAMAGE[kind]
    unindex(sample.stream, indexed)
    damage(sample.stream)
    assert numbers(recover(sample.folder), sample.emitted) == sample.without(*lost)
    # Nothing tells of a packet behind the end of its file.
    told = len(lost) - (kind == "cut short")
    assert journalled(sample.folder, "packets") == ({"crash": told} if lost else {})
    assert ending(sample.stream) == ("cut" if 9 in lost else "in_order")


def test_the_evidence_of_a_cut_stays_though_nothing_needed_trimming(sample):
    packets = sample.stream.read_bytes()
    mark(sample.stream)
    recover(sample.folder).check(sample.emitted)
    assert sample.stream.read_bytes() == packets and ending(sample.stream) == "cut"
    assert report(sample.folder)["ended"] == "cut"


def test_a_stream_without_packets_does_not_date_the_cut_from_the_boot(sample):
    begin = only_channel(report(sample.folder))["begin_ns"]
    idle = sample.stream.with_name("chan_999")
    idle.touch()
    idle.with_name(".chan_999.unfinished").write_text("numadrain-unfinished 1\n0\n")
    recover(sample.folder).check(sample.emitted)
    document = report(sample.folder)
    assert (document["ended"], only_channel(document)["begin_ns"]) == ("cut", begin)


def test_another_writers_repaired_stream_says_that_it_was_cut(sample):
    for path in sample.folder.rglob(".*"):
        path.unlink()
    shutil.rmtree(sample.stream.parent / "index")
    grow(sample.stream)
    recover(sample.folder).check(sample.emitted)
    assert ending(sample.stream) == "cut"


@pytest.mark.root
@pytest.mark.parametrize("keep_size", [[], ["--keep-size"]], ids=["tail", "beyond the end"])
def test_room_that_was_allocated_ahead_serves_the_repair(finished, mount, keep_size):
    disk = mount("ext4", 16)
    stream = stream_in(shutil.copytree(finished.folder, disk.path / "trace"))
    size = stream.stat().st_size
    mark(stream)
    unindex(stream, 2)
    subprocess.run(["fallocate", *keep_size, f"--offset={size}", "--length=4M", stream], check=True)
    disk.fill()
    recover(disk.path / "trace").check(finished.emitted)
    assert stream.stat().st_blocks * 512 <= size + 4096


def test_it_says_what_it_did_and_keeps_torn_bytes(sample):
    stream = sample.stream
    unindex(stream, 2)
    zero(stream, 6, 8192, 8192)
    torn, (before, _, after) = stream.read_bytes()[6 * PACKET:7 * PACKET], read_packets(stream)[5:8]
    grow(stream)
    said = run_recover(sample.folder).stdout
    for words in ("trimmed a tail of 8", "set aside packet 6", "closed 1 hole", "of 9 packets"):
        assert any(line.startswith(f"{stream}: ") and words in line for line in said.splitlines())
    (kept,) = (stream.parent / ASIDE).glob(f"*,bytes,{6 * PACKET},{stream.name}")
    assert torn.startswith(kept.read_bytes()) and kept.stat().st_size > PACKET - EVENT

    assert read_trace(sample.folder).discarded_packets == 1
    document = report(sample.folder)
    (gap,) = gaps(document)
    assert (gap["cause"], gap["packets"]) == ("crash", 1)
    assert gap["end_ns"] - gap["begin_ns"] == after.begin - before.end


def test_a_finished_trace_is_not_touched(sample):
    before = contents(sample.folder)
    assert not leftovers(sample.folder)
    assert run_recover(sample.folder).stdout == f"checked 1 trace folder: {NOTHING}\n"
    assert contents(sample.folder) == before


def test_a_kill_before_any_step_changes_nothing_in_the_end(sample, tmp_path):
    unindex(sample.stream, 2)
    zero(sample.stream, 0)
    zero(sample.stream, 6, 8192, 8192)
    grow(sample.stream)
    expected = shutil.copytree(sample.folder, tmp_path / "expected")
    assert numbers(recover(expected), sample.emitted) == sample.without(0, 6)
    assert interrupted_runs(sample.folder, results(expected), calls=RENAMES) >= 5


def test_metadata_that_is_cut_short(sample):
    (metadata,) = sample.folder.rglob("metadata")
    text = metadata_text(sample.folder)
    old = metadata.read_bytes()
    metadata.write_bytes(old + (old[:37] if LTTNG_MINOR == 13 else b"") + (
        b'\x1e{"name": "brace}", "id": 1' if text.startswith("\x1e")
        else b'event {\n\tname = "semicolon;";\n\tid = 1;'))
    recover(sample.folder).check(sample.emitted)
    assert metadata_text(sample.folder) == text


@pytest.mark.lttng(until=13)
def test_metadata_without_a_signature_as_the_kernel_has_it(sample):
    (metadata,) = sample.folder.rglob("metadata")
    metadata.write_bytes(metadata.read_bytes().replace(b"/* CTF 1.8 */", b" " * 13))
    unindex(sample.stream, 2)
    recover(sample.folder).check(sample.emitted)


@pytest.mark.parametrize("missing_from", [
    r'event \{|\x1e[^\x1e]*"event-record-class"', r'stream \{|\x1e[^\x1e]*"data-stream-class"',
    r'env \{|\x1e[^\x1e]*"clock-class"', "^"], ids=["event", "stream", "clock", "all"])
def test_packets_outlast_missing_metadata(sample, missing_from):
    (metadata,) = sample.folder.rglob("metadata")
    text, packets = metadata_text(sample.folder), sample.stream.read_bytes()
    metadata.write_text(text[:re.search(missing_from, text).start()])
    unindex(sample.stream, 2)
    for _ in range(2):
        assert "does not describe" in run_recover(sample.folder, status=1).stderr
        assert sample.stream.read_bytes() == packets

    # Another chunk of the trace has it.
    other = sample.folder / "archives/20260101T000000+0000-20260101T000001+0000-0/ust/uid/0/64-bit"
    other.mkdir(parents=True)
    (other / "metadata").write_text(text)
    recover(sample.folder).check(sample.emitted)


def test_strange_files_are_left_alone(sample, tmp_path):
    outside = tmp_path / "outside"
    outside.write_bytes(bytes(8192))
    (sample.stream.parent / "notes").write_text("what happened that night\n")
    (sample.stream.parent / "image").write_bytes(bytes(8192) + sample.stream.read_bytes())
    (sample.stream.parent / "link").symlink_to(outside)
    os.mkfifo(sample.stream.parent / "pipe")
    (sample.folder / "database/index").mkdir(parents=True)
    (sample.folder / "database/metadata").touch()
    (sample.folder / "database/table").write_bytes(bytes(8192))
    before = files_of(contents(sample.folder))
    grow(sample.stream)
    said = run_recover(sample.folder, status=1).stderr
    assert all(f"/{name}: " in said for name in ("notes", "image", "link", "pipe"))
    assert files_of(contents(sample.folder)) == before


def test_usage(tmp_path):
    for arguments in ((), ("a", "b"), ("--what", "a"), ("a", "--shm-path")):
        assert run_recover(*arguments, status=2).stdout == ""
    assert "holds no trace" in run_recover(tmp_path, status=1).stderr
    assert "No such file" in run_recover(tmp_path / "absent", status=1).stderr


@pytest.mark.parametrize("routed, options", [
    (False, ()), (True, ("--tracefile-size=256K", "--tracefile-count=3"))])
def test_a_kill_under_load(start_daemon, sandbox, disk, routed, options):
    daemon = start_daemon(config=f"disks: [{disk}]" if routed else "")
    session = daemon.trace(*LOSSLESS, *options)
    settled = sandbox.emit(events=10, size=4000, pin=True)
    session.stop()
    session.start()
    load = sandbox.emitter(seconds=600, size=4000, rate=16, pin=True).go()
    wait_until(lambda: sum(each["stored_bytes"] for each in status(daemon)["nodes"]) > 4 << 20,
               "packets to flow")
    crash(daemon, session.output)
    load.popen.kill()

    trace = recover(session.output)
    (run,) = trace.runs[load.tag, 0]
    assert len(run) > 60 and (run.start > 0 if options else trace.of(settled) == [range(10)])
    assert causes(report(session.output)) == {"crash"}
    assert report(session.output)["ended"] == "cut"
    assert all(gap["end_ns"] is None for gap in gaps(report(session.output)))


def test_a_trace_that_is_being_written_is_refused(each_daemon, sandbox):
    session = each_daemon.trace()
    emitted = sandbox.emit(pin=True)
    session.stop()
    unindexed = stream_in(session.output).parent / "index" / "chan_0.idx"
    unindexed.rename(sandbox.folder / "index")
    before = contents(session.output)
    assert "still being written" in run_recover(session.output, status=1).stderr
    assert contents(session.output) == before
    (sandbox.folder / "index").rename(unindexed)
    session.destroy()
    check_trace(session.output, emitted)


def route(stream, disk, uid):
    target = disk / f"{uid}/{'0' * 36}/0/0/ust/uid/0/64-bit" / stream.name
    target.parent.mkdir(parents=True)
    shutil.move(stream, target)
    stream.symlink_to(target)
    return target


def test_dangling_links(sample, tmp_path):
    stream, disk = sample.stream, tmp_path / "disk"
    target = route(stream, disk, os.getuid())
    disk.rename(tmp_path / "unmounted")
    before = contents(sample.folder)
    assert "mount its disk" in run_recover(sample.folder, status=1).stderr
    assert contents(sample.folder) == before

    (tmp_path / "unmounted").rename(disk)
    target.unlink()
    assert "nothing tells of a crash" in run_recover(sample.folder, status=1).stderr
    mark(stream)
    assert "removed the link" in run_recover(sample.folder).stdout
    assert not stream.is_symlink() and not list(sample.folder.rglob(f"{stream.name}.idx"))
    target.write_bytes(b"it has turned up")
    assert undone(sample.folder)[stream.relative_to(sample.folder)] == b"it has turned up"


def test_routed_files_are_repaired_only_by_way_of_their_trace(sample, tmp_path):
    target = route(sample.stream, tmp_path / "disk", os.getuid())
    shutil.copy(sample.stream.with_name("metadata"), target.parent)
    (target.parents[3] / ".origin").write_text(f"numadrain-origin 1\n{sample.folder}")
    grow(sample.stream)
    before = contents(tmp_path / "disk")
    assert "holds routed files" in run_recover(tmp_path / "disk", status=1).stderr
    assert contents(tmp_path / "disk") == before


@pytest.mark.root
def test_root_acts_as_the_owner(finished, sandbox):
    user = ordinary_user()
    folder = shutil.copytree(finished.folder, sandbox.folder / "trace")
    stream = stream_in(folder)
    shutil.rmtree(stream.parent / "index")
    zero(stream, 4)
    roots = sandbox.folder / f"disk/0/{'0' * 36}/0/0/ust/roots"
    roots.parent.mkdir(parents=True)
    roots.write_bytes(bytes(8192))
    (stream.parent / "roots").symlink_to(roots)
    for path in (folder, *folder.rglob("*")):
        os.lchown(path, user.pw_uid, user.pw_gid)

    assert "/roots: " in run_recover(folder, status=1).stderr
    assert roots.stat().st_size == 8192
    assert {path.lstat().st_uid for path in folder.rglob("*")} == {user.pw_uid}
    (stream.parent / "roots").unlink()
    assert numbers(recover(folder), finished.emitted) == finished.without(4)


def test_a_sender_resumes_after_recovery(network, sandbox, disk):
    collector = network.collector(f"disks: [{disk}]")
    daemon = network.sender()
    session = daemon.trace(f"--subbuf-size={PACKET}", "--num-subbuf=16")
    folder = network.site.folder(session)

    def deliver():
        emitted = sandbox.emit(events=400, size=EVENT, pin=True)
        session.stop()
        wait_until(lambda: backlog(daemon) == 0, "the backlog to be delivered")
        return emitted

    runs = [deliver()]
    collector.kill()
    collector.close()
    wait_until_let_go(folder)
    stream = stream_in(folder)
    acknowledged, last = stream.read_bytes(), read_packets(stream)[-1]

    # A write after the checkpoint had ended, and the one before it had not.
    later = bytearray(acknowledged[last.offset:][:4096])
    struct.pack_into("=5Q", later, 32, last.end + 1, last.end + 1, 84 * 8, 4096 * 8,
                     last.sequence + 2)
    stream.write_bytes(acknowledged + bytes(PACKET) + later + bytes(1 << 20))
    recover(folder).check(*runs)
    assert stream.read_bytes().startswith(acknowledged)
    assert read_packets(stream)[-1].sequence == last.sequence + 2
    # The hole, and the end of each stream.
    used = [each for each in stream_files(folder) if each.stat().st_size]
    assert journalled(folder, "packets") == {"crash": 1 + len(used)}

    zero(stream, 1)
    assert "before its checkpoint" in run_recover(network.site.output, status=1).stderr
    overwrite(stream, 0, acknowledged)

    collector = network.collector(f"disks: [{disk}]")
    session.start()
    runs.append(deliver())
    (checkpoint, *_) = network.site.output.glob("*/.state/*/*-ust/*")
    with open(checkpoint) as held:  # as by a stream that is opening
        with suppress(BlockingIOError):
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert "still being written" in run_recover(folder, status=1).stderr
    session.destroy()
    wait_until(lambda: backlog(daemon) == 0, "the backlog to be delivered")
    check_trace(folder, *runs)
    assert journalled(folder, "packets") == {} and collector.messages() == []
