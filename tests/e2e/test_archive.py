# SPDX-License-Identifier: GPL-2.0-only
"""The `archive` key: what reaches the store, and what is deleted afterwards."""
import json
import os
import re

import pytest

from support import ROOMY, check_trace, files_under, wait_for_message
from tests.harness import EMIT, NUMADRAIN, Emitted, ordinary_user, read_trace, stream_files
from tests.harness.store import FolderStore, S3Store

pytestmark = pytest.mark.own

USER = ordinary_user()


@pytest.fixture
def store(sandbox):
    return FolderStore(sandbox)


@pytest.fixture
def s3(sandbox):
    with S3Store(sandbox) as store:
        yield store


def contents(folder):
    return {path.relative_to(folder): path.read_bytes()
            for path in folder.rglob("*") if path.is_file()}


def chunks_in(folder):
    """In the order of their numbers."""
    return sorted(folder.glob("*/*/*"), key=lambda chunk: int(chunk.name.rpartition("-")[2]))


def test_each_chunk_is_uploaded_once_closed_and_kept(start_daemon, sandbox, store, disk):
    daemon = start_daemon(config=f"disks: [{disk}]\n" + store.config())
    session = daemon.trace(*ROOMY)
    sandbox.emit()
    session.clear()
    first = sandbox.emit()
    chunk = session.rotate()
    last = sandbox.emit()
    store.wait()
    (uploaded,) = chunks_in(store.folder)
    assert re.fullmatch(rf"{os.uname().nodename}/s0-[0-9a-f]{{12}}-\d+/\d{{8}}T\d{{6}}Z-1",
                        str(uploaded.relative_to(store.folder)))
    check_trace(uploaded, first)
    assert contents(uploaded) == contents(chunk)
    assert any(path.name.endswith(".ended") for path in contents(uploaded))
    for path in contents(chunk):
        assert (uploaded / path).stat().st_mode == (chunk / path).stat().st_mode
    assert (uploaded / "ust").stat().st_mode == uploaded.stat().st_mode

    session.destroy()
    store.wait()
    check_trace(chunks_in(store.folder)[1], last)
    assert all(stream.is_symlink() for stream in stream_files(session.output))
    assert not any(path.is_symlink() for path in store.folder.rglob("*"))
    assert daemon.messages() == []


def test_deleting_leaves_nothing_on_any_disk(start_daemon, sandbox, store, disk):
    store.fail()
    daemon = start_daemon(config=f"disks: [{disk}]\n" + store.config(keep_local=False))
    session = daemon.trace(*ROOMY, "--buffers-pid")
    emitted = [sandbox.emit(threads=2), sandbox.emit()]
    chunk = session.rotate()
    (stream_files(chunk)[0].parent / ".chan_0.journal").write_text("a dot-file")
    local = contents(chunk)
    emitted.append(sandbox.emit())
    session.destroy()

    (message,) = wait_for_message(daemon, "will try again")
    assert "rclone copy" in message and "not a directory" in message
    check_trace(session.output, *emitted)
    store.recover()
    store.wait()
    assert contents(chunks_in(store.folder)[0]) == local
    check_trace(store.folder, *emitted)
    assert list(session.output.rglob("*")) == [session.output / "archives"]
    assert list(disk.glob("*/*/*/*")) == list(store.queue.iterdir()) == []
    assert daemon.messages() == [message]


def test_snapshots_and_sessions_with_any_name(start_daemon, sandbox, store):
    daemon = start_daemon(config=store.config(keep_local=False))
    name = "-a b:c\n$(d) *é"
    snapshots = daemon.trace(*ROOMY, create=("--snapshot",), output=daemon.home / name)
    twins = [daemon.trace(*ROOMY, output=daemon.home / parent / name) for parent in "xy"]
    emitted = sandbox.emit()
    snapshots.lttng("snapshot record", "--name=--one: 1")
    daemon.lttng("destroy", "--all")
    daemon.close()

    chunks = list(store.folder.glob("*/*/*"))
    assert len(chunks) == 3
    assert all(chunk.parent.name.startswith("-a b:c%0A$(d) *é") for chunk in chunks)
    assert sum(chunk.name.startswith("--one: 1") for chunk in chunks) == 1
    for chunk in chunks:
        read_trace(chunk).check(emitted)
    assert list(snapshots.output.iterdir()) == []
    assert [files_under(twin.output) for twin in twins] == [[], []]
    assert daemon.messages() == []


