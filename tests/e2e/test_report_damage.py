# SPDX-License-Identifier: GPL-2.0-only
"""numadrain report: traces with parts missing or damaged, and wrong usage."""
import json
import os
import random
import re
import shutil
import struct
import subprocess

import pytest

from reports import causes, gaps, lost_by_cpu, only_channel, record_losses, report, run_report
from stalls import EVENT, MIB, PACKET, RING
from support import FIRST_CPU
from tests.harness import DEADLINE, NUMADRAIN, Packet, read_packets, stream_files
from tests.harness.packets import index_of
from tests.harness.sessiond import SANITIZER_REPORT

pytestmark = pytest.mark.own


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    return folder, record_losses(folder)


class Copy:
    """A lossy trace to spoil, and the files of its first CPU."""

    def __init__(self, original, folder):
        source, self.missing = original
        self.folder = shutil.copytree(source, folder)
        (self.stream,) = folder.rglob(f"chan_{FIRST_CPU}")
        self.index = index_of(self.stream)
        self.journal = self.stream.with_name(f".{self.stream.name}.journal")
        self.metadata = self.stream.with_name("metadata")


@pytest.fixture
def trace(original, tmp_path):
    return Copy(original, tmp_path / "trace")


def put(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def replace(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def append(path, *entries):
    with open(path, "a") as file:
        file.writelines(json.dumps(entry) + "\n" for entry in entries)


def check_warning(trace, path, words, status):
    """Returns the report, which must have that one warning."""
    result = run_report(trace.folder, "--json", status=status)
    document = json.loads(result.stdout)
    (warning,) = document["warnings"]
    assert warning.startswith(f"{path}: ") and words in warning and warning in result.stderr
    assert document["complete"] == (status == 0)
    return document


@pytest.mark.parametrize("spoil, words", [
    (os.unlink, "its index is missing"),
    (lambda path: os.truncate(path, 16 + 3 * 72 + 5), "its index ends early"),
    (lambda path: os.truncate(path, 7), "its index does not match"),
    (lambda path: put(path, 16 + 3 * 72, b"\xff" * 72), "its index does not match"),
    (lambda path: put(path, 16 + 3 * 72 + 44, b"\x01"), "its index does not match"),
], ids=["missing", "truncated", "no header", "overwritten", "false loss"])
def test_a_bad_index_changes_no_figure(trace, spoil, words):
    before = report(trace.folder)["channels"]
    spoil(trace.index)
    assert check_warning(trace, trace.stream, words, 0)["channels"] == before


@pytest.mark.parametrize("spoil, words, status", [
    (lambda path: os.truncate(path, 0), "cut short", 0),
    (lambda path: os.truncate(path, path.read_bytes().index(b'"cause"')), "cut short", 0),
    (lambda path: replace(path, b'{"type":"loss"', b'\0"type":"loss"'), "is damaged", 1),
    (lambda path: put(path, 0, b"\xff\xfe"), "line 1 is damaged", 1),
    (lambda path: replace(path, b'journal":1', b'journal":2'), "version 2, and needs a later", 1),
], ids=["empty", "truncated", "damaged entry", "damaged heading", "future version"])
def test_a_bad_journal_costs_only_the_cause(trace, spoil, words, status):
    spoil(trace.journal)
    document = check_warning(trace, trace.journal, words, status)
    assert lost_by_cpu(document) == trace.missing and "unknown" in causes(document)


def test_without_a_journal_the_cause_is_unknown(trace):
    trace.journal.unlink()
    assert lost_by_cpu(report(trace.folder)) == trace.missing
    assert f"unknown (not recorded): {trace.missing[FIRST_CPU]:,} events" \
        in run_report(trace.folder).stdout


def test_unknown_entries_and_fields_are_passed_over(trace):
    before = report(trace.folder)
    replace(trace.journal, b'"cause"', b'"mood":[1],"cause"')
    append(trace.journal, {"type": "weather", "begin": 1, "end": 2, "events": 5})
    assert report(trace.folder) == before


def test_a_loss_can_last_to_the_end(trace, tmp_path):
    last = read_packets(trace.stream)[-1]
    before = only_channel(report(trace.folder))
    append(trace.journal, {"type": "loss", "cause": "disk_full", "begin": last.end, "end": None,
                           "events": 0, "packets": 3})
    document = report(trace.folder, f"--html={tmp_path}/page")
    assert gaps(document)[-1].items() >= {"cause": "disk_full", "end_ns": None,
                                          "packets": 3}.items()
    for key in ("end_ns", "advice"):
        assert only_channel(document)[key] == before[key]
    text = run_report(trace.folder).stdout
    assert "to the end" in text and "No size makes up for a full disk" in text


@pytest.mark.parametrize("change, words", [(-1, "is cut short"), (MIB, "still being written")],
                         ids=["truncated", "zero tail"])
def test_a_stream_is_read_up_to_its_damage(trace, change, words):
    os.truncate(trace.stream, trace.stream.stat().st_size + change)
    assert lost_by_cpu(check_warning(trace, trace.stream, words, 1)) == trace.missing


def test_without_metadata_times_have_no_date(trace):
    trace.metadata.write_bytes(b"")
    document = check_warning(trace, trace.metadata, "no clock", 1)
    assert lost_by_cpu(document) == trace.missing and not only_channel(document)["wall_clock"]


def test_without_a_decoder_the_estimate_is_by_rate(trace):
    document = report(trace.folder, env={**os.environ, "TMPDIR": str(trace.folder / "missing")})
    assert lost_by_cpu(document) == trace.missing
    assert only_channel(document)["advice"]["estimated_by"] == "rate"


def test_the_count_of_sub_buffers_can_be_given(trace):
    for journal in trace.folder.rglob(".*.journal"):
        journal.unlink()
    advice = only_channel(report(trace.folder, "--num-subbuf=64"))["advice"]
    assert advice["recorded_with"].items() >= {"num_subbuf": 64, "subbuf_size": PACKET,
                                               "num_subbuf_assumed": False}.items()
    proposal = advice["without_reserve"]
    assert proposal["num_subbuf"] * proposal["subbuf_size"] > 4 * RING


@pytest.mark.parametrize("cause, grows", [("ring_full", "ring"), ("reserve_full", "reserve")])
def test_only_what_ran_out_is_enlarged(trace, cause, grows):
    for journal in trace.folder.rglob(".*.journal"):
        journal.write_text(re.sub(r'(?<="reserve_bytes":)\d+', str(64 * MIB), journal.read_text()))
    last = read_packets(trace.stream)[-1]
    span = {"begin": last.end + 10**9, "end": last.end + 2 * 10**9}
    append(trace.journal, {"type": "loss", "cause": cause, **span, "events": 200 * MIB // EVENT},
           {"type": "delay", **span, "longest_ns": 10**9, "peak_backlog_bytes": RING})
    document = report(trace.folder)
    ring = only_channel(document)["advice"]["with_reserve"]
    sizes = {"ring": ring["subbuf_size"] * ring["num_subbuf"],
             "reserve": document["reserve"]["advised_bytes"]}
    assert [name for name, size in sizes.items() if size > 200 * MIB] == [grows]


def test_random_damage_never_crashes_it(trace, tmp_path):
    chance = random.Random(1)
    trace.index.unlink()
    places = [(trace.stream, packet.offset, 84) for packet in read_packets(trace.stream)]
    places += [(trace.journal, 0, 200), (trace.metadata, 0, 2000)] * 4
    for path, start, size in chance.choices(places, k=20):
        whole = path.read_bytes()
        for _ in range(3):
            put(path, start + chance.randrange(size), chance.choice([b"\xff" * 8, b"9" * 8, b"\0"]))
        result = subprocess.run([NUMADRAIN, "report", trace.folder, "--json", "--html",
                                 tmp_path / "page"], capture_output=True, encoding="utf-8",
                                timeout=DEADLINE, env={**os.environ, "PATH": str(tmp_path)})
        assert not SANITIZER_REPORT.search(result.stderr), result.stderr
        assert result.returncode == (0 if json.loads(result.stdout)["complete"] else 1)
        path.write_bytes(whole)


def test_an_indexed_trace_is_not_read(trace):
    """Its 10 GiB are a hole, but for the first and last headers."""
    count, header = 10 * 1024, trace.stream.read_bytes()[:84]
    for path in (*stream_files(trace.folder), *trace.folder.rglob(".*.journal")):
        path.unlink()
    packets = [Packet(n * MIB, 8 * MIB, 8 * MIB, n * 1000, n * 1000 + 999, 0, 0, FIRST_CPU, n)
               for n in range(count)]
    put(trace.index, 16, b"".join(struct.pack(">9Q", *packet) for packet in packets))
    trace.stream.touch()
    os.truncate(trace.stream, count * MIB)
    for each in (packets[0], packets[-1]):
        put(trace.stream, each.offset, header[:32] + struct.pack(
            "=6Q", each.begin, each.end, each.content_bits, each.packet_bits, each.sequence, 0))
    document = report(trace.folder)
    assert only_channel(document)["stored"] == {"packets": count, "bytes": count * MIB}
    assert document["warnings"] == []


@pytest.mark.parametrize("arguments, status, words", [
    ((), 2, "takes one folder"),
    ((".", "--html"), 2, "--html"),
    ((".", "--num-subbuf=3"), 2, "a power of two"),
    (("absent",), 1, "opening absent: No such file"),
    (("empty",), 1, "empty holds no trace"),
    (("trace", "--html=absent/page"), 1, "creating absent/page: No such file"),
    (("trace", "--html=/dev/full"), 1, "writing /dev/full"),
])
def test_mistakes_are_named(trace, tmp_path, arguments, status, words):
    (tmp_path / "empty").mkdir()
    assert words in run_report(*arguments, status=status, cwd=tmp_path).stderr
