# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain cat --follow`, on the service's ftrace events."""
import json
import re
import shlex
import signal
import sys

import pytest

from tests.harness import DEADLINE, NUMADRAIN, REPOSITORY, Process, wait_until
from tests.harness.ftrace import (TRACEFS, WORKLOADS, Marks, Recording, ftrace_config, instances,
                                  read_with_cat)

from .machines import TWO_NODES, on
from .placement import new_folder

pytestmark = [pytest.mark.own, on(TWO_NODES)]

ALL = (0, 1, 2, 3)


class Follower:
    """It has been admitted by the time it is made."""

    def __init__(self, service, *options, name="follower"):
        self._out, self._err = (service.sandbox.folder / f"{name}.{end}" for end in ("out", "err"))
        with open(self._out, "w") as out, open(self._err, "w") as err:
            self.popen = service.sandbox.start(
                [NUMADRAIN, "cat", "--follow", "-c", service.config_file, *options],
                stdout=out, stderr=err)
        self.process = Process(self.popen.pid)
        wait_until(lambda: any(target.endswith("saved_cmdlines")
                               for target in self.process.descriptors().values()), "admission")

    @property
    def text(self):
        return self._out.read_text()

    def wait_for(self, marks):
        ends = [f"mark {marks.tag} {cpu} {marks.events - 1} " for cpu in marks.cpus]
        wait_until(lambda: all(end in self.text for end in ends), f"the last of {marks}")

    def finish(self, status=0):
        assert self.popen.wait(DEADLINE) == status, self._err.read_text()
        return self._err.read_text()


def is_tracing():
    return (TRACEFS / "instances" / instances()[0] / "tracing_on").read_text() == "1\n"


def test_without_a_disk_events_come_in_order_as_they_happen(hotplug, start_service, sandbox):
    hotplug.offline(3)
    service = start_service(ftrace_config(None))
    assert not is_tracing()
    follower = Follower(service, "--latency=2s")
    runs = []
    for tag, cpus in (("alone", (1,)), ("three", (0, 1, 2)), ("plugged", ALL)):
        if 3 in cpus:
            hotplug.online(3)
        runs.append(Marks(tag, cpus, 300, 40, 2000).write(sandbox))
        follower.wait_for(runs[-1])
    follower.popen.send_signal(signal.SIGINT)
    assert follower.finish(-signal.SIGINT) == ""

    Recording.parse(follower.text).check_whole(*runs)
    times = [float(line.split()[0]) for line in follower.text.splitlines()]
    assert times == sorted(times)
    wait_until(lambda: not is_tracing(), "tracing to rest")

    follow = shlex.join([str(NUMADRAIN), "cat", "-f", "-c", str(service.config_file)])
    mark = shlex.join(map(str, Marks("any", (0,), 5).command()))
    piped = sandbox.run(["bash", "-o", "pipefail", "-c",
                         f"while sleep 0.2; do {mark}; done &>/dev/null & trap 'kill $!' EXIT;"
                         f"{follow} | head -1"])
    assert "mark any 0" in piped.stdout and piped.stderr == ""


def test_a_stopped_reader_is_told_what_it_missed(start_service, sandbox):
    output = new_folder()
    service = start_service(ftrace_config(output, buffer="32M"))
    stopped, vanished = Follower(service), Follower(service, name="vanished")
    vanished.popen.kill()
    with stopped.process.paused():
        flood = Marks("flood", (0,), 24_000, 1000).write(sandbox)
        wait_until(lambda: not any(stream["ring_used_bytes"]
                                   for stream in service.status()["streams"]), "an empty ring")
    wait_until(lambda: "GAP" in stopped.text[-1000:], "the gap")
    after = Marks("after", ALL, 10).write(sandbox)
    service.close()

    said = stopped.finish()
    seen = Recording.parse(stopped.text)
    seen.check(flood, after)
    assert f"{seen.lost[0]} events" in said.replace(",", "")
    read_with_cat(sandbox, output).check_whole(flood, after)


def test_late_events_are_marked_and_counted(storage, start_service, sandbox):
    """A ring that cannot be read, for want of room, does not hold the others up."""
    disks = [storage.mount(storage.partition(node)) for node in (0, 1)]
    service = start_service(ftrace_config(new_folder(), {"disks": disks, "reserve": "0"},
                                          buffer="512K"))
    follower = Follower(service, "--format=jsonl")
    follower.wait_for(Marks("first", ALL, 1).write(sandbox))
    with storage.frozen(disks[1]):
        held = Marks("held", (2,), 1500, 1000, 1500).write(sandbox)
        follower.wait_for(Marks("other", (0,), 1).write(sandbox))
    follower.wait_for(held)
    service.kill()
    said = follower.finish(status=1)

    events = [item for item in map(json.loads, follower.text.splitlines())
              if item["type"] == "event"]
    late = [event for event in events if event.get("late")]
    assert late and events[-1] in late
    assert re.search(rf"\b{len(late)} events? .*late", said) and "it died" in said
    punctual = [event["time"] for event in events if not event.get("late")]
    assert punctual == sorted(punctual)
    start_service(ftrace_config(None))  # which reclaims the instance


def test_the_example_gives_known_latencies_and_run_times(start_service, sandbox):
    service = start_service(ftrace_config(None, events=["sched_waking", "sched_switch"]))
    follower = Follower(service, "--format=jsonl", "--latency=2s")
    rounds = sandbox.run(["taskset", "-c", "1", WORKLOADS / "late-waker", "5", "30", "12"])
    service.close()
    follower.finish()

    example = shlex.join([sys.executable, str(REPOSITORY / "docs/examples/task-latency.py")])
    table = sandbox.run(["sh", "-c", f"{example} < {sandbox.folder}/follower.out"]).stdout
    rows = [line.split() for line in table.splitlines() if line.endswith("'sleeper'")]
    limits = [line.split() for line in rounds.stdout.splitlines()]
    assert len(rows) >= len(limits) == 5  # its exit may give one more
    for (_, _, latency, ran, _), (most_latency, most_ran) in zip(rows, limits):
        assert 30_000 <= float(latency) <= int(most_latency) / 1000
        assert 11_000 <= float(ran) <= int(most_ran) / 1000
