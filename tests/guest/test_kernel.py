# SPDX-License-Identifier: GPL-2.0-only
"""numadrain as the consumer of lttng-modules."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness import (NUMADRAIN, STOCK, Lost, Sessiond, babeltrace, check_indexes,
                           read_packets, read_trace, status, stream_files, wait_until)
from tests.harness.accounts import read_endings
from tests.harness.flight import flight_config, summary, take_snapshot, wait_until_drained
from tests.harness.packets import read_index
from tests.harness.collector import Collector, Site

from .kernel import MESSAGE_SIZE, ROOMY, TIGHT, Daemons, add_kernel_channel, kernel_trace, log
from .machines import KERNEL_TRACER, on
from .placement import (RINGS, all_node_disks, check_complete, check_helpers_follow_drains,
                        configure, disk_of, drain_cpus, emitter_on, new_folder, node_disks,
                        only_node_writes)

pytestmark = on(KERNEL_TRACER)

each_output = pytest.mark.parametrize("output", ["--output=splice", "--output=mmap"],
                                      ids=["splice", "mmap"])


@pytest.fixture(scope="module", autouse=True)
def modules():
    """Loaded for good, or a daemon that ends would unload them under the others."""
    files = Path("/lib/modules", os.uname().release, "extra").glob("lttng-*.ko")
    names = [file.stem for file in files if "test" not in file.stem]
    subprocess.run(["/sbin/modprobe", "--all", *names], check=True)
    Path("/proc/sys/kernel/modules_disabled").write_text("1")


@pytest.fixture(autouse=True)
def no_kernel_warning():
    """The tracer answers a misuse of its rings with one."""
    subprocess.run(["dmesg", "--clear"], check=True)
    yield
    assert not re.search("WARNING:|BUG:", said := subprocess.getoutput("dmesg")), said


@pytest.fixture(scope="module")
def daemons(modules, consumer):
    with Daemons(consumer) as daemons:
        yield daemons


@pytest.fixture
def daemon(daemons):
    with daemons.lend() as daemon:
        yield daemon


@pytest.fixture
def routing_daemon(daemons):
    with daemons.lend(configure(all_node_disks())) as daemon:
        yield daemon


def stream(session, cpu):
    return session.output / f"kernel/chan_{cpu}"


def await_packet(session, cpu):
    wait_until(lambda: stream(session, cpu).exists() and stream(session, cpu).stat().st_size,
               f"a packet of CPU {cpu}")


@pytest.mark.own
def test_stock_consumer_is_not_run(daemon):
    check_complete(kernel_trace(daemon, *ROOMY), log())
    assert "-k" in daemon.consumer.argv
    for process in [daemon.consumer, *daemon.consumer.children()]:
        assert os.path.samefile(f"/proc/{process.pid}/exe", NUMADRAIN)
    assert daemon.messages() == []


@each_output
@pytest.mark.parametrize("mode", ["--discard", "--overwrite"])
def test_every_event_is_stored(daemon, output, mode):
    """In packets larger than the 16 pages that one splice moves."""
    session = kernel_trace(daemon, output, mode, "--subbuf-size=128K", "--num-subbuf=4")
    emitted = [log([0, 3], events=1500), log()]
    session.stop()
    assert (session.discarded_events(), session.lost_packets()) == (0, 0)
    read_trace(session.output).check(*emitted)
    check_complete(session, *emitted)


@each_output
def test_ring_is_reused_for_many_laps(daemon, output):
    session = kernel_trace(daemon, output, *TIGHT, "--read-timer=1000")
    emitted = log([1, 2], events=3000)
    session.stop()
    lost = session.discarded_events()
    session.destroy()
    read_trace(session.output).check(emitted, lost=lost)
    check_indexes(session.output)


@each_output
def test_discarded_events_are_counted(daemon, output):
    session = kernel_trace(daemon, output, *TIGHT)
    with daemon.consumer.paused():
        emitted = log()
    session.stop()
    lost = session.discarded_events()
    session.destroy()
    trace = read_trace(session.output)
    assert trace.discarded_events == lost > 0
    trace.check(emitted, lost=lost)
    assert set(read_endings(session.output).values()) == {"in_order"}


@pytest.mark.own
def test_a_ring_that_is_full_at_a_stop_without_waiting_tells_its_losses(daemons, storage):
    disk = Path("/mnt/node1")
    with daemons.lend(configure([disk], reserve=0)) as daemon:
        session = kernel_trace(daemon, *TIGHT)
        with storage.frozen(disk):
            emitted = log()
            session.lttng("stop", "--no-wait")
        trace = read_trace(session.rotate())
    trace.check(emitted, lost=trace.discarded_events)
    assert trace.discarded_events > 0


@each_output
def test_overwritten_packets_are_counted(daemon, output):
    session = kernel_trace(daemon, output, "--overwrite", *TIGHT)
    first = log([2], events=30)
    await_packet(session, 2)
    with daemon.consumer.paused():
        flood = log([2])
    session.stop()
    lost = session.lost_packets()
    session.destroy()
    numbers = [packet.sequence for packet in read_packets(stream(session, 2))]
    assert lost == numbers[-1] + 1 - len(numbers) > 0
    trace = read_trace(session.output)
    trace.check(first, flood, lost=Lost.IN_TOLD_GAPS)
    assert trace.of(flood)[-1].stop == flood.events


def test_switch_timer_delivers_a_partial_packet(daemon):
    session = kernel_trace(daemon, "--switch-timer=100000")
    emitted = log([3], events=1)
    await_packet(session, 3)
    check_complete(session, emitted)


def test_metadata_grows_with_new_events(daemon):
    session = kernel_trace(daemon, *ROOMY)
    emitted = log()
    session.lttng("enable-event", "--kernel", "--channel=chan", "sched_process_exec")
    subprocess.run(["/bin/true"], check=True)
    check_complete(session, emitted)
    assert re.search('sched_process_exec: .*"/bin/true"', babeltrace(session.output))


def test_metadata_is_regenerated(daemon):
    session = kernel_trace(daemon, *ROOMY)
    before = log()
    session.stop()
    metadata = session.output / "kernel/metadata"
    metadata.write_bytes(b"spoilt" * metadata.stat().st_size)
    session.start()
    session.lttng("regenerate metadata")
    check_complete(session, before, log())


def test_snapshots_consume_nothing(daemon):
    session = kernel_trace(daemon, *ROOMY, create=("--snapshot",))
    first = log()
    read_trace(session.snapshot()).check(first)
    second = log()
    read_trace(session.snapshot()).check(first, second)
    session.stop()
    read_trace(session.snapshot()).check(first, second)


def test_snapshot_keeps_the_newest_within_its_size(daemon):
    session = kernel_trace(daemon, *ROOMY, create=("--snapshot",))
    emitted = log(events=1500)
    folder = session.snapshot("--max-size=256K")
    assert sum(file.stat().st_size for file in stream_files(folder)) <= 256 << 10
    trace = read_trace(folder)
    for thread, count in enumerate(emitted.threads):
        (run,) = trace.of(emitted, thread)
        assert 0 < run.start and run.stop == count


@each_output
def test_rotation_splits_the_events(daemon, output):
    session = kernel_trace(daemon, output, *ROOMY)
    for stop_first in (False, True):
        emitted = log()
        if stop_first:
            session.stop()
        chunk = session.rotate()
        read_trace(chunk).check(emitted)
        check_indexes(chunk)
    session.start()
    emitted = log()
    session.destroy()
    read_trace(max((session.output / "archives").iterdir())).check(emitted)


@each_output
def test_clear_forgets_what_came_before(daemon, output):
    session = kernel_trace(daemon, output, *ROOMY)
    log()
    session.clear()
    log()
    session.stop()
    session.clear()
    session.start()
    check_complete(session, log())


def test_clear_empties_a_snapshot_session(daemon):
    session = kernel_trace(daemon, *ROOMY, create=("--snapshot",))
    log()
    session.clear()
    emitted = log()
    read_trace(session.snapshot()).check(emitted)


@pytest.mark.own
def test_the_flight_recorder_keeps_more_than_the_ring(daemons):
    output = new_folder()
    with daemons.lend(flight_config(output, sessions="s0")) as daemon:
        session = kernel_trace(daemon, *ROOMY, create=("--snapshot",))
        log([0])
        session.clear()
        runs = []
        for _ in range(4):
            runs.append(log([0, 3], events=600))
            wait_until_drained(daemon, 16 << 10)
        read_trace(session.snapshot()).check(*runs)
        runs.append(log([1], events=3))
        folder = take_snapshot(daemon)
        read_trace(folder).check(*runs)
        assert summary(folder)["complete"]


def test_file_size_and_count_are_bounded(daemon):
    session = kernel_trace(daemon, *ROOMY, "--tracefile-size=32K", "--tracefile-count=2")
    emitted = log([1], events=1000)
    session.destroy()
    sizes = [file.stat().st_size for file in session.output.glob("kernel/chan_1_*")]
    assert len(sizes) == 2 and max(sizes) <= 32 << 10
    (run,) = read_trace(session.output).of(emitted)
    assert 0 < run.start and run.stop == emitted.events


@pytest.mark.lttng(until=15)  # lttng-sessiond 2.16.0 aborts when a CPU comes online
@each_output
def test_cpus_come_and_go(hotplug, daemon, output):
    hotplug.offline(3)
    session = kernel_trace(daemon, output, *ROOMY)
    emitted = [log()]
    hotplug.online(3)
    emitted.append(log())
    await_packet(session, 3)  # the session daemon hands the new stream over in its own time
    hotplug.offline(1)
    emitted.append(log())
    check_complete(session, *emitted)


@pytest.mark.own
@each_output
def test_streams_stay_on_their_node(routing_daemon, output):
    session, emitted = kernel_trace(routing_daemon, output, *ROOMY), []
    consumer = routing_daemon.consumer
    for cpu, node in ((1, 0), (2, 1)):
        with only_node_writes(consumer, node, 1000 * MESSAGE_SIZE):
            emitted.append(log([cpu], events=1000))
            session.stop()
        session.start()
    check_complete(session, *emitted)
    assert drain_cpus(consumer) == {0: {0, 1}, 1: {2, 3}}
    check_helpers_follow_drains(consumer)
    assert [disk_of(session.output, cpu) for cpu in range(4)] == node_disks(0, 0, 1, 1)


@pytest.mark.own
def test_routed_chunk_and_snapshot_can_be_moved(routing_daemon, sandbox):
    rotating = kernel_trace(routing_daemon, *ROOMY)
    snapping = kernel_trace(routing_daemon, *ROOMY, create=("--snapshot",))
    emitted = log()
    for folder in (rotating.rotate(), snapping.snapshot()):
        moved = Path(shutil.move(folder, sandbox.folder))
        read_trace(moved).check(emitted)
        assert [disk_of(moved, cpu) for cpu in range(4)] == node_disks(0, 0, 1, 1)


@pytest.mark.own
def test_kernel_and_user_space_share_one_engine(start_daemon, sandbox):
    daemon = start_daemon(kernel=True, config=configure(all_node_disks()))
    session = daemon.create(output=new_folder())
    add_kernel_channel(session, *ROOMY)
    session.add_channel(*RINGS)
    session.start()
    emitter = emitter_on(sandbox, [0, 1, 2, 3])
    engines = [child for keeper in daemon.process.children() for child in keeper.children()
               if child.threads("nd-drain-")]
    assert len(engines) == 1 and len(status(daemon)["streams"]) == 8
    check_complete(session, log(), emitter.finish())


@pytest.mark.own
def test_both_tracers_send_to_a_collector(start_daemon, sandbox):
    site = Site(sandbox, new_folder())
    with Collector(sandbox, site.collector_config()):
        daemon = start_daemon(kernel=True, config=site.sender_config())
        sessions = recording, snapshots = daemon.create(), daemon.create("--snapshot")
        recording.add_channel(*RINGS)
        for session in sessions:
            add_kernel_channel(session, *ROOMY)
            session.start()
        runs = log(events=50), emitter_on(sandbox, [0, 2]).finish()
        chunk, snapshot = recording.rotate().name, snapshots.snapshot().name
        wait_until(lambda: not site.spooled_bytes(), "the spool to be delivered")
        read_trace(site.folder(recording) / "archives" / chunk).check(*runs)
        read_trace(site.folder(snapshots) / snapshot).check(runs[0])
        daemon.close()


def test_stop_and_destroy_return_in_odd_states(daemon):
    unstarted = daemon.create()
    unstarted.lttng("enable-event", "--kernel", "lttng_logger")
    unstarted.destroy()

    homeless = kernel_trace(daemon, *ROOMY)
    shutil.rmtree(homeless.output)
    log()
    homeless.stop()
    homeless.lttng("destroy", check=False)

    check_complete(kernel_trace(daemon, *ROOMY), log())


@pytest.mark.own
def test_files_are_finished_when_the_daemon_dies(start_daemon, consumer):
    daemon = start_daemon(kernel=True)
    session = kernel_trace(daemon, *ROOMY)
    emitted = log()
    for cpu in range(4):
        await_packet(session, cpu)
    daemon.kill()
    daemon.close()
    check_indexes(session.output)
    trace = read_trace(session.output)
    trace.check(emitted, lost=Lost.NEWEST)
    assert all(trace.of(emitted, thread)[0].start == 0 for thread in range(4))
    assert consumer == STOCK or set(read_endings(session.output).values()) == {"cut"}


def outcome_of_scenario(daemon):
    """All that should not depend on the consumer. Only numadrain has dot-files."""
    session = daemon.create(output=new_folder())
    for output in ("splice", "mmap"):
        add_kernel_channel(session, f"--output={output}", *ROOMY, name=output)
    session.start()
    log()
    chunks = [session.rotate()]
    log([0, 2], events=100)
    session.stop()
    channels = session.mi("list").findall(".//channel/attributes")
    session.destroy()
    chunks += set((session.output / "archives").iterdir()) - set(chunks)
    return {
        "channels": [{each.tag: each.text for each in channel} for channel in channels],
        "files": [sorted((str(path.relative_to(chunk)), path.stat().st_mode)
                         for path in chunk.rglob("*") if not path.name.startswith("."))
                  for chunk in chunks],
        "events": [sorted(re.findall(r"cpu_id = \d+|thread = \d+, number = \d+", babeltrace(chunk)))
                   for chunk in chunks],
        "indexes": [[(entry.offset, entry.packet_bits, entry.stream_class, entry.cpu,
                      entry.sequence) for file in stream_files(chunk) for entry in read_index(file)]
                    for chunk in chunks],
    }


def test_same_outcome_as_stock(daemon, sandbox):
    with Sessiond(sandbox, STOCK, kernel=True) as stock:
        expected = outcome_of_scenario(stock)
    assert all(expected["events"])
    assert outcome_of_scenario(daemon) == expected


def test_real_time_program_records_a_snapshot_of_all_events(daemon):
    for command in ("create jitter --snapshot",
                    "enable-channel -k --subbuf-size 16M --num-subbuf 2 big",
                    "add-context -k -t procname", "enable-event -k --all -c big", "start"):
        daemon.lttng(*command.split())
    daemon.sandbox.run(["chrt", "-f", "50", "sh", "-c",
                        "printf late >/proc/lttng-logger && lttng snapshot record"])
    daemon.lttng("destroy")
    (snapshot,) = daemon.home.glob("lttng-traces/jitter-*/snapshot-*")
    text = babeltrace(snapshot)
    assert re.search(r'lttng_logger: .*procname = "sh".*msg = "late"', text)
    assert re.search(r'sched_switch: .*prev_comm = "lttng", prev_tid = \d+, prev_prio = -51', text)
    assert "syscall_entry_execve" in text


@pytest.mark.own
def test_recover_checks_kernel_packets(daemon):
    session = kernel_trace(daemon, *ROOMY)
    emitted = log([0])
    session.destroy()
    file = stream(session, 0)
    whole = file.read_bytes()
    shutil.rmtree(file.parent / "index")
    os.truncate(file, len(whole) + (1 << 20))
    subprocess.run([NUMADRAIN, "recover", session.output], check=True)
    assert file.read_bytes() == whole
    check_indexes(session.output)
    read_trace(session.output).check(emitted)
