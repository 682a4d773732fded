# SPDX-License-Identifier: GPL-2.0-only
"""What the consumer costs the machine, and where its threads run."""
import os
import subprocess
import time
from pathlib import Path

import pytest

from support import (FIRST_CPU, LOSSLESS, STEADY, check_trace, is_sanitized, kibibytes,
                     stored_bytes, wait_for_packets)
from tests.harness import stream_files, wait_until

pytestmark = pytest.mark.own

BIG_PACKETS = ("--subbuf-size=1M", "--num-subbuf=4", "--blocking-timeout=inf")


def cpus_by_node():
    """Of the CPUs that we may use. A kernel without NUMA has them all on node 0."""
    nodes = {}
    for cpu in os.sched_getaffinity(0):
        link = next(Path(f"/sys/devices/system/cpu/cpu{cpu}").glob("node*"), Path("node0"))
        nodes.setdefault(int(link.name.removeprefix("node")), set()).add(cpu)
    return nodes


def test_each_node_has_a_pinned_drain_thread(daemon):
    daemon.trace()
    drains = {thread.name: thread for thread in daemon.consumer.threads("nd-drain-")}
    for node, cpus in cpus_by_node().items():
        assert os.sched_getaffinity(drains[f"nd-drain-{node}"].pid) <= cpus


def test_every_thread_keeps_to_the_inherited_cpus(start_daemon, sandbox):
    daemon = start_daemon(wrapper=["taskset", "--cpu-list", str(FIRST_CPU)])
    session = daemon.trace(*LOSSLESS)
    emitted = sandbox.emit(threads=2, pin=True, events=700, size=1000)
    session.stop()
    check_trace(session.output, emitted)
    assert {thread.status("Cpus_allowed_list") for thread in daemon.consumer.threads()} \
        == {str(FIRST_CPU)}


def test_a_node_is_drained_from_its_configured_cpus(start_daemon, sandbox):
    node, cpus = min(cpus_by_node().items())
    daemon = start_daemon(config=f"nodes: {{{node}: {{cpus: {max(cpus)}}}}}")
    session = daemon.trace(*LOSSLESS)
    emitted = sandbox.emit(threads=2, pin=True, events=700, size=1000)
    session.stop()
    check_trace(session.output, emitted)
    (drain,) = (each for each in daemon.consumer.threads() if each.name == f"nd-drain-{node}")
    for thread in [drain, *daemon.consumer.threads(f"iou-wrk-{drain.pid}")]:
        assert os.sched_getaffinity(thread.pid) == {max(cpus)}


def scheduling(threads):
    return {(os.sched_getscheduler(thread.pid) & ~os.SCHED_RESET_ON_FORK,
             os.sched_getparam(thread.pid).sched_priority) for thread in threads}


@pytest.fixture
def real_time():
    if subprocess.run(["chrt", "--fifo", "7", "true"], capture_output=True).returncode != 0:
        pytest.skip("needs the right to SCHED_FIFO")


@pytest.mark.parametrize("config, wrapper, expected", [
    ("priority: fifo:7", [], (os.SCHED_FIFO, 7)),
    ("priority: normal", [], (os.SCHED_OTHER, 0)),
    ("", ["nice"], (os.SCHED_OTHER, 0)),
    ("", ["chrt", "--batch", "0"], (os.SCHED_BATCH, 0))], ids=["fifo", "normal", "nice", "batch"])
def test_a_chosen_priority_is_kept(real_time, start_daemon, config, wrapper, expected):
    daemon = start_daemon(config=config, wrapper=wrapper)
    daemon.trace()
    assert scheduling(daemon.consumer.threads("nd-drain-")) == {expected}


def test_by_default_only_drain_threads_are_real_time(real_time, daemon, sandbox):
    if os.getpriority(os.PRIO_PROCESS, 0) > 0:
        pytest.skip("needs to run without nice")
    session = daemon.trace(*LOSSLESS)
    sandbox.emit(threads=2, pin=True, events=700, size=1000)
    session.stop()
    drains = daemon.consumer.threads("nd-drain-")
    wait_until(lambda: scheduling(drains) == {(os.SCHED_FIFO, 1)}, "the lowest real-time priority")
    assert scheduling(set(daemon.consumer.threads()) - set(drains)) == {(os.SCHED_OTHER, 0)}


@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_the_trace_stays_out_of_the_page_cache(daemon, sandbox, mount, kind):
    session = daemon.trace(*BIG_PACKETS, output=mount(kind).path / "trace")
    sandbox.emit(events=4000, size=4000)
    session.destroy()
    cached = sandbox.run(["fincore", "--bytes", "--noheadings", "--output=RES",
                          *stream_files(session.output)]).stdout
    assert sum(map(int, cached.split())) < stored_bytes(session.output) / 100


def test_memory_beyond_the_rings(daemon, sandbox):
    session = daemon.trace(*BIG_PACKETS)
    if is_sanitized(daemon.consumer):
        pytest.skip("needs a build without sanitizers")
    sandbox.emit(events=8000, size=4000)
    session.stop()
    assert kibibytes(daemon.consumer, "RssAnon") < 16 * 1024 * len(cpus_by_node())


def test_large_sub_buffers_cost_no_more_of_that(daemon, sandbox):
    daemon.trace("--subbuf-size=16M", "--num-subbuf=2")
    if is_sanitized(daemon.consumer):
        pytest.skip("needs a build without sanitizers")
    sandbox.emit(events=1)
    assert kibibytes(daemon.consumer, "RssAnon") < 16 * 1024 * len(cpus_by_node())


@pytest.mark.parametrize("io", ["auto", "sync"])
def test_nothing_wakes_when_idle(start_daemon, sandbox, io):
    daemon = start_daemon(config=f"io: {io}")
    session = daemon.trace(*LOSSLESS, "--monitor-timer=0")
    emitter = sandbox.emitter(**STEADY).go()
    wait_for_packets(session, 2)
    emitter.interrupt()
    prefix = "nd-" if is_sanitized(daemon.consumer) else ""

    def turns():
        return {thread: thread.read("schedstat") + thread.status("voluntary_ctxt_switches")
                for thread in daemon.consumer.threads(prefix)}

    def sleeps_through_a_while():
        before = turns()
        time.sleep(2.5)
        return before and turns() == before

    wait_until(sleeps_through_a_while, "every thread to stay asleep")
