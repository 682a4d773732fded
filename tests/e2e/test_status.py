# SPDX-License-Identifier: GPL-2.0-only
"""numadrain status: against real engines, and against a mock for what is hard to bring about."""
import fcntl
import itertools
import json
import os
import pty
import re
import socketserver
import struct
import subprocess
import termios
import threading

import pytest

from support import FIRST_CPU, PAGE, POSSIBLE_CPUS, ROOMY, STEADY, TINY, stored_bytes
from tests.harness import (DEADLINE, NUMADRAIN, REPOSITORY, ordinary_user, status, status_command,
                           wait_until)

pytestmark = pytest.mark.own

MIB = 1 << 20


def tables(engine):
    return engine.sandbox.run(status_command(engine, "--interval=1ms"), engine.user).stdout


def total(answer, key):
    return sum(node[key] for node in answer["nodes"])


def documented(*headings):
    manual = (REPOSITORY / "docs/monitoring.md").read_text()
    rows = "\n".join(manual.partition(f"| {heading} | Holds |")[2].partition("\n\n")[0]
                     for heading in headings)
    return set(re.findall(r"`(\w+)", " ".join(re.findall(r"^\|(.*?)\|", rows, re.MULTILINE))))


def test_a_drop_in_counts_what_it_stored_and_keeps_the_count(start_daemon, sandbox, disk):
    daemon = start_daemon(config=f"disks: {disk}\ncontrol: control\n")
    session = daemon.trace(*ROOMY)
    sandbox.emit(events=1000, size=1000, pin=True)
    session.stop()

    answer = status(daemon)
    assert answer["pid"] == daemon.consumer.pid
    assert sorted(stream["cpu"] for stream in answer["streams"]) == list(range(POSSIBLE_CPUS))
    assert sum(stream["stored_bytes"] for stream in answer["streams"]) == \
        stored_bytes(session.output)
    busiest = max(answer["streams"], key=lambda stream: stream["stored_bytes"])
    assert (busiest["cpu"], busiest["sink"], busiest["ring_bytes"]) == \
        (FIRST_CPU, str(disk), 2 * MIB)
    assert f"chan_{FIRST_CPU}" in busiest["name"]
    assert f"  {session.name},{busiest['name'].partition(',')[2]}" in tables(daemon)
    assert busiest["session"] == session.name

    assert set(answer) == documented("Field")
    assert set(answer["nodes"][0]) == documented("Of a node and of a stream", "Of a node")
    assert set(busiest) == documented("Of a node and of a stream", "Of a stream")
    assert set(answer["sinks"][0]) == documented("Of a sink")

    session.destroy()
    wait_until(lambda: not status(daemon)["streams"], "the streams to end")
    assert total(status(daemon), "stored_bytes") >= total(answer, "stored_bytes")
    assert "Nothing has been lost." in tables(daemon)


