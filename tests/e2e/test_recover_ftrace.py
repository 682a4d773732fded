# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain recover` on made-up ftrace folders. The guest tests have real ones."""
import json
import os
import shutil
import struct
import subprocess

import pytest

from recovering import NOTHING, contents, interrupted_runs, run_recover
from tests.harness import NUMADRAIN

pytestmark = pytest.mark.own

PAGE, REGION = 4096, 64 << 20
TABLE = 48 + 384  # in a trace.dat, after the description's heading


def pages(cpu):
    return b"".join(struct.pack("=QQ", 1 + number, 8).ljust(PAGE, bytes([1 + cpu]))
                    for number in range(3 + cpu))


def write_pages(work, cpu):
    work.mkdir(parents=True, exist_ok=True)
    (work / ".pages").touch()
    os.truncate(work / ".pages", 3 * REGION)
    with open(work / ".pages", "r+b") as shared:
        os.pwrite(shared.fileno(), pages(cpu), (1 + cpu) * REGION)
    os.link(work / ".pages", work / f"ftrace_{cpu}")


def write_lone_file(work, name, data):
    (work / name).unlink(missing_ok=True)
    (work / name).write_bytes(b"numadrain-pages 1\n".ljust(PAGE, b"\0") + data)


def unfinished(folder, disk=None, parts=(b"",) * 5):
    """Of two CPUs. The second is routed if there is a disk."""
    work = folder / "unfinished"
    write_pages(work, 0)
    (work / "description").write_bytes(struct.pack(
        "=24sQQ8I312x", b"numadrain-ftrace 1\n", 7, REGION, PAGE, 2, *map(len, parts), 0)
        + b"".join(parts))
    routed = disk / f"{os.getuid()}/{'0' * 36}/0/7/ftrace" if disk else folder
    write_pages(routed / "unfinished", 1)
    if disk:
        (routed / ".origin").write_text(f"numadrain-origin 1\n{folder}")
        (work / "ftrace_1").symlink_to(routed / "unfinished/ftrace_1")
    return work


def in_lone_files(folder):
    """As where a file cannot be large and sparse. The second CPU has outgrown its first."""
    work = unfinished(folder)
    os.truncate(work / ".pages", 0)
    write_lone_file(work, "ftrace_0", pages(0))
    write_lone_file(work, "ftrace_1", pages(1)[:PAGE])
    write_lone_file(work, "ftrace_1-1", pages(1)[PAGE:])
    return work


def check_finished(folder):
    stored = b""
    for file in sorted(folder.glob("*.dat")):
        data = file.read_bytes()
        stored += data[struct.unpack_from("=Q", data, TABLE)[0]:]
    assert stored == pages(0) + pages(1)
    assert run_recover(folder).stdout == f"checked 1 trace folder: {NOTHING}\n"


@pytest.mark.parametrize("make", [unfinished, in_lone_files])
def test_a_kill_at_any_step_changes_nothing_in_the_end(tmp_path, make):
    expected = tmp_path / "expected"
    make(tmp_path / "crashed")
    assert "missing from its end" in run_recover(make(expected)).stdout
    check_finished(expected)
    assert sorted(os.listdir(expected)) == [".ftrace_0.ended", ".ftrace_1.ended", "trace.dat"]
    assert json.loads((expected / ".ftrace_1.ended").read_text()) == {
        "numadrain_ended": 1, "ended": "cut", "last_packet_end": 4}
    assert interrupted_runs(tmp_path / "crashed", contents(expected)) >= 4


def test_a_dry_run_changes_nothing(tmp_path):
    in_lone_files(tmp_path)
    before = contents(tmp_path)
    assert "would have finished the recording" in run_recover("--dry-run", tmp_path).stdout
    assert contents(tmp_path) == before


def test_streams_that_ended_in_order_stay_so(tmp_path):
    ending = '{"numadrain_ended":1,"ended":"in_order","last_packet_end":3}\n'
    work = unfinished(tmp_path)
    for cpu in 0, 1:
        (work / f".ftrace_{cpu}.ended").write_text(ending)
    assert "missing" not in run_recover(tmp_path).stdout
    assert [path.read_text() for path in tmp_path.glob(".*.ended")] == [ending] * 2


