# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain cat`: --where, the forms of time, seeking, --pretty and following a folder."""
import os
import re
import subprocess

import pytest

from catting import FIXTURES, cat, events, gaps, numbers, read, run_cat, seconds, strict_json
from made_ctf import EPOCH, MadeTrace, numbered, typed
from made_dat import Maker
from recording import Recorder
from tests.harness import DEADLINE, NUMADRAIN

pytestmark = pytest.mark.own

IN_PARIS = {**os.environ, "TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}


@pytest.mark.parametrize("expression, expected", [
    ("number == 2", [2]), ("number != 2 && number<4", [0, 1, 3]), ("number >= 0x4", [4, 2**64 - 1]),
    ("number == 18446744073709551614", []), ("number > 2.5 && !(number > 3)", [3]),
    ("number == 0 || number == 1 && small == 0", [0]),
    ("number & 4 && small == -2", [4, 2**64 - 1]),
    ('text == "n1"', [1]), ("text ~ 'n[23]'", [2, 3]), ("!number", [0]),
    ("octets[0] == number && common_pid == 42 && $ctx.comm == 'worker'", [1]),
    ("text == 1 || text != 1", [])])
def test_where(tmp_path, expression, expected):
    maker = Maker()
    maker.write(tmp_path / "t.dat", {0: [maker.page(1, *(
        maker.event(number, text=b"n%d" % number) for number in (0, 1, 2, 3, 4, 2**64 - 1)))]})
    assert numbers(cat("--where", expression, tmp_path)) == expected


def test_where_reaches_members_and_labels_and_warns_of_a_field_that_nothing_has(tmp_path):
    MadeTrace(tmp_path / "t").add_packet(0, 0, typed(1, b"a"), numbered(2, 5))
    assert len(cat("--where=kind == 'count'", "--where=inner.state == 9", tmp_path)) == 1
    assert read("--where=text == a", tmp_path) == (
        [], "numadrain: warning: no event that was read has the field 'a'\n")


@pytest.mark.parametrize("expression, complaint", [
    ("a = 1", "expected '=='"), ("a == 4k", "without a unit"), ("(a", r"'\)' at its end"),
    ("a == 'x", "closing quote"), ("a and b", "at 'and b'"), ("", "expected a field"),
    ("(" * 5000, "over 1000 terms")], ids=range(7))
def test_a_wrong_expression(expression, complaint):
    assert re.search(complaint, run_cat("--where", expression, "x", status=2).stderr)


@pytest.mark.parametrize("begin, first", [
    ("+1.5s", 2), ("+1", 1), ("+2h", 7200), ("23:13:21.5", 2), ("23:00", 0), ("01:13:20", 7200),
    ("2023-11-14 23:13:21.123 CET", 1), ("2023-11-14 22:13:21.124 UTC", 2),
    ("2023-11-14T17:13:22-0500", 2), ("2023-11-15", 7200)])
def test_forms_of_time(tmp_path, begin, first):
    """The first event is at 23:13:20.123 in Paris."""
    MadeTrace(tmp_path / "t").add_packet(0, 0, *(numbered(n * 10**9, n) for n in (0, 1, 2, 7200)))
    assert numbers(read("--begin", begin, tmp_path, env=IN_PARIS)[0])[0] == first


@pytest.mark.parametrize("begin, complaint", [
    ("2023-02-30", "it takes"), ("2023-11-14 23:13 PST", "local zone"), ("+", "it takes"),
    ("25:00", "it takes"), ("12:00", "have no date")])
def test_a_time_that_cannot_be_placed(begin, complaint):
    assert complaint in run_cat("--begin", begin, FIXTURES / "guest.dat", status=2,
                                env=IN_PARIS).stderr


def test_seeking_gives_what_reading_through_does(tmp_path):
    trace, maker = MadeTrace(tmp_path / "ust"), Maker()
    for packet in [*range(20), *range(22, 40)]:
        trace.add_packet(0, packet, numbered(10 * packet, packet), numbered(10 * packet + 10, 0))
    maker.write(tmp_path / "t.dat", {0: [
        maker.page(10 * page, maker.event(page), maker.event(0, delta=9), lost=3 * (page == 20))
        for page in range(40)]})
    everything = cat(tmp_path)
    assert len(gaps(everything)) == 2
    for begin, end in [(5, 30), (200, 200), (201, 205), (210, 500), (220, 221), (399, 400)]:
        begin, end = EPOCH + begin, EPOCH + end
        assert cat("--begin", seconds(begin), "--end", seconds(end), tmp_path) == [
            item for item in everything
            if item.get("end", item["time"]) >= begin and item["time"] <= end]


def test_what_lies_before_the_beginning_is_not_decoded(tmp_path):
    trace, maker = MadeTrace(tmp_path / "ust"), Maker()
    for packet in range(9):
        trace.add_packet(0, packet, numbered(packet, packet) if packet else (0, b"\x63" * 17))
    maker.write(tmp_path / "t.dat", {0: [maker.page(1, b"\x1c" * 8)] + [
        maker.page(page, maker.event(page, delta=0)) for page in range(2, 9)]})
    assert len(re.findall("error", read(tmp_path, status=1)[1])) == 2
    assert numbers(cat("--begin", seconds(EPOCH + 8), tmp_path)) == [8, 8]


def test_a_seek_goes_on_past_damage_just_before_the_beginning(tmp_path):
    trace = MadeTrace(tmp_path / "ust")
    for packet in range(9):
        time = 10 * packet
        trace.add_packet(0, packet, (time, b"\x63" * 17) if packet == 6 else numbered(time, packet),
                         numbered(time + 5, packet))
    assert numbers(read("--begin", seconds(EPOCH + 72), tmp_path, status=1)[0]) == [7, 8, 8]


def test_pretty_has_the_kernels_formats_and_stacks():
    text = run_cat("--pretty", FIXTURES / "guest.dat").stdout
    assert re.search(r"(?m)^53\.\d{9} \(\+0\.\d{9}\) \[003\] rcu_preempt-16 sched:sched_switch: "
                     r"prev_comm=rcu_preempt prev_pid=16 prev_prio=120 prev_state=I ==> ", text)
    assert len(re.findall(r"process_exit: .*\n(    => .*\n)*    => do_syscall_64", text)) == 12
    assert "kernel_stack" not in text and "\a" not in text and text.count("GAP: ") == 2


def test_pretty_has_dates_and_user_functions(sandbox):
    recorder = Recorder(sandbox)
    recorder.run("-t", "ip", recorder.emit, "--events=2")
    lines = run_cat("--pretty", "-e", "emit:*", recorder.output).stdout.splitlines()
    assert len(lines) == 2
    assert re.fullmatch(r"\d{4}-\d\d-\d\d [\d:]{8}\.\d{9} \(\+0\.\d{9}\) \[\d+\] emit-\d+ "
                        r"emit:numbered: .* number=1 .* in \w+\+\w+ .*of emit\S*", lines[1])


def test_following_a_folder_gives_each_event_once_while_it_is_recorded(sandbox):
    recorder = Recorder(sandbox)
    script = '"$0" --events=10; read line; "$0" --events=30000 --tag=1 --threads=2 --rate=2'
    recording = sandbox.start(recorder.command("sh", "-c", script, recorder.emit),
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    recording.stdout.readline()
    follower = sandbox.start([NUMADRAIN, "cat", "--format=jsonl", "-f", "-e", "emit:*",
                              recorder.output], stdout=subprocess.PIPE)
    lines = [follower.stdout.readline() for _ in range(10)]
    print(file=recording.stdin, flush=True)
    lines += follower.stdout.readlines()
    assert recording.wait(DEADLINE) == 0 and follower.wait(DEADLINE) == 0
    assert len(events(map(strict_json, lines))) == 60010
    assert sorted(lines) == sorted(
        run_cat("--format=jsonl", "-e", "emit:*", recorder.output).stdout.splitlines(True))
