# SPDX-License-Identifier: GPL-2.0-only
"""`numadrain record -k`."""
import json
import os
import re
import shlex
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from tests.harness import DEADLINE, EMIT, NUMADRAIN, Process, ordinary_user, wait_until
from tests.harness.ftrace import (QUIET_EVENT, TRACEFS, Marks, read_with_cat, read_with_trace_cmd,
                                  trace_cmd_report)

from .machines import NUMA_OFF, TWO_NODES, on
from .placement import new_folder

pytestmark = [pytest.mark.own, pytest.mark.usefixtures("ftrace")]

FORKS_NOW_AND_THEN = ["timeout", "60", "sh", "-c", "while sleep 0.1; do :; done"]


def record(sandbox, *options, command=("true",), wrapper=(), output=None):
    output = output or new_folder()
    sandbox.run([*wrapper, NUMADRAIN, "record", "-o", output, *options, "--", *command])
    return output


def refusal(sandbox, *options, wrapper=(), user=None):
    output = sandbox.home(user) / "refused"
    result = sandbox.run([*wrapper, sandbox.reachable(NUMADRAIN, user), "record", "-o", output,
                          *options, "--", "echo", "it ran"], user, check=False)
    assert result.returncode in (1, 2) and not result.stdout and not output.exists(), result
    return result.stderr


@on(TWO_NODES)
def test_an_overlay_that_accepts_o_direct_and_then_refuses_it(sandbox):
    """The guest's root is one, over tmpfs."""
    output, marks = Path(f"/recording-{sandbox.folder.name}"), Marks("a", (0,), 101)
    sandbox.run([NUMADRAIN, "record", "-o", output, "-k", QUIET_EVENT, "--", *marks.command()])
    assert trace_cmd_report(sandbox, [output / "trace.dat"]).count(" mark a 0 ") == 101


@on(TWO_NODES)
@pytest.mark.symbols
def test_trace_cmd_reads_names_symbols_and_the_last_page(sandbox):
    marks = Marks("a", (0, 1, 2, 3), 101)
    output = record(sandbox, "-k", "sched:sched_process_*", command=marks.command())
    assert [path.name for path in output.glob("[!.]*")] == ["trace.dat"]
    assert (output / "trace.dat").stat().st_size < 16 << 20

    report = trace_cmd_report(sandbox, [output / "trace.dat"])
    assert len(re.findall(r" mark-\d+ .* tracing_mark_write: mark a \d ", report)) == 404
    assert re.search(r"sched_process_exec: +filename=\S+/mark ", report)


@on(TWO_NODES)
def test_more_than_a_file_may_hold(sandbox):
    marks = Marks("a", (0, 3), 1500, 1000)
    output = record(sandbox, "-k", QUIET_EVENT, command=marks.command(),
                    wrapper=["prlimit", "--fsize=1000000"])
    names = sorted(path.name for path in output.glob("[!.]*"))
    assert len(names) > 3 and names == [f"trace-{number}.dat" for number in range(len(names))]
    read_with_cat(sandbox, output).check_whole(marks)
    read_with_trace_cmd(sandbox, output).check_whole(marks)


@on(TWO_NODES)
def test_a_file_system_without_links_or_holes(storage, sandbox):
    device, folder, marks = storage.partition(0), new_folder(), Marks("a", (0, 3), 500, 1000)
    sandbox.run(["sh", "-ec", 'busybox mkdosfs "$0"; mount "$0" "$1"', device, folder])
    try:
        output = record(sandbox, "-k", QUIET_EVENT, command=marks.command(), output=folder / "run")
        assert [path.name for path in sandbox.outside(output).glob("[!.]*")] == ["trace.dat"]
        read_with_cat(sandbox, output).check_whole(marks)
    finally:
        sandbox.run(["umount", folder])


