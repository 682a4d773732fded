# SPDX-License-Identifier: GPL-2.0-only
"""Root's consumer does to files only what the session's user could do."""
import os
import pwd
import stat

import pytest

from support import FIRST_CPU, ROOMY, check_trace, files_under
from tests.harness import ordinary_user, stream_files

pytestmark = pytest.mark.root

USER = ordinary_user()


@pytest.fixture
def daemon(start_daemon, routing, tracing_group):
    return start_daemon(config=routing, group=tracing_group.gr_name)


@pytest.fixture
def routed_daemon(start_daemon, disk, tracing_group):
    return start_daemon(config=f"disks: [{disk}]", group=tracing_group.gr_name)


@pytest.fixture
def precious(sandbox):
    """A file that root's user and group alone may change. The test fails if its folder changes."""
    path = sandbox.folder / "roots/precious"
    path.parent.mkdir()
    path.parent.chmod(0o775)
    path.write_text("precious")
    path.chmod(0o660)
    before = [(each.stat().st_uid, each.stat().st_mode) for each in (path, path.parent)]
    yield path
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "precious"
    assert [(each.stat().st_uid, each.stat().st_mode) for each in (path, path.parent)] == before


def plant_link(sandbox, link, target):
    sandbox.run(["mkdir", "--parents", link.parent], USER)
    sandbox.run(["rm", "--recursive", "--force", link], USER)
    sandbox.run(["ln", "--symbolic", target, link], USER)


def exercise(session, sandbox):
    """Makes, wraps and deletes files. Any step may fail, but none may hang."""
    sandbox.emit(user=USER, events=400, size=1000, pin=True)
    for step in ("stop", "start", "clear", "destroy"):
        session.lttng(step, check=False)


def test_files_belong_to_the_sessions_user(daemon, sandbox, disk):
    session = daemon.trace(user=USER, create=(f"--shm-path={sandbox.home(USER)}/shm",))
    emitted = sandbox.emit(user=USER)
    assert {ring.stat().st_uid for ring in sandbox.home(USER).glob("shm/**/*")} == {USER.pw_uid}
    session.rotate()
    session.destroy()
    check_trace(session.output, emitted)
    assert {(path.lstat().st_uid, path.lstat().st_gid)
            for path in [*session.output.rglob("*"), *disk.rglob("*")]} \
        == {(USER.pw_uid, USER.pw_gid)}
    assert {stat.S_IMODE(path.stat().st_mode) for path in files_under(session.output)} == {0o660}


def test_snapshots_belong_to_the_sessions_user(daemon, sandbox):
    session = daemon.trace(user=USER, create=("--snapshot",))
    sandbox.emit(user=USER)
    assert {path.stat().st_uid for path in files_under(session.snapshot())} == {USER.pw_uid}


def test_two_users_at_once_cannot_read_each_other(daemon, sandbox):
    users, roots = daemon.trace(user=USER), daemon.trace()
    emitted = [sandbox.emit(user=USER), sandbox.emit()]
    daemon.lttng("destroy", "--all")
    check_trace(users.output, *emitted)
    check_trace(roots.output, *emitted)
    for session, owner, stranger in ((users, USER.pw_uid, pwd.getpwuid(1)), (roots, 0, USER)):
        for stream in stream_files(session.output):
            assert stream.stat().st_uid == owner
            assert sandbox.run(["test", "-r", stream.resolve()], stranger, check=False).returncode


@pytest.mark.parametrize("name", [f"chan_{FIRST_CPU}_0", f"chan_{FIRST_CPU}_1", "metadata",
                                  f"index/chan_{FIRST_CPU}_1.idx"])
@pytest.mark.own
def test_a_link_in_place_of_a_file(daemon, sandbox, precious, name):
    session = daemon.trace(*ROOMY, "--tracefile-size=64K", "--tracefile-count=2", user=USER)
    plant_link(sandbox, session.output / f"ust/uid/{USER.pw_uid}/64-bit" / name, precious)
    exercise(session, sandbox)


@pytest.mark.own
@pytest.mark.parametrize("name", ["", "index"])
@pytest.mark.slow
def test_a_link_in_place_of_a_folder(daemon, sandbox, precious, name):
    session = daemon.trace(*ROOMY, "--tracefile-size=64K", user=USER)
    sandbox.emit(user=USER)
    session.stop()
    plant_link(sandbox, session.output / f"ust/uid/{USER.pw_uid}/64-bit" / name, precious.parent)
    session.lttng("start", check=False)
    exercise(session, sandbox)


def test_clear_does_not_follow_a_replaced_link(daemon, sandbox, precious):
    session = daemon.trace(user=USER)
    sandbox.emit(user=USER)
    session.stop()
    for stream in stream_files(session.output):
        plant_link(sandbox, stream, precious)
    session.clear()
    assert files_under(session.output) == []


@pytest.mark.own
def test_a_link_among_the_users_routed_folders(routed_daemon, sandbox, disk, precious):
    first = routed_daemon.trace(user=USER)
    sandbox.emit(user=USER)
    first.destroy()
    (daemons_folder,) = (disk / str(USER.pw_uid)).iterdir()
    plant_link(sandbox, daemons_folder, precious.parent)
    exercise(routed_daemon.trace(*ROOMY, user=USER), sandbox)


@pytest.mark.own
def test_a_link_in_place_of_the_users_routed_folder(routed_daemon, sandbox, disk, precious):
    disk.chmod(0o1777)
    plant_link(sandbox, disk / str(USER.pw_uid), precious.parent)
    exercise(routed_daemon.trace(*ROOMY, user=USER), sandbox)


@pytest.mark.own
def test_a_routed_folder_that_another_user_made_is_not_used(routed_daemon, sandbox, disk):
    disk.chmod(0o1777)
    sandbox.run(["mkdir", "--mode=777", disk / "0"], USER)
    session = routed_daemon.trace()
    sandbox.emit()
    session.lttng("destroy", check=False)
    assert os.listdir(disk / "0") == [] and routed_daemon.messages()
