# SPDX-License-Identifier: GPL-2.0-only
"""A collector's quotas and retention, and the last of its disk."""
import json
import os
import shutil
import time

import pytest

from collecting import remove
from support import LOSSLESS, check_trace, files_under
from tests.harness import wait_until
from tests.harness.collector import SENDER, Site
from tests.harness.mock_sender import (CHUNK_END, DURABLE, IN_ORDER, REFUSAL, STREAM_END, WELCOME,
                                       MockSender, backlog, record)

pytestmark = pytest.mark.own

MIB = 1 << 20
PART = bytes(MIB // 4)
DAY = 86400
TIME = "20260314T091500+0000"


def archived(number):
    return f"archives/{TIME}-{TIME}-{number}"


def send_chunk(network, host, number, mebibytes, place=archived):
    """Returns its folder. With no `place` it stays open."""
    count, names = 4 * mebibytes, {"chunk_id": number, "chunk": f"{TIME}-{number}".encode()}
    records = [record(number=each, body=PART, **names) for each in range(count)]
    if place:
        records += [record(STREAM_END, count, flags=IN_ORDER, **names),
                    record(CHUNK_END, 1, directory=place(number).encode(), name=b"", **names)]
    with MockSender(network.site.address, name=host.encode()) as sender:
        sender.send(*records).wait_for(len(records))
    return network.site.output / host / "s" / (place(number) if place else names["chunk"].decode())


def send_until_refused(network, host):
    """Returns the bytes that were acknowledged, and the refusal."""
    with MockSender(network.site.address, name=host.encode(), version=3) as sender:
        sender.send(backlog(5, 9))
        for number in range(1000):
            sender.send(record(number=number, body=PART))
            while (reply := sender.reply())[:2] != (DURABLE, number + 1):
                if reply[0] == REFUSAL:
                    return number * len(PART), reply[1:]
    raise AssertionError("it takes everything")


def hosts(collector):
    return {host["name"]: host for host in collector.status()["hosts"]}


def age(folder, days):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - days * DAY,) * 2)


def kept(folders):
    return [folder.exists() for folder in folders]


def test_the_quota_takes_the_oldest_chunks_of_the_host_that_has_most(network, routing, disk):
    collector = network.collector(routing, quota="12MiB")
    small = [send_chunk(network, "small", number, 1) for number in range(2)]
    large = [send_chunk(network, "large", number, 2) for number in range(10)]
    wait_until(lambda: kept(large) == 6 * [False] + 4 * [True], "the oldest to go")
    assert kept(small) == [True, True]
    wait_until(lambda: 8 * MIB < hosts(collector)["large"]["disk_bytes"] < 9 * MIB, "its size")
    wait_until(lambda: len(files_under(disk)) == (6 if routing else 0), "the routed files to go")
    assert collector.messages() == []


def test_a_host_that_finishes_no_chunk_cannot_take_the_others_share(network):
    network.collector(quota="12MiB")
    theirs = [send_chunk(network, "other", number, 1) for number in range(8)]
    taken, refusal = send_until_refused(network, "greedy")
    assert kept(theirs) == 3 * [False] + 5 * [True]
    assert 6 * MIB <= taken <= 7 * MIB and "collect.quota is nearly used up" in refusal[1]


def test_a_session_in_a_removed_sessions_folder_does_not_count_as_finished(network):
    collector = network.collector(retention="1d")
    remove(send_chunk(network, "a", 1, 1, lambda _: ""))
    with MockSender(network.site.address, name=b"a") as sender:
        sender.send(record(session_id=1)).wait_for(1)
    control = send_chunk(network, "b", 1, 1)
    collector.close()
    age(network.site.output, 2)
    collector = network.collector(retention="1d")
    wait_until(lambda: not control.exists(), "a finished chunk to go")
    collector.close()
    assert (network.site.output / "a/s/ust/d/chan_0").exists()


