# SPDX-License-Identifier: GPL-2.0-only
"""numadrain report: "lost nothing" needs proof, and each loss counts once."""
import fcntl
import json
import os
import random
import struct
import time

import pytest

from made_ctf import EPOCH, PACKET, MadeTrace, numbered
from reports import gaps, only_channel, report, run_report

pytestmark = pytest.mark.own

NOTHING = {"events": 0, "packets": 0}
BIRTH, STEP = 100 * 10**9, 10**9
END = BIRTH + 3 * STEP


def loss(begin, end, cause="ring_full", **counts):
    return {"type": "loss", "cause": cause, "begin": begin, "end": end, **NOTHING, **counts}


class Made(MadeTrace):
    """Packet n lasts from BIRTH + n * STEP to the next."""

    def packet(self, cpu, number, discarded=0):
        begin = BIRTH + number * STEP
        path = self.add_packet(cpu, number, numbered(begin, 0), numbered(begin + STEP, 1))
        with open(path, "r+b") as file:
            file.seek(72 - PACKET, os.SEEK_END)
            file.write(struct.pack("<Q", discarded))
        os.utime(path, ns=(0, EPOCH + begin + STEP))

    def lines(self, name, *lines):
        (self.folder / name).write_text("".join(json.dumps(line) + "\n" for line in lines))

    def journal(self, cpu, *entries):
        self.lines(f".chan_{cpu}.journal", {"numadrain_journal": 1, "cpu": cpu}, *entries)

    def end(self, cpu, *entries, how="in_order", last=END):
        self.lines(f".chan_{cpu}.ended",
                   {"numadrain_ended": 1, "ended": how, "last_packet_end": last}, *entries)

    def mark(self, cpu):
        self.remove(f".chan_{cpu}.ended")
        (self.folder / f".chan_{cpu}.unfinished").write_text("numadrain-unfinished 1\n0\n")

    def remove(self, *names):
        for name in names:
            (self.folder / name).unlink(missing_ok=True)

    def backdate(self, name):
        os.utime(self.folder / name, ns=(0, EPOCH + BIRTH - 10 * STEP))


@pytest.fixture
def trace(tmp_path):
    """Two streams of three packets, which ended in order."""
    made = Made(tmp_path / "trace")
    for cpu in (0, 1):
        for number in range(3):
            made.packet(cpu, number)
        made.end(cpu)
    return made


def test_streams_that_ended_in_order_lost_nothing(trace):
    (trace.folder / "chan_2").touch()
    trace.end(2, last=0)
    assert report(trace.folder).items() >= {"ended": "in_order", "at_least": False,
                                            "cut_from_ns": None, "lost": NOTHING}.items()
    assert run_report(trace.folder).stdout.endswith(" and lost nothing.\n")


@pytest.mark.parametrize("spoil, since", [
    (lambda trace: trace.mark(1), END),
    (lambda trace: trace.end(1, how="cut"), END),
    (lambda trace: trace.remove(".chan_1.ended"), END),
    (lambda trace: trace.lines(".chan_1.ended", "?"), END),
    (lambda trace: os.truncate(trace.folder / "chan_1", 2 * PACKET), END - STEP),
    (lambda trace: os.truncate(trace.folder / "chan_1", 0), BIRTH),
    (lambda trace: trace.remove("chan_1"), BIRTH),
    (lambda trace: trace.journal(1, loss(END - STEP, END, "crash", packets=1)), END - STEP),
    (lambda trace: (trace.remove("chan_1", ".chan_1.ended"),
                    trace.journal(1, loss(0, None, "crash", packets=1))), BIRTH),
    (lambda trace: trace.journal(1, loss(END, None, "switched_off")), END),
    (lambda trace: trace.end(1, loss(END, None, "disk_full", packets=2)), END),
], ids=["mark", "says cut", "no ending", "damaged ending", "shortened", "emptied", "deleted",
        "crash", "crash at once", "switched off", "open loss"])
