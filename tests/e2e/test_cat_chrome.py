# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain cat --format chrome`."""
import re

import pytest

from catting import FIXTURES, cat, events, run_cat, strict_json
from made_ctf import EPOCH, write_calls
from made_dat import Maker, event_format

pytestmark = pytest.mark.own


def chrome(*arguments):
    return strict_json(run_cat("--format=chrome", *arguments).stdout)


def rows(document):
    """Each entry as (row, name, nanoseconds, duration)."""
    entries = document["traceEvents"]
    names = {entry["tid"]: entry["args"]["name"] for entry in entries
             if entry["name"] == "thread_name"}
    return sorted((f"{names[entry['tid']]} {entry['tid']}" if entry["tid"] < 2**22
                   else names[entry["tid"]], entry["name"], round(entry["ts"] * 1000),
                   round(entry["dur"] * 1000) if "dur" in entry else None)
                  for entry in entries if entry["ph"] != "M")


def test_pairs_become_spans_on_their_threads_whatever_the_cpu(tmp_path):
    document = chrome(write_calls(
        tmp_path / "t", (10, 0, "query_begin", 1, 0), (20, 0, "query_begin", 2, 0),
        (30, 0, "lock_entry", 1, 7), (40, 1, "lock_exit", 1, 8), (50, 1, "lost_begin", 1, 0),
        (60, 1, "query_end", 1, 0), (70, 0, "lock_exit", 2, 0), (80, 0, "tick", 2, 0)))
    assert rows(document) == [
        ("app 1", "app:lock", 20, 10), ("app 1", "app:lost_begin", 40, None),
        ("app 1", "app:query", 0, 50), ("app 2", "app:lock_exit", 60, None),
        ("app 2", "app:query_begin", 10, None), ("app 2", "app:tick", 70, None)]
    (lock,) = (entry for entry in document["traceEvents"] if entry["name"] == "app:lock")
    assert (lock["pid"], lock["args"]["fields"], lock["args"]["end"]["fields"]) == \
        (100, {"lock": 7}, {"lock": 8})
    assert document["otherData"] == {"origin_ns": str(EPOCH + 10)}


def test_a_kernel_event_joins_the_process_that_a_later_user_event_names(tmp_path):
    write_calls(tmp_path / "ust", (50, 0, "tick", 42, 0))
    maker = Maker()
    maker.write(tmp_path / "t.dat", {0: [maker.page(1, maker.event(0))]})
    assert {(entry["name"], entry["pid"], entry["tid"]) for entry in chrome(tmp_path)["traceEvents"]
            if entry["ph"] == "i"} == {("test:numbered", 100, 42), ("app:tick", 100, 42)}


def test_gaps_that_overlap_are_put_end_to_end_and_a_span_tells_of_them(tmp_path):
    for name, end in (("a", 30), ("b", 50)):
        write_calls(tmp_path / name, (end - 25, 0, "x_begin", end, 0), (end, 0, "x_end", end, 0),
                    lost_packet_at=end)
    document = chrome(tmp_path)
    assert rows(document)[:2] == [("Gaps of CPU 0", "GAP", 0, 25), ("Gaps of CPU 0", "GAP", 25, 20)]
    assert [entry["args"]["meets_gap"] for entry in document["traceEvents"]
            if entry["name"] == "app:x"] == [True, True]


def test_a_real_recording_has_every_switch_as_a_line_and_system_calls_as_spans():
    document, recorded = chrome(FIXTURES / "guest.dat"), events(cat(FIXTURES / "guest.dat"))
    lines = re.findall(r"(?m)^\S+-\d+ \[(\d+)\] \.{4} [\d.]+: sched_switch: prev_comm=\S+ prev_pid="
                       r"\d+ prev_prio=\d+ prev_state=[A-Z]\+? ==> next_comm=\S+ next_pid=(\d+) ",
                       document["systemTraceEvents"])
    assert [(int(cpu), int(pid)) for cpu, pid in lines] == [
        (event["cpu"], event["fields"]["next_pid"]) for event in recorded
        if event["name"] == "sched:sched_switch"]
    assert ("dd 337", "system call 1") in {row[:2] for row in rows(document) if row[3]}
    assert "hello from 3" in {row[1] for row in rows(document)}
    assert chrome("--cpu=50", FIXTURES / "guest.dat")["traceEvents"] == []


def write_counters_and_markers(folder):
    for name in ("cpu_frequency", "cpu_idle"):
        maker = Maker(system=b"power", format=event_format(name, (
            "\tfield:u32 state;\toffset:8;\tsize:4;\tsigned:0;\n"
            "\tfield:u32 cpu_id;\toffset:12;\tsize:4;\tsigned:0;\n")))
        maker.write(folder / f"{name}.dat", {1: [maker.page(
            1000, maker.record(maker.pack("II", len(name), 1), delta=0))]})
    maker = Maker(system=b"ftrace", format=event_format(
        "print", "\tfield:char buf[];\toffset:8;\tsize:0;\tsigned:1;\n"))
    maker.write(folder / "markers.dat", {0: [maker.page(1000, *(
        maker.record(text + b"\n\0", delta=500)
        for text in (b'B|40|a "b"', b"C|40|depth|3", b"E|40", b"Begun")))]})


def test_counters_and_markers(tmp_path):
    write_counters_and_markers(tmp_path)
    document = chrome(tmp_path)
    assert sorted(document["systemTraceEvents"].splitlines()[1:]) == [
        'worker-42 [000] .... 0.000000500: tracing_mark_write: B|40|a "b"',
        "worker-42 [000] .... 0.000001000: tracing_mark_write: C|40|depth|3",
        "worker-42 [000] .... 0.000001500: tracing_mark_write: E|40",
        "worker-42 [001] .... 0.000000000: cpu_frequency: state=13 cpu_id=1",
        "worker-42 [001] .... 0.000000000: cpu_idle: state=8 cpu_id=1"]
    assert rows(document) == [("worker 42", "Begun", 2000, None)]
