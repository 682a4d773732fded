# SPDX-License-Identifier: GPL-2.0-only
"""The manual's examples that need a kernel to trace, or several nodes."""
import os
import re

import pytest

from tests.harness import Sandbox, read_trace
from tests.harness.examples import example
from tests.harness.flight import snapshots, summary
from tests.harness.terminal import Terminal

from .kernel import log
from .machines import KERNEL_TRACER, LOPSIDED, TWO_NODES, on
from .placement import configure, node_disks

pytestmark = pytest.mark.own


@pytest.fixture
def sandbox(monkeypatch):
    """On a real disk, as the examples record into the home."""
    monkeypatch.setattr("tempfile.tempdir", "/mnt/node0")
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def terminal(sandbox):
    with Terminal(sandbox) as terminal:
        yield terminal


@on(TWO_NODES)
def test_a_nodes_thread_is_placed(terminal):
    plan = terminal.check(example("configuration.md", "priority: fifo").replacing({"30-31": "3"}))
    assert re.search(r"(?m)^1 +2-3 +3 ", plan)


@on(LOPSIDED)
def test_the_sample_plan(terminal):
    """That machine has two CPUs on each node, and this one has one."""
    terminal.config_file.write_text(
        configure(node_disks(0, 1), reserve="256M", nodes={2: {"reserve": 0}}))
    terminal.run(example("configuration.md", "$ numadrain check").replacing(
        {"0-1": "0", "2-3": "1", "4-5": "2"}))


@on(TWO_NODES)
def test_recording_the_kernel(ftrace, terminal):
    terminal.add_program("make", "sleep 0.1")
    assert "sched_switch:" in terminal.run(example("ftrace.md", "numadrain record"))

    both = example("README.md", "numadrain record").only("both").replacing({"sudo ": ""})
    printed = terminal.run(both)
    assert "sched:sched_switch" in printed and printed.count("emit:numbered") == 1000


@on(TWO_NODES)
def test_recording_for_weeks_and_following(terminal, start_service):
    service = start_service(terminal.localize(example("ftrace.md", "ftrace:")))
    follower = terminal.start(example("cat.md", "task-latency.py"))
    # The filter passes the wakings of real-time tasks alone, so this one waits as such a task.
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    try:
        follower.wait_for(f" {os.getpid()} ")
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    service.close()
    follower.finish()
    assert list(terminal.place("/var/lib/numadrain/kernel").glob("*Z-*/ftrace/trace.dat"))


@on(TWO_NODES)
def test_the_flight_recorder_and_its_snapshot(terminal, start_service, start_daemon, sandbox):
    def without_figures(text):
        return re.sub(r"\d+", "0", text)

    config = example("flight-recorder.md", "flight_recorder:").replacing(
        {"512M": "16M", "over: 5ms": "over: 1h"})  # the emulator is small, and often that late
    service = start_service(terminal.localize(config))
    session = start_daemon(config=service.config).create("--snapshot", name="jitter")
    session.add_channel()
    session.start()
    terminal.type("myapp; numadrain snapshot")

    folder = snapshots(terminal.place("/var/lib/numadrain/snapshots"))[-1]
    assert [part["error"] for part in summary(folder)["parts"]] == [None, None]
    top, *parts = example("flight-recorder.md", "summary/snapshot.json").text.split()
    assert without_figures(top) == without_figures(f"{folder.name}/")
    assert {without_figures(part.removesuffix("/...")) for part in parts} == {
        without_figures(str(path.relative_to(folder))) for path in folder.glob("[!.]*/[!.]*")}


@on(KERNEL_TRACER)
def test_a_kernel_channel_of_small_rings(terminal, start_daemon):
    """Loading all the probes would take most of its time."""
    session = start_daemon(kernel=True, options=["--kmod-probes=sched"]).create()
    terminal.run(example("reserve.md", "enable-channel -k"))
    session.lttng("enable-event", "--kernel", "--channel=kernel", "lttng_logger")
    session.start()
    emitted = log(events=5)
    session.destroy()
    read_trace(session.output).check(emitted)


@on(TWO_NODES)
@pytest.mark.symbols
def test_why_a_program_is_slow(ftrace, terminal):
    terminal.run(example("slow-program.md", "> load.sql"))
    calls = terminal.run(example("slow-program.md", "sys_enter_*").replacing(
        {"--by event": "--by event --top 99"}))
    assert re.search(r"(?m)^ +404 .*sys_enter_fdatasync$", calls)
    terminal.run(example("slow-program.md", "--by stack"))
    terminal.run(example("slow-program.md", "slow.json"))
    timeline = (terminal.home / "slow.json").read_text()
    assert timeline.count('"X","name":"syscalls:sys_fdatasync') == 404
    assert "\n4 events in" in terminal.run(example("slow-program.md", "-o fast"))
