# SPDX-License-Identifier: GPL-2.0-only
"""numadrain report: the losses that it finds in real traces."""
import re
import shutil
import signal
import subprocess

import pytest

from killing import COST
from made_ctf import MadeTrace, numbered
from reports import (SHAPE, causes, gaps, lose, lost_by_cpu, missing_by_cpu,
                     only_channel, record_losses, report, run_report)
from stalls import (EVENT, MIB, PACKET, RING, THREADS, burst, channel, exhaust, hasty, patient,
                    settle)
from support import FIRST_CPU, clock_of, stored_bytes
from tests.harness import NUMADRAIN, STOCK, read_trace, stream_files, wait_until
from tests.harness.accounts import read_journals

pytestmark = pytest.mark.own

NOTHING = {"events": 0, "packets": 0}


def gaps_in_babeltrace(folder):
    said = subprocess.run(["babeltrace2", "--clock-seconds", folder], stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, text=True, check=True).stderr
    found = re.findall(r"discarded (\d+) events between \[([\d.]+)\] and \[([\d.]+)\]", said)
    return sorted(tuple(int(figure.replace(".", "")) for figure in gap) for gap in found)


def test_a_whole_trace_needs_no_advice(daemon, sandbox):
    session = daemon.trace(*SHAPE)
    sandbox.emit(events=300, size=EVENT)
    session.destroy()
    document = report(session.output)
    found = only_channel(document)
    assert (found["name"], found["session"], found["domain"]) == ("chan", session.name, "ust")
    assert found["stored"]["bytes"] == stored_bytes(session.output)
    assert (document["numadrain_report"], document["stored"]) == (1, found["stored"])
    assert (document["lost"], found["advice"], document["warnings"]) == (NOTHING, None, [])
    assert re.search(r"\nIn all, 1 channel stored [\d.]+ .iB and lost nothing\.\n\Z",
                     run_report(session.output).stdout)


@pytest.mark.parametrize("writer, cause", [(NUMADRAIN, "ring_full"), (STOCK, "unknown")],
                         ids=["numadrain", "stock"])
def test_losses_are_what_was_emitted_and_not_stored(tmp_path, writer, cause):
    missing = record_losses(tmp_path, writer)
    document = report(tmp_path)
    assert lost_by_cpu(document) == missing and len(missing) == THREADS
    assert causes(document) == {cause}
    assert sorted((gap["events"], gap["begin_ns"], gap["end_ns"])
                  for gap in gaps(document)) == gaps_in_babeltrace(tmp_path)
    text = run_report(tmp_path).stdout
    for cpu, count in missing.items():
        assert re.search(rf"(?m)^ +{cpu} +{count:,} +0 .* {cause.replace('_', ' ')}$", text)


def test_each_gap_has_its_journals_cause_and_time(start_daemon, sandbox, mount):
    disk, daemon = mount("ext4", 32), start_daemon(config="reserve: 2MiB")
    session = daemon.trace(*channel(), output=disk.path / "trace")
    emitted = [settle(session, sandbox), lose(daemon, sandbox, session)]
    with disk.frozen():
        filler = exhaust(daemon, sandbox, 2 * MIB)
        emitted.append(hasty(sandbox, 2 * RING).finish())
    emitted.append(filler.finish())
    session.destroy()

    document = report(session.output)
    assert lost_by_cpu(document) == missing_by_cpu(session.output, *emitted)
    assert [gap["cause"] for gap in gaps(document)] == ["ring_full", "reserve_full"]
    _, offset = clock_of(session.output)
    journals = read_journals(session.output)
    assert [(gap["begin_ns"] - offset, gap["end_ns"] - offset) for gap in gaps(document)] \
        == sorted((loss["begin"], loss["end"]) for each in journals for loss in each.losses)
    assert only_channel(document)["longest_delay_ns"] \
        == max(delay["longest_ns"] for each in journals for delay in each.delays)


def test_overwritten_packets_are_not_taken_for_events(daemon, sandbox):
    session = daemon.trace("--overwrite", *SHAPE)
    settle(session, sandbox)
    burst(daemon, sandbox, 3 * RING)
    session.destroy()
    packets = read_trace(session.output).discarded_packets
    assert report(session.output)["lost"] == {"events": 0, "packets": packets}
    text = run_report(session.output).stdout
    assert f"{packets} packets whose events cannot be counted" in text
    assert "enable-channel --userspace --overwrite " in text


def test_a_killed_writer_costs_what_no_size_saves(daemon, sandbox):
    session = daemon.trace(*channel())
    patient(sandbox, 100 * EVENT, then_signal=signal.SIGKILL.value).finish(status=-signal.SIGKILL)
    patient(sandbox, 3 * PACKET).finish()
    session.destroy()
    found = only_channel(report(session.output))
    assert found["lost_by_cause"] == {"killed_writer": COST}
    assert found["advice"] is None
    assert "No size makes up for a killed writer" in run_report(session.output).stdout


