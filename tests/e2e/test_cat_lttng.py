# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain cat` on LTTng traces and live sessions, against babeltrace2."""
import os
import re
import select
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from catting import LEAKY_PARSERS, cat, events, gaps, numbers, read, run_cat, seconds, strict_json
from made_ctf import EPOCH, HEADER, PACKET, MadeTrace, numbered, typed
from support import LOSSLESS, STEADY, PAGE, ROOMY, TINY
from tests.harness import (DEADLINE, NUMADRAIN, STOCK, Sessiond, babeltrace, free_port,
                           read_packets, read_trace, stream_files, wait_until)
from tests.harness.collector import Collector, Site
from tests.harness.relayd import Relayd

LINE = re.compile(r"\[(\d+)\.(\d+)\] (\S+) (\S+): \{ cpu_id = (\d+) \}.*"
                  r"\{ tag = (\d+), thread = (\d+), number = (\d+),")

pytestmark = pytest.mark.own


def check_against_babeltrace(folder):
    items = cat(folder)
    assert [item["time"] for item in items] == sorted(item["time"] for item in items)
    theirs = [(int(whole + fraction), host.split(":")[0], name, *map(int, rest))
              for whole, fraction, host, name, *rest
              in LINE.findall(babeltrace("--clock-seconds", "--no-delta", folder))]
    ours = [(event["time"], event["host"], event["name"], event["cpu"],
             *(event["fields"][key] for key in ("tag", "thread", "number")))
            for event in events(items)]
    assert theirs and sorted(ours) == sorted(theirs)  # the two may break a tie differently
    return items


def test_routed_chunks_with_two_channels(start_daemon, sandbox, disk):
    session = start_daemon(config=f"disks: [{disk}]").create()
    session.add_channel(*LOSSLESS, "--tracefile-size=64K", name="first_1", only_tag=1)
    session.add_channel(*LOSSLESS, name="second", only_tag=2)
    session.lttng("add-context", "--userspace", "--channel=second", "--type=procname")
    session.start()
    for _ in range(2):
        sandbox.emit(threads=2, events=1500, size=100, pin=True, tag=1)
        sandbox.emit(events=10, tag=2)
        session.rotate()
    session.destroy()

    items = check_against_babeltrace(session.output)
    assert len(items) == 6020
    second = cat("--channel=second", session.output)
    assert second == [item for item in items if item["fields"]["tag"] == 2]
    assert {item["context"]["procname"] for item in second} == {"emit"}
    cpu = items[0]["cpu"]
    assert cat("--channel=first_1", f"--cpu={cpu}", session.output) == \
        [item for item in items if item["cpu"] == cpu and item["fields"]["tag"] == 1]
    assert cat("--begin", seconds(items[100]["time"]), "--end", seconds(items[4000]["time"]),
               "--event=emit:num*", session.output) == \
        [item for item in items if items[100]["time"] <= item["time"] <= items[4000]["time"]]
    assert read("--event=other", session.output) == (
        [], "numadrain: warning: no event that was read matches 'other'\n")

    link = max(stream_files(session.output), key=lambda path: path.stat().st_size)
    link.resolve().unlink()
    left, said = read(session.output, status=1)
    assert 0 < len(events(left)) < len(items)
    assert f"error: {link}: the link to {os.readlink(link)} dangles" in said
    assert "numadrain gather --to OUT DIR" in said


def test_overlapping_snapshots_give_each_event_once(daemon, sandbox):
    session = daemon.trace(*ROOMY, create=("--snapshot",))
    for _ in range(2):
        sandbox.emit(threads=2, events=500)
        session.snapshot()
    assert len(events(check_against_babeltrace(session.output))) == 2000


def test_a_collectors_output(start_daemon, sandbox):
    site = Site(sandbox)
    with Collector(sandbox, site.collector_config()), \
            start_daemon(config=site.sender_config()) as daemon:
        session = daemon.trace(*LOSSLESS)
        sandbox.emit(events=100)
        session.rotate()
        sandbox.emit(events=50)
        session.destroy()
    assert list(site.output.glob("*/.state"))
    assert numbers(check_against_babeltrace(site.output)) == [*range(100), *range(50)]


