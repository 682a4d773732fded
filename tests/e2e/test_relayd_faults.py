# SPDX-License-Identifier: GPL-2.0-only
"""An lttng-relayd that is frozen, dead or talks nonsense costs only its own sessions' events."""
import os
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from leaks import check_no_leak
from mock_sessiond import CHUNK_UNKNOWN, RELAY_FAILED, Command, MockSessiond
from stalls import MIB, THREADS, channel, hasty, patient, settle, total
from support import ROOMY, check_trace, wait_for_message
from tests.harness import DEADLINE, read_trace, status, wait_until

pytestmark = pytest.mark.own

# A loopback connection holds less than this for a frozen reader.
BEYOND_SOCKETS = 12 * MIB

# Only for tests that never need a timely answer: a busy machine can be as silent as this.
IMPATIENT = {"LTTNG_NETWORK_SOCKET_TIMEOUT": "2000"}


def lost_to_relay(daemon, unit):
    return sum(each["losses"].get("relay_failed", {}).get(unit, 0)
               for each in status(daemon)["nodes"])


def check_local_session(daemon, sandbox):
    session = daemon.trace()
    emitted = sandbox.emit(events=10)
    session.destroy()
    check_trace(session.output, emitted)


def test_the_reserve_absorbs_a_freeze_and_a_rotation(start_daemon, sandbox, relay):
    """Packets are parked half sent, and the rotation is asked for with the old chunk unsent."""
    daemon = start_daemon(config="reserve: 64MiB")
    session = daemon.trace(*channel(MIB, 4 * MIB), relay=relay)
    before = settle(session, sandbox)
    with relay.process.paused():
        during = patient(sandbox, BEYOND_SOCKETS // THREADS, threads=THREADS).finish()
        assert total(daemon, "reserve_used_bytes") > 0
        session.lttng("rotate", "--no-wait")
        after = patient(sandbox, 2 * MIB).finish()
    session.stop()
    wait_until(lambda: session.lttng("rotate", check=False).returncode == 0, "the first to end")
    first, second = sorted(session.output.glob("archives/*"), key=lambda path: path.name[-1])
    check_trace(first, before, during)
    check_trace(second, after)
    assert daemon.messages("error") == []


def test_a_longer_freeze_is_counted_exactly(start_daemon, sandbox, relay):
    daemon = start_daemon(config="reserve: 2MiB")
    session = daemon.trace(*channel(), relay=relay)
    before = settle(session, sandbox)
    with relay.process.paused():
        during = hasty(sandbox, BEYOND_SOCKETS, rate=64).finish()
    session.stop()
    lost = session.discarded_events()
    assert check_trace(session.output, before, during, lost=lost).discarded_events == lost
    assert 0 < lost_to_relay(daemon, "events") <= lost == total(daemon, "lost_events")
    wait_for_message(daemon, "fell behind")


@pytest.mark.slow
def test_a_stop_waits_for_a_relay_that_is_only_frozen(daemon, sandbox, relay):
    session = daemon.trace(*channel(), relay=relay)
    runs = [settle(session, sandbox)]
    with relay.process.paused():
        runs.append(patient(sandbox, BEYOND_SOCKETS).finish())
        session.lttng("stop", "--no-wait")
        with ThreadPoolExecutor() as pool:
            destroyed = pool.submit(session.destroy)
            try:
                check_local_session(daemon, sandbox)
                wait_for_message(daemon, "packets wait for it")
                time.sleep(2)  # so that the command, too, has waited through such a silence
            finally:
                os.kill(relay.process.pid, signal.SIGCONT)
            destroyed.result()
    check_trace(session.output, *runs)
    assert daemon.messages("error") == []


def test_clear_drops_what_waits_for_a_frozen_relay(daemon, sandbox, relay):
    session = daemon.trace(*channel(), relay=relay)
    settle(session, sandbox)
    with ThreadPoolExecutor() as pool:
        with relay.process.paused():
            patient(sandbox, BEYOND_SOCKETS).finish()
            cleared = pool.submit(session.clear)
            wait_until(lambda: total(daemon, "reserve_used_bytes") < MIB, "the backlog to go")
        cleared.result()
    kept = sandbox.emit(events=100, pin=True)
    session.destroy()
    read_trace(session.output).check(kept)
    assert total(daemon, "lost_packets") == 0 and daemon.messages("error") == []


@pytest.mark.parametrize("stopped", [False, True], ids=["tracing", "stopped"])
def test_a_timeout_lets_destroy_give_up_on_a_frozen_relay(start_daemon, sandbox, relay, stopped):
    daemon = start_daemon(env=IMPATIENT)
    session = daemon.trace(*ROOMY, relay=relay)
    sandbox.emit()
    if stopped:
        session.stop()
    with relay.process.paused():
        check_local_session(daemon, sandbox)
        session.destroy()
        wait_for_message(daemon, "nothing more can be sent to it: it has been silent")
        daemon.close()


def test_stop_gives_up_on_a_data_connection_that_leads_nowhere(start_daemon, sandbox, relay):
    """The control connection goes on answering."""
    daemon = start_daemon(env=IMPATIENT)
    with socket.create_server(("127.0.0.1", 0)) as nowhere:
        session = daemon.trace(create=(
            f"--set-url=net://127.0.0.1:{relay.control_port}:{nowhere.getsockname()[1]}",))
        sandbox.emit()
        session.stop()
        wait_for_message(daemon, "it has been silent")
        assert session.discarded_events() > 0


def test_a_dead_relay_is_counted(daemon, sandbox, relay):
    session = daemon.trace(*channel(), relay=relay)
    before = settle(session, sandbox)
    relay.kill()
    wait_for_message(daemon, "nothing more can be sent")
    after = hasty(sandbox, 8 * MIB).finish()
    assert total(daemon, "parked_bytes") == 0
    session.stop()

    # Only the events of one ringful go uncounted, in packets that are.
    read_trace(session.output).check(before)
    assert after.events - MIB // 1000 <= session.discarded_events() <= after.events
    assert lost_to_relay(daemon, "packets") >= 16
    assert "failing" in {each["state"] for each in status(daemon)["sinks"]}
    wait_for_message(daemon, "that could not be sent")

    session.start()
    assert session.lttng("rotate", check=False).returncode != 0
    session.clear()
    session.destroy()
    check_local_session(daemon, sandbox)


def test_what_a_relay_took_to_its_death_is_reported(daemon, sandbox, relay):
    session = daemon.trace(*channel(), create=("--live=50000",), relay=relay)
    settle(session, sandbox)
    stored = total(daemon, "stored_packets")
    with relay.process.paused():
        patient(sandbox, BEYOND_SOCKETS).finish()
        sent = total(daemon, "stored_packets") - stored
        relay.popen.kill()
    relay.kill()
    wait_for_message(daemon, "may lack the last")
    wait_until(lambda: total(daemon, "reserve_used_bytes") < MIB, "the reserve to be given back")
    session.stop()
    assert sent > 0 and lost_to_relay(daemon, "packets") >= BEYOND_SOCKETS // (64 << 10)


def test_a_snapshot_fails_if_the_relay_cannot_write(daemon, sandbox, start_relay):
    relay = start_relay(wrapper=["env", "--ignore-signal=XFSZ", "prlimit", f"--fsize={MIB // 2}"])
    session = daemon.trace(*ROOMY, create=("--snapshot",), relay=relay)
    sandbox.emit(events=1000, size=1000, pin=True)
    assert session.lttng("snapshot record", check=False).returncode != 0
    session.clear()
    emitted = sandbox.emit()
    session.lttng("snapshot record", relay.url("small"))
    read_trace(relay.folder("small")).check(emitted)


def test_the_session_daemons_death_leaves_a_whole_trace(daemon, sandbox, relay):
    session = daemon.trace(*ROOMY, relay=relay)
    emitted = [settle(session, sandbox), sandbox.emit()]
    daemon.kill()
    daemon.close()
    check_trace(session.output, *emitted)


@pytest.mark.slow
def test_nothing_leaks(daemon, sandbox, start_relay):
    relay = start_relay()

    def work():
        doomed = start_relay()
        sessions = [daemon.trace("--buffers-pid", create=("--live",), relay=relay),
                    daemon.trace(relay=doomed),
                    daemon.trace(*ROOMY, create=("--snapshot",), relay=relay)]
        sandbox.emit()
        doomed.kill()
        sessions[-1].snapshot()
        for session in sessions:
            session.destroy()

    check_no_leak(daemon, work, rounds=2, growth_kib=1024)


@pytest.mark.parametrize("reply, words", [
    (struct.pack(">i", 11), "refused to close a trace chunk"),
    (struct.pack(">iI", 10, 1 << 31), "names a trace chunk with"),
    (struct.pack(">iI2si", 10, 2, b"ab", 10), "answers a command that was not sent"),
    (struct.pack(">iI", 10, 100), "closed the connection"),
], ids=["refusal", "long path", "surplus", "cut short"])
def test_a_bad_reply_ends_only_that_relay(sandbox, consumer, reply, words):
    mock = MockSessiond(sandbox, consumer)
    relay_id = (4, "B", 1), (5, "Q", 7)
    with ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        ends = []
        for kind in range(2):
            with socket.create_connection(server.getsockname()) as connection:
                ends.append(stack.enter_context(server.accept()[0]))
                assert mock.add_relay_socket(7, kind, connection) == 0
        control = ends[0]
        control.settimeout(DEADLINE)
        commands = stack.enter_context(control.makefile("rb"))

        mock.send(Command.CREATE_TRACE_CHUNK, *relay_id, (284, "Q", 1))
        assert len(commands.read(24 + 20)) == 44
        control.sendall(struct.pack(">i", 10))
        assert mock.receive() == 0

        mock.send(Command.CLOSE_TRACE_CHUNK, *relay_id, (29, "Q", 2))
        assert len(commands.read(24 + 21)) == 45
        control.sendall(reply)
        control.shutdown(socket.SHUT_WR)
        assert mock.receive(mock.code) == 0
        assert mock.receive(f"{mock.receive('I')}s") in (b"\0", b"ab\0")
        assert commands.read() == b""
    wait_until(lambda: mock.status(Command.TRACE_CHUNK_EXISTS) == CHUNK_UNKNOWN, "the chunk to end")
    assert mock.status(Command.TRACE_CHUNK_EXISTS, *relay_id) == RELAY_FAILED
    assert mock.close() == 0
    assert words in mock.log