def test_more_files_than_one_run_of_rclone_takes(start_daemon, sandbox, store):
    daemon = start_daemon(config=store.config(keep_local=False))
    session = daemon.trace("--subbuf-size=64K", "--num-subbuf=256", "--tracefile-size=64K")
    emitted = sandbox.emit(events=1200, size=8000, pin=True)
    session.destroy()
    store.wait()
    assert len(files_under(store.folder)) > 256
    check_trace(store.folder, emitted)
    assert files_under(session.output) == []


def test_an_output_folder_that_is_used_again(start_daemon, sandbox, store):
    store.fail()
    daemon = start_daemon(config=store.config(keep_local=False))
    first = daemon.trace(*ROOMY)
    sandbox.emit()
    first.destroy()
    second = daemon.trace(*ROOMY, output=first.output)
    emitted = sandbox.emit()
    wait_for_message(daemon, "another session began to write to it")
    store.recover()
    second.destroy()
    store.wait()
    (chunk,) = chunks_in(store.folder)
    check_trace(chunk, emitted)


def test_record_uploads_its_trace_and_keeps_it(sandbox, store):
    config, output = sandbox.folder / "config.yaml", sandbox.folder / "trace"
    config.write_text(store.config(keep_local=False))
    result = sandbox.run([NUMADRAIN, "record", "-c", config, "-o", output, "--", EMIT, "--tag=1"])
    check_trace(output, Emitted(tag=1, **json.loads(result.stdout)))
    (chunk,) = chunks_in(store.folder)
    assert contents(chunk) == contents(output)


@pytest.mark.root
def test_root_takes_only_what_the_user_could(start_daemon, sandbox, store, disk, tracing_group):
    secret = sandbox.folder / f"roots/{USER.pw_uid}/{'0' * 36}/0/0/ust/secret"
    secret.parent.mkdir(parents=True)
    secret.write_text("secret")
    secret.chmod(0o600)
    daemon = start_daemon(config=f"disks: [{disk}]\n" + store.config(keep_local=False),
                          group=tracing_group.gr_name)
    session = daemon.trace(*ROOMY, user=USER)
    emitted = sandbox.emit(user=USER)
    top = session.output / "ust"
    for name, target in (("file", store.rclone_config), ("folder", secret.parent),
                         ("routed", secret)):
        sandbox.run(["ln", "--symbolic", target, top / name], USER)
    sandbox.run(["mkfifo", top / "pipe"], USER)
    (top / "roots").mkdir()
    (top / "roots/readable").write_text("readable")
    session.destroy()

    wait_for_message(daemon, f"following routed: opening {secret}: Permission denied")
    assert not store.folder.exists()
    (top / "routed").unlink()
    store.wait()
    check_trace(store.folder, emitted)
    (uploaded,) = store.folder.glob("*/*/*/ust")
    assert sorted(os.listdir(uploaded)) == ["roots", "uid"]
    assert {path.stat().st_uid for path in stream_files(uploaded / "uid")} == {USER.pw_uid}
    assert sorted(os.listdir(top)) == ["file", "folder", "pipe", "roots"]
    assert secret.exists() and store.rclone_config.exists() and (top / "roots/readable").exists()
    wait_for_message(daemon, "left out 3")
    wait_for_message(daemon, "deleting roots/readable: Permission denied")


@pytest.mark.slow
def test_s3(s3, start_daemon, sandbox, disk):
    daemon = start_daemon(config=f"disks: [{disk}]\n" + s3.config(keep_local=False))
    odd = "-a b:\nc%é␊／"
    session = daemon.trace("--subbuf-size=1M", "--num-subbuf=16", output=daemon.home / odd)
    emitted = [sandbox.emit(events=1500, size=4000, pin=True)]  # an upload in two parts
    (session.output / "ust" / odd).write_text("odd")
    session.lttng("rotate")
    emitted.append(sandbox.emit(threads=2))
    session.destroy()
    s3.wait()
    assert files_under(session.output) == files_under(disk) == []
    downloaded = s3.download()
    first, _ = chunks_in(downloaded)
    assert (first / "ust" / odd).read_text() == "odd"
    check_trace(downloaded, *emitted)
