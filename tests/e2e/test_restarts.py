# SPDX-License-Identifier: GPL-2.0-only
"""Sessions go on while one engine follows another."""
import os
import signal
import socket
import struct
import time

import pytest

from restarting import CONTROL, Engines, restarts, serving
from stalls import KIB, MIB, RING, channel, hasty, node, patient, settle
from support import LOSSLESS, ROOMY, check_trace, wait_for_message
from tests.harness import DEADLINE, NUMADRAIN, Lost, read_trace, status, status_command, wait_until
from tests.harness.accounts import check_accounts, journalled, read_endings
from tests.harness.flight import flight_config, take_snapshot, wait_for_count, wait_until_drained
from tests.harness.relayd import Viewer

pytestmark = pytest.mark.own

CRASHES, ORDERLY = ["own", "killed"], ["stopped", "hand_over"]
ALL = pytest.mark.parametrize("how", CRASHES + ORDERLY)
LOAD = {"seconds": 600, "size": 1000, "rate": 2, "pin": True}


@pytest.fixture
def start(start_service, start_daemon):
    return lambda how, *config, **options: Engines(how, start_service, start_daemon, *config,
                                                   **options)


@ALL
@pytest.mark.slow
def test_nothing_is_lost_or_repeated(start, sandbox, how, buffers, routing):
    engines = start(how, CONTROL + routing)
    session = engines.daemon.trace(*LOSSLESS, buffers)
    emitter = sandbox.emitter(**LOAD).go()
    for _ in range(2):
        engines.restart()
        session.lttng("rotate", "--no-wait")
        engines.restart()
        wait_until(lambda: not list(session.output.glob(".tmp_old_chunk")), "the rotation")
    later = sandbox.emit()
    emitted = emitter.interrupt()
    assert status(engines.daemon)["away_ns"] > 0
    session.destroy()
    check_trace(session.output, emitted, later)
    assert set(read_endings(session.output).values()) == {"in_order"}
    assert not journalled(session.output)


@pytest.mark.parametrize("how", [*CRASHES, "stopped"])
@pytest.mark.parametrize("sends", [False, True], ids=["files", "collector"])
def test_what_the_ring_has_no_room_for_is_counted_with_its_cause(start, network, sandbox, how,
                                                                 sends):
    if sends:
        network.collector()
    engines = start(how, network.site.sender_config(CONTROL) if sends else CONTROL)
    session = engines.daemon.trace(*channel())
    runs = [settle(session, sandbox)]
    emitter = hasty(sandbox, 2 * RING).ready()
    engines.restart(lambda: runs.append(emitter.finish()))
    wait_until_drained(engines.daemon, 64 * KIB)
    runs.append(sandbox.emit(events=10, pin=True))
    session.stop()
    lost = session.discarded_events()
    session.destroy()
    network.wait_for_delivery()
    folder = network.site.folder(session) if sends else session.output
    check_accounts(folder, *runs)
    assert journalled(folder) == {"restart": lost}


@pytest.mark.root
@pytest.mark.parametrize("how", ["own", "killed", "hand_over"])
def test_parked_packets_outlive_their_engine(start, sandbox, mount, how):
    disk = mount("ext4", 128)
    engines = start(how, f"{CONTROL}disks: [{disk.path}]\nreserve: 32M")
    session = engines.daemon.trace(*channel())
    runs = [settle(session, sandbox)]
    with disk.frozen():
        for _ in range(2):
            runs.append(patient(sandbox, 6 * MIB).finish())
            assert node(engines.daemon)["reserve_used_bytes"] > 4 * MIB
            engines.restart()
    session.destroy()
    check_trace(session.output, *runs)
    wait_until(lambda: sum("numadrain-reserve" in name for name in
                           engines.daemon.keeper.descriptors().values())
               == len(status(engines.daemon)["nodes"]), "the old reserves to go")


@pytest.mark.root
def test_a_reserve_that_is_no_file_dies_with_a_count(start, sandbox, mount):
    disk = mount("ext4", 128)
    engines = start("own", f"{CONTROL}disks: [{disk.path}]\nreserve: 32M",
                    wrapper=["prlimit", f"--fsize={16 * MIB}"])
    session = engines.daemon.trace(*channel())
    first = settle(session, sandbox)
    with disk.frozen():
        parked = patient(sandbox, 6 * MIB).finish()
        engines.restart()
    session.destroy()
    trace = read_trace(session.output)
    trace.check(first, parked, lost=Lost.IN_TOLD_GAPS)
    assert journalled(session.output, "packets") == {"restart": trace.discarded_packets}


