# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain cat` on traces that are not all there: it prints what it can, and tells the rest."""
import fcntl
import json
import os
import signal
import subprocess

import pytest

from catting import LEAKY_PARSERS, cat, numbers, read, seconds, strict_json
from made_ctf import HEADER, PACKET, MadeTrace, numbered
from made_dat import Maker
from support import LOSSLESS
from tests.harness import DEADLINE, NUMADRAIN, wait_until

pytestmark = pytest.mark.own


def routed(tmp_path):
    """Events 1 and 3, one of each tracer, are behind links."""
    trace, disk, maker = MadeTrace(tmp_path / "trace/ust"), tmp_path / "disk", Maker()
    disk.mkdir()
    trace.add_packet(0, 0, numbered(0, 0))
    maker.write(tmp_path / "trace/a.dat", {0: [maker.page(2, maker.event(2))]})
    maker.write(tmp_path / "trace/b.dat", {1: [maker.page(3, maker.event(3))]})
    for file in (trace.add_packet(1, 0, numbered(1, 1)), tmp_path / "trace/b.dat"):
        file.symlink_to(file.rename(disk / file.name))
    assert numbers(cat(tmp_path / "trace")) == numbers(cat(tmp_path)) == [0, 1, 2, 3]
    return tmp_path / "trace", disk


def test_dangling_links_fail_and_name_the_remedy(tmp_path):
    trace, disk = routed(tmp_path)
    disk.rename(tmp_path / "elsewhere")
    items, said = read(trace, status=1)
    assert numbers(items) == [0, 2] and said.count("dangles") == 2
    assert said.count("`numadrain gather --to OUT DIR`") == 1


@pytest.mark.root
def test_forbidden_links_fail_and_name_the_remedy(tmp_path):
    trace, disk = routed(tmp_path)
    disk.chmod(0)
    result = subprocess.run(["setpriv", "--bounding-set=-dac_override,-dac_read_search", NUMADRAIN,
                             "cat", trace], capture_output=True, text=True, timeout=DEADLINE)
    assert (result.returncode, len(result.stdout.splitlines())) == (1, 2)
    assert result.stderr.count("Permission denied") == 2
    assert "`numadrain gather DIR` as root" in result.stderr


def test_drops_that_only_the_statistics_count_are_told(tmp_path):
    maker = Maker()
    maker.write(tmp_path / "t.dat", {cpu: [maker.page(1, maker.event(cpu))] for cpu in (0, 1)}, [
        (2, b"CPU: 1\nentries: 0\noverrun: 9\ncommit overrun: 2\ndropped events: 40\n\0"),
        (2, b"\nBuffer: other\n\n\0"), (2, b"CPU: 0\ncommit overrun: 0\ndropped events: 5\n\0")])
    (line,) = read(tmp_path)[1].splitlines()
    assert "CPU 1 of ftrace lost 42 events" in line


def make_unfinished(folder, pages, **kind):
    maker = Maker(**kind)
    return maker.write_unfinished(folder, {
        cpu: [maker.page(1 + 2 * page + cpu, maker.event(2 * page + cpu, text=b"x" * 2000))
              for page in range(pages)] for cpu in (0, 1)})


def test_an_unfinished_chunk_is_read_while_it_is_finished(tmp_path):
    make_unfinished(tmp_path, 200)
    with subprocess.Popen([NUMADRAIN, "cat", "--format=jsonl", tmp_path], text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as reader:
        lines = [reader.stdout.readline()]  # the pipe is too small for the rest
        subprocess.run([NUMADRAIN, "recover", tmp_path], check=True, timeout=DEADLINE)
        lines += reader.stdout.readlines()
    items = list(map(strict_json, lines))
    assert reader.returncode == 0 and numbers(items) == list(range(400))
    assert items == read(tmp_path / "trace.dat")[0]


def test_an_unfinished_chunk_is_being_written_or_else_cut(tmp_path):
    work = make_unfinished(tmp_path, 3)
    with open(work / "ftrace_0") as writer:
        fcntl.lockf(writer, fcntl.LOCK_SH)
        items, said = read(tmp_path)
    assert numbers(items) == list(range(6)) and "still being written" in said and "cut" not in said
    left, said = read(tmp_path)
    assert left == items and "the trace is cut, so events from 0.000000005 on may be" in said


@pytest.mark.parametrize("clock, span", [
    ("mono", "0.000000010 and 0.000000021"), ("uptime", "0.100000000 and 0.210000000"),
    ("counter", "10 and 21")])
def test_a_time_when_ftrace_was_switched_off_is_told_once(tmp_path, clock, span):
    work = make_unfinished(tmp_path, 1, clock=clock)
    for cpu in (0, 1):
        lines = [{"numadrain_journal": 1, "cpu": cpu},
                 {"type": "loss", "cause": "switched_off", "begin": 10 + cpu, "end": 20 + cpu,
                  "events": 0, "packets": 0}]
        (work / f".ftrace_{cpu}.journal").write_text("\n".join([*map(json.dumps, lines), ""]))
    (line,) = [line for line in read(tmp_path)[1].splitlines() if "switched" in line]
    assert f"events between {span} are missing" in line


def test_a_session_is_being_written_and_then_cut(start_daemon, sandbox):
    daemon = start_daemon()
    session = daemon.trace(*LOSSLESS)
    sandbox.emit(events=10, pin=True)
    session.stop()
    items, said = read(session.output)
    assert len(items) == 10 and "still being written" in said and "cut" not in said

    daemon.expected_status = -signal.SIGKILL
    daemon.kill_consumer()
    wait_until(lambda: "being written" not in read(session.output)[1], "the consumer to die")
    left, said = read(session.output)
    assert left == items
    assert said.split("the trace is cut, so events from ")[1] >= seconds(items[-1]["time"])


def test_a_busy_session_can_be_read_at_any_moment(daemon, sandbox):
    session = daemon.trace(*LOSSLESS)
    emitter = sandbox.emitter(events=2000, size=1000, pin=True, rate=2).go()
    runs = [read("--event=none", session.output)[1] for _ in range(5)]
    emitter.finish()
    assert all("still being written" in said and "error" not in said for said in runs)
    stored = numbers(read(session.output)[0])
    assert stored and stored == list(range(len(stored)))


@pytest.fixture
def busy(tmp_path):
    """A stream of three packets, whose writer is alive."""
    trace = MadeTrace(tmp_path / "trace")
    for number in range(3):
        stream = trace.add_packet(0, number, numbered(number, number))
    with open(stream, "r+b", buffering=0) as file:
        fcntl.lockf(file, fcntl.LOCK_SH)
        yield trace.folder, file


@pytest.mark.parametrize("size, stored", [(2 * PACKET + 100, 2), (5 * PACKET, 3), (20, 0)])
def test_a_packet_that_is_being_written_is_no_damage(busy, size, stored):
    folder, file = busy
    file.truncate(size)
    items, said = read(folder)
    assert numbers(items) == list(range(stored)) and "still being written" in said


def test_an_event_that_the_metadata_lacks_so_far_is_no_damage(busy):
    folder, file = busy
    os.pwrite(file.fileno(), b"\x55", PACKET + HEADER)
    items, said = read(folder)
    assert numbers(items) == [0] and f"cannot be read yet from the packet at byte {PACKET}" in said


@pytest.mark.parametrize("kept", [0, -30])
def test_metadata_that_is_not_whole_yet_is_no_damage(busy, kept):
    metadata = busy[0] / "metadata"
    metadata.write_text(metadata.read_text()[:kept])
    items, said = read(busy[0], env=LEAKY_PARSERS)
    assert items == [] and "yet, so no event can be read" in said
