# SPDX-License-Identifier: GPL-2.0-only
"""numadrain run: attaching, reloading, stopping, and what it tells systemd."""
import os
import signal
import socket

import pytest

from stalls import settle, wait_for_sink
from support import (LOSSLESS, ROOMY, STEADY, check_trace, files_under, wait_for_message,
                     wait_for_packets)
from tests.harness import (DEADLINE, NUMADRAIN, Sessiond, ordinary_user, read_trace, status,
                           wait_until, workload)
from tests.harness.linux import halt, reap, traced

pytestmark = pytest.mark.own

CONTROL = "control: control\n"  # beside the configuration, away from the user's real service


def record(daemon, sandbox):
    session = daemon.trace(*ROOMY)
    emitted = sandbox.emit(events=1000, user=daemon.user)
    session.destroy()
    check_trace(session.output, emitted)


def stored(engine):
    return sum(node["stored_bytes"] for node in status(engine)["nodes"])


def has_own_engine(daemon):
    return bool(daemon.consumer.threads("nd-drain"))


@pytest.mark.parametrize("ordinary", [False, pytest.param(True, marks=pytest.mark.root)])
def test_session_daemons_attach_one_after_another(start_service, start_daemon, sandbox, ordinary):
    user = ordinary_user() if ordinary else None
    service = start_service(CONTROL, user=user)
    for _ in range(2):
        before = stored(service)
        daemon = start_daemon(config=CONTROL, user=user)
        record(daemon, sandbox)
        assert not has_own_engine(daemon) and stored(service) > before
        daemon.close()
        assert not daemon.messages()
    assert not service.status()["streams"] and not service.messages()


@pytest.mark.root
def test_root_needs_no_configuration(start_service, start_daemon, sandbox):
    service = start_service()
    assert sandbox.outside("/run/numadrain/control").is_socket()
    record(start_daemon(), sandbox)
    assert stored(service) > 0


@pytest.mark.parametrize("extra, attaches", [("", True), ("io: sync\n", False)])
def test_another_file_must_have_the_same_bytes(start_service, start_daemon, sandbox, extra,
                                               attaches):
    config = f"control: {sandbox.folder}/control\n"
    service = start_service(config)
    copy = sandbox.folder / "copy.yaml"
    copy.write_text(config + extra)
    daemon = start_daemon(config=config, env={"NUMADRAIN_CONFIG": str(copy)})
    record(daemon, sandbox)
    assert (stored(service) > 0, has_own_engine(daemon)) == (attaches, not attaches)
    assert any("configuration" in line for line in daemon.messages()) == (not attaches)


@pytest.mark.parametrize("difference", ["clock", pytest.param("namespace", marks=pytest.mark.root)])
def test_a_drop_in_that_differs_says_so_and_drains_by_itself(start_service, start_daemon, sandbox,
                                                             difference):
    service = start_service(CONTROL, **{
        "clock": {"env": {"LTTNG_UST_CLOCK_PLUGIN": str(workload("still-clock.so"))}},
        "namespace": {"wrapper": ["unshare", "--mount"]}}[difference])
    daemon = start_daemon(config=CONTROL)
    record(daemon, sandbox)
    assert has_own_engine(daemon) and stored(service) == 0
    assert difference in " ".join(daemon.messages()).lower()


def test_record_never_attaches(start_service, sandbox):
    service = start_service(CONTROL)
    output = sandbox.folder / "trace"
    sandbox.run([NUMADRAIN, "record", "-c", service.config_file, "-o", output, "--",
                 workload("emit"), "--events=100"])
    assert read_trace(output).events == 100
    assert service.status()["pid"] == service.process.pid and stored(service) == 0


def test_a_second_service_is_refused(start_service, sandbox):
    service = start_service(CONTROL)
    second = sandbox.run([NUMADRAIN, "run", "-c", service.config_file], check=False)
    assert second.returncode == 1 and f"{sandbox.home()}/control" in second.stderr
    assert service.status()["pid"] == service.process.pid


def test_a_bad_configuration_starts_nothing(start_service, sandbox):
    service = start_service(CONTROL + "io: fast\n", wait=False)
    service.expected_status = 2
    service.wait()
    assert "numadrain.yaml:2: io:" in service.log and not (sandbox.home() / "control").exists()


def test_a_killed_session_daemon_leaves_the_service_running(start_service, start_daemon, sandbox):
    service = start_service(CONTROL)
    daemon = start_daemon(config=CONTROL)
    session = daemon.trace(*ROOMY)
    emitted = sandbox.emit(events=1000)
    session.stop()
    daemon.kill()
    daemon.close()
    check_trace(session.output, emitted)
    assert not service.status()["streams"]


