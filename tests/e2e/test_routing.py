# SPDX-License-Identifier: GPL-2.0-only
"""With `disks`, stream files lie on the disks and the trace's folder links to them."""
import os
import re
import shutil
import stat
from pathlib import Path

import pytest

from support import LOSSLESS, POSSIBLE_CPUS, check_trace, files_under
from tests.harness import NUMADRAIN, ordinary_user, read_trace, stream_files, wait_until

pytestmark = pytest.mark.own

UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def record(daemon, sandbox):
    session = daemon.trace(*LOSSLESS)
    emitted = sandbox.emit(threads=2, pin=True, events=300, size=1000)
    session.destroy()
    check_trace(session.output, emitted)
    return session.output


def targets(folder):
    return sorted(stream.readlink() for stream in stream_files(folder))


def test_layout(start_daemon, sandbox, disk):
    output = record(start_daemon(config=f"disks: [{disk}]"), sandbox)
    own_folder = disk / str(os.geteuid())
    assert stat.S_IMODE(own_folder.stat().st_mode) == 0o700
    assert targets(output) == files_under(disk)
    for path in files_under(output):
        assert path.is_symlink() == bool(re.fullmatch(r"chan_\d+", path.name))
    for stream in stream_files(output):
        usual = stream.relative_to(output)
        assert re.fullmatch(rf"{own_folder}/{UUID}/0/0/{usual}", str(stream.readlink()))
    (origin,) = disk.rglob("ust/.origin")
    inode = (output / "ust").stat().st_ino
    assert re.fullmatch(
        rf"numadrain-origin 2\n\w+ {inode:x} {os.geteuid():x} \w+ \w*\n{output}/ust",
        origin.read_text())


def test_a_disk_with_another_file_system(start_daemon, sandbox, mount):
    disk = mount("xfs").path
    output = record(start_daemon(config=f"disks: {disk}"), sandbox)
    assert {path.stat().st_dev for path in stream_files(output)} == {disk.stat().st_dev}


@pytest.mark.skipif(POSSIBLE_CPUS < 2, reason="needs two CPUs")
def test_several_disks_share_the_streams(start_daemon, sandbox, disk):
    disks = [disk / "a", disk / "b"]
    for each in disks:
        each.mkdir()
    record(start_daemon(config=f"disks: [{disks[0]}, {disks[1]}]"), sandbox)
    assert files_under(disks[0]) and files_under(disks[1])


def test_nodes_overrides_disks(start_daemon, sandbox, disk):
    general, chosen = disk / "general", disk / "chosen"
    general.mkdir()
    chosen.mkdir()
    nodes = [path.name[4:] for path in Path("/sys/devices/system/node").glob("node*/")
             if (path / "cpulist").read_text().strip()] or ["0"]
    config = f"disks: [{general}]\nnodes:\n" + "".join(
        f"  {node}: {{disks: [{chosen}]}}\n" for node in nodes)
    output = record(start_daemon(config=config), sandbox)
    assert targets(output) == files_under(chosen) and not files_under(general)


def test_two_daemons_on_one_disk_do_not_collide(start_daemon, sandbox, disk):
    with start_daemon(config=f"disks: [{disk}]") as first:
        earlier = record(first, sandbox).rename(sandbox.folder / "earlier")
    contents = [path.read_bytes() for path in targets(earlier)]
    later = record(start_daemon(config=f"disks: [{disk}]"), sandbox)
    assert not set(targets(earlier)) & set(targets(later))
    assert [path.read_bytes() for path in targets(earlier)] == contents


def test_a_folder_is_recorded_into_again(start_daemon, sandbox, disk):
    daemon = start_daemon(config=f"disks: [{disk}]")
    output = record(daemon, sandbox)
    session = daemon.trace(output=output)
    emitted = sandbox.emit()
    session.destroy()
    check_trace(output, emitted)


def copies_are_current(output):
    return all(
        (copy := stream.readlink().with_name("metadata")).exists()
        and copy.read_bytes() == stream.with_name("metadata").read_bytes() != b""
        for stream in stream_files(output))


@pytest.mark.parametrize("buffers", ["--buffers-uid", "--buffers-pid"])
def test_routed_files_are_a_trace_by_themselves(start_daemon, sandbox, disk, buffers):
    disks = [disk / "a", disk / "b"]
    for each in disks:
        each.mkdir()
    session = start_daemon(config=f"disks: [{disks[0]}, {disks[1]}]").trace(*LOSSLESS, buffers)
    emitted = [sandbox.emit(threads=2, pin=True)]
    session.rotate()
    emitted.append(sandbox.emit(threads=2, pin=True))
    session.destroy()
    assert copies_are_current(session.output)
    shutil.rmtree(session.output)
    read_trace(disk).check(*emitted)


def test_the_copy_of_the_metadata_waits_for_no_ending(start_daemon, sandbox, disk):
    session = start_daemon(config=f"disks: [{disk}]").trace(*LOSSLESS)
    emitted = sandbox.emit()
    session.stop()
    wait_until(lambda: copies_are_current(session.output), "the copy")
    read_trace(disk).check(emitted)

    session.start()
    session.lttng("regenerate metadata")
    session.stop()
    wait_until(lambda: copies_are_current(session.output), "the new copy")
    session.clear()
    session.destroy()
    assert bool(list(disk.rglob("metadata"))) == bool(stream_files(session.output))


@pytest.mark.root
def test_a_disk_that_cannot_rename_without_replacing(start_daemon, sandbox, disk, tracing_group):
    if not shutil.which("bindfs"):
        pytest.skip("needs bindfs")
    user, fuse = ordinary_user(), sandbox.folder / "fuse"
    fuse.mkdir()
    server = sandbox.start(["bindfs", "-f", disk, fuse])
    wait_until(lambda: sandbox.outside(fuse).stat().st_dev != disk.stat().st_dev, "the mount")
    with start_daemon(config=f"disks: [{fuse}]", group=tracing_group.gr_name) as daemon:
        session = daemon.trace(*LOSSLESS, user=user)
        emitted = sandbox.emit(user=user, threads=2, pin=True)
        session.destroy()
    read_trace(disk).check(emitted)
    sandbox.run([NUMADRAIN, "gather", session.output])
    check_trace(session.output, emitted)
    assert [path.name for path in disk.rglob("*")] == [str(user.pw_uid)]
    sandbox.run(["umount", fuse])
    server.wait()
