# SPDX-License-Identifier: GPL-2.0-only
"""numadrain prune: routed files go only when their trace surely has."""
import os
import shutil

import pytest

from tests.e2e.routed import RoutedTrace
from tests.harness import NUMADRAIN, ordinary_user, read_trace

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
def prune(sandbox, disk):
    config = sandbox.folder / "prune.yaml"
    config.write_text(f"disks: [{disk}]")

    def run(*arguments, status=0, user=None):
        command = [sandbox.reachable(NUMADRAIN, user), "prune", "-c", config, *arguments]
        result = sandbox.run(command, user, check=False)
        assert result.returncode == status, result.stderr
        return result
    return run


@pytest.fixture
def trace(sandbox, disk):
    return RoutedTrace(disk, sandbox.home() / "traces/session")


def assert_kept(trace, result, reason=None):
    assert trace.is_on_disk() and not result.stdout
    if reason:
        assert f"keeping {trace.routed}: " in result.stderr and reason in result.stderr
    else:
        assert "warning" not in result.stderr


def test_a_recorded_trace_through_its_life(sandbox, start_daemon, disk, prune):
    session = start_daemon(config=f"disks: [{disk}]").trace()
    emitted = sandbox.emit()
    assert not prune("--delete").stdout
    session.destroy()
    renamed = session.output.rename(session.output.with_name("renamed"))
    assert not prune("--delete").stdout
    read_trace(renamed).check(emitted)

    shutil.rmtree(renamed)
    assert prune("--delete").stdout.endswith(f"\t{session.output}/ust\n")
    assert [path.name for path in disk.rglob("*")] == [str(os.getuid())]


def test_the_chunks_of_a_rotated_session_go_one_by_one(sandbox, start_daemon, disk, prune):
    session = start_daemon(config=f"disks: [{disk}]").trace()
    runs, chunks = zip(*((sandbox.emit(), session.rotate()) for _ in range(3)))
    assert not prune("--delete").stdout

    shutil.rmtree(chunks[1])
    assert len(prune("--delete").stdout.splitlines()) == 1
    last = sandbox.emit()
    session.destroy()
    assert not prune("--delete").stdout
    read_trace(session.output).check(runs[0], runs[2], last)


def test_lists_and_then_deletes(sandbox, disk, prune, trace):
    other = RoutedTrace(disk, trace.output.with_name("other"))
    shutil.rmtree(trace.output)
    line = f"16384\t{trace.routed}\t{trace.output}/ust\n"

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
])
def test_keeps_what_was_rotated_or_renamed_nearby(sandbox, disk, prune, first, now):
    trace = RoutedTrace(disk, sandbox.home() / first)
    (sandbox.home() / now).mkdir(parents=True, exist_ok=True)
    (trace.output / "ust").rename(sandbox.home() / now / "ust")
    successor = RoutedTrace(disk, trace.output)
    assert_kept(trace, prune("--delete"))
    assert successor.is_whole()


def test_search_leads_to_a_trace_that_moved_far(sandbox, prune, trace):
    far = trace.output.rename(sandbox.folder / "far")
    assert str(trace.routed) in prune().stdout
    assert_kept(trace, prune("--delete", "--search", sandbox.home(), "--search", far))
    assert "absent" in prune("--delete", "--search", far / "absent", status=1).stderr
    assert trace.is_on_disk()


def test_keeps_files_that_are_being_written(prune, trace):
    shutil.rmtree(trace.output)
    with open(trace.targets[1], "ab"):
        assert_kept(trace, prune("--delete"))


@pytest.mark.parametrize("origin, reason", [
    (None, "No such file"),
    ("", "unknown version"),
    ("numadrain-origin 2\n/gone", "unknown version"),
    ("numadrain-origin 1\n", "no absolute path"),
    ("numadrain-origin 1\ngone", "no absolute path"),
])
def test_keeps_files_of_unknown_origin(prune, trace, origin, reason):
    shutil.rmtree(trace.output)
    trace.origin.unlink()
    if origin is not None:
        trace.origin.write_text(origin)
    assert_kept(trace, prune("--delete"), reason)


@pytest.mark.parametrize("closed", ["traces", "traces/closed"])
def test_keeps_files_if_a_folder_is_unreadable(sandbox, disk, prune, closed):
    user = ordinary_user()
    home = sandbox.home(user)
    sandbox.run(["mkdir", "-p", home / "traces/closed"], user)
    trace = RoutedTrace(disk, home / "traces/session", user)
    trace.output.rename(home / "traces/closed/session")
    (home / closed).chmod(0)
    result = prune("--delete", user=user)
    (home / closed).chmod(0o700)
    assert_kept(trace, result, "Permission denied")


@pytest.mark.root
def test_keeps_files_if_the_trace_is_on_a_file_system_that_is_not_mounted(sandbox, disk, prune):
    point = sandbox.home() / "usb"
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
def test_a_user_prunes_their_own_and_root_everyones(sandbox, disk, prune):
    user = ordinary_user()
    (sandbox.home(user) / "lost+found").mkdir(0o700)
    traces = [RoutedTrace(disk, sandbox.home(owner) / "session", owner) for owner in (None, user)]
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


def test_does_not_follow_a_link_among_the_files(sandbox, prune, trace):
    shutil.rmtree(trace.output)
    (sandbox.home() / "precious").write_text("mine")
    (trace.routed / "door").symlink_to(sandbox.home())
    assert_kept(trace, prune("--delete"), "door")
    assert (sandbox.home() / "precious").exists()


def test_leaves_what_is_not_in_the_layout(disk, prune, trace):
    shutil.rmtree(trace.output)
    strangers = [disk / "notes", trace.user_folder / "notes", trace.routed.parent / "notes"]
    for path in strangers:
        path.write_text("mine")
    prune("--delete")
    assert not trace.routed.exists() and all(path.exists() for path in strangers)


def test_an_origin_cannot_forge_a_line(sandbox, disk, prune):
    trace = RoutedTrace(disk, sandbox.home() / "two\nlines\there")
    shutil.rmtree(trace.output)
    assert prune().stdout.endswith("/two?lines?here/ust\n")


def test_bad_usage(sandbox, prune):
    assert "unexpected 'folder'" in prune("folder", status=2).stderr
    assert "--search needs a value" in prune("--search", status=2).stderr
    assert "absent.yaml" in prune("-c", sandbox.folder / "absent.yaml", status=2).stderr
    (sandbox.folder / "empty.yaml").touch()
    assert "names no disks" in prune("-c", sandbox.folder / "empty.yaml").stderr
