# SPDX-License-Identifier: GPL-2.0-only
"""Somebody changes the instance during a recording, or the kernel gains a module."""
import json
import re
import time

import pytest

from tests.harness import NUMADRAIN, wait_until
from tests.harness.accounts import read_journals
from tests.harness.ftrace import (QUIET_EVENT, TRACEFS, Marks, endings, ftrace_config, instances,
                                  read_with_trace_cmd, trace_cmd_report)

from .machines import TWO_NODES, on
from .placement import new_folder
from .test_ftrace_service import ALL, wait_for_empty_rings

pytestmark = [pytest.mark.own, on(TWO_NODES)]

EVENT = f"events/{QUIET_EVENT.replace(':', '/')}"
SETTINGS = ("tracing_on", "set_event", "set_event_pid", "tracing_cpumask", "trace_clock",
            "buffer_size_kb", "trace_options", f"{EVENT}/enable", f"{EVENT}/filter",
            f"{EVENT}/trigger", "events/sched/sched_process_exec/trigger")
CHANGES = (
    "trace-cmd stop -a",
    "echo 0 > tracing_on; echo 1 > tracing_on",
    "echo 0 > events/enable",
    f"echo 'common_pid == 1' > {EVENT}/filter",
    "echo 1 > set_event_pid",
    "echo 1 > tracing_cpumask",
    "echo nomarkers > trace_options",
    "echo 64 > per_cpu/cpu1/buffer_size_kb",
    "echo 16 > buffer_subbuf_size_kb",
    "echo > trace",
    "echo x86-tsc > trace_clock",
    "echo > free_buffer",
    "true < trace_pipe",
    "echo traceoff > events/sched/sched_process_exec/trigger; /bin/true",
    f"echo hist:keys=common_pid > {EVENT}/trigger",
    "trace-cmd reset -a",
)


def gaps(output, cpu):
    return [(loss["begin"], loss["end"]) for journal in read_journals(output)
            if journal.header["cpu"] == cpu
            for loss in journal.losses if loss["cause"] == "switched_off"]


def report(sandbox, output):
    return json.loads(sandbox.run([NUMADRAIN, "report", "--json", output]).stdout)


def test_each_change_is_marked_and_undone(start_service, sandbox):
    def settings():
        return [(instance / file).read_text() for file in SETTINGS]

    output = new_folder()
    service = start_service(ftrace_config(output, buffer="256K"))
    instance = TRACEFS / "instances" / instances()[0]
    before, runs = settings(), [Marks("first", ALL, 5).write(sandbox)]
    wait_for_empty_rings(service)
    for change in CHANGES:
        if "subbuf" in change and not (instance / "buffer_subbuf_size_kb").exists():
            continue  # before Linux 6.8
        with service.process.paused():
            begin = time.monotonic_ns()
            sandbox.run(["sh", "-ec", f"cd {instance}; {change}"])
            end = time.monotonic_ns()
        wait_until(lambda: any(first <= begin and end <= last for first, last in gaps(output, 3)),
                   f"a gap for `{change}`")
        assert settings() == before, change
        if change.startswith("trace-cmd"):
            runs.append(Marks(change.split()[1], ALL, 5).write(sandbox))
            wait_for_empty_rings(service)
    service.close()

    assert "tracing_on in the instance" in service.messages("error")[0]
    with_marks = [item for run in runs for item in (None, *((run.tag, n) for n in range(5)))]
    assert read_with_trace_cmd(sandbox, output).items == dict.fromkeys(ALL, with_marks[1:])
    assert endings(output) == dict.fromkeys(ALL, "in_order")
    assert report(sandbox, output)["at_least"]


def test_looking_is_no_change(start_service, sandbox):
    output = new_folder()
    service = start_service(ftrace_config(output, filters={QUIET_EVENT: "common_pid > 1 "}))
    marks = Marks("a", ALL, 5).write(sandbox)
    sandbox.run(["sh", "-ec", f"cd {TRACEFS}/instances/numadrain-*; cat trace {' '.join(SETTINGS)};"
                 "echo 1 > options/sym-offset; rmdir $PWD || true"])
    service.close()
    read_with_trace_cmd(sandbox, output).check_whole(marks)
    assert not report(sandbox, output)["at_least"] and not gaps(output, 0)


def test_a_gap_that_lasts_cuts_the_recording(start_service, sandbox):
    output = new_folder()
    service = start_service(ftrace_config(output))
    [name] = instances()
    with open(TRACEFS / "instances" / name / "per_cpu/cpu0/trace_pipe_raw"):
        service.close()
    (TRACEFS / "instances" / name).rmdir()
    assert [end for _, end in gaps(output, 0)] == [None]
    assert endings(output) == dict.fromkeys(ALL, "cut")
    assert report(sandbox, output)["ended"] == "cut"


@pytest.mark.symbols
def test_a_module_that_comes_and_goes(start_service, sandbox):
    """The pattern matches nbd_send_request, once there is such an event."""
    output = new_folder()
    service = start_service(ftrace_config(output, events=["*:*d_request", "kmalloc"],
                                          filters={"kmalloc": "call_site > 0xffffffffc0000000"}))
    sandbox.run(["modprobe", "nbd", "nbds_max=1"])
    wait_until(lambda: b"[nbd]" in (output / "unfinished/description").read_bytes(), "its symbols")
    assert "nbd:" in (TRACEFS / "instances" / instances()[0] / "set_event").read_text()
    wait_until(lambda: "nbd_dev_add" in sandbox.run([NUMADRAIN, "cat", output]).stdout,
               "its events to be stored, as its removal empties the rings")
    sandbox.run(["rmmod", "nbd"])
    service.close()
    assert re.search(r"call_site=nbd_dev_add", trace_cmd_report(sandbox, [output / "trace.dat"]))
    assert "name: nbd_send_request" in sandbox.run(
        ["trace-cmd", "dump", "--events", "-i", output / "trace.dat"]).stdout
