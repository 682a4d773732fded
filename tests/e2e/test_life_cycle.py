# SPDX-License-Identifier: GPL-2.0-only
"""How the session daemon starts, watches and ends its consumer."""
import os
import shutil
import signal
import socket
import stat
import struct
from pathlib import Path

import pytest

from support import LOSSLESS, STEADY, check_trace, wait_for_packets
from tests.harness import (BUILD, DEADLINE, LTTNG_MINOR, Lost, NUMADRAIN, STOCK, Sessiond,
                           ordinary_user, wait_until)

WRITING_DATA = 1 << 2  # in the answer to a health query


def record(daemon, sandbox):
    session = daemon.trace()
    emitted = sandbox.emit()
    session.destroy()
    check_trace(session.output, emitted)


def refusal(daemon, status):
    """The first command that needs the consumer fails, and the daemon lives on."""
    daemon.expected_status = status
    session = daemon.create()
    assert session.lttng("enable-event", "--userspace", "--all", check=False).returncode != 0
    session.destroy()
    (message,) = daemon.messages()
    return message


def health_socket(daemon):
    return daemon.run_folder / "ustconsumerd64/health"


def ask_health(daemon):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(DEADLINE)
        connection.connect(str(health_socket(daemon)))
        connection.sendall(bytes(4))
        return connection.makefile("rb").read()


@pytest.mark.parametrize("options", [[], ["--quiet"], ["--verbose-consumer"]], ids="".join)
def test_the_command_line_is_taken_and_kept(start_daemon, sandbox, options):
    daemon = start_daemon(options=options)
    record(daemon, sandbox)
    assert daemon.keeper.argv[0] == "lttng-consumerd" and "-u" in daemon.keeper.argv


@pytest.mark.own
def test_the_installed_program_is_a_consumer(sandbox):
    root = sandbox.folder / "root"
    sandbox.run(["meson", "install", "--no-rebuild", "-C", BUILD, f"--destdir={root}"])
    (program,) = root.rglob("bin/numadrain")
    with Sessiond(sandbox, program) as daemon:
        record(daemon, sandbox)


@pytest.mark.own
def test_the_stock_consumer_is_not_run(daemon, sandbox):
    record(daemon, sandbox)
    for process in (daemon.keeper, *daemon.keeper.children()):
        assert Path(f"/proc/{process.pid}/exe").resolve() != STOCK


@pytest.mark.own
@pytest.mark.parametrize("config, line, words", [
    ("io: sync\ndiks: [/tmp]\n", 2, ["diks", "disks"]),
    ("# comment\n\nio: fast\n", 3, ["io", "fast"]),
    ("priority: fifo:1000\n", 1, ["priority"]),
    ("disks: [/no/such/folder]\n", 1, ["/no/such/folder"]),
    ("io: sync\n\tpriority: normal\n", 2, []),
], ids=["misspelt", "value", "range", "folder", "syntax"])
def test_a_wrong_configuration_is_refused(start_daemon, config, line, words):
    daemon = start_daemon(config=config)
    message = refusal(daemon, 2)
    for word in (f"{daemon.config_file}:{line}", *words):
        assert word in message


@pytest.mark.own
def test_a_missing_configuration_is_refused(start_daemon):
    assert "/no/such.yaml" in refusal(start_daemon(env={"NUMADRAIN_CONFIG": "/no/such.yaml"}), 2)


@pytest.mark.own
@pytest.mark.parametrize("series, wrapped", [("2.12", False), ("2.17", True)])
def test_another_lttng_series_is_refused(start_daemon, sandbox, series, wrapped):
    """Behind a script the daemon has another name, and a consumer has another parent."""
    def program(name, content):
        (sandbox.folder / name).write_bytes(content)
        (sandbox.folder / name).chmod(0o755)
        return sandbox.folder / name

    real = Path(shutil.which("lttng-sessiond")).read_bytes()
    daemon = program("tracer" if wrapped else "lttng-sessiond",
                     real.replace(f"2.{LTTNG_MINOR}.".encode(), f"{series}.".encode()))
    env = {}
    if wrapped:
        consumer = program("consumer", f'#!/bin/sh\n{NUMADRAIN} "$@"\nexit'.encode())
        env["LTTNG_CONSUMERD64_BIN"] = str(consumer)
    message = refusal(start_daemon(program=str(daemon), env=env), 1)
    assert series in message and f"2.{LTTNG_MINOR}" in message


