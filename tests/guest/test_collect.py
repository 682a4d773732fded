# SPDX-License-Identifier: GPL-2.0-only
"""Two nodes send to a collector at the far end of their cables, which has a disk on each node."""
import os
from pathlib import Path

import pytest

from tests.harness import check_indexes, read_trace, status, stream_files, wait_until
from tests.harness.collector import Certificates, Collector, Site

from .machines import TWO_NODES, on
from .network import AT_PEER, CPUS_OF_NODE, bytes_sent
from .placement import EVENT_SIZE, EVENTS, RINGS, emitter_on, new_folder
from .storage import run

pytestmark = [pytest.mark.own, on(TWO_NODES)]


def test_each_node_has_its_link_and_outlives_it(storage, start_daemon, sandbox):
    disks = [storage.mount(storage.partition(0)), storage.mount(storage.breakable(1))]
    site = Site(sandbox, new_folder(), "198.18.0.2:5350")
    config = site.collector_config(f"disks: [{disks[0]}, {disks[1]}]")
    with Collector(sandbox, config, wrapper=AT_PEER) as collector:
        daemon = start_daemon(config=site.sender_config("interfaces: [nic1, nic0]"))
        session, runs = daemon.trace(*RINGS), []

        def carriers(cpus):
            """The interfaces that carried a run on these CPUs."""
            before = bytes_sent()
            runs.append(emitter_on(sandbox, cpus).finish())
            session.stop()
            wait_until(lambda: not any(link["backlog_bytes"] for link in status(daemon)["links"]),
                       "the backlog to be delivered")
            sent = bytes_sent(since=before)
            session.start()
            assert max(sent) > runs[-1].bytes
            return [node for node in range(2) if sent[node] > EVENTS * EVENT_SIZE]

        assert [carriers(cpus) for cpus in CPUS_OF_NODE] == [[0], [1]]
        links = daemon.consumer.threads("nd-link-")
        assert [sorted(os.sched_getaffinity(link.pid)) for link in links] == list(CPUS_OF_NODE)
        assert sorted(sender["node"] for sender in collector.status()["senders"]) == [0, 1]
        files = stream_files(site.folder(session))
        assert all(any(disk in file.resolve().parents for file in files) for disk in disks)

        storage.break_writes()
        run(*AT_PEER, "ip", "link", "set", "peer1", "down")
        try:
            assert carriers([0, 1, 2, 3]) == [0]
        finally:
            run(*AT_PEER, "ip", "link", "set", "peer1", "up")
        session.destroy()
        assert any(f"{disks[1]} has failed" in line for line in collector.messages())
        wait_until(lambda: not site.spooled_bytes(), "the spool to be delivered")
        read_trace(site.folder(session)).check(*runs)
        check_indexes(site.folder(session))


def test_the_kernel_encrypts_and_decrypts(start_daemon, sandbox):
    def counters():
        return dict(map(str.split, Path("/proc/net/tls_stat").read_text().splitlines()))

    run("modprobe", "tls")
    site = Site(sandbox, new_folder(), certificates=Certificates(sandbox.folder / "tls"))
    with Collector(sandbox, site.collector_config()), \
            start_daemon(config=site.sender_config()) as daemon:
        session = daemon.trace(*RINGS)
        emitted = emitter_on(sandbox, [0, 1, 2, 3]).finish()
        session.destroy()
        wait_until(lambda: not site.spooled_bytes(), "the spool to be delivered")
        assert [counters()[f"Tls{name}"] for name in ("CurrTxSw", "CurrRxSw", "DecryptError")] \
            == ["2", "2", "0"]
    read_trace(site.folder(session)).check(emitted)
