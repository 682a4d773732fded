# SPDX-License-Identifier: GPL-2.0-only
"""Firing the flight recorder: the command, the signal, the call, and `record --flight`."""
import json
import re
import signal
import socket
import subprocess
import time

import pytest

from recording import Recorder
from support import ROOMY, files_under, wait_for_message
from tests.harness import (NUMADRAIN, Lost, babeltrace, ordinary_user, read_trace, status,
                           wait_until, workload)
from tests.harness.collector import SENDER
from tests.harness.flight import (flight_config, snapshots, summary, take_snapshot, try_snapshot,
                                  wait_for_count)

pytestmark = pytest.mark.own


@pytest.fixture
def output(sandbox):
    return sandbox.folder / "snapshots"


@pytest.fixture
def fly(start_service, start_daemon, sandbox, output):
    """Takes the keys of flight_config. Gives the service, and its started session."""
    def start(more={}, **keys):
        service = start_service(flight_config(output, more, **{
            "sessions": ["s0"], "socket": sandbox.folder / "calls", **keys}))
        return service, start_daemon(config=service.config).trace(*ROOMY, create=("--snapshot",))
    return start


def call(sandbox, *reasons):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as caller:
        for reason in reasons:
            caller.sendto(reason, str(sandbox.folder / "calls"))


def event_times(folder):
    return list(map(int, re.findall(r"^\[(\d+)\]", babeltrace("--clock-cycles", folder), re.M)))


def test_the_command_prints_a_folder_that_says_why_and_when(fly, sandbox, output, disk):
    service, _ = fly({"disks": [disk]}, after="100ms")
    emitted = sandbox.emit(threads=2, events=500)
    assert files_under(output) == []
    folder = take_snapshot(service, "--reason", 'a "late" cycle\n')

    assert snapshots(output) == [folder] and files_under(disk)
    read_trace(folder).check(emitted)
    told, times = summary(folder), event_times(folder)
    assert (told["firings"][0]["cause"], told["firings"][0]["reason"]) == (
        "command", 'a "late" cycle\\x0a')
    assert told["complete"]["begin_ns"] <= times[0] < times[-1] < told["time_ns"]
    assert told["complete"]["end_ns"] >= told["time_ns"] + 100_000_000
    assert len(sandbox.run([NUMADRAIN, "cat", folder]).stdout.splitlines()) == emitted.events
    assert json.loads(sandbox.run([NUMADRAIN, "report", "--json", folder]).stdout)[
        "lost"]["events"] == 0
    assert not service.messages()


def test_firing_protects_history_and_a_stop_does_not_wait_for_after(fly, sandbox, output):
    service, _ = fly(before="500ms", after="2s")
    cause = sandbox.emit(events=100, size=1000, pin=True)
    service.popen.send_signal(signal.SIGUSR1)
    later = []
    while not snapshots(output) and len(later) < 4:
        later.append(sandbox.emit(events=200, size=1000, pin=True))
        time.sleep(0.3)
    service.close()

    (folder,) = snapshots(output)
    trace = read_trace(folder)
    trace.check(cause, *later, lost=Lost.IN_TOLD_GAPS)
    assert trace.of(cause) == [range(100)] and summary(folder)["firings"][0]["cause"] == "signal"


