# SPDX-License-Identifier: GPL-2.0-only
"""The service's `ftrace` key."""
import json
import re

import pytest

from tests.harness import NUMADRAIN, wait_until
from tests.harness.accounts import journalled, read_journals
from tests.harness.collector import SENDER, Collector, Site
from tests.harness.ftrace import (TRACEFS, Marks, endings, ftrace_config, instances,
                                  read_with_cat, read_with_trace_cmd)

from .machines import TWO_NODES, on
from .placement import all_node_disks, new_folder

pytestmark = [pytest.mark.own, on(TWO_NODES)]

ALL = (0, 1, 2, 3)
MIB = 1 << 20


def wait_for_empty_rings(service, nodes=(0, 1)):
    wait_until(lambda: not any(stream["ring_used_bytes"] for stream in service.status()["streams"]
                               if stream["node"] in nodes), "the rings to be drained")


def wait_until_stored(service, marks):
    wait_until(lambda: sum(stream["stored_bytes"] for stream in service.status()["streams"])
               > marks.events * marks.size * len(marks.cpus), "the events to be stored")


def test_two_disks_a_late_cpu_and_a_loss(hotplug, start_service, sandbox):
    output = new_folder()
    hotplug.offline(3)
    service = start_service(ftrace_config(output, {"disks": all_node_disks()}, buffer="256K"))
    runs = [Marks("early", (0, 1, 2), 300).write(sandbox)]
    hotplug.online(3)
    runs.append(Marks("plugged", ALL, 300).write(sandbox))
    wait_for_empty_rings(service)
    with service.process.paused():
        runs.append(Marks("unread", (1, 3), 3000).write(sandbox))
    wait_for_empty_rings(service)
    runs.append(Marks("last", ALL, 1).write(sandbox))
    hotplug.offline(2)
    in_status = {stream["cpu"]: stream["losses"]["ring_full"]["events"]
                 for stream in service.status()["streams"] if stream["cpu"] % 2}
    written = {path.stat().st_ino for path in output.glob("unfinished/ftrace_*")}
    service.close()

    files = sorted(output.glob("*.dat"))
    assert [file.resolve().parts[2] for file in files] == ["node0", "node1"]
    assert {file.stat().st_ino for file in files} == written, "stopping made a copy"
    recording = read_with_trace_cmd(sandbox, output)
    recording.check(*runs)
    assert recording.lost == in_status and set(in_status) == {1, 3}
    assert journalled(output) == {"ring_full": sum(in_status.values())}
    assert endings(output) == dict.fromkeys(ALL, "in_order")
    report = json.loads(sandbox.run([NUMADRAIN, "report", "--json", output]).stdout)
    assert report["lost"]["events"] == sum(in_status.values())

    targets = [file.resolve() for file in files]
    sandbox.run([NUMADRAIN, "gather", output])
    assert [(file.name, file.is_symlink()) for file in output.glob("*.dat")] == [
        ("trace.dat", False)]
    assert not any(target.exists() for target in targets)
    assert read_with_trace_cmd(sandbox, output) == read_with_cat(sandbox, output) == recording


def test_the_reserve_outlasts_a_frozen_disk_and_then_loss_is_counted(storage, start_service,
                                                                     sandbox):
    output, disks = new_folder(), [storage.mount(storage.partition(node)) for node in (0, 1)]
    service = start_service(ftrace_config(output, {"disks": disks, "reserve": "4M"}, buffer="512K"))
    runs = [Marks("before", ALL, 100).write(sandbox)]
    wait_until_stored(service, runs[0])
    with storage.frozen(disks[1]):
        for turn in range(5):  # each is less than a ring, and all are more
            runs.append(Marks(f"kept{turn}", (0, 2), 250, 1000).write(sandbox))
            wait_for_empty_rings(service)
        runs.append(Marks("over", (2,), 8000, 1000, rate=2500).write(sandbox))
        runs.append(Marks("other", (0,), 250, 1000).write(sandbox))
        wait_for_empty_rings(service, [0])
    wait_for_empty_rings(service)
    service.close()

    recording = read_with_cat(sandbox, output)
    recording.check(*runs)
    assert all(len(recording.numbers(f"kept{turn}", 2)) == 250 for turn in range(5))
    causes = journalled(output)
    assert "reserve_full" in causes and recording.lost == {2: sum(causes.values())}


def test_cpus_leave_a_disk_that_returns_errors(storage, start_service, sandbox):
    output = new_folder()
    disks = [storage.mount(storage.partition(0)), storage.mount(storage.breakable(1))]
    service = start_service(ftrace_config(output, {"disks": disks}))
    before = Marks("before", (0, 1), 100).write(sandbox)
    storage.break_writes()
    after = Marks("after", ALL, 500).write(sandbox)
    wait_until(lambda: f"{disks[1]} has failed" in service.log, "the failure to be noticed")
    service.close()
    read_with_cat(sandbox, *output.glob("*.dat")).check_whole(before, after)