def test_discarded_events_and_a_crashs_zero_tail(daemon, sandbox, tmp_path):
    session = daemon.trace(*TINY)
    emitter = sandbox.emitter(events=PAGE // 10, size=1000, pin=True).ready()
    with daemon.consumer.paused():
        emitted = emitter.finish()
    session.destroy()

    items = check_against_babeltrace(session.output)
    lost = sum(gap["count"] for gap in gaps(items) if gap["lost"] == "events")
    assert lost == read_trace(session.output).discarded_events > 0
    assert len(events(items)) + lost == emitted.events

    stream = max(stream_files(session.output), key=lambda path: len(read_packets(path)))
    size = stream.stat().st_size
    os.truncate(stream, size + 4 * PAGE)
    left, said = read(session.output, status=1, env={**os.environ, "TMPDIR": str(tmp_path)})
    assert left == items and f"{stream}: no packet at byte {size} " in said
    assert list(tmp_path.iterdir()) == []


def three_packets_on_two_cpus(folder):
    """Event n is at time n. Returns the file of CPU 0, which has the even ones."""
    trace = MadeTrace(folder)
    for cpu in (1, 0):
        for packet in range(3):
            stream = trace.add_packet(cpu, packet, *(
                numbered(n, n) for n in (4 * packet + cpu, 4 * packet + cpu + 2)))
    return stream


@pytest.mark.parametrize("size, lacks", [(2 * PACKET + 100, {8, 10}), (50, set(range(0, 12, 2)))])
def test_a_cut_stream_gives_its_whole_packets(tmp_path, size, lacks):
    stream = three_packets_on_two_cpus(tmp_path / "trace")
    os.truncate(stream, size)
    items, said = read(stream.parent, status=1)
    assert numbers(items) == sorted(set(range(12)) - lacks)
    assert said == (f"numadrain: error: {stream}: the packet at byte {size // PACKET * PACKET}"
                    " is cut short\n")


def test_with_no_room_for_a_copy_the_error_says_so(tmp_path):
    stream = three_packets_on_two_cpus(tmp_path / "trace")
    os.truncate(stream, PACKET + 100)
    said = run_cat(stream.parent, status=1, env={**os.environ, "TMPDIR": str(stream)}).stderr
    assert "TMPDIR chooses the place" in said


def test_a_damaged_event_costs_the_rest_of_its_packet(tmp_path):
    stream = three_packets_on_two_cpus(tmp_path / "trace")
    with open(stream, "r+b") as file:
        file.seek(PACKET + HEADER + len(numbered(0, 0)[1]))
        file.write(b"\x55")
    items, said = read(stream.parent, status=1)
    assert numbers(items) == [0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 11]
    assert f"{stream}: the rest of the packet at byte {PACKET} cannot be read: " in said
    assert numbers(cat("--cpu=1", stream.parent)) == [1, 3, 5, 7, 9, 11]


def test_reading_goes_on_after_each_damage_and_into_later_chunks(tmp_path):
    first = MadeTrace(tmp_path / "0")
    later = MadeTrace(tmp_path / "1", like=first)
    for number in range(8):
        (first if number < 6 else later).add_packet(0, number, numbered(10 * number, number))
    with open(first.folder / "chan_0", "r+b") as file:
        for offset in (0, 2 * PACKET, 4 * PACKET + HEADER, 5 * PACKET + HEADER):
            file.seek(offset)
            file.write(b"\x55")
    items, said = read(tmp_path, status=1)
    assert numbers(items) == [1, 3, 6, 7]
    assert re.findall(r"packet at byte (\d+)", said) == [str(n * PACKET) for n in (0, 2, 4, 5)]


def test_a_trace_of_another_tracer(tmp_path):
    (tmp_path / "metadata").write_text("""/* CTF 1.8 */
        trace { major = 1; minor = 8; byte_order = le; };
        event { name = "plain"; fields := struct { integer { size = 8; } number; }; };""")
    (tmp_path / "stream").write_bytes(bytes([4, 5, 6]))
    items = cat(tmp_path)
    assert [(item["channel"], item["cpu"], item["name"]) for item in items] == \
        [("stream", None, "plain")] * 3
    assert numbers(items) == [4, 5, 6] and cat("--channel=stream", tmp_path) == items


def test_chunks_that_are_missing_or_torn(tmp_path):
    first = MadeTrace(tmp_path / "0")
    chunks = {0: first, 3: MadeTrace(tmp_path / "3", like=first),
              4: MadeTrace(tmp_path / "4", like=first)}
    for number, chunk in chunks.items():
        chunk.add_packet(0, number, numbered(10 * number, number))
    items = cat(tmp_path)
    assert numbers(items) == [0, 3, 4]
    assert items[1] == {"type": "gap", "time": EPOCH, "end": EPOCH + 30, "host": "here",
                        "channel": "chan", "cpu": 0, "lost": "packets", "count": 2}

    metadata = tmp_path / "4/metadata"
    metadata.write_text(metadata.read_text()[:-30])
    left, said = read(tmp_path, status=1, env=LEAKY_PARSERS)
    assert left == items[:-1] and f"{metadata.parent}: its metadata" in said


def test_every_type_of_field(tmp_path):
    MadeTrace(tmp_path / "trace").add_packet(2, 0, typed(5, b"\x1b[0m\xc2\x9b \xed\xa0\x80 \xc3"))
    assert "least = -9223372036854775808" in subprocess.run(
        ["babeltrace2", tmp_path], capture_output=True, text=True, errors="replace").stdout
    (event,) = cat(tmp_path)
    assert event["fields"] == {
        "least": -2**63, "most": 2**64 - 1, "reals": [0.1 + 0.2, "NaN", "-Infinity"],
        "kind": {"value": 1, "label": "count"}, "either": 77,
        "inner": {"state": {"value": 9, "label": None}, "length": 0, "none": []},
        "text": "\x1b[0m\x9b \\xed\\xa0\\x80 \\xc3"}
    assert run_cat(tmp_path).stdout == (
        f"{seconds(EPOCH + 5)} chan [002] made:typed least=-9223372036854775808"
        " most=0xffffffffffffffff reals=[0.30000000000000004 nan -inf] kind=1<count> either=77"
        r' inner={state=9 length=0 none=[]} text="\x1b[0m\xc2\x9b \xed\xa0\x80 \xc3"' "\n")


class Live:
    def __init__(self, sandbox, daemon, relayd, *options, period=20000, channel=LOSSLESS):
        self.sandbox = sandbox
        self.relayd = relayd
        self.session = daemon.trace(
            *channel, *options, name="a-session-to-follow",
            create=(f"--live={period}", f"--set-url={relayd.url('live')}"))

    def follow(self, *options):
        """A viewer sees only what comes after it attaches, so this emits until it has."""
        popen = self.sandbox.start([NUMADRAIN, "cat", "--follow", *options,
                                    self.relayd.live_url(self.session.name)],
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE)

        def has_output():
            self.sandbox.emit(events=1, tag=99)
            return select.select([popen.stdout], [], [], 0.1)[0]
        wait_until(has_output, "the first live event")
        return popen


@pytest.fixture
def live(sandbox):
    with Relayd(sandbox) as relayd, Sessiond(sandbox, STOCK) as daemon:
        yield Live(sandbox, daemon, relayd)


def test_following_a_live_session_to_its_end(live, sandbox):
    popen = live.follow("--format=jsonl")
    emitted = sandbox.emit(threads=2, events=100, pin=True)
    items = []
    while len(items) < emitted.events:
        item = strict_json(popen.stdout.readline())
        if item["fields"]["tag"] == emitted.tag:
            items.append(item)
    assert [item["time"] for item in items] == sorted(item["time"] for item in items)
    cpus = sorted(os.sched_getaffinity(0))
    for thread in range(2):
        own = [item for item in items if item["fields"]["thread"] == thread]
        assert numbers(own) == list(range(100))
        assert {(item["cpu"], item["host"]) for item in own} == \
            {(cpus[thread % len(cpus)], socket.gethostname())}

    absent = live.relayd.live_url("absent")
    assert f"error: {absent}: " in run_cat("--follow", absent, status=1).stderr
    live.session.destroy()
    assert popen.communicate(timeout=DEADLINE) == ("", "") and popen.returncode == 0


@pytest.mark.own
@pytest.mark.parametrize("period", [20000, 1000000])
def test_a_follower_gets_the_last_events_of_programs_and_of_the_session(sandbox, daemon, buffers,
                                                                        period):
    def is_whole():
        """A follower that is held up for a second may miss events, but not silently."""
        with ThreadPoolExecutor() as reader, Relayd(sandbox) as relayd:
            live = Live(sandbox, daemon, relayd, buffers, period=period)
            popen = live.follow("--format=jsonl")
            lines = reader.submit(popen.stdout.readlines)
            resident = sandbox.emitter(**STEADY).go()
            runs = [sandbox.emit(events=10) for _ in range(8)]
            live.session.destroy()
            resident.interrupt()
            items = list(map(strict_json, lines.result(DEADLINE)))
            assert (popen.wait(DEADLINE), popen.stderr.read()) == (0, "")
        if any(item["type"] == "gap" for item in items):
            return False
        for run in runs:
            assert numbers(item for item in items if item["fields"]["tag"] == run.tag) \
                == list(range(10))
        return True

    wait_until(is_whole, "a run without a gap")


def test_a_program_whose_end_a_follower_may_have_missed_is_a_gap(sandbox):
    with Relayd(sandbox) as relayd, Sessiond(sandbox, STOCK) as daemon:
        live = Live(sandbox, daemon, relayd, "--buffers-pid")
        popen = live.follow("--format=jsonl")
        program = sandbox.emitter(**STEADY).go()
        items = map(strict_json, popen.stdout)
        next(item for item in items if item.get("fields", {}).get("tag") == program.tag)
        program.interrupt()
        live.session.destroy()
        assert ("gap", None) in [(item["type"], item.get("count")) for item in items]


@pytest.mark.own
def test_a_follower_counts_what_is_discarded_between_its_batches(sandbox, daemon):
    with Relayd(sandbox) as relayd:
        live = Live(sandbox, daemon, relayd, channel=("--subbuf-size=4096", "--num-subbuf=2"))
        popen = live.follow("--format=jsonl", "--channel=chan")
        runs = []
        for _ in range(4):
            program = sandbox.emitter(events=3000, pin=True).ready()
            with daemon.consumer.paused():
                runs.append(program.finish())
            live.session.stop()
            live.session.start()
        live.session.stop()
        items = []
        while sum(item.get("count", 1) for item in items) < sum(run.events for run in runs):
            item = strict_json(popen.stdout.readline())
            items += [item] if item.get("fields", {}).get("tag") != 99 else []
        lost = live.session.discarded_events()
        live.session.destroy()
        assert popen.communicate(timeout=DEADLINE) == ("", "")
    assert sum(item.get("count", 0) for item in items) == lost > 0
    assert {item["channel"] for item in items} == {"chan"}


def test_an_interrupted_follower_finishes_its_file(live):
    popen = live.follow("--format=chrome")
    popen.send_signal(signal.SIGINT)
    document = strict_json(popen.communicate(timeout=DEADLINE)[0])
    assert "emit:numbered" in {entry["name"] for entry in document["traceEvents"]}
    assert popen.returncode == -signal.SIGINT


def test_an_idle_follower_ends_when_its_reader_leaves(live):
    popen = live.follow()
    popen.stdout.close()
    assert popen.wait(DEADLINE) == 0 and popen.stderr.read() == ""


def test_a_relay_that_dies_is_an_error(live):
    popen = live.follow()
    live.relayd.kill()
    said = popen.communicate(timeout=DEADLINE)[1]
    assert popen.returncode == 1 and said.startswith("numadrain: error: net://")
    assert len(said.splitlines()) == 1


def test_a_relay_that_is_not_there():
    url = f"net://127.0.0.1:{free_port()}/host/a/b"
    assert f"error: {url}: " in run_cat("--follow", url, status=1).stderr
