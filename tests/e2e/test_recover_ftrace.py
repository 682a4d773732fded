# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain recover` on made-up ftrace folders. The guest tests have real ones."""
import os
import struct

import pytest

from recovering import NOTHING, contents, interrupted_runs, run_recover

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


def unfinished(folder, disk=None):
    """Of two CPUs. The second is routed if there is a disk."""
    work = folder / "unfinished"
    write_pages(work, 0)
    (work / "description").write_bytes(struct.pack(
        "=24sQQ8I312x", b"numadrain-ftrace 1\n", 7, REGION, PAGE, 2, *[0] * 6))
    routed = disk / f"{os.getuid()}/{'0' * 36}/0/7/ftrace" if disk else folder
    write_pages(routed / "unfinished", 1)
    if disk:
        (routed / ".origin").write_text(f"numadrain-origin 1\n{folder}")
        (work / "ftrace_1").symlink_to(routed / "unfinished/ftrace_1")
    return work


def check_finished(folder):
    stored = b""
    for file in sorted(folder.glob("*.dat")):
        data = file.read_bytes()
        stored += data[struct.unpack_from("=Q", data, TABLE)[0]:]
    assert stored == pages(0) + pages(1)
    assert run_recover(folder).stdout == f"checked 1 trace folder: {NOTHING}\n"


def test_a_kill_at_any_step_changes_nothing_in_the_end(tmp_path):
    unfinished(tmp_path / "crashed")
    assert "finished the recording" in run_recover(unfinished(tmp_path / "expected")).stdout
    check_finished(tmp_path / "expected")
    assert os.listdir(tmp_path / "expected") == ["trace.dat"]
    assert interrupted_runs(tmp_path / "crashed", contents(tmp_path / "expected")) >= 4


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
    for name in ("novel/unfinished/description", "essays/unfinished/draft", "list/unfinished"):
        (tmp_path / name).parent.mkdir(parents=True)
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
