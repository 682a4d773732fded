# SPDX-License-Identifier: GPL-2.0-only
"""The `archive` key, when the store, the process or the configuration is at fault."""
import json
import os
import shutil
import signal
import socket
import sys
from contextlib import suppress

import pytest

from support import FIRST_CPU, ROOMY, check_trace, files_under, wait_for_message
from tests.harness import NUMADRAIN, wait_until
from tests.harness.process import GONE
from tests.harness.store import FolderStore, SilentStore

pytestmark = pytest.mark.own


@pytest.fixture
def store(sandbox):
    return FolderStore(sandbox)


@pytest.fixture
def silent_store(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield SilentStore(sandbox, listener)


def fake_rclone(sandbox, script):
    """Returns the environment in which `script` runs instead."""
    program = sandbox.folder / "bin/rclone"
    program.parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/bash\n{script}")
    program.chmod(0o755)
    return {"PATH": f"{program.parent}:{os.environ['PATH']}"}


@pytest.fixture
def queued(start_daemon, sandbox, disk):
    """queued(store) leaves a routed trace in the queue, and no engine running. It returns the
    trace, its events, one stream, and that stream's path below the remote."""
    def record(store, output=None):
        daemon = start_daemon(config=f"disks: [{disk}]\n" + store.config(keep_local=False),
                              env=fake_rclone(sandbox, "exit 1"))
        session = daemon.trace(*ROOMY, output=output)
        emitted = sandbox.emit(pin=True)
        session.destroy()
        daemon.close()
        assert "1 folder is not archived yet" in daemon.log
        (entry,) = store.entries()
        (stream,) = session.output.rglob(f"chan_{FIRST_CPU}")
        remote = f"{entry['name']}/{stream.relative_to(session.output / 'ust')}"
        return session.output, emitted, stream, remote
    return record


def uploading_rclone(engine):
    def find():
        for child in engine.children():
            with suppress(*GONE):
                if child.argv[:2] == ["rclone", "copy"]:
                    return child
    return wait_until(find, "rclone to start")


def test_a_kill_leaves_no_rclone_and_loses_no_chunk(start_daemon, start_service, sandbox,
                                                    silent_store):
    service = start_service(silent_store.config(keep_local=False))
    daemon = start_daemon(config=service.config, env={"TZ": "WEST+3:30"})
    session = daemon.trace(*ROOMY)
    emitted = sandbox.emit()
    chunk = session.rotate()
    rclone = uploading_rclone(service.process)
    daemon.expected_status = -signal.SIGKILL
    service.kill()
    daemon.kill_consumer()
    wait_until(lambda: not rclone.alive, "rclone to end")
    wait_until(lambda: all(path.suffix == ".json" for path in silent_store.queue.iterdir()),
               "its temporary folder to go")
    daemon.kill()
    daemon.close()
    service.close()

    decoy = session.output / ".tmp_old_chunk/ust/metadata"  # as a later session would leave it
    decoy.parent.mkdir(parents=True)
    decoy.touch()
    folder = sandbox.folder / "other remote"
    start_service(silent_store.config(to=folder, keep_local=False))
    silent_store.wait()
    check_trace(folder, emitted)
    assert decoy.exists() and not chunk.exists() and list(silent_store.queue.iterdir()) == []


def test_a_silent_store_holds_up_neither_tracing_nor_shutdown(start_daemon, sandbox, silent_store):
    daemon = start_daemon(config=silent_store.config(keep_local=False, shutdown_wait="1ms"))
    session = daemon.trace(*ROOMY)
    emitted = [sandbox.emit()]
    session.rotate()
    rclone = uploading_rclone(daemon.consumer)
    emitted.append(sandbox.emit())
    session.destroy()
    daemon.close()
    assert not rclone.alive and len(silent_store.entries()) == 2
    check_trace(session.output, *emitted)


def test_rclone_starts_clean_and_at_low_priority(start_service, sandbox, store, queued):
    output, *_ = queued(store)
    seen = sandbox.folder / "seen"
    spy = fake_rclone(sandbox, f"""
        {{ nice; ionice; grep -E '^Sig(Blk|Ign)' /proc/self/status; }} >{seen}
        find /proc/self/fd/ -mindepth 1 -printf '%l\\n' >>{seen}
        printf '%s\\n' 'NOTICE: x' 'ERROR : seen' 'caused by: enough' 'ERROR : 1 error' >&2
        exit 1""")
    service = start_service(store.config(), env=spy,
                            wrapper=["bash", "-c", 'exec "$@" 900<"$0"', sys.executable])
    wait_for_message(service, "rclone copy: seen: enough; will try again")
    service.close()

    nice, io, blocked, ignored, *opened = seen.read_text().splitlines()
    assert int(nice) >= 10 and io == "best-effort: prio 7"
    ordinary = (1 << 31) - 1  # glibc keeps later ones for itself
    assert int(blocked.split()[1], 16) == int(ignored.split()[1], 16) & ordinary == 0
    assert {path for path in opened[3:] if not os.path.isdir(path) and path[:6] != "/proc/"} \
        == {str(path.resolve()) for path in output.rglob("*") if path.is_file()}


def test_only_an_interrupted_upload_is_overwritten(start_service, store, queued):
    output, emitted, stream, remote = queued(store)
    theirs, other = store.folder / remote, b"x" * stream.stat().st_size
    theirs.parent.mkdir(parents=True)
    theirs.write_bytes(other)
    service = start_service(store.config(keep_local=False), env={"RCLONE_SIZE_ONLY": "true"})
    wait_for_message(service, "the remote has a different")
    assert theirs.read_bytes() == other
    check_trace(output, emitted)

    theirs.write_bytes(stream.read_bytes()[:1000])
    store.wait()
    check_trace(store.folder, emitted)
    assert files_under(output) == []


def test_what_an_interrupted_rclone_left_is_deleted(start_service, store, queued):
    output, emitted, stream, remote = queued(store)
    leftover = store.folder / f"{remote}.bavuxo3k.partial"
    leftover.parent.mkdir(parents=True)
    leftover.write_bytes(stream.read_bytes()[:1000])
    start_service(store.config(keep_local=False), env={
        "RCLONE_DRY_RUN": "true", "RCLONE_EXCLUDE": "chan*", "RCLONE_MAX_DELETE": "0",
        "RCLONE_LINKS": "true", "RCLONE_QUIET": "true", "RCLONE_NAME_TRANSFORM": "prefix=."})
    store.wait()
    assert not leftover.exists() and files_under(output) == []
    check_trace(store.folder, emitted)


def test_a_file_that_changes_during_the_upload_is_sent_again(start_service, sandbox, store, queued):
    output, *_ = queued(store)
    notes = output / "ust/.notes"
    notes.write_text("one")
    start_service(store.config(keep_local=False), env=fake_rclone(sandbox, f"""
        {shutil.which("rclone")} "$@" || exit
        [[ $1 != check ]] || grep -q two {notes} || printf two >>{notes}"""))
    store.wait()
    assert [path.read_text() for path in store.folder.rglob(".notes")] == ["onetwo"]
    assert files_under(output) == []


@pytest.mark.parametrize("encrypted", [False, True])
def test_a_local_destination_is_flushed_first(start_service, sandbox, queued, encrypted):
    store = FolderStore(sandbox, encrypted)
    output, emitted, *_ = queued(store)
    failing = ["strace", "-f", "-b", "execve", "-o", "/dev/null", "-e", "trace=fsync,syncfs", "-e",
               "inject=fsync,syncfs:error=EIO", "-D"]
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    service = start_service(store.config(keep_local=False), wrapper=failing,
                            env={"ASAN_OPTIONS": "detect_leaks=0"})
    (message,) = wait_for_message(service, "Input/output error")
    assert "flushing" in message
    check_trace(output, emitted)


@pytest.mark.parametrize("script", ['exec {} "$@"', 'exec {} "$@" 2>/dev/null'],
                         ids=["plain", "silent"])
def test_a_remote_without_checksums_is_read_back(start_service, sandbox, queued, script):
    store = FolderStore(sandbox, encrypted=True)
    output, emitted, stream, remote = queued(store)
    other = sandbox.folder / "other"
    other.write_bytes(b"x" * stream.stat().st_size)
    store.rclone("copyto", other, f"store:traces/{remote}")
    service = start_service(store.config(keep_local=False), env={
        **fake_rclone(sandbox, script.format(shutil.which("rclone"))),
        "RCLONE_LOG_SYSTEMD": "true", "RCLONE_DISCARD": "true"})
    wait_for_message(service, "the remote has a different")
    check_trace(output, emitted)

    (store.folder / f"{remote}.bin").unlink()
    store.wait()
    check_trace(store.download(), emitted)
    assert files_under(output) == []


def test_nothing_is_deleted_unless_all_is_uploaded(start_service, sandbox, store, queued, disk):
    output, emitted, stream, _ = queued(store)

    def refusal(env={}, **keys):
        service = start_service(store.config(keep_local=False, **keys), env=env)
        service.close()
        assert len(store.entries()) == 1 and not store.folder.exists()
        return service.log

    assert "rclone checked 0 of" in refusal(env=fake_rclone(sandbox, "exit 0"))
    with open(stream, "a"):
        refusal()
    unmounted = disk.rename(disk.with_name("unmounted"))
    assert f"opening {disk}/" in refusal()
    unmounted.rename(disk)

    chunk = sandbox.folder / "loop" / os.path.dirname(store.entries()[0]["name"])
    chunk.parent.mkdir(parents=True)
    chunk.symlink_to(output)
    assert "leads back to that folder" in refusal(to=sandbox.folder / "loop")
    check_trace(output, emitted)


@pytest.mark.root
def test_a_missing_disk_is_awaited_but_not_a_deleted_trace(start_service, sandbox, store, queued,
                                                           mount):
    disk = mount("ext4", 16).path
    output, *_ = queued(store, disk / "trace")
    hidden = ["unshare", "--mount", "sh", "-c", 'umount "$0" && exec "$@"', disk]
    service = start_service(store.config(), wrapper=hidden)
    wait_for_message(service, "it is missing; will try again")
    service.close()

    shutil.rmtree(output)
    wait_for_message(start_service(store.config()), "was deleted or moved before it was archived")
    store.wait()


def test_entries_of_others_are_left_alone(start_service, store, queued):
    output, emitted, *_ = queued(store)
    (file,) = store.queue.iterdir()
    file.write_text(json.dumps({**store.entries()[0], "to": "other:", "config": "/other.yaml"}))
    (store.queue / "newer.json").write_text('{"numadrain_archive": 2}')
    (store.queue / "torn.json").write_text('{"numadrain_archive": 1, "fol')
    service = start_service(store.config(keep_local=False))
    service.close()
    assert sorted(message.rpartition("/")[2] for message in service.messages()) \
        == ["newer.json: it is of version 2, not 1", "torn.json: it is damaged"]
    assert len(list(store.queue.iterdir())) == 3 and not store.folder.exists()
    check_trace(output, emitted)


@pytest.mark.root
def test_a_full_disk_under_the_queue(start_daemon, sandbox, store, mount):
    full = mount("ext4", 16).path
    daemon = start_daemon(config=store.config(queue=full / "queue", keep_local=False))
    session = daemon.trace(*ROOMY)
    emitted = sandbox.emit()
    sandbox.run(["dd", "if=/dev/zero", f"of={full}/filler", "bs=4K", "oflag=direct"], check=False)
    session.destroy()
    wait_until(lambda: "numadrain: archived" in daemon.log, "the upload")
    check_trace(store.folder, emitted)
    (message,) = daemon.messages()
    assert "will not survive a restart" in message and files_under(session.output) == []


def test_what_stops_it_from_starting(sandbox, store):
    def complaint(config, **env):
        file = sandbox.folder / "config.yaml"
        file.write_text(config)
        settings = [f"{name}={value}" for name, value in env.items()]
        result = sandbox.run(["env", *settings, NUMADRAIN, "run", "-c", file], check=False)
        assert result.returncode == 1
        return result.stderr

    assert "cannot find rclone; is it installed" in complaint(store.config(), PATH=sandbox.folder)
    assert "rclone_config /none: No such file" in complaint(store.config(rclone_config="/none"))
    store.queue.mkdir()
    store.queue.chmod(0o777)
    assert "other users can write to the queue" in complaint(store.config())


@pytest.mark.needs("rclone")
def test_spellings_of_the_key(sandbox):
    file = sandbox.folder / "config.yaml"
    for config, complaint in {
        "archive: store:traces": "",
        "archive: off": "",
        "archive: {to: ./traces, keep_local: No}": "",
        "archive: {to: 'store:'}\nrelay: {to: localhost}\ncollect: {output: /srv}": "",
        "archive: store": ":1: archive: 'store' is neither REMOTE:PATH nor a folder",
        "archive: s3://bucket": "is a URL",
        "archive: {keep_local: false}": "'to' is missing",
        "archive: {to: 'a:b', keep_local: flase}": "did you mean 'false'?",
        "relay: {to: localhost}\narchive: a:b": ":2: archive: with 'relay' no trace is written",
    }.items():
        file.write_text(config)
        result = sandbox.run([NUMADRAIN, "check", "-c", file], check=False)
        assert result.returncode == (2 if complaint else 0) and complaint in result.stderr, config
