# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain recover` on the ftrace recordings of a service that was killed."""
import pytest

from tests.harness import NUMADRAIN, wait_until
from tests.harness.collector import SENDER, Collector, Site
from tests.harness.ftrace import (TRACEFS, Marks, endings, ftrace_config, instances,
                                  read_with_cat, read_with_trace_cmd)

from .machines import TWO_NODES, on
from .placement import all_node_disks, new_folder

pytestmark = [pytest.mark.own, on(TWO_NODES)]

ALL = (0, 1, 2, 3)


def recover(sandbox, *arguments):
    """Repeats it while the kernel or a collector is closing a dead process's files."""
    def run():
        runs.append(sandbox.run([NUMADRAIN, "recover", *arguments], check=False))
        return "still being written" not in runs[-1].stderr

    runs = []
    wait_until(run, "the files to be closed")
    assert runs[-1].returncode == 0, runs[-1].stderr
    return runs[-1]


def write_and_store(service, sandbox, tag):
    def is_stored():
        now = service.status()
        return not (any(stream["ring_used_bytes"] for stream in now["streams"])
                    or any(node["reserve_used_bytes"] for node in now["nodes"])
                    or any(sink["writes_in_flight"] for sink in now["sinks"])
                    or any(link["backlog_bytes"] for link in now.get("links", ())))

    marks = Marks(tag, ALL, 100).write(sandbox)
    wait_until(is_stored, "the events to be stored")
    return marks


def kill(service):
    service.kill()
    for name in instances("*"):
        (TRACEFS / "instances" / name).rmdir()


def test_a_routed_recording(start_service, sandbox):
    output = new_folder()
    service = start_service(ftrace_config(output, {"disks": all_node_disks()}))
    marks = write_and_store(service, sandbox, "before")
    refusal = sandbox.run([NUMADRAIN, "recover", output], check=False)
    assert refusal.returncode == 1 and "still being written" in refusal.stderr
    kill(service)

    assert "finished the recording, in 2 files" in recover(sandbox, output).stdout
    assert sorted(path.name for path in output.glob("[!.]*")) == ["trace-0.dat", "trace-1.dat"]
    assert endings(output) == dict.fromkeys(ALL, "cut")
    read_with_trace_cmd(sandbox, output).check_whole(marks)


def test_a_collectors_chunk_is_copied_until_its_sender_is_given_up(start_service, sandbox):
    site, output = Site(sandbox, new_folder()), new_folder()
    config = site.collector_config(f"disks: {list(map(str, all_node_disks()))}")
    sender = ftrace_config(output, {"relay": site.relay_keys()})
    with Collector(sandbox, config) as collector:
        service = start_service(sender)
        runs = [write_and_store(service, sandbox, "before")]
        collector.kill()
    [folder] = (site.output / SENDER / output.name).glob("*/ftrace")
    assert "give --final" in recover(sandbox, site.output).stderr
    assert "nothing to repair" in recover(sandbox, site.output).stdout
    read_with_trace_cmd(sandbox, folder / "unfinished").check_whole(*runs)

    with Collector(sandbox, config):
        wait_until(lambda: all(link["connected"] for link in service.status()["links"]),
                   "the links to be made again")
        runs.append(write_and_store(service, sandbox, "after"))
        kill(service)
        write_and_store(start_service(sender), sandbox, "next")
        assert "finished the recording" in recover(sandbox, "--final", folder).stdout
    assert not (folder / "unfinished").exists()
    read_with_cat(sandbox, folder).check_whole(*runs)