def test_channels_and_processes_are_told_apart(daemon, sandbox):
    session = daemon.create()
    session.add_channel("--buffers-pid", *SHAPE, name="small_0")
    session.add_channel("--buffers-pid", "--subbuf-size=1M", "--num-subbuf=4", name="large")
    session.start()
    emitted = [burst(daemon, sandbox, amount) for amount in (2 * RING, 3 * RING)]
    session.destroy()
    document = report(session.output)
    large, small = document["channels"]
    assert document["stored"]["bytes"] == stored_bytes(session.output)
    assert (large["name"], large["lost"], small["name"]) == ("large", NOTHING, "small_0")
    losses = {each["owner"]: each["lost"]["events"] for each in small["streams"] if each["gaps"]}
    held = RING // PACKET * (PACKET // EVENT)
    assert sorted(losses.values()) == [run.events - held for run in emitted]
    assert " --buffers-pid " in small["advice"]["with_reserve"]["command"]


def test_chunks_add_up_and_each_has_its_own_losses(each_daemon, sandbox):
    session = each_daemon.trace(*SHAPE)
    chunks, missing = [], []
    for amount in (2 * RING, PACKET, 3 * RING):
        emitted = lose(each_daemon, sandbox, session, amount)
        chunks.append(session.rotate())
        missing.append(missing_by_cpu(chunks[-1], emitted))
        assert lost_by_cpu(report(chunks[-1])) == missing[-1]
    session.destroy()
    assert only_channel(report(chunks[2]))["outside"]["events"] == missing[0][FIRST_CPU]
    assert lost_by_cpu(report(session.output)) == missing[0] + missing[2]

    shutil.rmtree(chunks[1])
    assert report(session.output)["lost"] == {"events": (missing[0] + missing[2])[FIRST_CPU],
                                              "packets": 0}


def test_what_snapshots_repeat_or_leave_out_is_no_loss(daemon, sandbox):
    session = daemon.trace(*SHAPE, create=("--snapshot",))
    snapshots = []
    for amount in (3 * RING, 2 * PACKET, 3 * RING):
        hasty(sandbox, amount).finish()
        snapshots.append(session.snapshot())
    document = report(session.output)
    found = only_channel(document)
    assert (document["lost"], document["warnings"]) == (NOTHING, [])
    assert found["outside"]["packets"] >= 4 * RING // PACKET
    assert stored_bytes(snapshots[0]) < found["stored"]["bytes"] < stored_bytes(session.output)


@pytest.mark.parametrize("count", [0, 3], ids=["all kept", "wrapped"])
def test_size_limited_files_are_one_stream(daemon, sandbox, count):
    session = daemon.trace(*SHAPE, f"--tracefile-size={2 * PACKET}", f"--tracefile-count={count}")
    emitted = lose(daemon, sandbox, session)
    session.destroy()
    document = report(session.output)
    found = only_channel(document)
    assert (found["name"], found["stored"]["bytes"]) == ("chan", stored_bytes(session.output))
    assert document["lost"] == {
        "events": emitted.events - RING // PACKET * (PACKET // EVENT), "packets": 0}
    assert bool(found["outside"]["packets"]) == bool(count)


def test_a_moved_stream_is_one_stream(start_service, start_daemon, sandbox, disk):
    control, other = f"control: {sandbox.home()}/control\n", sandbox.folder / "other"
    other.mkdir()
    service = start_service(f"{control}disks: {disk}")
    session = start_daemon(config=service.config).trace(*channel())
    settle(session, sandbox)
    service.reload(f"{control}disks: {other}")
    wait_until(lambda: patient(sandbox, 2 * PACKET).finish()
               and list(other.rglob(f"chan_{FIRST_CPU}-1")), "the stream to move")
    session.destroy()
    found = only_channel(report(session.output))
    assert (found["name"], found["lost"], found["outside"]) == ("chan", NOTHING, NOTHING)
    assert [stream["cpu"] for stream in found["streams"]].count(FIRST_CPU) == 1
    assert found["stored"]["bytes"] == stored_bytes(session.output)


def test_a_routed_file_counts_once(start_daemon, sandbox, disk):
    session = start_daemon(config=f"disks: {disk}").trace(*SHAPE, output=disk / "trace")
    settle(session, sandbox)
    session.destroy()
    assert report(disk) == {**report(session.output), "path": str(disk)}


def test_a_dangling_link_is_named_and_not_taken_for_a_loss(start_daemon, sandbox, disk):
    daemon = start_daemon(config=f"disks: {disk}")
    session = daemon.trace(*SHAPE, f"--tracefile-size={2 * PACKET}")
    emitted = lose(daemon, sandbox, session)
    session.destroy()
    missing = missing_by_cpu(session.output, emitted)
    assert lost_by_cpu(report(session.output)) == missing

    (link,) = [each for each in stream_files(session.output) if each.name == f"chan_{FIRST_CPU}_2"]
    target = link.readlink()
    target.unlink()
    warning = f"{link}: the link to {target} dangles; is its disk mounted?"
    result = run_report(session.output, status=1)
    assert warning in result.stderr and "as far as the trace could be read" in result.stdout
    document = report(session.output, status=1)
    assert (document["complete"], document["warnings"]) == (False, [warning])
    assert document["lost"] == {"events": missing[FIRST_CPU], "packets": 0}


def test_each_of_several_traces_is_named_by_its_folder(tmp_path):
    for name in ("one", "two"):
        MadeTrace(tmp_path / name, host=name).add_packet(0, 0, numbered(1, 1))
    assert re.findall(r"(?m)^Channel .*, in (.*)", run_report(tmp_path).stdout) == \
        [str(tmp_path / "one"), str(tmp_path / "two")]
    assert ", in " not in run_report(tmp_path / "one").stdout.splitlines()[0]