@on(TWO_NODES)
def test_tasks_that_the_kernel_forgets_have_names(sandbox):
    """Here its table has no room at all."""
    for file, text in ("saved_cmdlines", ""), ("saved_cmdlines_size", "0\n"):
        (sandbox.folder / file).write_text(text)
        sandbox.run(["mount", "--bind", sandbox.folder / file, TRACEFS / file])
    script = "for n in $(seq 150); do (printf task$n > /proc/self/comm; umask 77); done; umask 77"
    output = record(sandbox, "-k", "sys_enter_umask", "--filter", "mask == 63",
                    command=["sh", "-c", script])
    events = re.findall(r"(\S+)-\d+ +\[\d+\].*?: (\w+):",
                        trace_cmd_report(sandbox, [output / "trace.dat"]))
    assert events == [(name, "sys_enter_umask")
                      for name in (*(f"task{n + 1}" for n in range(150)), "sh")]


@on(TWO_NODES)
def test_others_tracing_is_left_alone_and_filters_apply(sandbox):
    def their_settings():
        return [(folder / file).read_text() for folder in (TRACEFS, theirs) for file in (
            "set_event", "tracing_on", "buffer_size_kb", "trace_clock", "trace_options",
            "events/sched/sched_process_exec/filter")]

    theirs = TRACEFS / "instances/theirs"
    theirs.mkdir()
    try:
        (theirs / "set_event").write_text("sched:sched_process_exec")
        before = their_settings()
        output = record(sandbox, "-k", "sched_process_exec", "--filter", 'filename ~ "*/uname"',
                        "--clock=boot", "--buffer=128K", command=["sh", "-c", "/bin/id; uname"])
        assert their_settings() == before
        assert "/bin/id" in (theirs / "trace").read_text()
    finally:
        theirs.rmdir()
    report = trace_cmd_report(sandbox, [output / "trace.dat"])
    assert re.findall(r"filename=\S*/(\w+)", report) == ["uname"]


@on(TWO_NODES)
def test_user_and_kernel_events_merge_in_order(sandbox):
    steps = [step for turn in range(2) for step in (
        [EMIT, "--events=1", f"--tag={turn}"], Marks(f"k{turn}", (3 * turn,), 1).command())]
    output = record(sandbox, "-u", "*", "-k", QUIET_EVENT, command=[
        "sh", "-ec", ";".join(shlex.join(map(str, step)) for step in steps)])

    result = sandbox.run([NUMADRAIN, "cat", "--format=jsonl", output])
    fields = [json.loads(line)["fields"] for line in result.stdout.splitlines()]
    assert [each["buf"].split()[1] if "buf" in each else each["tag"]
            for each in fields if {"buf", "tag"} & set(each)] == [0, "k0", 1, "k1"]
    assert result.stderr == ""


@on(TWO_NODES)
def test_refusals_say_which_and_what_to_do(sandbox):
    assert "did you mean 'sched:sched_switch'" in refusal(sandbox, "-k", "sched:sched_swich")
    assert re.search("too big for node 0; make it smaller.* is available",
                     refusal(sandbox, "-k", QUIET_EVENT, "--buffer=600M"))
    assert re.search("no clock 'sundial'; it has .*mono",
                     refusal(sandbox, "-k", QUIET_EVENT, "--clock=sundial"))
    assert "refuses the filter 'colour == 1' for sched:sched_switch: Field not found" in refusal(
        sandbox, "-k", "sched_switch", "--filter", "colour == 1")
    assert re.search("no permission to use /sys/kernel/tracing; run as root",
                     refusal(sandbox, "-k", QUIET_EVENT, user=ordinary_user()))

    hide = "umount -a -t tracefs,debugfs; mount -t tmpfs none /sys/kernel && exec \"$@\""
    assert "there is no tracefs" in refusal(
        sandbox, "-k", QUIET_EVENT, wrapper=["unshare", "--mount", "sh", "-c", hide, "sh"])


@on(NUMA_OFF)
def test_one_node_records_until_the_kernel_is_locked_down(sandbox):
    """No other test on this machine traces the kernel, as there is no way back."""
    marks = Marks("a", (0, 3), 500)
    output = record(sandbox, "-k", QUIET_EVENT, command=marks.command())
    read_with_cat(sandbox, output).check_whole(marks)
    read_with_trace_cmd(sandbox, output).check_whole(marks)

    sandbox.run(["mount", "-t", "securityfs", "none", "/sys/kernel/security"])
    sandbox.outside(Path("/sys/kernel/security/lockdown")).write_text("confidentiality")
    assert "the kernel is locked down" in refusal(sandbox, "-k", QUIET_EVENT)