def test_chunks_close_by_size_and_time_within_the_quota(start_service, sandbox):
    def chunks():
        return sorted(output.glob("*Z-*"), key=lambda path: int(path.name.rpartition("-")[2]))

    output, quota = new_folder(), 12 * MIB
    service = start_service(ftrace_config(output, {"disks": all_node_disks()}, buffer="2M",
                                          rotate={"size": "1M", "time": "3s"}, quota=quota))
    small = Marks("small", (0,), 1).write(sandbox)
    wait_until(lambda: list(output.glob("*-0/ftrace/*.dat")), "time to close a chunk")
    read_with_trace_cmd(sandbox, chunks()[0] / "ftrace").check_whole(small)
    first_files = [file.resolve() for file in output.glob("*-0/ftrace/*.dat")]

    runs = []
    for turn in range(10):
        count = int(chunks()[-1].name.rpartition("-")[2])
        runs.append(Marks(f"big{turn}", (1, 2), 600, 1000).write(sandbox))
        wait_until(lambda: list(output.glob(f"*Z-{count + 1}")), "another chunk")
    service.close()

    used = int(sandbox.run(["du", "--summarize", "--dereference", "-B1", output]).stdout.split()[0])
    assert quota // 3 < used <= quota
    assert not any(file.exists() for file in first_files)
    recording = read_with_cat(sandbox, output)
    for cpu in (1, 2):
        emitted = [(run.tag, number) for run in runs for number in range(run.events)]
        assert recording.items[cpu] == emitted[-len(recording.items[cpu]):] != emitted


def test_a_rotation_outlasts_a_full_disk(storage, start_service, sandbox):
    """The output is elsewhere, so the chunk can end while its pages have no room."""
    output, disk = new_folder(), storage.mount(storage.partition(0))
    service = start_service(ftrace_config(output, {"disks": [disk]}, rotate={"size": "1M"}))
    runs = [Marks("before", ALL, 1).write(sandbox)]
    wait_until_stored(service, runs[0])
    assert "No space" in sandbox.run(["fallocate", "-l1G", disk / "ballast"], check=False).stderr
    runs.append(Marks("full", ALL, 400, 1000).write(sandbox))
    wait_until(lambda: list(output.glob("*Z-1")) and "No space" in service.log, "a rotation")
    runs.append(Marks("next", ALL, 100).write(sandbox))
    wait_for_empty_rings(service)
    (disk / "ballast").unlink()
    wait_until(lambda: list(output.glob("*Z-0/ftrace/trace.dat")), "the chunk to be finished")
    service.close()
    read_with_cat(sandbox, output).check_whole(*runs)


def test_the_next_start_tidies_up_after_a_crash(start_service, sandbox):
    output = new_folder()
    config = ftrace_config(output, {"disks": all_node_disks()})
    service = start_service(config)
    before = Marks("before", ALL, 100).write(sandbox)
    wait_until_stored(service, before)
    service.kill()
    [left] = instances()
    assert (TRACEFS / "instances" / left / "tracing_on").read_text() == "0\n"
    assert "never finished" in sandbox.run([NUMADRAIN, "cat", output], check=False).stderr

    service = start_service(config)
    assert not instances(f"*{left}")
    after = Marks("after", ALL, 100).write(sandbox)
    service.close()
    assert re.search("finished a recording that had been cut short", service.log)
    read_with_trace_cmd(sandbox, *output.glob("before-*")).check_whole(before)
    read_with_cat(sandbox, output).check_whole(before, after)
    assert endings(*output.glob("before-*")) == dict.fromkeys(ALL, "cut")
    assert endings(output) == dict.fromkeys(ALL, "in_order")


@pytest.mark.parametrize("limit", [(), ("prlimit", "--fsize=1000000")], ids=["sparse", "limited"])
def test_a_collector_stores_it_through_its_own_crash(start_service, sandbox, limit):
    site, output = Site(sandbox, new_folder()), new_folder()
    config = site.collector_config(f"disks: {list(map(str, all_node_disks()))}")
    with Collector(sandbox, config, wrapper=limit) as collector:
        service = start_service(ftrace_config(output, {"relay": site.relay_keys()}))
        runs = [Marks("before", ALL, 300, 1000).write(sandbox)]
        wait_until_stored(service, runs[0])
        collector.kill()
    runs.append(Marks("during", ALL, 300, 1000).write(sandbox))
    with Collector(sandbox, config, wrapper=limit):
        runs.append(Marks("after", ALL, 300, 1000).write(sandbox))
        wait_until(lambda: all(link["connected"] for link in service.status()["links"]),
                   "the links to be made again")
        wait_for_empty_rings(service)
        sandbox.run(["trace-cmd", "stop", "-a"])
        service.close()
        [folder] = (site.output / SENDER / output.name).glob("*/ftrace")
        wait_until(lambda: not (folder / "unfinished").exists(), "the chunk to be finished")
    read_with_trace_cmd(sandbox, folder).check_whole(*runs)
    assert [[loss["cause"] for loss in each.losses][:1] for each in read_journals(folder)] == [
        ["switched_off"]] * len(ALL)
    assert endings(folder) == dict.fromkeys(ALL, "in_order")
    assert not list(output.iterdir())
