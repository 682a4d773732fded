# SPDX-License-Identifier: GPL-2.0-only
"""The flight recorder with ftrace, and its latency triggers."""
import json
import re
import shutil
import sys

import pytest

from tests.harness import NUMADRAIN, REPOSITORY, wait_until, workload
from tests.harness.collector import SENDER, Collector, Site
from tests.harness.flight import (flight_config, snapshots, summary, take_snapshot,
                                  wait_for_count, wait_until_drained)
from tests.harness.ftrace import (QUIET_EVENT, TRACEFS, WORKLOADS, Marks, instances, read_with_cat,
                                  read_with_trace_cmd)

from .machines import TWO_NODES, on
from .placement import all_node_disks, new_folder

pytestmark = [pytest.mark.own, on(TWO_NODES)]

WAKE_UP = {"from": "sched:sched_waking.pid", "to": "sched:sched_switch.next_pid",
           "filter": 'comm == "sleeper"', "over": "30ms"}


def fill(service, tag, cpus, turns):
    """Each turn is under a ring of 256 KiB."""
    runs = []
    for turn in range(turns):
        runs.append(Marks(f"{tag}{turn}", cpus, 150, 1000).write(service.sandbox))
        wait_until_drained(service, 64 << 10)
    return runs


def synthetic_events():
    return (TRACEFS / "synthetic_events").read_text().split()


def test_history_outlasts_the_ring_and_follows_disks(start_service, sandbox):
    output = new_folder()
    service = start_service(flight_config(output, {
        "disks": all_node_disks(), "ftrace": {"events": QUIET_EVENT, "buffer": "256K"}}))
    runs = [Marks("once", (1,), 3).write(sandbox), *fill(service, "a", (0, 2), 3)]
    assert not list(output.iterdir())
    first = take_snapshot(service)
    later = Marks("later", (0, 3), 7).write(sandbox)
    second = take_snapshot(service)

    assert [file.resolve().parts[2] for file in sorted(first.glob("ftrace/*.dat"))] == [
        "node0", "node1"]
    read_with_trace_cmd(sandbox, first / "ftrace").check_whole(*runs)
    read_with_cat(sandbox, second).check_whole(*runs, later)

    with service.process.paused():
        flood = Marks("flood", (2,), 1000, 1000).write(sandbox)
    third = take_snapshot(service)
    recording = read_with_cat(sandbox, third)
    recording.check(*runs, later, flood)
    assert recording.lost[2] > 0
    assert summary(third)["complete"]["begin_ns"] > summary(second)["complete"]["end_ns"]


def test_a_recording_and_its_snapshots_both_reach_a_collector(start_service, sandbox):
    site, continuous = Site(sandbox, new_folder()), new_folder()
    with Collector(sandbox, site.collector_config()):
        service = start_service(flight_config(new_folder(), {
            "relay": site.relay_keys(), "reserve": "16M",
            "ftrace": {"events": QUIET_EVENT, "output": continuous}}))
        before = Marks("before", (0, 3), 500).write(sandbox)
        folder = site.output / SENDER / take_snapshot(service)
        after = Marks("after", (1,), 5).write(sandbox)
        service.close()
    read_with_trace_cmd(sandbox, folder / "ftrace").check_whole(before)
    assert summary(folder)["complete"]
    read_with_cat(sandbox, site.output / SENDER / continuous.name).check_whole(before, after)


@pytest.mark.parametrize("pairing", ["kernel", "numadrain"])
def test_each_planted_delay_fires_and_is_in_its_snapshot(start_service, sandbox, pairing):
    output = new_folder()
    service = start_service(flight_config(output, hold_off=0, before="1s",
                                          triggers=[{**WAKE_UP, "pairing": pairing}]))
    assert bool(synthetic_events()) == (pairing == "kernel")
    most = []
    for count in (1, 2):
        printed = sandbox.run(["taskset", "-c", "2", WORKLOADS / "late-waker", "1", "60", "1"])
        most.append(int(printed.stdout.split()[0]))
        wait_for_count(service, "written", count)
    service.close()

    firings = [(folder, firing) for folder in snapshots(output)
               for firing in summary(folder)["firings"] if firing["delay_ns"] >= 59_000_000]
    assert len(firings) >= 2 and not synthetic_events()
    for folder, firing in firings:
        switches = sandbox.run([NUMADRAIN, "cat", "--format=jsonl", "--event=sched_switch",
                                "--cpu=2", folder]).stdout.splitlines()
        assert any(event["fields"]["next_pid"] == firing["key"]
                   and event["fields"]["next_comm"] == "sleeper"
                   and abs(event["time"] - firing["time_ns"]) < 20_000_000
                   for event in map(json.loads, switches))
    assert any(firing["delay_ns"] <= most[0] for _, firing in firings)