def test_a_service_awaits_the_spool_of_one_that_is_still_stopping(start_service, network, sandbox,
                                                                  start_daemon):
    old = start_service(network.site.sender_config(CONTROL))
    daemon = start_daemon(config=old.config)
    session = daemon.trace(*LOSSLESS)
    runs = [sandbox.emit(events=1000, size=1000)]
    wait_until(network.site.spooled_bytes, "the spool to have packets")
    control = sandbox.home() / "control"
    with daemon.keeper.paused():  # so that its last request for metadata takes a second
        old.popen.terminate()
        wait_until(lambda: not control.exists(), "the service to begin stopping")
        with old.process.paused():
            new = start_service(old.config, wait=False)
            wait_until(control.exists, "the next service")
    assert old.wait() == 0
    runs.append(sandbox.emit(events=1000, size=1000))
    network.collector()
    session.destroy()
    network.wait_for_delivery()
    check_trace(network.site.folder(session), *runs)
    assert "belongs to another" not in new.log


@ALL
@pytest.mark.slow
def test_a_collector_gets_each_packet_once(start, network, sandbox, how):
    network.collector()
    engines = start(how, network.site.sender_config(CONTROL))
    session = engines.daemon.trace(*LOSSLESS)
    emitter = sandbox.emitter(**LOAD).go()
    for _ in range(3):
        engines.restart()
        time.sleep(0.1)
        engines.restart()
        session.lttng("rotate")
    emitted = emitter.interrupt()
    session.destroy()
    network.wait_for_delivery()
    check_trace(network.site.folder(session), emitted)


@ALL
@pytest.mark.parametrize("mode", ["--overwrite", "--discard"])
def test_history_outlives_its_engine(start, sandbox, how, mode):
    engines = start(how, flight_config(sandbox.folder / "snapshots", {"control": "control"},
                                       sessions="s0"))
    session = engines.daemon.trace(mode, "--subbuf-size=64K", "--num-subbuf=8",
                                   create=("--snapshot",))
    runs = []
    for _ in range(3):
        for _ in range(2):
            runs.append(sandbox.emit(events=350, size=1000, pin=True))
            wait_until_drained(engines.daemon, 64 * KIB)
        engines.restart()
    read_trace(session.snapshot()).check(*runs)
    read_trace(take_snapshot(engines.daemon)).check(*runs)


@ALL
def test_overwrite_mode_goes_on(start, sandbox, how):
    engines = start(how)
    sessions = [engines.daemon.trace(*ROOMY, "--overwrite", create=create)
                for create in ((), ("--snapshot",))]
    runs = []
    for _ in range(3):
        runs.append(sandbox.emit(events=400, size=1000, pin=True))
        engines.restart()
    read_trace(sessions[1].snapshot()).check(*runs)
    sessions[0].destroy()
    check_trace(sessions[0].output, *runs)


def test_clear_removes_what_an_earlier_engine_wrote(start, sandbox, disk):
    engines = start("own", f"{CONTROL}disks: [{disk}]")
    session = engines.daemon.trace(*LOSSLESS, "--tracefile-size=128K")
    sandbox.emit(events=1000, size=1000)
    engines.restart()
    session.clear()
    later = sandbox.emit(events=10)
    session.destroy()
    check_trace(session.output, later)
    assert sum(path.stat().st_size for path in disk.rglob("chan_*")) < 64 * KIB


@pytest.mark.parametrize("how", ORDERLY)
@pytest.mark.parametrize("live", [False, True], ids=["rotating", "live"])
def test_lttng_relayd_survives_an_orderly_restart(start, relay, sandbox, how, live):
    engines = start(how)
    session = engines.daemon.trace(*LOSSLESS, create=("--live=100000",) * live, relay=relay)
    first = sandbox.emit(events=10)
    viewer = live and Viewer(relay, session.name)
    emitter = sandbox.emitter(**LOAD).go()
    for _ in range(3):
        engines.restart()
        if not live:
            session.rotate()
    emitted = emitter.interrupt()
    session.destroy()
    check_trace(session.output, first, emitted)
    assert not viewer or viewer.finish().of(emitted) == [range(emitted.events)]


def test_a_crash_ends_only_the_sessions_on_lttng_relayd(start, relay, sandbox):
    engines = start("own")
    remote, local = engines.daemon.trace(*ROOMY, relay=relay), engines.daemon.trace(*ROOMY)
    first = sandbox.emit()
    engines.restart()
    wait_for_message(engines.daemon, "its connections ended with the last engine")
    later = sandbox.emit()
    remote.lttng("destroy", check=False)
    local.destroy()
    check_trace(local.output, first, later)


def test_an_own_engine_stands_in_for_the_service(start, start_service, sandbox):
    engines = start("stopped")
    daemon = engines.daemon
    session = daemon.trace(*LOSSLESS)
    emitter = sandbox.emitter(**LOAD).go()
    assert engines.service.stop() == 0
    session.rotate()
    stand_in = serving(daemon)
    assert stand_in == daemon.consumer != daemon.keeper
    wait_for_message(daemon, "an engine of our own stands in")

    service = start_service(CONTROL)
    wait_until(lambda: not stand_in.alive and restarts(service) == 2, "the hand-over")
    emitted = emitter.interrupt()
    session.destroy()
    check_trace(session.output, emitted)


