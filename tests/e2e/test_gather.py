# SPDX-License-Identifier: GPL-2.0-only
"""numadrain gather: routed files move into their trace, and none is ever lost."""
import fcntl
import os
import shutil
import signal
import subprocess

import pytest

from tests.e2e.routed import RoutedTrace
from tests.e2e.test_recover_ftrace import unfinished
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


@pytest.fixture(params=[1, 2], ids=["origin_1", "origin_2"])
def recorded(request, sandbox, start_daemon, near_disk):
    """A rotated session's output, and its events."""
    with start_daemon(config=f"disks: [{near_disk}]") as daemon:
        session = daemon.trace(output=sandbox.home() / "traces/m")
        emitted = [sandbox.emit()]
        session.rotate()
        emitted.append(sandbox.emit())
        session.destroy()
    for origin in near_disk.rglob(".origin") if request.param == 1 else ():
        if subprocess.check_output(["stat", "--format=%W", origin]).strip() == b"0":
            pytest.skip("needs a file system that has birth times")
        # As when another stream makes its link between the origin's creation and its text.
        written = max(path.stat().st_mtime_ns for path in origin.parent.rglob("*")) + 1
        origin.write_text("numadrain-origin 1\n" + origin.read_text().split("\n", 2)[2])
        os.utime(origin, ns=(written, written))
    return session.output, emitted


def snapshot_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*")
            if path.is_file()}


def stands_alone(folder):
    return not any(path.is_symlink() for path in folder.rglob("*"))


def test_only_the_recorded_folder_takes_the_files(sandbox, gather, near_disk, recorded):
    output, emitted = recorded
    whole, on_disk = snapshot_of(output), snapshot_of(near_disk)
    assert any(path.name.endswith(".ended") for path in whole)
    original = output.rename(output.with_name("moved"))
    for copy in ('cp -r "$0" "$1"', 'cp -a "$0" "$1"', 'cp -al "$0" "$1"',
                 'mkdir "$1" && tar -C "$0" -c . | tar -C "$1" -x'):
        sandbox.run(["sh", "-c", copy, original, output])
        gather(output)
        assert stands_alone(output) and snapshot_of(output) == whole, copy
        assert snapshot_of(near_disk) == on_disk, copy
        shutil.rmtree(output)

    for name in "az":
        sandbox.run(["cp", "-a", original, output.with_name(name)])
    gather(output.parent)
    assert [path.name for path in near_disk.rglob("*")] == [str(os.getuid())]
    assert all(snapshot_of(each) == whole for each in output.parent.iterdir())
    read_trace(original).check(*emitted)


def test_a_link_with_two_names_leaves_the_file_for_the_other(sandbox, gather, trace):
    twin = sandbox.home() / "twin"
    sandbox.run(["cp", "-al", trace.output, twin])
    gather(trace.output)
    assert stands_alone(trace.output) and snapshot_of(twin) == snapshot_of(trace.output)


def test_a_second_link_within_the_trace_gets_a_copy(sandbox, gather, trace):
    spare = trace.folder.with_name("spare")
    sandbox.run(["cp", "-a", trace.folder, spare])
    gather(spare)
    assert stands_alone(spare) and trace.is_whole()


def test_a_copy_of_an_interrupted_run_deletes_nothing(sandbox, gather, trace):
    copy = shutil.copytree(trace.output, sandbox.home() / "copy")
    link = copy / trace.links[0].relative_to(trace.output)
    link.with_name(".chan_0.gathered").symlink_to(trace.targets[0])
    gather(copy)
    assert stands_alone(copy) and trace.is_whole()


@pytest.mark.root
def test_nothing_moves_while_a_copy_has_no_room(sandbox, gather, trace):
    small = sandbox.home() / "small"
    small.mkdir()
    sandbox.run(["mount", "-t", "tmpfs", "-o", "size=4k", "small", small])
    sandbox.run(["cp", "-a", trace.output, small])
    result = gather(sandbox.home(), status=1)
    sandbox.run(["umount", small])
    assert "moved no file" in result.stderr and trace.is_on_disk()


@pytest.mark.root
def test_root_gathers_a_trace_that_it_gave_away(sandbox, gather, near_disk, recorded):
    (output, _), user = recorded, ordinary_user()
    whole = snapshot_of(output)
    given, copy = output.rename(sandbox.home(user) / "given"), sandbox.home(user) / "copy"
    sandbox.run(["chown", "-R", f"{user.pw_name}:", given])
    assert "have root run" in gather(given, user=user, status=1).stderr

    sandbox.run(["cp", "-a", given, copy], user)
    assert "chown -h" in gather(copy, status=1).stderr
    gather("--to", sandbox.folder / "out", copy, status=1)
    assert not stream_files(sandbox.folder / "out")

    gather(given)
    assert stands_alone(given) and snapshot_of(given) == whole
    assert {path.stat().st_uid for path in given.rglob("*")} == {user.pw_uid}


@pytest.mark.parametrize("recorded", [2], indirect=True)
def test_a_copy_to_send(sandbox, gather, near_disk, recorded):
    output, emitted = recorded
    whole, on_disk = snapshot_of(output), snapshot_of(near_disk)
    out = sandbox.home() / "new/out"
    assert f"copied {len(whole)} files" in gather("--to", out, output).stdout
    assert stands_alone(out) and snapshot_of(out) == snapshot_of(output) == whole
    assert snapshot_of(near_disk) == on_disk
    for path in out.rglob("*"):
        assert path.stat().st_mode == (output / path.relative_to(out)).stat().st_mode
    read_trace(out).check(*emitted)
    assert "is not empty" in gather("--to", out, output, status=1).stderr


def test_a_copy_to_send_says_what_it_lacks(sandbox, gather, trace):
    trace.targets[0].unlink()
    (trace.output / "private").symlink_to("/etc/passwd")
    out = trace.output / "ust/within"
    result = gather("--to", out, trace.output, status=1)
    assert "dangling link" in result.stderr and "private: left out" in result.stderr
    assert list(snapshot_of(out)) == [trace.links[1].relative_to(trace.output)]


@pytest.fixture
def recording(sandbox, near_disk):
    """One that has crashed, with a file in its own folder and one on a disk."""
    return unfinished(sandbox.home() / "recording", near_disk).parent


def test_copies_of_an_ftrace_recording(sandbox, gather, near_disk, recording):
    home = sandbox.home()
    assert "numadrain recover" in gather("--to", home / "early", recording, status=1).stderr
    sandbox.run([NUMADRAIN, "recover", recording])
    whole = snapshot_of(recording)
    sandbox.run(["cp", "-r", recording, home / "copy"])
    gather(home / "copy")
    gather("--to", home / "out", recording)
    assert snapshot_of(recording) == whole and len(list(recording.glob("*.dat"))) == 2

    gather(recording)
    assert not list(near_disk.rglob("*.dat"))
    joined = (recording / "trace.dat").read_bytes()
    for name in ("copy", "out"):
        assert [path.read_bytes() for path in (home / name).glob("*.dat")] == [joined]


def test_bad_usage(sandbox, gather):
    assert "one folder" in gather(status=2).stderr
    assert "one folder" in gather("a", "b", status=2).stderr
    assert "--to needs a value" in gather("--to", status=2).stderr
    assert "unknown option '--all'" in gather("--all", status=2).stderr
    assert "No such file" in gather(sandbox.folder / "absent", status=1).stderr