@pytest.mark.parametrize("user", [None, ordinary_user()], ids=["self", "ordinary"])
def test_health_is_good_idle_and_busy(start_daemon, sandbox, user):
    daemon = start_daemon(user=user)
    session = daemon.trace(*LOSSLESS)
    assert ask_health(daemon) == bytes(8)
    sandbox.emitter(user=user, **STEADY).go()
    wait_for_packets(session)
    assert ask_health(daemon) == bytes(8)


@pytest.mark.own
@pytest.mark.slow
def test_health_is_bad_while_a_write_hangs(start_daemon, sandbox, mount):
    disk = mount("ext4", 32)
    daemon = start_daemon(config=f"io: sync\ndisks: [{disk.path}]")
    session = daemon.trace(*LOSSLESS)
    sandbox.emit(events=0)
    with disk.frozen():
        emitted = sandbox.emit(events=200, size=1000, pin=True)
        wait_until(lambda: ask_health(daemon) == struct.pack("=Q", WRITING_DATA),
                   "bad health, which takes 20 s", DEADLINE + 20)
    wait_until(lambda: ask_health(daemon) == bytes(8), "good health")
    session.destroy()
    check_trace(session.output, emitted)


@pytest.mark.own
def test_a_silent_health_client_holds_nothing_up(daemon, sandbox):
    daemon.trace()
    with socket.socket(socket.AF_UNIX) as silent:
        silent.connect(str(health_socket(daemon)))
        record(daemon, sandbox)
        assert ask_health(daemon) == bytes(8)


@pytest.mark.root
def test_the_tracing_group_may_ask_for_health(start_daemon, tracing_group):
    daemon = start_daemon(group=tracing_group.gr_name)
    daemon.trace()
    status = health_socket(daemon).stat()
    assert (status.st_gid, stat.S_IMODE(status.st_mode)) == (tracing_group.gr_gid, 0o660)


def test_stopping_the_daemon_finishes_the_trace(each_daemon, sandbox, buffers):
    session = each_daemon.trace(buffers)
    emitted = sandbox.emit()
    each_daemon.close()
    check_trace(session.output, emitted)
    assert not health_socket(each_daemon).exists()


def test_ctrl_c_on_both_daemons_finishes_the_trace(daemon, sandbox):
    session = daemon.trace()
    emitted = sandbox.emit()
    for process in (daemon.keeper, daemon.process):
        os.kill(process.pid, signal.SIGINT)
    daemon.popen.wait(DEADLINE)
    check_trace(session.output, emitted)


def test_sigterm_ends_the_consumer(daemon, sandbox):
    session = daemon.trace()
    emitted = sandbox.emit()
    session.destroy()
    os.kill(daemon.keeper.pid, signal.SIGTERM)
    wait_until(lambda: not daemon.keeper.alive, "the consumer to exit")
    check_trace(session.output, emitted)


def test_the_files_are_finished_if_the_daemon_dies(each_daemon, sandbox):
    session = each_daemon.trace(*LOSSLESS)
    emitted = sandbox.emit(events=1500, size=1000)
    (metadata,) = session.output.rglob("metadata")
    wait_until(lambda: b"emit:numbered" in metadata.read_bytes(), "the event's declaration")
    each_daemon.kill()
    each_daemon.close()
    check_trace(session.output, emitted)


def test_a_program_that_outlives_the_daemon(daemon, sandbox):
    session = daemon.trace(*LOSSLESS)
    sandbox.emit(events=0)  # its exit makes the daemon push the metadata
    emitter = sandbox.emitter(**STEADY).go()
    wait_for_packets(session, 2)
    daemon.kill()
    emitted = emitter.interrupt()
    daemon.close()
    assert check_trace(session.output, emitted, lost=Lost.NEWEST).events > 100