def test_retention_takes_finished_chunks_and_nothing_else(network):
    collector = network.collector()
    old = [send_chunk(network, "a", 1, 1), send_chunk(network, "a", 2, 1, lambda _: "snapshot-1"),
           send_chunk(network, "b", 1, 1, lambda _: "") / "ust"]
    others = [send_chunk(network, "a", 3, 1, None)]
    session = network.site.output / "a/s"
    for copy in (session / "mine", session / "archives/mine-1", session.with_name("mine"),
                 network.site.output / "mine/s" / archived(1)):
        others.append(shutil.copytree(old[0], copy))
    collector.close()
    age(network.site.output, 31)

    collector = network.collector()
    others.append(send_chunk(network, "a", 4, 1))
    wait_until(lambda: hosts(collector)["b"]["disk_bytes"] > MIB, "a look at all that there is")
    assert all(kept(old))
    collector.reload(network.site.collector_config(retention="30d"))
    wait_until(lambda: not any(kept(old)), "the old chunks to go")
    collector.close()
    assert all(files_under(folder) for folder in others) and collector.messages() == []


@pytest.mark.needs("rclone")
@pytest.mark.slow
def test_what_the_archive_has_yet_to_upload_stays(network, sandbox):
    store = sandbox.folder / "store"
    store.write_text("not a folder yet")
    archive = json.dumps({"to": str(store), "queue": str(sandbox.folder / "queue")})
    collector = network.collector(f"archive: {archive}", retention="1s")
    chunk = send_chunk(network, "a", 1, 1)
    wait_until(lambda: collector.status()["archive"]["failures"] > 2, "three tries")
    assert chunk.exists()
    store.unlink()
    wait_until(lambda: not chunk.exists(), "it to go")
    assert (store / "a/s" / archived(1) / "ust/d/chan_0").stat().st_size == MIB


def test_a_host_at_its_quota_loses_its_own_oldest_and_then_waits(network):
    collector = network.collector(host_quota="4MiB")
    theirs, own = (send_chunk(network, host, 1, 2) for host in ("other", "greedy"))
    taken, refusal = send_until_refused(network, "greedy")
    assert 3.5 * MIB <= taken <= 4.5 * MIB and kept([theirs, own]) == [True, False]
    assert refusal == (1, "this host has reached collect.host_quota, so it must wait")
    assert (hosts(collector)["greedy"]["spool_bytes"], collector.status()["refused"]) == (5, 0)
    with MockSender(network.site.address, name=b"greedy", version=3) as sender:
        assert sender.reply() == (WELCOME, 3, "this host has reached collect.host_quota")
    send_chunk(network, "other", 2, 1)


@pytest.mark.root
def test_with_no_limit_one_host_leaves_the_last_of_the_disk_to_others(network, sandbox, mount):
    network.site = Site(sandbox, mount("tmpfs", 48).path / "traces")
    collector = network.collector()
    chunk = send_chunk(network, "greedy", 1, 36)
    taken, refusal = send_until_refused(network, "greedy")
    assert 8 * MIB < taken < 10 * MIB and "the disk is nearly full" in refusal[1]
    send_chunk(network, "modest", 1, 2)
    assert chunk.exists()
    wait_until(lambda: 0 < collector.status()["disks"][0]["free_bytes"] < 2 * MIB, "the figure")


def test_a_sender_that_must_wait_spools_and_loses_nothing(network, sandbox):
    collector = network.collector(host_quota="1MiB")
    session = network.sender().trace(*LOSSLESS)
    emitted = sandbox.emit(events=5000, size=1000)
    session.destroy()
    wait_until(lambda: (host := hosts(collector)[SENDER])["waits"] and host["connected"]
               and host["spool_bytes"] > 2 * MIB, "the collector to hear of the backlog")
    assert set(collector.messages()) == {
        f"{SENDER} must wait, and spools: this host has reached collect.host_quota"}
    collector.reload(network.site.collector_config(host_quota="1GiB"))
    network.wait_for_delivery()
    check_trace(network.site.folder(session), emitted)
    assert sum(node["cuts"] for node in collector.status()["nodes"]) == 0
