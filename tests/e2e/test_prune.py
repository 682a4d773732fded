# SPDX-License-Identifier: GPL-2.0-only
"""numadrain prune: routed files go only when their trace surely has."""
import os
import pty
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.e2e.routed import RoutedTrace
from tests.harness import DEADLINE, NUMADRAIN, ordinary_user, read_trace

pytestmark = pytest.mark.own

CHUNK = "20260101T000000+0100-1"
ARCHIVE = "archives/20260101T000000+0100-20260101T000001+0100-1"


@pytest.fixture
def disk(sandbox):
    path = sandbox.folder / "disk"
    path.mkdir()
    path.chmod(0o1777)
    return path


@pytest.fixture
def home(mount):
    """On a small file system, as prune searches all of it."""
    with tempfile.TemporaryDirectory(
            dir=mount("tmpfs", 64).path if os.geteuid() == 0 else "/dev/shm") as path:
        os.chmod(path, 0o755)
        yield Path(path)


@pytest.fixture
def prune(sandbox, disk):
    config = sandbox.folder / "prune.yaml"
    config.write_text(f"disks: [{disk}]")

    def run(*arguments, status=0, user=None):
        command = [sandbox.reachable(NUMADRAIN, user), "prune", "-c", config, *arguments]
        result = sandbox.run(command, user, check=False)
        assert result.returncode == status, result.stderr
        return result
    run.config = config
    return run


@pytest.fixture
def trace(home, disk):
    return RoutedTrace(disk, home / "traces/session")


@pytest.fixture
def record(start_daemon, sandbox, disk):
    def run(output):
        with start_daemon(config=f"disks: [{disk}]") as daemon:
            session = daemon.trace(output=output)
            emitted = sandbox.emit()
            session.destroy()
        return emitted
    return run


def assert_kept(trace, result, reason=None):
    assert trace.is_on_disk() and not result.stdout
    if reason:
        assert f"keeping {trace.routed}: " in result.stderr and reason in result.stderr
    else:
        assert "warning" not in result.stderr


def test_a_recorded_trace_through_its_life(home, sandbox, start_daemon, disk, prune):
    session = start_daemon(config=f"disks: [{disk}]").trace(output=home / "a/b/trace")
    emitted = sandbox.emit()
    assert not prune("--delete").stdout
    session.destroy()
    (home / "far").mkdir()
    moved = session.output.rename(home / "far/moved")
    assert not prune("--delete").stdout
    copy = shutil.copytree(moved, home / "copy", symlinks=True)
    shutil.rmtree(moved)
    assert not prune("--delete", "--force").stdout
    read_trace(copy).check(emitted)

    shutil.rmtree(copy)
    _, routed, was, name, date = prune().stdout.rstrip().split("\t")
    assert (was, name) == (f"{session.output}/ust", session.name)
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", date)
    read_trace(Path(routed)).check(emitted)
    prune("--delete")
    assert [path.name for path in disk.rglob("*")] == [str(os.getuid())]


@pytest.mark.root
@pytest.mark.parametrize("kind", ["ext4", "tmpfs"])
def test_root_finds_a_trace_that_no_path_leads_to(sandbox, mount, record, prune, kind):
    volume = mount(kind, 32).path
    record(volume / "traces/trace")
    (volume / "covered").mkdir()
    (volume / "traces/trace").rename(volume / "covered/trace")
    sandbox.run(["mount", "-t", "tmpfs", "cover", volume / "covered"])
    assert not prune("--force").stdout
    sandbox.run(["umount", volume / "covered"])
    shutil.rmtree(volume / "covered")
    assert prune().stdout


@pytest.mark.root
def test_a_container_sees_only_part_of_the_file_system(home, sandbox, disk, prune):
    (sandbox.folder / "volume").mkdir()
    (home / "shared").mkdir()
    trace = RoutedTrace(disk, home / "shared/session")
    trace.origin.write_text(f"numadrain-origin 1\n{sandbox.folder}/volume/session/ust")
    trace.output.rename(home / "outside")
    sandbox.run(["mount", "--bind", home / "shared", sandbox.folder / "volume"])
    assert_kept(trace, prune("--delete"))
    sandbox.run(["mount", "-t", "tmpfs", "cover", home.parent])
    result = prune("--delete")
    sandbox.run(["umount", home.parent, sandbox.folder / "volume"])
    assert_kept(trace, result, "only part of the file system")


