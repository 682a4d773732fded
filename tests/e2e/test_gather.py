# SPDX-License-Identifier: GPL-2.0-only
"""numadrain gather: routed files move into their trace, and none is ever lost."""
import fcntl
import os
import shutil
import signal

import pytest

from tests.e2e.routed import RoutedTrace
from tests.harness import NUMADRAIN, check_indexes, ordinary_user, read_trace, stream_files

pytestmark = pytest.mark.own


@pytest.fixture
def gather(sandbox):
    def run(*arguments, status=0, user=None, wrapper=()):
        command = [*wrapper, sandbox.reachable(NUMADRAIN, user), "gather", *arguments]
        result = sandbox.run(command, user, check=False)
        assert result.returncode == status, result.stderr
        return result
    return run


@pytest.fixture
def near_disk(sandbox):
    (sandbox.folder / "disk").mkdir()
    return sandbox.folder / "disk"


@pytest.fixture
def far_disk(mount):
    return mount("tmpfs", 64).path


@pytest.fixture(params=["near_disk", "far_disk"])
def disk(request):
    """On the trace's file system, then on another."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def trace(sandbox, near_disk):
    return RoutedTrace(near_disk, sandbox.home() / "trace")


def assert_gathered(trace):
    assert trace.is_whole()
    assert sorted(trace.folder.iterdir()) == trace.links
    assert not any(link.is_symlink() for link in trace.links)
    assert not list(trace.user_folder.iterdir())


def test_a_recorded_trace_no_longer_needs_its_disk(sandbox, start_daemon, gather, disk):
    session = start_daemon(config=f"disks: [{disk}]").trace()
    emitted = sandbox.emit(threads=2, events=20000)
    assert "still being written" in gather(session.output, status=1).stderr
    session.destroy()
    streams = stream_files(session.output)
    assert streams and all(path.is_symlink() for path in streams)

    assert f"gathered {len(streams)} file" in gather(session.output).stdout
    assert [path.name for path in disk.rglob("*")] == [str(os.getuid())]
    read_trace(session.output).check(emitted)
    check_indexes(session.output)


def test_keeps_mode_owner_and_times(sandbox, gather, disk):
    trace = RoutedTrace(disk, sandbox.home() / "trace", ordinary_user())
    trace.targets[0].chmod(0o640)
    os.utime(trace.targets[0], ns=(10**18 + 1, 10**18 + 2))
    before = trace.targets[0].stat()

    assert gather(trace.output).stdout == "gathered 2 files, 16 KiB\n"
    after = trace.links[0].lstat()
    for field in ("st_mode", "st_uid", "st_gid", "st_atime_ns", "st_mtime_ns"):
        assert getattr(after, field) == getattr(before, field), field
    assert_gathered(trace)
    assert gather(trace.output).stdout == "gathered 0 files, 0 B\n"


def test_finds_traces_at_any_depth(sandbox, gather, near_disk):
    places = ["a", "b/archives/20260101T000000+0000-20260101T000001+0000-0", "b/.tmp_old_chunk",
              "c d/snapshot-1-20260101-000000-0"]
    traces = [RoutedTrace(near_disk, sandbox.home() / place) for place in places]
    gather(sandbox.home())
    for trace in traces:
        assert_gathered(trace)


def test_leaves_other_traces_of_the_disk(sandbox, gather, near_disk, trace):
    other = RoutedTrace(near_disk, sandbox.home() / "other")
    gather(trace.output)
    assert other.is_whole() and other.origin.exists() and not trace.routed.exists()


def test_refuses_a_file_that_is_being_written(gather, trace):
    with open(trace.targets[0], "ab"):
        assert "chan_0 is still being written" in gather(trace.output, status=1).stderr
    assert trace.links[0].is_symlink() and trace.origin.exists()
    gather(trace.output)
    assert_gathered(trace)


def test_warns_of_a_dangling_link_and_goes_on(gather, trace):
    trace.targets[0].unlink()
    assert f"dangling link to {trace.targets[0]}" in gather(trace.output, status=1).stderr
    assert trace.links[0].is_symlink() and not trace.links[1].is_symlink()


def test_follows_only_links_into_the_layout(sandbox, gather, near_disk, trace):
    outside = RoutedTrace(near_disk, sandbox.home() / "outside")
    private = sandbox.home() / "private"
    private.write_text("mine")
    (trace.output / "file").symlink_to(private)
    (trace.output / "folder").symlink_to(outside.output)
    assert gather(trace.output).stderr.count("left alone") == 2

    (outside.routed / "door").symlink_to(sandbox.home())
    (outside.routed / "alias").symlink_to(private)
    climb = os.path.relpath(private, outside.routed)
    for number, detour in enumerate(["door/private", "alias", climb]):
        (trace.output / f"detour{number}").symlink_to(f"{outside.routed}/{detour}")
    assert "3 left" in gather(trace.output, status=1).stderr
    assert private.read_text() == "mine" and outside.is_on_disk()


@pytest.mark.root
def test_root_gives_no_user_the_file_of_another(sandbox, gather, trace):
    user = ordinary_user()
    link = sandbox.home(user) / "chan_0"
    link.symlink_to(trace.targets[0])
    os.lchown(link, user.pw_uid, user.pw_gid)
    assert f"belongs to user {user.pw_uid}" in gather(link.parent, status=1).stderr
    assert trace.is_on_disk()


@pytest.mark.root
def test_a_full_disk_loses_nothing(gather, mount, near_disk):
    small = mount("tmpfs", 8)
    trace = RoutedTrace(near_disk, small.path / "trace", size=1 << 20)
    ballast = small.fill()
    os.truncate(ballast, ballast.stat().st_size - (3 << 19))

    assert "No space left on device" in gather(trace.output, status=1).stderr
    assert trace.is_whole() and sorted(trace.folder.iterdir()) == trace.links
    ballast.unlink()
    gather(trace.output)
    assert_gathered(trace)


def test_can_be_repeated_after_dying_in_mid_copy(sandbox, gather, far_disk):
    trace = RoutedTrace(far_disk, sandbox.home() / "trace")
    gather(trace.output, wrapper=["prlimit", "--core=0", "--fsize=4096"], status=-signal.SIGXFSZ)
    assert trace.is_whole()
    gather(trace.output)
    assert_gathered(trace)


def test_can_be_repeated_after_stopping_before_the_link_is_replaced(sandbox, gather, far_disk):
    trace = RoutedTrace(far_disk, sandbox.home() / "trace")
    shutil.copy(trace.targets[0], trace.folder / ".chan_0.gathering")
    (trace.folder / ".chan_0.gathered").symlink_to(trace.targets[0])
    gather(trace.output)
    assert_gathered(trace)


def test_can_be_repeated_after_stopping_before_the_original_is_deleted(sandbox, gather, far_disk):
    user = ordinary_user()
    trace = RoutedTrace(far_disk, sandbox.home(user) / "trace", user)
    trace.targets[0].parent.chmod(0o500)
    assert "deleting" in gather(trace.output, user=user, status=1).stderr
    assert trace.is_whole() and trace.is_on_disk()

    trace.targets[0].parent.chmod(0o700)
    gather(trace.output, user=user)
    assert_gathered(trace)


def test_yields_to_another_run(gather, trace):
    folder = os.open(trace.folder, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    assert "another gather" in gather(trace.output, status=1).stderr
    os.close(folder)
    assert trace.is_on_disk()


def test_bad_usage(sandbox, gather):
    assert "one folder" in gather(status=2).stderr
    assert "one folder" in gather("a", "b", status=2).stderr
    assert "unknown option '--all'" in gather("--all", status=2).stderr
    assert "No such file" in gather(sandbox.folder / "absent", status=1).stderr