def test_a_limit_on_size_gives_several_files(tmp_path):
    def recover(limit):
        return subprocess.run(["prlimit", f"--fsize={limit}", NUMADRAIN, "recover", tmp_path],
                              capture_output=True).returncode

    in_lone_files(tmp_path)
    before = contents(tmp_path)
    assert recover(PAGE + 100) == 1 and contents(tmp_path) == before
    assert recover(4 * PAGE + 100) == 0
    assert [file.stat().st_size // PAGE for file in sorted(tmp_path.glob("*.dat"))] == [4, 4, 2]
    check_finished(tmp_path)


def test_no_page_is_discarded(tmp_path):
    """CPU 0 has lost its name and a write, and the file ends within a page of CPU 1."""
    work = unfinished(tmp_path)
    (work / "ftrace_0").unlink()
    with open(work / ".pages", "r+b") as shared:
        os.pwrite(shared.fileno(), bytes(PAGE), REGION + PAGE)
        shared.truncate(2 * REGION + 3 * PAGE + 100)
    assert "not a whole page" in run_recover(tmp_path).stderr
    assert (tmp_path / "trace.dat").read_bytes()[PAGE:] + (tmp_path / ".pages.torn").read_bytes() \
        == pages(0)[:PAGE] + bytes(PAGE) + pages(0)[2 * PAGE:] + pages(1)[:3 * PAGE + 100]


@pytest.mark.parametrize("described", [True, False])
def test_another_recordings_file_is_neither_replaced_nor_taken_for_the_result(tmp_path, described):
    run_recover(in_lone_files(tmp_path / "earlier"))
    work = in_lone_files(tmp_path / "trace")
    shutil.copy(tmp_path / "earlier/trace.dat", work.parent)
    if described:
        with open(work / "description", "r+b") as description:
            os.pwrite(description.fileno(), b"\x08", 24)  # when its chunk began
    else:
        (work / "description").unlink()
    before = contents(tmp_path)
    assert ("another recording" in run_recover(work.parent, status=1).stderr) == described
    assert contents(tmp_path) == before


def test_lines_add_to_the_description_and_a_cut_list_keeps_its_whole_lines(tmp_path):
    def counted(text):
        return struct.pack("=I", len(text)) + text

    def finished(name, change):
        parts = (b"", b"", bytes(4), counted(b"a1 T one\na2 T two\n"), counted(b""))
        description = unfinished(tmp_path / name, parts=parts) / "description"
        description.write_bytes(change(description.read_bytes()))
        run_recover(tmp_path / name)
        check_finished(tmp_path / name)
        return (tmp_path / name / "trace.dat").read_bytes()

    data = finished("grown", lambda whole: whole + b"symbol b1 t three\t[m]\n7 init\n"
                    b'printk 0xb2 : "s"\nformat m name: e\rID: 9\r\nsymbol b3 t cut')
    assert counted(b"a1 T one\na2 T two\nb1 t three\t[m]\n") in data
    assert counted(b'0xb2 : "s"\n') in data and b"7 init\n" in data
    assert struct.pack("=I2sIQ", 1, b"m", 1, 14) + b"name: e\nID: 9\n" in data
    assert counted(b"a1 T one\n") in finished("cut", lambda whole: whole[:-7])


@pytest.mark.parametrize("name", ["description", "ftrace_0", "ftrace_1"])
def test_an_open_file_is_refused(tmp_path, name):
    work = unfinished(tmp_path / "trace", tmp_path / "disk")
    with open(work / name, "ab"):
        assert "still being written" in run_recover(tmp_path, status=1).stderr
    assert not list(tmp_path.rglob("*.dat"))
    run_recover(tmp_path)
    check_finished(tmp_path / "trace")
    assert not list(tmp_path.rglob("unfinished"))


def test_a_disk_that_is_away(tmp_path):
    folder, disk = tmp_path / "trace", tmp_path / "disk"
    unfinished(folder, disk)
    assert f"which was in {folder}" in run_recover(disk, status=1).stderr
    disk.rename(tmp_path / "unmounted")
    assert f"trace-1.dat, on {disk}" in run_recover(folder, status=1).stderr
    (tmp_path / "unmounted").rename(disk)
    run_recover(folder)
    check_finished(folder)
    disk.rename(tmp_path / "unmounted")
    assert "dangles" in run_recover(folder, status=1).stderr


def test_pages_outlast_a_damaged_description(tmp_path):
    description = unfinished(tmp_path) / "description"
    whole = description.read_bytes()
    description.write_bytes(whole[:100])
    assert "description: it is cut short" in run_recover(tmp_path, status=1).stderr
    description.unlink()
    assert "No such file" in run_recover(tmp_path, status=1).stderr
    description.write_bytes(whole)
    run_recover(tmp_path)
    check_finished(tmp_path)


def test_other_peoples_files_stay(tmp_path):
    for name in ("novel/unfinished/description", "essays/unfinished/draft", "list/unfinished",
                 "notes/unfinished/ftrace_0", "notes/unfinished/.ftrace_0.journal",
                 "notes/trace.dat", "site/unfinished/.pages", "work/unfinished/ftrace_0/draft"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("It was a dark night\n")
    (tmp_path / "plans/unfinished").mkdir(parents=True)
    before = contents(tmp_path)
    assert "holds no trace" in run_recover(tmp_path, status=1).stderr
    assert contents(tmp_path) == before

    work = unfinished(tmp_path / "trace")
    (work / "notes").write_text("what happened that night\n")
    run_recover(tmp_path)
    check_finished(work.parent)
    assert os.listdir(work) == ["notes"]