@pytest.mark.parametrize("answer, deleted", [("\n", False), ("no\n", False), ("y\n", True)])
def test_asks_on_a_terminal(sandbox, prune, trace, answer, deleted):
    shutil.rmtree(trace.output)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer.encode())
    out, err = sandbox.start([NUMADRAIN, "prune", "-c", prune.config, "--delete"], stdin=terminal,
                             stdout=subprocess.PIPE, stderr=subprocess.PIPE).communicate(
                                 timeout=DEADLINE)
    os.close(keyboard)
    os.close(terminal)
    assert str(trace.routed) in out and "Delete 16 KiB in 1 folder? [y/N]" in err
    assert trace.is_on_disk() != deleted


def test_the_chunks_of_a_rotated_session_go_one_by_one(home, sandbox, start_daemon, disk, prune):
    session = start_daemon(config=f"disks: [{disk}]").trace(output=home / "trace")
    runs, chunks = zip(*((sandbox.emit(), session.rotate()) for _ in range(3)))
    assert not prune("--delete").stdout

    shutil.rmtree(chunks[1])
    assert len(prune("--delete").stdout.splitlines()) == 1
    last = sandbox.emit()
    session.destroy()
    assert not prune("--delete").stdout
    read_trace(session.output).check(runs[0], runs[2], last)


def test_lists_and_then_deletes(disk, prune, trace):
    other = RoutedTrace(disk, trace.output.with_name("other"))
    shutil.rmtree(trace.output)
    date = time.strftime("%F %T", time.localtime(trace.origin.stat().st_mtime))
    line = f"16384\t{trace.routed}\t{trace.output}/ust\tsession\t{date}\n"

    listed = prune()
    assert listed.stdout == line and "would free 16 KiB" in listed.stderr and trace.is_on_disk()
    assert prune("--delete").stdout == line
    assert not trace.routed.parents[2].exists() and other.is_whole()
    assert "nothing to prune" in prune().stderr


def test_deletes_when_the_parents_of_the_trace_are_gone_too(prune, trace):
    shutil.rmtree(trace.output.parent)
    prune("--delete")
    assert not trace.routed.exists()


def test_a_new_trace_of_the_same_name_does_not_keep_the_old_files(disk, prune, trace):
    shutil.rmtree(trace.output)
    successor = RoutedTrace(disk, trace.output)
    prune("--delete")
    assert not trace.routed.exists() and successor.is_whole()


@pytest.mark.parametrize("first, now", [
    ("session", "session/.tmp_old_chunk"),
    ("session", f"session/{ARCHIVE}"),
    ("session/.tmp_new_chunk", "session"),
    (f"session/{CHUNK}", f"session/{ARCHIVE}"),
    (f"session/{CHUNK}", f"renamed/{ARCHIVE}"),
    ("session/snapshot-1-20260101-000000-0", "renamed/snapshot-1-20260101-000000-0"),
    ("session", "keep/2026/interesting"),
    ("a/b/c/session", "elsewhere/session"),
])
def test_keeps_what_was_rotated_or_moved(home, disk, prune, first, now):
    trace = RoutedTrace(disk, home / first)
    (home / now).mkdir(parents=True, exist_ok=True)
    (trace.output / "ust").rename(home / now / "ust")
    successor = RoutedTrace(disk, trace.output)
    assert_kept(trace, prune("--delete"))
    assert successor.is_whole()


def test_search_leads_to_a_trace_on_another_file_system(home, sandbox, prune, trace):
    far = shutil.move(trace.output, sandbox.folder / "far")
    assert str(trace.routed) in prune().stdout
    assert_kept(trace, prune("--delete", "--search", home, "--search", far))
    assert "absent" in prune("--delete", "--search", far / "absent", status=1).stderr
    assert trace.is_on_disk()


def test_keeps_files_that_are_being_written(prune, trace):
    shutil.rmtree(trace.output)
    with open(trace.targets[1], "ab"):
        assert_kept(trace, prune("--delete"))


@pytest.mark.parametrize("origin, reason", [
    (None, "No such file"),
    ("", "unknown version"),
    ("numadrain-origin 3\n/gone", "unknown version"),
    ("numadrain-origin 2\n/gone", "damaged"),
    ("numadrain-origin 2\n1 2 3 4 " + "a" * 258 + "\n/gone", "damaged"),
    ("numadrain-origin 1\n", "no absolute path"),
    ("numadrain-origin 1\ngone", "no absolute path"),
])
def test_keeps_files_of_unknown_origin(prune, trace, origin, reason):
    shutil.rmtree(trace.output)
    trace.origin.unlink()
    if origin is not None:
        trace.origin.write_text(origin)
    assert_kept(trace, prune("--delete", "--force"), reason)