def test_lost_events_are_those_that_lttng_lists(start_service, start_daemon, sandbox):
    service = start_service("control: control\n")
    session = start_daemon(config=service.config).trace(*TINY)
    emitter = sandbox.emitter(events=PAGE // 10, size=1000, pin=True).ready()
    with service.process.paused():
        emitter.finish()
    session.stop()
    lost = session.discarded_events()
    assert lost > 0
    assert [stream["losses"] for stream in service.status()["streams"] if stream["losses"]] == \
        [{"ring_full": {"events": lost, "packets": 0}}]
    assert re.search(rf"\d +{lost} +0  ring_full\n", tables(service))


def test_a_frozen_disk_is_named(start_service, start_daemon, sandbox, mount):
    disk = mount("ext4", 64)
    service = start_service(f"disks: {disk.path}\ncontrol: control\n")
    start_daemon(config=service.config).trace(*ROOMY)
    emitter = sandbox.emitter(**STEADY).go()
    with disk.frozen():
        wait_until(lambda: re.search(rf"Disk {disk.path} of node \d+ is stalled", tables(service)),
                   "status to name the disk")
    emitter.interrupt()
    wait_until(lambda: "Disk" not in tables(service), "the disk to recover")


@pytest.mark.root
def test_only_the_same_user_and_root_may_ask(start_service, sandbox):
    user = ordinary_user()
    theirs = start_service("control: control\n", user=user)
    assert theirs.status()["pid"] == theirs.process.pid
    assert "NODE" in sandbox.run(status_command(theirs, "--interval=1ms")).stdout

    roots = start_service("control: control\n")
    (sandbox.home() / "control").chmod(0o777)  # so that only the credentials stand in the way
    result = sandbox.run([sandbox.reachable(NUMADRAIN, user), *status_command(roots)[1:]], user,
                         check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "served by user 0" in result.stderr


@pytest.fixture
def command(sandbox):
    """Asks at a control path that nothing serves, unless the test has `mock` too."""
    path = sandbox.folder / "status.yaml"
    path.write_text("control: mock\ndisks: /no/such/disk\n")
    return [NUMADRAIN, "status", "-c", path, "--interval=1ms"]


@pytest.fixture
def mock(sandbox):
    """mock(answer) serves answer(N) to the Nth request, as if two seconds lay between them."""
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            assert self.rfile.read(8) == struct.pack("=II", 1, 1)
            number = next(numbers)
            answer = server.answer(number)
            if isinstance(answer, dict):
                answer = json.dumps({"monotonic_ns": number * 2 * 10**9, "nodes": [], **answer})
            self.wfile.write(answer.encode())

    numbers = itertools.count(1)
    with socketserver.UnixStreamServer(str(sandbox.folder / "mock"), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield lambda answer: setattr(server, "answer", answer)
        server.shutdown()


def many_streams(count):
    return lambda n: {"streams": [
        {"id": i, "name": f"chan_{i}", "stored_bytes": n * i * 1024, "lost_events": int(i == 7)}
        for i in range(count)]}


def test_rates_follow_each_stream_and_sink(sandbox, command, mock):
    mock(lambda n: {
        "nodes": [{"node": 0, "stored_bytes": n * 8 * MIB, "lost_events": n}],
        "sinks": [{"node": 0, "path": "/a", "stored_bytes": n * 2},
                  {"node": 0, "path": "/a", "stored_bytes": n * 4},
                  {"node": 1, "path": "/a", "stored_bytes": 5}],
        "streams": [{"id": n + 1, "stored_bytes": 100 * n}, {"id": n, "stored_bytes": 300 * n}]})
    answer = json.loads(sandbox.run([*command, "--json"]).stdout)
    rates = {name: [item["stored_bytes_per_second"] for item in answer[name]]
             for name in ("nodes", "sinks", "streams")}
    assert rates == {"nodes": [4 * MIB], "sinks": [1, 2, 0], "streams": [100, 250]}
    assert (answer["interval_ns"], answer["nodes"][0]["lost_events_per_second"]) == (2 * 10**9, 1)


def test_trouble_is_told_in_words(sandbox, command, mock):
    mock(lambda n: {
        "nodes": [{"node": 1, "lost_events": 500 * n, "reserve_bytes": 64 * MIB,
                   "reserve_used_bytes": MIB, "reserve_claimed": True, "reserve_locked": True,
                   "losses": {"io_error": {"events": 1000, "packets": 3}}}],
        "sinks": [{"node": 1, "path": "/a\033[2J", "state": "failing", "error": "Bad"},
                  {"node": 1, "path": "/b", "state": "stalled", "busy_ns": 25 * 10**8},
                  {"node": 1, "path": "/c", "state": "ok"}],
        "refusals": [{"time": 0, "text": f"channel {i}"} for i in range(16)], "refused": 20,
        "ring_claims": 3, "ring_claims_ready": 2})
    text = sandbox.run(command, env={"TZ": "UTC"}).stdout
    assert text.partition("\n\n")[0].splitlines()[1:] == [
        "Claimed rings: 2 of 3 ready for a channel.",
        "Disk /a\\x1b[2J of node 1 is failing: Bad.",
        "Disk /b of node 1 is stalled: an operation has been waiting for 2.5 s.",
        "Node 1 is losing 250 events a second.",
        *(f"Refused at 1970-01-01 00:00:00: channel {i}" for i in (13, 14, 15)),
        "Earlier refusals: 17."]
    assert "1 MiB of 64 MiB (locked)" in text
    assert ("NODE  LOST EVENTS  LOST PACKETS  CAUSE\n"
            "   1         1000             3  io_error\n") in text


@pytest.mark.parametrize("node, words", [
    ({}, "Nothing has been lost."),
    ({"cuts": 2}, "while their tracer went on: 2"),
    ({"lost_packets": 2, "losses": {"switched_off": {"packets": 2}}}, "switched ftrace off"),
    ({"lost_events": 7, "lost_packets": 2, "decoded_packets": 1, "decoded_events": 50,
      "losses": {"disk_full": {"events": 7, "packets": 2}}}, "at least 57 events"),
], ids=["whole", "cut", "switched off", "decoded"])
def test_the_verdict_says_what_is_not_counted(sandbox, command, mock, node, words):
    mock(lambda n: {"nodes": [node]})
    text = sandbox.run(command).stdout
    assert words in text and ("Nothing has been lost" in text) == (not node)


def test_of_thousands_of_streams_the_lossy_and_the_fastest_are_shown(sandbox, command, mock):
    mock(many_streams(5000))
    text = sandbox.run(command).stdout
    assert list(map(int, re.findall(r"chan_(\d+)", text))) == [7, *range(4999, 4980, -1)]
    assert "4980 more" in text
    assert sandbox.run([*command, "--all"]).stdout.count("chan_") == 5000


def test_watching_through_a_pipe_appends_and_outlasts_a_restart(sandbox, command, mock):
    mock(lambda n: many_streams(1)(n) if n % 5 else "")
    popen = sandbox.start([*command, "--watch", "--json"], env={"TERM": "xterm"},
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert [json.loads(popen.stdout.readline())["monotonic_ns"] // 10**9 for _ in range(5)] == \
        [4, 6, 8, 14, 16]
    assert "waiting for an engine" in popen.stderr.readline()


def test_watching_on_a_terminal_fits_the_screen_and_quits_on_q(sandbox, command, mock):
    mock(many_streams(30))
    ours, theirs = pty.openpty()
    with open(ours, "r+b", buffering=0) as screen, open(theirs, "r+b", buffering=0) as terminal:
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 20, 80, 0, 0))
        modes = termios.tcgetattr(terminal)
        popen = sandbox.start(["setsid", "--ctty", *command, "--watch", "--interval=100ms"],
                              env={"TERM": "xterm"}, stdin=terminal, stdout=terminal)
        drawn = b""
        while drawn.count(b"\033[H") < 3:
            drawn += screen.read(4096)
        screen.write(b"q")
        assert popen.wait(DEADLINE) == 0 and termios.tcgetattr(terminal) == modes
    lines = re.sub(r"\033\[2?[JK]", "", drawn.decode().split("\033[H")[1]).splitlines()
    assert len(lines) == 19 and max(map(len, lines)) <= 80
    assert any(line.endswith("chan_29") for line in lines)


@pytest.mark.parametrize("answer, cause", [
    ('{"nodes": [', "hung up"), ("[1] ", "not a status"), ("HTTP/1.1 400", "not a status")])
def test_a_broken_answer_is_an_error(sandbox, command, mock, answer, cause):
    mock(lambda n: answer)
    result = sandbox.run(command, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr


def test_fields_of_the_wrong_type_do_no_harm(sandbox, command, mock):
    mock(lambda n: {"nodes": [{"losses": 3}, 4], "sinks": {}, "refusals": [{"time": 1 << 62}],
                    "streams": [None, {"name": [], "losses": {"x": None}}, "text"]})
    assert "Refused at ?" in sandbox.run(command).stdout


def test_nothing_running_is_an_error(sandbox, command):
    result = sandbox.run(command, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"nothing is running at {sandbox.folder}/mock" in result.stderr


@pytest.mark.parametrize("argument, cause", [
    ("--interval=5", "'5' is not a time"), ("--wacth", "unknown option"), ("x", "unexpected"),
    (f"--config={os.devnull}/x", "Not a directory")])
def test_wrong_usage(sandbox, command, argument, cause):
    result = sandbox.run([*command, argument], check=False)
    assert result.returncode == 2 and cause in result.stderr