def recorded(sandbox, output):
    return [json.loads(line) for line in
            sandbox.run([NUMADRAIN, "cat", "--format=jsonl", output]).stdout.splitlines()]


@on(TWO_NODES)
@pytest.mark.parametrize("more", [[], ["-k", "sched_switch"]], ids=["alone", "with switches"])
def test_its_own_system_calls_are_left_out_but_not_its_switches(sandbox, more):
    output = record(sandbox, "-k", "raw_syscalls", *more, command=["sleep", "1.2"])
    events = recorded(sandbox, output)
    callers = {event["context"]["comm"] for event in events if "syscalls" in event["name"]}
    assert "sleep" in callers and not [name for name in callers if re.match("nd-|numadrain", name)]
    assert bool(more) == any(event["context"]["comm"].startswith("nd-") for event in events)


@on(TWO_NODES)
def test_only_the_command_with_its_markers_and_filtered_stacks(sandbox):
    other = sandbox.start(FORKS_NOW_AND_THEN)
    script = f"env true; env sleep 0.5; echo hello >{TRACEFS}/trace_marker"
    events = recorded(sandbox, record(
        sandbox, "--only-command", "-k", "sched_process_exec", "--stacks", "sched_process_exit",
        "--filter", 'comm == "true"', command=["sh", "-c", script]))
    other.terminate()
    assert [Path(event["fields"].get("filename", event["name"])).name for event in events] == [
        "sh", "env", "true", "sched:sched_process_exit", "ftrace:kernel_stack", "env", "sleep",
        "ftrace:print"]
    assert events[-1]["fields"]["buf"] == "hello"


@on(TWO_NODES)
def test_a_running_program_for_a_while(sandbox):
    target, output = sandbox.start(FORKS_NOW_AND_THEN), new_folder()
    (shell,) = wait_until(lambda: Process(target.pid).children(), "the shell to start")
    sandbox.run([NUMADRAIN, "record", "-o", output, "-k", "sched_process_fork", "--only-command",
                 "-p", str(shell.pid), "--duration=2s"])
    target.terminate()
    assert {event["context"]["pid"] for event in recorded(sandbox, output)} == {shell.pid}


@on(TWO_NODES)
@pytest.mark.symbols
def test_functions(sandbox):
    write = ["sh", "-c", "echo a; echo b"]
    output = record(sandbox, "--function", "ksys_write", "--only-command", command=write)
    assert [event["fields"]["ip"]["label"] for event in recorded(sandbox, output)
            if event["name"] == "ftrace:function"] == ["ksys_write"] * 2
    assert "no kernel function matches 'nonesuch'" in refusal(sandbox, "--function", "nonesuch")
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 11):
        assert "Linux 6.11" in refusal(sandbox, "--function-graph", "ksys_write")
        return
    output = record(sandbox, "--function-graph", "ksys_write", "--only-command", command=write)
    timeline = sandbox.run([NUMADRAIN, "cat", "--format=chrome", output]).stdout
    assert timeline.count('"X","name":"ksys_write"') == 2


@on(TWO_NODES)
def test_following_both_tracers_from_before_the_first_user_event(sandbox):
    output, script = new_folder(), f'read line; {EMIT} --events=5 >/dev/null; read line; env true'
    recording = sandbox.start([NUMADRAIN, "record", "-o", output, "-k", "sched_process_exec", "-u",
                               "emit:*", "--", "sh", "-c", script], stdin=subprocess.PIPE)
    follower = sandbox.start([NUMADRAIN, "cat", "-f", output], stdout=subprocess.PIPE)
    lines = []
    for awaited in ("/sh", "number=4"):
        while not any(awaited in line for line in lines):
            lines.append(follower.stdout.readline())
            assert lines[-1], lines
        print(file=recording.stdin, flush=True)
    lines += follower.stdout.readlines()
    assert recording.wait(DEADLINE) == 0 and follower.wait(DEADLINE) == 0
    stored = sandbox.run([NUMADRAIN, "cat", output]).stdout.splitlines(True)
    assert Counter(line.split()[3] for line in lines) == Counter(line.split()[3] for line in stored)