@pytest.mark.parametrize("how", ORDERLY)
def test_a_restart_applies_changed_keys(start, sandbox, disk, how):
    engines = start(how)
    session = engines.daemon.trace(*LOSSLESS)
    first = settle(session, sandbox)
    engines.config = f"{CONTROL}disks: [{disk}]\nreserve: 8M\nio: sync\n"
    engines.service.config_file.write_text(engines.config)
    engines.restart()
    later = sandbox.emit(events=1000, size=1000, pin=True)
    assert node(engines.daemon)["reserve_bytes"] == 8 * MIB
    session.destroy()
    check_trace(session.output, first, later)
    assert list(disk.rglob("chan_*"))


@pytest.mark.parametrize("fault, reason", [
    ("reserv: 8M", "did you mean 'reserve'"),
    ("relay: {to: 127.0.0.1, tls: off, spool: {path: /dev/null/spool}}", "/dev/null/spool")])
def test_a_broken_configuration_leaves_the_old_engine_running(start, sandbox, fault, reason):
    engines = start("hand_over")
    sound = sandbox.home() / "sound.yaml"
    sound.write_text(CONTROL)
    session = engines.daemon.trace(*ROOMY)
    engines.service.config_file.write_text(CONTROL + fault)
    result = sandbox.run([NUMADRAIN, "restart", "-c", sound], check=False)
    assert result.returncode == 1 and "the old engine goes on" in result.stderr
    assert engines.service.process.alive and reason in engines.service.log
    emitted = sandbox.emit()
    session.destroy()
    check_trace(session.output, emitted)


def test_status_does_not_vouch_for_an_earlier_engine(start, sandbox):
    engines = start("own")
    engines.daemon.trace(*ROOMY)
    engines.restart()
    text = sandbox.run(status_command(engines.daemon, "--interval=1ms")).stdout
    assert "Restarts of the engine: 1" in text and "Nothing has been lost" not in text


def test_the_keepers_death_finishes_the_files_as_cut(daemon, sandbox):
    session = daemon.trace(*ROOMY)
    emitted, engine = settle(session, sandbox), daemon.consumer
    daemon.expected_status = -signal.SIGKILL
    os.kill(daemon.keeper.pid, signal.SIGKILL)
    wait_until(lambda: not engine.alive, "the engine to end")
    check_trace(session.output, emitted)
    assert set(read_endings(session.output).values()) == {"cut"}


def test_commands_wait_for_the_next_engine(start, sandbox):
    engines = start("killed")
    session = engines.daemon.trace(*ROOMY)
    emitted, waiting = sandbox.emit(), []
    engines.restart(lambda: waiting.append(
        sandbox.start(["lttng", "--no-sessiond", "destroy", session.name])))
    assert waiting[0].wait(DEADLINE) == 0
    check_trace(session.output, emitted)


def test_a_keeper_of_another_version_is_told_what_to_restart(start_service, sandbox):
    service = start_service(CONTROL)
    with socket.socket(socket.AF_UNIX) as keeper:
        keeper.connect(str(sandbox.home() / "control"))
        keeper.sendall(struct.pack("III", 1, 6, 1000))  # to attach, as version 1000
        assert b"restart it, and then lttng-sessiond" in keeper.recv(256, socket.MSG_WAITALL)
    wait_for_message(service, "restart lttng-sessiond")


@pytest.mark.parametrize("options", ["--tracefile-size=128K", "--shm-path", "--read-timer=10000"])
def test_other_kinds_of_channel_go_on(start, sandbox, options):
    engines = start("own")
    is_shared = options == "--shm-path"
    session = engines.daemon.trace(*LOSSLESS, *[options] * (not is_shared),
                                   create=(f"--shm-path={sandbox.folder}/rings",) * is_shared)
    emitter = sandbox.emitter(**LOAD).go()
    for _ in range(4):
        time.sleep(0.05)
        engines.restart()
    emitted = emitter.interrupt()
    session.destroy()
    check_trace(session.output, emitted)


@pytest.mark.parametrize("how", [*CRASHES, "stopped"])
def test_a_program_may_exit_while_no_engine_runs(start, sandbox, how):
    engines = start(how)
    session = engines.daemon.trace(*ROOMY, "--buffers-pid")
    emitter, runs = sandbox.emitter(events=500, size=1000).ready(), []
    engines.restart(lambda: runs.append(emitter.finish()))
    session.destroy()
    check_trace(session.output, *runs)
    assert set(read_endings(session.output).values()) == {"in_order"}


def test_a_program_keeps_its_fire_socket(start, sandbox):
    engines = start("killed", flight_config(sandbox.folder / "snapshots", {"control": "control"},
                                            sessions="s0"))
    engines.daemon.trace(*ROOMY, create=("--snapshot",))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as program:
        program.connect(str(sandbox.home() / "control.fire"))
        engines.restart(lambda: program.send(b"while it was away"))
        wait_for_count(engines.daemon, "written", 1)
