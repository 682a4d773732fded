# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain cat` on trace.dat files, against `trace-cmd report`.

fixtures/guest.dat is from trace-cmd 3.1.6 in numa-guest: four CPUs, the clock mono, a second
instance, markers, stacks, and a ring that overflowed twice."""
import random
import re
import shutil
import subprocess

import pytest

from catting import FIXTURES, cat, events, gaps, numbers, read, run_cat, seconds
from made_dat import PAGE, Maker
from tests.harness import DEADLINE, Unavailable

RECORDING = FIXTURES / "guest.dat"
# trace-cmd 3.3 has a column of flags after the CPU.
LINE = re.compile(r"(?:(\w+):)? *(.+)-(\d+) +\[(\d+)\](?:-0x\w+| \S{5})? +"
                  r"(\d+)\.(\d{9}): (\w+): +(.*)")

pytestmark = pytest.mark.own


def trace_cmd(*arguments):
    if not shutil.which("trace-cmd"):
        raise Unavailable("needs trace-cmd: run scripts/install-packages test")
    return subprocess.run(["trace-cmd", *arguments], check=True, capture_output=True, text=True,
                          errors="replace", timeout=DEADLINE).stdout


def converted(folder, *options):
    trace_cmd("convert", "-i", RECORDING, "-o", folder / "trace.dat", *options)
    return folder / "trace.dat"


def check_against_trace_cmd(path):
    """The same events in the same order, with the same plain fields and the same losses."""
    items, report = cat(path), trace_cmd("report", "-t", "-R", "-N", "-i", path)
    lines = [match for match in map(LINE.fullmatch, report.split("\n")) if match]
    assert lines and len(lines) == len(events(items))
    for event, line in zip(events(items), lines):
        instance, comm, pid, cpu, whole, fraction, name, fields = line.groups()
        assert (event["channel"], event["cpu"], event["time"], event["name"].split(":")[1]) == \
            (instance or "ftrace", int(cpu), int(whole + fraction), name)
        assert event["context"] == {"pid": int(pid), "comm": comm}
        for key, shown in re.findall(r"(\w+)=(-?\d+)(?= |$)", fields):
            assert event["fields"][key] == int(shown), line[0]
    by_end = sorted(gaps(items), key=lambda gap: gap["end"])  # which is where trace-cmd has them
    assert [(str(gap["cpu"]), str(gap["count"] or "")) for gap in by_end] == \
        re.findall(r"CPU:(\d+) \[(\d*) ?EVENTS DROPPED", report)
    return items


@pytest.fixture(scope="module")
def recorded():
    return cat(RECORDING)


def test_a_real_recording_reads_as_in_trace_cmd():
    items = check_against_trace_cmd(RECORDING)
    assert {item["channel"] for item in items} == {"ftrace", "side"}
    assert {item["host"] for item in items} == {"guest"}
    assert [item["time"] for item in items] == sorted(item["time"] for item in items)


@pytest.mark.parametrize("options", [["--file-version=6"], ["--compression=none"]])
def test_the_other_versions_hold_the_same(tmp_path, recorded, options):
    assert cat(converted(tmp_path, *options)) == recorded


def test_a_gap_lies_between_the_events_around_it(recorded):
    stream = [item for item in recorded if (item["channel"], item["cpu"]) == ("ftrace", 1)]
    assert [gap["count"] for gap in gaps(stream)] == [2355, 842]
    for gap in gaps(stream):
        at = stream.index(gap)
        assert (gap["time"], gap["end"]) == (stream[at - 1]["time"], stream[at + 1]["time"])


def test_strings_arrays_and_symbols(recorded):
    def fields(name):
        return [event["fields"] for event in events(recorded) if event["name"] == name]

    marker = fields("ftrace:print")[-1]
    assert marker["buf"] == 'quote " backslash \\ tab \t bell \a broken \\xff euro €'
    assert marker["ip"] == {"value": 0xffffffff811c375d, "label": "tracing_mark_write"}
    assert fields("sched:sched_process_exec")[0]["filename"] == "/usr/bin/sh"
    assert {len(call["args"]) for call in fields("raw_syscalls:sys_enter")} == {6}
    stack = fields("ftrace:kernel_stack")[0]
    assert len(stack["caller"]) == stack["size"] == 6
    assert [caller["label"] for caller in stack["caller"][3:5]] == [None, "do_syscall_64"]


def test_selections(recorded):
    def where(wanted):
        chosen = list(filter(wanted, recorded))
        assert 0 < len(chosen) < len(recorded)
        return chosen

    assert cat("--channel=side", RECORDING) == where(lambda item: item["channel"] == "side")
    assert cat("--cpu=0,2-3", RECORDING) == where(lambda item: item["cpu"] != 1)
    assert cat("-e", "timer:*", "-e", "print", RECORDING) == where(
        lambda item: item.get("name") in (None, "timer:hrtimer_start", "ftrace:print"))
    begin, end = gaps(recorded)[0]["time"] + 1, recorded[-100]["time"]
    assert cat("--begin", seconds(begin), "--end", seconds(end), RECORDING) == where(
        lambda item: item.get("end", item["time"]) >= begin and item["time"] <= end)


@pytest.mark.parametrize("maker", [Maker(), Maker(">", 4)], ids=["little-64", "big-32"])
def test_every_kind_of_record(tmp_path, maker):
    maker.write(tmp_path / "t.dat", {
        0: [maker.page(1000, maker.event(0), maker.extend(2**40), maker.event(1, text=b"x" * 200),
                       maker.padding(5), maker.event(2), maker.extend(2**41, absolute=True),
                       maker.event(3, delta=0)),
            maker.page(2**42, maker.event(4), lost=None)],
        3: [maker.page(1000, maker.event(5)), maker.page(2**43, maker.event(6), lost=9)]})
    items = check_against_trace_cmd(tmp_path / "t.dat")
    assert numbers(items) == [0, 5, 1, 2, 3, 4, 6]
    assert events(items)[2]["fields"] == {"number": 1, "small": -2, "octets": [1, 255],
                                          "text": "x" * 200}


def test_marks_on_pages_without_events_are_kept(tmp_path):
    maker = Maker()
    maker.write(tmp_path / "t.dat", {0: [
        maker.page(10, maker.event(0)), maker.page(20, lost=3),
        maker.page(30, maker.event(1), lost=4), maker.page(40, lost=None)]})
    assert [item.get("count", "event") for item in cat(tmp_path / "t.dat")] == \
        ["event", 7, "event", None]


def test_snapshots_that_overlap_give_each_event_and_gap_once(tmp_path):
    maker = Maker()
    pages = [maker.page(100 * n, maker.event(2 * n), maker.event(2 * n + 1), lost=5 * (n == 4))
             for n in range(8)]
    for name, kept in {"a": pages[3:], "b": pages[:6], "c": pages[2:5]}.items():
        maker.write(tmp_path / f"{name}.dat", {0: kept})
    items = cat(tmp_path)
    assert numbers(items) == list(range(16))
    assert [(gap["time"], gap["end"], gap["count"]) for gap in gaps(items)] == [(302, 401, 5)]


@pytest.mark.parametrize("other, cpu", [(Maker(host="there"), 0), (Maker(), 1)])
def test_equal_pages_of_other_hosts_or_cpus_are_no_repeats(tmp_path, other, cpu):
    page = other.page(10, other.event(0))
    Maker().write(tmp_path / "a.dat", {0: [page]})
    other.write(tmp_path / "b.dat", {cpu: [page]})
    assert numbers(cat(tmp_path)) == [0, 0]


def test_zlib(tmp_path):
    maker = Maker(compressed=True)
    maker.write(tmp_path / "t.dat", {0: [maker.page(n, maker.event(n)) for n in range(3)]})
    assert numbers(cat(tmp_path / "t.dat")) == [0, 1, 2]


@pytest.mark.parametrize("option, time", [
    ((1, b"0x10\0"), 17_000), ((7, b"-300\0"), 700),
    ((14, Maker().pack("IIQ", 3, 1, 0)), 1500)], ids=["date", "offset", "tsc"])
def test_options_that_change_times(tmp_path, option, time):
    maker = Maker()
    maker.write(tmp_path / "t.dat", {0: [maker.page(999, maker.event(0))]}, [option])
    assert [item["time"] for item in check_against_trace_cmd(tmp_path / "t.dat")] == [time]


def test_more_than_4_gib_on_one_cpu(tmp_path):
    maker = Maker()
    maker.write(tmp_path / "t.dat", {
        0: [maker.page(10, maker.event(0)), 5 << 30, maker.page(30, maker.event(2))],
        1: [maker.page(20, maker.event(1))]})
    assert numbers(cat(tmp_path / "t.dat")) == [0, 1, 2]


def test_a_cut_file_gives_its_whole_events(tmp_path):
    maker, path = Maker(), tmp_path / "t.dat"
    places = maker.write(path, {
        cpu: [maker.page(100 * page, *(maker.event(100 * cpu + 10 * page + n) for n in range(3)))
              for page in range(2)] for cpu in range(2)})
    size = places[1] + PAGE + 16 + 2 * len(maker.event(0)) + 9
    path.write_bytes(path.read_bytes()[:size])
    items, said = read(path, status=1)
    assert sorted(numbers(items)) == [0, 1, 2, 10, 11, 12, 100, 101, 102, 110, 111]
    (line,) = said.splitlines()
    assert f"{path}: CPU 1: it is cut short: it ends at byte {size}" in line


def test_version_6_cut_short(tmp_path, recorded):
    old = converted(tmp_path, "--file-version=6")
    old.write_bytes(old.read_bytes()[:old.stat().st_size // 2])
    items, said = read(old, status=1)
    assert "cut short" in said and len(items) > 1000
    assert [item for item in recorded if item["cpu"] == 0 and item["channel"] == "ftrace"] == \
        [item for item in items if item["cpu"] == 0]


@pytest.mark.parametrize("options, size", [([], 46_000), (["--compression=none"], 291_000)])
def test_version_7_cut_short_loses_the_numbers_of_its_cpus(tmp_path, recorded, options, size):
    """The cut is early in the third CPU's data."""
    cut = tmp_path / "cut.dat"
    cut.write_bytes((converted(tmp_path, *options) if options else RECORDING).read_bytes()[:size])
    items, said = read(cut, status=1)
    assert f"{cut}: it is cut short: it ends at byte {size}" in said
    whole = [{**item, "cpu": None} for item in recorded
             if item["channel"] == "ftrace" and item["cpu"] < 2]
    third = {item["time"] for item in recorded if item["cpu"] == 2}
    assert [item for item in items if item["time"] not in third] == whole


