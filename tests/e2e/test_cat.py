# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain cat`: mixed inputs, their clocks, the formats and the command line."""
import re
import subprocess

import pytest

from catting import cat, numbers, peak_kibibytes, read, run_cat, seconds
from made_ctf import EPOCH, MadeTrace, numbered
from made_dat import Maker
from tests.harness import DEADLINE, NUMADRAIN

pytestmark = pytest.mark.own


def make_lttng(folder, *times, **options):
    MadeTrace(folder, **options).add_packet(0, 0, *(numbered(time, time) for time in times))


def make_ftrace(path, *times, options=(), **kind):
    maker = Maker(**kind)
    maker.write(path, {1: [maker.page(time, maker.event(time, delta=0)) for time in times]},
                options)


def make_long(path, pages):
    maker = Maker()
    records = [maker.event(0, delta=0)] * 100
    maker.write(path, {0: [maker.page(page, *records) for page in range(pages)]})
    return path


def test_a_collectors_folder_with_both_tracers_on_two_hosts(tmp_path):
    make_lttng(tmp_path / "a/session/ust", 10, 50, host="a")
    make_ftrace(tmp_path / "a/session/trace.dat", 20, 60, host="a")
    make_lttng(tmp_path / "b/session/ust", 5, 45, host="b", epoch=EPOCH + 25)
    make_ftrace(tmp_path / "b/session/trace.dat", 15, host="b")
    make_lttng(tmp_path / "a/.state/open", 1)
    make_ftrace(tmp_path / "a/.partial.dat", 2)

    items = cat(tmp_path)
    assert [(item["time"] - EPOCH, item["host"], item["channel"]) for item in items] == [
        (10, "a", "chan"), (20, "a", "ftrace"), (30, "b", "chan"), (40, "b", "ftrace"),
        (50, "a", "chan"), (60, "a", "ftrace"), (70, "b", "chan")]
    assert cat(tmp_path, tmp_path / "a", tmp_path / "b/session/trace.dat") == items
    assert cat("--channel=ftrace", tmp_path) == items[1::2]
    assert run_cat(tmp_path).stdout.startswith(f"{seconds(EPOCH + 10)} a chan [000] ")


@pytest.mark.parametrize("kind, warning", [
    ({"clock": "local"}, "its clock is 'local'"), ({"host": "other"}, "count from boot")])
def test_a_recording_that_cannot_be_dated_gets_a_warning(tmp_path, kind, warning):
    make_lttng(tmp_path / "ust", 10)
    make_ftrace(tmp_path / "trace.dat", 20, **kind)
    items, said = read(tmp_path)
    assert [item["time"] for item in items] == [20, EPOCH + 10] and warning in said
    assert [item["time"] for item in cat(tmp_path / "trace.dat")] == [20]


def test_a_dated_recording_keeps_its_date(tmp_path):
    make_lttng(tmp_path / "ust", 10)
    make_ftrace(tmp_path / "trace.dat", 20, options=[(1, b"0x1\0")])
    assert cat(tmp_path)[0]["time"] == 1020


def test_a_host_that_restarted_gets_a_warning(tmp_path):
    make_lttng(tmp_path / "1", 10)
    make_lttng(tmp_path / "2", 10, epoch=EPOCH + 10**12)
    make_ftrace(tmp_path / "trace.dat", 20)
    items, said = read(tmp_path)
    assert items[1]["time"] == EPOCH + 20 and "its host restarted" in said


@pytest.fixture
def lossy(tmp_path):
    maker = Maker()
    maker.write(tmp_path / "trace.dat", {
        0: [maker.page(10**9, maker.event(2**64 - 1, text=b'a"\n')),
            maker.page(10**9 + 2500, maker.event(1), lost=3)],
        12: [maker.page(10**9 + 1000, maker.event(2))]})
    return tmp_path / "trace.dat"


def test_text(lossy):
    assert run_cat(lossy).stdout.splitlines()[:2] == [
        '1.000000001 ftrace [000] test:numbered (pid=42 comm="worker") number=18446744073709551615'
        r' small=-2 octets=[1 255] text="a\"\n"',
        "1.000000001 ftrace [000] GAP: 3 events lost by 1.000002501"]


def test_a_reader_that_leaves_ends_it_quietly(tmp_path):
    result = subprocess.run(["bash", "-o", "pipefail", "-c", '"$0" cat "$1" | head -1', NUMADRAIN,
                             make_long(tmp_path / "t.dat", 100)],
                            capture_output=True, text=True, timeout=DEADLINE)
    assert (result.returncode, result.stderr, result.stdout.count("\n")) == (0, "", 1)


def test_a_full_disk_is_an_error(lossy):
    with open("/dev/full", "w") as full:
        result = subprocess.run([NUMADRAIN, "cat", lossy], stdout=full, stderr=subprocess.PIPE,
                                text=True, timeout=DEADLINE)
    assert result.returncode == 1 and "No space left on device" in result.stderr


def test_memory_does_not_grow_with_a_recording(tmp_path):
    short, long = (peak_kibibytes("--event=none", make_long(tmp_path / "t.dat", pages))
                   for pages in (500, 5000))
    assert long < short + 2048  # the file grew by 18,000 KiB


def test_bad_inputs_do_not_stop_the_good(tmp_path, lossy):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes").write_text("These are not events.")
    (tmp_path / "gone.dat").symlink_to("/no/such/disk")
    items, said = read(tmp_path / "absent", tmp_path / "empty", tmp_path / "notes", lossy,
                       tmp_path / "gone.dat", "--channel=ftrace", "--channel=typo", status=1)
    assert len(numbers(items)) == 3
    for pattern in ["absent: .*No such file", "empty: it holds no trace", "gone.dat: .* dangles",
                    "notes: it is not a trace.dat", "no trace has a channel named 'typo'"]:
        assert re.search(pattern, said)


@pytest.mark.parametrize("arguments, complaint", [
    ([], "needs a trace"), (["--format=xml", "x"], "not 'xml'"), (["--cpu=a", "x"], "--cpu: "),
    (["--begin=1.0000000001", "x"], "nine decimals"), (["--end=-1", "x"], "not '-1'"),
    (["--begin=2", "--end=1.5", "x"], "later than"),
    (["--pretty", "--format=jsonl", "x"], "form of"),
    (["net://127.0.0.1:1/host/a/b"], "needs --follow")])
def test_wrong_usage(arguments, complaint):
    assert complaint in run_cat(*arguments, status=2).stderr