@pytest.mark.parametrize("pairing", ["kernel", "numadrain"])
def test_only_true_pairs_fire_even_after_an_outside_stop(start_service, sandbox, pairing):
    output = new_folder()
    triggers = [WAKE_UP,
                {"from": "sched:sched_switch.prev_pid", "to": "sched:sched_switch.next_pid",
                 "filter": 'prev_comm == "doomed"'},
                {"from": "syscalls:sys_enter_dup.common_pid", "filter": "fildes == 999",
                 "to": "syscalls:sys_exit_dup.common_pid", "to_filter": "ret >= 0"}]
    service = start_service(flight_config(output, hold_off=0, before="1s", triggers=[
        {**trigger, "over": "500ms", "pairing": pairing} for trigger in triggers]))
    stale = sandbox.run(["taskset", "-c", "2", sys.executable,
                         REPOSITORY / "tests/guest/stale_pairs.py", "0.6"]).stdout.split()

    stopped = next(name for name in instances() if ".0" in name)
    with open(TRACEFS / "instances" / stopped / "tracing_on", "wb", buffering=0) as switch:
        switch.write(b"0")
        wait_until(lambda: "it is armed again" in service.log, "the trigger to be armed again")
    sandbox.run(["taskset", "-c", "2", WORKLOADS / "late-waker", "1", "600", "1"])
    wait_for_count(service, "written", 1)
    service.close()
    firings = [firing for folder in snapshots(output) for firing in summary(folder)["firings"]]
    assert not synthetic_events()
    assert firings and not [firing for firing in firings if str(firing["key"]) in stale]


def test_triggers_are_checked_and_reclaimed_after_a_crash(start_service, sandbox):
    config = sandbox.folder / "wrong.yaml"
    wrong = {**WAKE_UP, "to": "sched:sched_switch.pid"}
    config.write_text(flight_config(new_folder(), triggers=[wrong]))
    refused = sandbox.run([NUMADRAIN, "check", "-c", config], check=False)
    assert refused.returncode == 2 and re.search("no number called 'pid'.*next_pid", refused.stderr)

    never = {"over": "1h", "to": "sched:sched_switch.next_pid"}
    service = start_service(flight_config(new_folder(), triggers=[
        {**never, "from": "sched:sched_switch.prev_pid", "filter": "prev_state == 0"},
        {**never, "from": never["to"]}]))
    assert service.log.count("is paired by numadrain") == 1
    service.kill()
    assert len(instances()) == 5 and synthetic_events()
    sandbox.run([NUMADRAIN, "record", "-o", new_folder(), "-k", QUIET_EVENT, "--", "true"])
    assert not synthetic_events()


def test_the_guide_to_jitter_finds_the_culprit(ftrace, sandbox):
    folder = new_folder()
    shutil.copy(workload("cycle"), folder)
    guide = (REPOSITORY / "docs/jitter.md").read_text().replace("count=1500", "count=300")
    _, hunt, look, call = re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)
    setting = f"cd {folder}; PATH={NUMADRAIN.parent}:$PATH\n"
    result = sandbox.run(["sh", "-ec", setting + hunt + look + call])

    assert re.search(r": [\d.]+ ms from sched_switch to sched_switch", result.stderr)
    assert "paired by numadrain" not in result.stderr
    assert re.search('next_comm="dd"', result.stdout)
    assert summary(snapshots(folder / "hunt2")[0])["firings"][0]["reason"] == "late cycle"