def test_the_event_before_each_call_is_in_its_snapshot_under_load(fly, sandbox, output):
    service, session = fly(before="50ms", hold_off=0, socket=None)
    session.lttng("enable-event", "--userspace", "--channel=chan", "lttng_ust_tracef:*")
    load = sandbox.emitter(threads=2, seconds=600, size=1000, rate=2).go()
    caller = sandbox.start([workload("fire")], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    for count in range(1, 6):
        print(file=caller.stdin, flush=True)
        wait_for_count(service, "written", count)
    load.interrupt()
    for number, folder in enumerate(snapshots(output)):
        (firing,) = summary(folder)["firings"]
        assert (firing["pid"], firing["reason"]) == (caller.pid, f"trigger {number}")
        assert f'msg = "trigger {number}"' in babeltrace(folder)


def test_a_storm_shares_a_snapshot_and_is_then_held_off(fly, sandbox, output):
    service, _ = fly(hold_off="1h")
    sandbox.emit(events=10)
    call(sandbox, *[b"\xff" * 1000] * 200)
    wait_for_count(service, "firings", 200)
    counts = wait_for_count(service, "written", 1)
    (first,) = map(summary, snapshots(output))
    assert first["firing_count"] + counts["held_off"] == 200
    assert first["firings"][0]["reason"] == "\\xff" * 255
    assert summary(take_snapshot(service))["held_off"] == counts["held_off"]


@pytest.mark.parametrize("when_full", ["refuse", "delete_oldest"])
def test_the_quota_bounds_the_output(fly, sandbox, output, disk, when_full):
    service, _ = fly({"disks": [disk]}, quota="3M", when_full=when_full)
    sandbox.emit(events=1100, size=1000, pin=True)
    first, second = take_snapshot(service), take_snapshot(service)
    third = try_snapshot(service)
    if when_full == "refuse":
        assert (third.returncode, third.stdout) == (1, "") and "quota of 3 MiB" in third.stderr
        assert snapshots(output) == [first, second]
        assert status(service)["flight_recorder"]["refused"] == 1
    else:
        assert list(map(str, snapshots(output))) == [str(second), third.stdout.strip()]
    assert sum(file.stat().st_size for file in files_under(disk)) < 3 << 20


def test_a_session_that_fails_is_named_and_the_others_are_written(fly, sandbox, output):
    service, _ = fly(sessions=["missing", "s0"])
    emitted = sandbox.emit(events=10)
    result = try_snapshot(service)
    (folder,) = snapshots(output)
    assert (result.returncode, result.stdout) == (1, f"{folder}\n")
    assert "session missing: Session name not found" in result.stderr
    read_trace(folder).check(emitted)
    told = summary(folder)
    assert told["complete"] is None
    assert [bool(part["complete"]) for part in told["parts"]] == [False, True]


def test_snapshots_reach_the_collector_whole(network, sandbox, output):
    network.collector()
    daemon = network.sender("flight_recorder: " + json.dumps(
        {"output": str(output), "sessions": "s0", "after": 0}))
    daemon.trace(*ROOMY, create=("--snapshot",))
    runs = []
    for _ in range(2):
        runs.append(sandbox.emit(threads=2, events=500))
        name = take_snapshot(daemon)
        network.wait_for_delivery()
        folder = network.site.output / SENDER / name
        read_trace(folder).check(*runs)
        assert summary(folder)["complete"]
    assert not list(output.iterdir())


@pytest.mark.root
def test_the_group_may_fire_and_have_its_sessions_written(start_service, start_daemon, sandbox,
                                                          output, tracing_group):
    user, path = ordinary_user(), sandbox.folder / "calls"
    service = start_service(flight_config(output, sessions="s0", socket=path,
                                          group=tracing_group.gr_name))
    daemon = start_daemon(config=service.config, group=tracing_group.gr_name)
    daemon.trace(*ROOMY, create=("--snapshot",), user=user)
    emitted = sandbox.emit(events=10, user=user)
    sandbox.run(["sh", "-c", 'echo | "$0"', sandbox.reachable(workload("fire"), user)], user,
                {"NUMADRAIN_FIRE": str(path)})
    wait_for_count(service, "written", 1)
    read_trace(*snapshots(output)).check(emitted)


def test_without_the_key_firing_says_so(start_service):
    service = start_service()
    result = try_snapshot(service)
    assert result.returncode == 1 and "no flight recorder" in result.stderr
    service.popen.send_signal(signal.SIGUSR1)
    wait_for_message(service, "there is none")


def test_record_keeps_only_what_fires(sandbox):
    recorder = Recorder(sandbox)
    result = recorder.run("--flight", "--", recorder.emit, "--events=10")
    assert "nothing fired" in result.stderr and not recorder.output.exists()

    script = '"$0" snapshot -r first; "$1" --events=10; echo | "$2"; exit 3'
    result = recorder.run("--after=300ms", "--", "sh", "-c", script, NUMADRAIN, recorder.emit,
                          workload("fire"), status=3)
    first, second = snapshots(recorder.output)
    assert result.stdout.startswith(f"{first}\n") and "2 snapshots in" in result.stderr
    assert read_trace(second).events == 10 and 'msg = "trigger 0"' in babeltrace(second)
    assert "error" not in result.stderr and not list(recorder.temporary.iterdir())


def test_a_signal_to_record_fires_and_spares_the_command(sandbox):
    recorder = Recorder(sandbox)
    popen = recorder.start("--after=0")
    popen.send_signal(signal.SIGUSR1)
    wait_until(lambda: list(recorder.output.glob("*/summary/*")), "a snapshot")
    popen.communicate("\n")
    assert popen.returncode == 0
    assert summary(*snapshots(recorder.output))["firings"][0]["cause"] == "signal"


@pytest.mark.parametrize("options, message", [
    (["--before=5"], "--before: '5' is not a time"),
    (["--trigger=a:b.c,5ms"], "--trigger: expected FROM,TO,OVER"),
    (["--trigger-filter=pid == 1"], "it comes after the --trigger"),
    (["--flight", "-k", "sched", "--clock=local"], "timed by the clock mono"),
    (["--buffer=1M"], "need -k"),
    (["-u", "*", "-k", "sched", "--clock=local"], "the clock must be LTTng's"),
])
def test_record_refuses_wrong_options(sandbox, options, message):
    assert message in Recorder(sandbox).run(*options, "--", "true", status=2).stderr
