# SPDX-License-Identifier: GPL-2.0-only
"""With `relay`, the collector has what would have been written here."""
import json
import re
import urllib.request

import pytest

from collecting import link_of
from reports import causes, report
from stalls import THREADS, burst, channel, settle
from support import LOSSLESS, ROOMY, TINY, check_trace, files_under, trace_declarations
from tests.harness import (EMIT, NUMADRAIN, REPOSITORY, Lost, free_port, read_packets, read_trace,
                           status, status_command, stream_files, wait_until)
from tests.harness.accounts import check_accounts, journalled
from tests.harness.collector import SENDER, Certificates, Site
from tests.harness.mounts import FuseMount

pytestmark = pytest.mark.own


@pytest.mark.parametrize("compression, tls, more", [
    ("none", False, ""), ("lz4", False, "reserve: 0"), ("zstd", True, ""),
    ("none", True, "io: sync")])
def test_the_trace_is_stored_there_and_not_here(network, sandbox, compression, tls, more):
    if tls:
        network.site.certificates = Certificates(sandbox.folder / "tls")
    collector = network.collector(more if "io" in more else "")
    daemon = network.sender(more, compression=compression)
    session = daemon.trace("--subbuf-size=1M", "--num-subbuf=4", "--blocking-timeout=inf")
    first = sandbox.emit(threads=2, events=4000, size=1000, pin=True)
    session.stop()
    network.wait_for_delivery()
    check_trace(network.site.folder(session), first)

    session.start()
    second = sandbox.emit(events=10)
    session.destroy()
    network.wait_for_delivery()
    check_trace(network.site.folder(session), first, second)
    assert files_under(session.output) == []
    link = link_of(daemon)
    assert link["delivered_bytes"] > first.bytes and link["backlog_bytes"] == 0
    assert (link["wire_bytes"] < first.bytes / 2) == (compression != "none")
    assert daemon.messages() == collector.messages() == []


def test_chunks_have_the_names_that_lttng_gives(network, sandbox, buffers, routing, disk):
    collector = network.collector(routing)
    session = network.sender().trace(*LOSSLESS, buffers)
    folder, runs, names = network.site.folder(session), [], []
    for stopped in (False, False, True):
        runs.append(sandbox.emit(events=500, size=1000))
        if stopped:
            session.stop()
        names.append(session.rotate().name)
        check_trace(folder / "archives" / names[-1], runs[-1])
    session.start()
    runs.append(sandbox.emit(events=500, size=1000))
    session.destroy()

    assert [path.name for path in folder.iterdir()] == ["archives"]
    assert ({path.name for path in (folder / "archives").iterdir()}
            == {path.name for path in (session.output / "archives").iterdir()})
    check_trace(folder, *runs)
    assert all(stream.is_symlink() == bool(routing) for stream in stream_files(folder))
    if routing:
        sandbox.run([NUMADRAIN, "prune", "--delete", "-c", collector.config_file])
        check_trace(folder, *runs)


def test_clear_erases_there(network, sandbox, routing, disk):
    network.collector(routing)
    session = network.sender().trace(*LOSSLESS)
    for _ in range(2):
        sandbox.emit(events=500, size=1000)
        session.clear()
    kept = sandbox.emit(events=100)
    session.destroy()

    folder = network.site.folder(session)
    assert [path.name for path in folder.iterdir()] == ["ust"]
    check_trace(folder, kept)
    assert set(files_under(disk)) == {
        stream.resolve() for stream in stream_files(folder) if stream.is_symlink()}


def test_snapshots(network, sandbox):
    network.collector()
    session = network.sender().trace(*ROOMY, create=("--snapshot",))
    runs = []
    for _ in range(2):
        runs.append(sandbox.emit(events=300, size=1000))
        name = session.snapshot().name
        read_trace(network.site.folder(session) / name).check(*runs)


def test_file_limits_and_regenerated_metadata(network, sandbox):
    network.collector()
    session = network.sender().trace(*LOSSLESS, "--tracefile-size=128K", "--tracefile-count=3")
    emitted = sandbox.emit(events=2000, size=1000, pin=True)
    session.lttng("regenerate metadata")
    session.destroy()

    folder = network.site.folder(session)
    (kept,) = check_trace(folder, emitted, lost=Lost.OLDEST).of(emitted)
    assert kept.stop == emitted.events and 250 < len(kept) < 400
    assert max(len(read_packets(stream)) for stream in stream_files(folder)) == 2
    assert trace_declarations(folder) == 1


def test_sessions_of_one_name_do_not_mix(network, sandbox):
    network.collector()
    daemon, runs = network.sender(), []
    for parent in ("a", "b"):
        session = daemon.trace(*LOSSLESS, output=sandbox.home() / parent / ".odd name")
        runs.append(sandbox.emit(events=50))
        session.destroy()
    for name, emitted in zip(("_odd name", "_odd name.2"), runs):
        check_trace(network.site.output / SENDER / name, emitted)