@pytest.mark.parametrize("closed", ["traces", "closed"])
def test_keeps_files_if_a_folder_is_unreadable_unless_forced(home, disk, prune, closed):
    user = ordinary_user()
    trace = RoutedTrace(disk, home / "traces/session", user)
    (home / closed).mkdir(exist_ok=True)
    trace.output.rename(home / closed / "moved")
    (home / closed).chmod(0)
    result, forced = prune("--delete", user=user), prune("--force", user=user)
    (home / closed).chmod(0o700)
    assert_kept(trace, result, "Permission denied")
    assert str(trace.routed) in forced.stdout


@pytest.mark.root
def test_another_file_system_in_the_same_place_is_not_the_traces(home, sandbox, record, prune):
    record(home / "trace")
    sandbox.run(["mount", "-t", "tmpfs", "other", home])
    result = prune("--delete")
    sandbox.run(["umount", home])
    assert "not to be mounted" in result.stderr and not result.stdout


@pytest.mark.root
def test_keeps_files_if_the_file_system_of_the_trace_is_not_mounted(home, sandbox, disk, prune):
    point = home / "usb"
    point.mkdir()
    sandbox.run(["mount", "-t", "tmpfs", "usb", point])
    trace = RoutedTrace(disk, sandbox.outside(point) / "traces/session")
    trace.origin.write_text(f"numadrain-origin 1\n{point}/traces/session/ust")
    assert_kept(trace, prune("--delete"))

    sandbox.run(["umount", point])
    assert_kept(trace, prune("--delete"), "not to be mounted")


def test_keeps_files_if_the_way_to_the_trace_is_a_dangling_link(sandbox, prune, trace):
    shutil.rmtree(trace.output.parent)
    trace.output.parent.symlink_to(sandbox.folder / "unplugged")
    assert_kept(trace, prune("--delete"), "dangling link")


@pytest.mark.root
def test_a_user_prunes_their_own_and_root_everyones(home, disk, prune):
    user = ordinary_user()
    (home / "lost+found").mkdir(0o700)
    traces = [RoutedTrace(disk, home / "roots"), RoutedTrace(disk, home / "users", user)]
    for trace in traces:
        shutil.rmtree(trace.output)

    assert [line.split("\t")[1] for line in prune(user=user).stdout.splitlines()] == [
        str(traces[1].routed)]
    prune("--delete")
    assert not any(trace.routed.exists() for trace in traces)


@pytest.mark.parametrize("levels_up", range(5))
def test_does_not_follow_a_link_in_the_layout(sandbox, prune, trace, levels_up):
    shutil.rmtree(trace.output)
    folder = [trace.routed, *trace.routed.parents][levels_up]
    folder.symlink_to(folder.rename(sandbox.folder / "elsewhere"))
    assert_kept(trace, prune("--delete"))


def test_does_not_follow_a_link_among_the_files(home, prune, trace):
    shutil.rmtree(trace.output)
    (home / "precious").write_text("mine")
    (trace.routed / "door").symlink_to(home)
    assert_kept(trace, prune("--delete"), "door")
    assert (home / "precious").exists()


def test_leaves_what_is_not_in_the_layout(disk, prune, trace):
    shutil.rmtree(trace.output)
    strangers = [disk / "notes", trace.user_folder / "notes", trace.routed.parent / "notes"]
    for path in strangers:
        path.write_text("mine")
    prune("--delete")
    assert not trace.routed.exists() and all(path.exists() for path in strangers)


def test_an_origin_cannot_forge_a_line(home, disk, prune):
    trace = RoutedTrace(disk, home / "two\nlines\there")
    shutil.rmtree(trace.output)
    assert "/two?lines?here/ust\ttwo?lines?here\t" in prune().stdout


def test_bad_usage(sandbox, prune):
    assert "unexpected argument 'folder'" in prune("folder", status=2).stderr
    assert "--search needs a value" in prune("--search", status=2).stderr
    assert "absent.yaml" in prune("-c", sandbox.folder / "absent.yaml", status=2).stderr
    (sandbox.folder / "empty.yaml").touch()
    assert "names no disks" in prune("-c", sandbox.folder / "empty.yaml").stderr