@pytest.mark.parametrize("junk", [b"", b"\1", b"\1\0\0\0\2\0\0\0", b"\xff" * 4096],
                         ids=["silent", "half a request", "half an attachment", "garbage"])
def test_a_bad_client_does_not_hold_up_others(start_service, start_daemon, sandbox, junk):
    service = start_service(CONTROL)
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(sandbox.home() / "control"))
        client.sendall(junk)
        record(start_daemon(config=CONTROL), sandbox)
        assert stored(service) > 0


@pytest.fixture(params=["service", "drop-in"])
def reloadable(request, start_service, start_daemon, disk):
    """Runs a test twice: gives whichever has the engine, and a session that it routes to `disk`."""
    config = f"{CONTROL}disks: {disk}\n"
    service = start_service(config) if request.param == "service" else None
    daemon = start_daemon(config=config)
    return service or daemon, daemon.trace(*LOSSLESS)


def reload(engine, config):
    engine.config_file.write_text(CONTROL + config)
    process = engine.consumer if isinstance(engine, Sessiond) else engine.process
    os.kill(process.pid, signal.SIGHUP)


def test_a_reload_moves_running_streams_without_loss(reloadable, sandbox):
    engine, session = reloadable
    other = sandbox.folder / "other"
    other.mkdir()
    emitter = sandbox.emitter(**{**STEADY, "rate": 4}, pin=True).go()
    wait_for_packets(session)
    reload(engine, f"disks: {other}\n")
    wait_until(lambda: any(path.stat().st_size for path in other.rglob("chan_*-1")),
               "packets on the other disk")
    emitted = emitter.interrupt()
    session.destroy()
    check_trace(session.output, emitted)
    assert not engine.messages()


def test_a_bad_file_changes_nothing(reloadable, sandbox, disk):
    engine, session = reloadable
    other = sandbox.folder / "other"
    other.mkdir()
    reload(engine, f"disks: {other}\nio: fast\n")
    wait_for_message(engine, "numadrain.yaml:3: io:")
    emitted = sandbox.emit(events=1000)
    session.rotate()
    session.destroy()
    check_trace(session.output, emitted)
    assert files_under(disk) and not files_under(other)


def test_keys_that_need_a_restart_are_named(start_service):
    service = start_service(CONTROL)
    reserves = [node["reserve_bytes"] for node in service.status()["nodes"]]
    reload(service, "io: sync\nreserve: 1M\nshutdown_timeout: 20s\n")
    wait_for_message(service, "reserve")
    wait_for_message(service, "io")
    said = " ".join(service.messages())
    assert "restart" in said and "shutdown_timeout" not in said
    assert [node["reserve_bytes"] for node in service.status()["nodes"]] == reserves


def test_the_log_level_is_reloaded(start_service):
    service = start_service(CONTROL + "log_level: error\n", wait=False)
    wait_until((service.config_file.parent / "control").exists, "the control socket")
    service.status()
    assert not service.log
    reload(service, "log_level: info\n")
    wait_until(lambda: "reload" in service.log, "the service to speak")


def test_sigterm_finishes_every_file(start_service, start_daemon, sandbox, routing):
    service = start_service(CONTROL + routing)
    daemon = start_daemon(config=service.config)
    session = daemon.trace(*ROOMY)
    emitter = sandbox.emitter(events=1000, size=1000, pin=True).ready()
    with service.process.paused():
        emitted = emitter.finish()
        service.popen.terminate()
    assert service.wait() == 0
    check_trace(session.output, emitted)
    assert not (sandbox.home() / "control").exists()


def test_sigterm_fetches_the_metadata_of_the_last_events(start_service, start_daemon, sandbox):
    service = start_service(CONTROL)
    daemon = start_daemon(config=CONTROL)
    session = daemon.create()
    session.lttng("enable-channel", "--userspace", "chan", *ROOMY)
    session.start()
    emitter = sandbox.emitter(events=10).ready()
    # After the trace's metadata was first fetched.
    session.lttng("enable-event", "--userspace", "--channel=chan", "emit:*")
    emitted = emitter.finish()  # too few for a packet, which would have had it fetched again
    assert service.stop() == 0
    check_trace(session.output, emitted)


def wait_for_exit_to_begin(service):
    """A thread that sleeps on a frozen disk keeps the exit from ending."""
    wait_until(lambda: service.process.status("State")[0] == "Z", "the main thread to exit")