def test_losses_are_recorded_there(network, sandbox):
    collector = network.collector()
    daemon = network.sender()
    session = daemon.trace(*channel())
    runs = [settle(session, sandbox), burst(daemon, sandbox, threads=THREADS)]
    session.stop()

    folder, lost = network.site.folder(session), session.discarded_events()
    assert check_accounts(folder, *runs).discarded_events == lost > 0
    assert journalled(folder) == {"ring_full": lost}
    assert causes(report(folder)) == {"ring_full"}
    assert sum(node["lost_events"] for node in collector.status()["nodes"]) == lost


def test_a_ring_with_room_is_sent_without_parking(network, sandbox):
    network.collector()
    daemon = network.sender()
    session = daemon.trace("--subbuf-size=1M", "--num-subbuf=16")
    runs = []

    def parked():
        return sum(node["parked_bytes"] for node in status(daemon)["nodes"])

    def sends_without_parking():
        before = parked()
        runs.append(sandbox.emit(events=2500, size=1000))
        session.stop()
        session.start()
        return parked() == before

    wait_until(sends_without_parking, "a run for which the collector is prompt")
    session.destroy()
    check_trace(network.site.folder(session), *runs)


def test_record_relays(network, sandbox):
    network.collector()
    config = sandbox.folder / "relay.yaml"
    config.write_text(network.site.sender_config())
    result = sandbox.run([NUMADRAIN, "record", "-c", config, "-o", sandbox.folder / "hunt", "--",
                          EMIT, "--events=700"])
    assert f"trace for the collector at {network.site.address}, as hunt" in result.stderr
    assert "warning" not in result.stderr and not (sandbox.folder / "hunt").exists()
    assert read_trace(network.site.output / SENDER / "hunt").events == 700


@pytest.mark.needs("rclone")
def test_the_collector_archives_closed_chunks(network, sandbox, disk):
    store = sandbox.folder / "store"
    archive = {"to": str(store), "keep_local": False, "queue": str(sandbox.folder / "queue")}
    collector = network.collector(f"disks: [{disk}]\narchive: {json.dumps(archive)}")
    session = network.sender().trace(*LOSSLESS)
    runs = [sandbox.emit(events=500, size=1000)]
    session.rotate()
    runs.append(sandbox.emit(events=500, size=1000))
    session.destroy()
    wait_until(lambda: collector.status()["archive"]["uploaded"] == 2, "both chunks to be archived")
    check_trace(store / SENDER / session.name, *runs)
    wait_until(lambda: not files_under(network.site.folder(session)) + files_under(disk),
               "the collector's copy to go")


def metrics(port):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        return dict(line.rsplit(" ", 1) for line in answer.read().decode().splitlines()
                    if not line.startswith("#"))


@pytest.mark.needs("rclone")
def test_both_ends_show_the_link(network, sandbox):
    ports = free_port(), free_port()
    network.site = Site(sandbox, certificates=Certificates(sandbox.folder / "tls"))
    collector = network.collector(f"metrics: 127.0.0.1:{ports[0]}\narchive: {{to: ./s, queue: q}}")
    daemon = network.sender(f"metrics: 127.0.0.1:{ports[1]}\n"
                            "flight_recorder: {output: snapshots, sessions: none}")
    session = daemon.trace(*TINY, "--blocking-timeout=inf")
    sandbox.emit(events=100, size=1000)
    session.stop()

    delivered = link_of(daemon)["delivered_bytes"]
    (sender,) = [each for each in collector.status()["senders"] if each["delivered_bytes"]]
    assert sender["delivered_bytes"] == delivered > 100_000
    there, here = map(metrics, ports)
    manual = (REPOSITORY / "docs/monitoring.md").read_text()
    assert ({series.partition("{")[0] for series in {*there, *here}}
            >= set(re.findall(r"numadrain_\w+", manual)))
    assert int(there["numadrain_senders"]) >= 1
    assert here['numadrain_link_delivered_bytes_total{node="0",link="0"}'] == str(delivered)
    tables = [sandbox.run(status_command(engine, "--interval=1ms")).stdout
              for engine in (collector, daemon)]
    assert re.search(rf"{SENDER} at 127.0.0.1:\d+\n", tables[0])
    assert f"{SENDER}, {session.name}, uid/" in tables[0]
    assert "Backlog: 0 B in memory, 0 B in the spool of 256 MiB." in tables[1]


@pytest.mark.root
def test_chunks_are_renamed_where_rename_takes_no_flags(network, collectors, sandbox):
    volume = collectors.enter_context(FuseMount(network.site.output))
    network.site = Site(sandbox, volume.path)
    collector = network.collector()
    session = network.sender().trace(*LOSSLESS)
    emitted = sandbox.emit(events=100)
    name = session.rotate().name
    network.wait_for_delivery()
    check_trace(network.site.folder(session) / "archives" / name, emitted)
    assert collector.messages("error") == []