def test_a_cut_is_told_with_its_time(trace, tmp_path, spoil, since):
    spoil(trace)
    document = report(trace.folder, f"--html={tmp_path}/page")
    assert document.items() >= {"ended": "cut", "complete": True, "at_least": True,
                                "cut_from_ns": EPOCH + since}.items()
    assert [each["ended"] for each in only_channel(document)["streams"]] == ["in_order", "cut"]
    date = time.strftime("%F %T", time.localtime((EPOCH + since) // 10**9))
    for text in (run_report(trace.folder).stdout, (tmp_path / "page").read_text()):
        assert f"cut from {date}" in text and "at least" in text and "lost nothing" not in text


def test_one_cut_folder_is_enough(trace, tmp_path):
    later = Made(tmp_path / "later", like=trace)
    later.packet(0, 3)
    later.mark(0)
    assert report(trace.folder)["ended"] == "in_order"
    assert report(tmp_path)["cut_from_ns"] == EPOCH + END + STEP


def test_other_writers_leave_it_unknown(trace):
    trace.remove(".chan_0.ended", ".chan_1.ended")
    assert report(trace.folder).items() >= {"ended": "unknown", "at_least": False}.items()
    result = run_report(trace.folder)
    assert "no loss is recorded" in result.stdout and result.stderr == ""
    assert "cut" not in result.stdout and "nothing" not in result.stdout


def test_a_trace_that_is_being_written_is_neither_cut_nor_damaged(trace):
    trace.mark(0)
    trace.mark(1)
    (trace.folder / ".chan_0.journal").write_text('{"numadrain_jou')
    with open(trace.folder / "chan_1", "ab") as file:
        file.write(bytes(100))
        file.flush()
        fcntl.lockf(file, fcntl.LOCK_EX)
        assert report(trace.folder).items() >= {"ended": "unknown", "being_written": True,
                                                "complete": True, "warnings": []}.items()
        assert "still being written" in run_report(trace.folder).stdout
    assert report(trace.folder, status=1)["ended"] == "cut"


def test_an_unfinished_ftrace_chunk_is_cut_unless_it_has_a_writer(tmp_path):
    work = tmp_path / "unfinished"
    work.mkdir()
    (work / "description").touch()
    with open(work / "ftrace_0", "w") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        assert report(tmp_path).items() >= {"ended": "unknown", "being_written": True}.items()
    document = report(tmp_path, status=1)
    assert document["ended"] == "cut" and "numadrain recover" in document["warnings"][0]


def test_entries_in_an_ending_are_counted_with_their_decoded_events(trace):
    trace.journal(0, loss(END, END + 1, "disk_full", packets=1, decoded_packets=1,
                          decoded_events=40))
    assert " lost 1 packet that held 40 events.\n" in run_report(trace.folder).stdout
    trace.end(0, loss(END + 1, END + 2, "disk_full", events=7, packets=3, decoded_packets=1,
                      decoded_events=60))
    document = report(trace.folder)
    assert document.items() >= {"lost": {"events": 7, "packets": 4}, "decoded_packets": 2,
                                "decoded_events": 100, "at_least": True}.items()
    assert gaps(document)[0]["decoded_events"] == 100
    assert ("lost at least 7 events, and 2 packets that held 100 events, and 2 packets whose"
            in run_report(trace.folder).stdout)


def test_a_gap_without_a_count_is_a_loss(trace):
    trace.journal(0, loss(BIRTH, END, "switched_off"))
    document = report(trace.folder)
    assert (document["ended"], document["at_least"]) == ("in_order", True)
    assert [(gap["cause"], gap["end_ns"]) for gap in gaps(document)] \
        == [("switched_off", EPOCH + END)]
    assert "lost an unknown number of events" in run_report(trace.folder).stdout


@pytest.mark.parametrize("leave, backdated", [
    (lambda trace: trace.journal(0, loss(5, 9, events=9), loss(9, None, packets=1)), None),
    (lambda trace: trace.journal(0, loss(BIRTH, END, events=9)), None),
    (lambda trace: trace.journal(0, loss(2 * END, 3 * END, events=9)), ".chan_0.journal"),
    (lambda trace: trace.end(0, loss(5, 9, packets=1), how="cut", last=9), None),
    (lambda trace: trace.end(0, last=2 * END), ".chan_0.ended"),
    (lambda trace: trace.mark(0), ".chan_0.unfinished"),
], ids=["journal", "journal of another boot", "later journal", "ending", "later ending", "mark"])
def test_what_an_earlier_session_left_does_not_count(trace, leave, backdated):
    trace.remove(".chan_0.ended", ".chan_1.ended")
    leave(trace)
    if backdated:
        trace.backdate(backdated)
    assert report(trace.folder).items() >= {"ended": "unknown", "lost": NOTHING}.items()


def test_a_channel_that_only_an_earlier_session_had_is_left_out(trace, tmp_path):
    earlier = Made(tmp_path / "earlier")
    earlier.packet(0, 0, discarded=9)
    earlier.journal(0, loss(BIRTH, None, events=9))
    for name in ("chan_0", ".chan_0.journal"):
        (earlier.folder / name).rename(trace.folder / name.replace("chan", "old"))
    document = report(trace.folder)
    assert (document["ended"], document["lost"]) == ("in_order", NOTHING)
    assert "old_0 is left out" in document["warnings"][0]


def add_lossy_stream(trace, cpu, chance):
    """As the tracer and the consumer would: the count may step back, and entries of one cause may
    merge across those of another. Returns the tracer's total within these packets."""
    first = chance.choice([0, 0, 7])
    start = most = chance.randrange(100) if first else 0
    entries = []
    trace.packet(cpu, first, most)
    for number in range(first + 1, first + chance.randrange(2, 30)):
        count = max(0, most + chance.choice([-2, 0, 1, 5, 40]))
        trace.packet(cpu, number, count)
        if count <= most:
            continue
        begin, cause = BIRTH + number * STEP, chance.choice(["ring_full", "reserve_full"])
        like = [entry for entry in entries if entry["cause"] == cause]
        if like and chance.random() < 0.6:
            like[-1].update(end=begin + STEP, events=like[-1]["events"] + count - most)
        else:
            entries.append(loss(begin, begin + STEP, cause, events=count - most))
        most = count
    chance.shuffle(entries)
    trace.journal(cpu, *entries[chance.choice([0, 0, 1]):])
    return most - start


def test_the_total_is_the_tracers_however_entries_merge(tmp_path):
    trace, chance = Made(tmp_path / "trace"), random.Random(1)
    expected = [add_lossy_stream(trace, cpu, chance) for cpu in range(200)]
    streams = only_channel(report(trace.folder))["streams"]
    assert [stream["lost"]["events"] for stream in streams] == expected