def test_sigterm_leaves_a_stuck_snapshot_to_the_next_engine(start_service, start_daemon, sandbox,
                                                            mount):
    disk = mount("ext4", 64)
    timeout = "shutdown_timeout: 4s\n"
    service = start_service(CONTROL + timeout)
    daemon = start_daemon(config=service.config)
    healthy, snapshots = daemon.trace(*ROOMY), daemon.trace(*ROOMY, create=("--snapshot",))
    first = settle(healthy, sandbox)
    last = sandbox.emit(events=10)  # these stay in the ring
    service.expected_status = 1
    with disk.frozen():
        reload(service, f"{timeout}disks: {disk.path}\n")
        wait_until(lambda: service.log.count("reloaded") == 1, "the route to the frozen disk")
        recording = sandbox.start(["lttng", "--no-sessiond", "snapshot", "record",
                                   f"--session={snapshots.name}"])
        wait_for_sink(service, "stalled")
        reload(service, timeout)
        wait_until(lambda: service.log.count("reloaded") == 2, "the old route")
        service.popen.terminate()
        wait_for_message(service, "giving up")
        wait_for_exit_to_begin(service)
    assert service.wait() == 1
    assert recording.wait(DEADLINE) == 0
    healthy.destroy()
    check_trace(healthy.output, first, last)


def test_a_log_that_nobody_reads_holds_nothing_up(start_service, start_daemon, sandbox):
    fifo = sandbox.folder / "log"
    os.mkfifo(fifo)
    with open(os.open(fifo, os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0) as pipe:
        while pipe.write(b"\n" * 4096):
            pass
        service = start_service(CONTROL + "log_level: debug\nio: sync\n", wait=False,
                                wrapper=["sh", "-c", f'exec "$@" 2>{fifo}', "sh"])
        wait_until((service.config_file.parent / "control").exists, "the control socket")
        daemon = start_daemon(config=service.config)
        record(daemon, sandbox)
        assert stored(service) > 0
        daemon.close()
        wait_until(lambda: b"numadrain: ready" in (pipe.read(1 << 20) or b""), "the queued lines")
        while pipe.write(b"\n"):
            pass
        assert service.stop() == 0


def test_a_listener_that_never_accepts_does_not_hang_a_drop_in(start_daemon, sandbox):
    path = str(sandbox.home() / "control")
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as backlog:
        listener.bind(path)
        listener.listen(0)
        backlog.connect(path)
        daemon = start_daemon(config=CONTROL)
        record(daemon, sandbox)
        assert has_own_engine(daemon) and "timed out" in " ".join(daemon.messages())


def test_sigterm_gives_up_on_a_frozen_disk(start_service, start_daemon, sandbox, mount):
    disk = mount("ext4", 64)
    service = start_service(f"{CONTROL}disks: {disk.path}\nshutdown_timeout: 200ms\n")
    daemon = start_daemon(config=service.config)
    daemon.trace(*ROOMY)
    emitter = sandbox.emitter(events=1000, size=1000, pin=True).ready()
    service.expected_status = 1
    with disk.frozen():
        emitter.finish()
        service.popen.terminate()
        wait_for_message(service, str(disk.path))
        wait_for_exit_to_begin(service)
    assert service.wait() == 1


def test_sigterm_gives_up_on_a_stuck_drain_thread(start_service, start_daemon, sandbox):
    service = start_service(f"{CONTROL}shutdown_timeout: 200ms\n")
    daemon = start_daemon(config=service.config)
    daemon.trace(*ROOMY)
    sandbox.emit(events=10)
    service.expected_status = 1
    drain = service.process.threads("nd-drain")[0].pid
    with traced(drain):
        halt(drain)
        service.popen.terminate()
        wait_until(lambda: reap(drain, wait=False), "the service to end")
    wait_for_message(service, "shutdown_timeout has passed, and a thread is stuck")


def test_systemd_is_told_of_readiness_life_and_the_end(start_service, sandbox):
    path = str(sandbox.folder / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(path)
        manager.settimeout(DEADLINE)

        def expect(line):
            wait_until(lambda: line in manager.recv(4096).decode().splitlines(), line)

        service = start_service(CONTROL, wait=False,
                                env={"NOTIFY_SOCKET": path, "WATCHDOG_USEC": "200000"})
        expect("READY=1")
        assert (sandbox.home() / "control").is_socket()
        for _ in range(3):
            expect("WATCHDOG=1")
        service.popen.terminate()
        expect("STOPPING=1")
        service.wait()