@pytest.mark.parametrize("damage, complaint", [
    (lambda m: m.pack("QQ", 20, PAGE).ljust(PAGE, b"\0"), "has an impossible length"),
    (lambda m: m.page(20, m.word(0, 1) + m.pack("I", 2**32 - 1)), "record of an impossible length"),
    (lambda m: m.page(20, m.event(1, kind=99)), "type that is not described"),
    (lambda m: m.page(20, m.event(1, text_at=5000)), "does not fit its format")])
def test_a_damaged_page_is_passed_over(tmp_path, damage, complaint):
    maker, path = Maker(), tmp_path / "t.dat"
    places = maker.write(path, {
        0: [maker.page(10, maker.event(0)), damage(maker), maker.page(30, maker.event(2))],
        1: [maker.page(40, maker.event(3))]})
    items, said = read(path, status=1)
    assert numbers(items) == [0, 2, 3]
    assert f"{path}: CPU 0: the page at byte {places[0] + PAGE} " in said and complaint in said
    assert numbers(cat("--cpu=1", path)) == [3]


def test_a_damaged_compressed_block_is_passed_over(tmp_path):
    maker, path = Maker(compressed=True), tmp_path / "t.dat"
    places = maker.write(path, {0: [maker.page(n, maker.event(n)) for n in range(2)]})
    with open(path, "r+b") as file:
        file.seek(places[0] + 20)
        file.write(b"junk")
    items, said = read(path, status=1)
    assert numbers(items) == [1] and f"block at byte {places[0] + 4} is damaged" in said


def test_a_damaged_format(tmp_path):
    maker, path = Maker(), tmp_path / "t.dat"
    maker.write(path, {0: [maker.page(10, maker.event(0))]})
    path.write_bytes(path.read_bytes().replace(b"char[]", b"char[\xc1"))
    assert "type that is not described" in run_cat(path, status=1).stderr


def test_options_that_lead_in_a_circle(tmp_path):
    maker, path = Maker(), tmp_path / "t.dat"
    maker.write(path, {}, [(0, maker.pack("Q", 32))])
    assert "chain of options has no end" in run_cat(path, status=1).stderr


@pytest.mark.parametrize("options", [["--file-version=6"], ["--compression=none"], []])
def test_random_damage_never_crashes(tmp_path, options):
    sound = (converted(tmp_path, *options) if options else RECORDING).read_bytes()
    folder, dice = tmp_path / "damaged", random.Random(1)
    folder.mkdir()
    for number in range(20):
        data = bytearray(sound)
        for _ in range(10):
            data[dice.randrange(dice.choice([1000, 30_000, len(data)]))] = dice.randrange(256)
        (folder / f"{number}.dat").write_bytes(data)
    result = run_cat("--event=sched:*", folder, status=1)
    assert "sched_switch" in result.stdout
    assert all(f"error: {folder}/" in line for line in result.stderr.splitlines())
