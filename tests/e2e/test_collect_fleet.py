# SPDX-License-Identifier: GPL-2.0-only
"""What a collector says of its hosts, and senders with several collectors."""
import re
import time

import pytest

from collecting import Network, remove
from scraping import scrape
from support import LOSSLESS, check_trace
from test_status import documented
from tests.harness import NUMADRAIN, Sandbox, free_port, status, status_command, wait_until
from tests.harness.collector import SENDER, Collector, Site
from tests.harness.mock_sender import MockSender, record
from tests.harness.store import S3Store

pytestmark = pytest.mark.own


def test_a_host_that_has_gone_stays_listed_until_its_folder_is_removed(network, sandbox):
    collector, began = network.collector(), int(time.time())
    with MockSender(network.site.address) as sender:
        sender.send(record(number=2, losses=[(0, 1, 2, 7, 0)])).wait_for(1)
        (host,) = collector.status()["hosts"]
    assert set(host) == documented("Of a host")
    assert set(collector.status()["disks"][0]) == documented("Of a disk")
    assert [host[key] for key in ("name", "connected", "delivered_bytes", "lost_events",
                                  "lost_packets", "spool_bytes", "certificate_expires")] \
        == ["mock", True, 4096, 7, 2, None, None]
    collector.close()
    assert re.findall(r": mock (has \w+|begins .*)", collector.log) \
        == ["has connected", "begins the session mock/s", "has disconnected"]

    collector = network.collector()
    (host,) = wait_until(lambda: [host for host in collector.status()["hosts"]
                                  if host["disk_bytes"]], "the host to be listed")
    assert not host["connected"] and began - 1 <= host["last_seen"] <= time.time()
    assert "  mock (gone since 2" in sandbox.run(status_command(collector, "-n1ms")).stdout
    remove(network.site.output / "mock")
    wait_until(lambda: not collector.status()["hosts"], "the host to be forgotten")


def test_only_so_many_hosts_have_series_of_their_own(network):
    for number in range(2003):
        (network.site.output / f"host{number}/.state").mkdir(parents=True)
    port = free_port()
    network.collector(f"metrics: 127.0.0.1:{port}")
    wait_until(lambda: scrape(port)["numadrain_hosts"] == 2003, "the hosts to be listed")
    samples = scrape(port)
    assert sum(series.startswith("numadrain_host_connected{") for series in samples) == 2000
    assert samples["numadrain_hosts_unlabelled"] == 3


@pytest.mark.parametrize("config, cause", [
    ("relay: {to: [localhost, 'LOCALHOST:5350']}", "is listed twice"),
    ("relay: {to: '127.0.0.1, 127.0.0.2'}", "write several collectors as [A, B]"),
    ("relay: {to: []}", "'to' is missing"),
    ("relay: {to: [127.0.0.1, 192.0.2.1]}", "192.0.2.1 is not loopback"),
    (f"relay: {{to: {[f'127.0.0.{number}' for number in range(17)]}}}", "more than 16"),
    ("collect: {output: ., quota: 500}", "is its unit missing?"),
    ("collect: {output: ., retention: 30}", "is not a time from 1s to 3650d"),
    ("collect: {output: ., retention: 6m}", "could be minutes or months"),
])
def test_a_fault_in_a_fleets_keys_is_named(sandbox, config, cause):
    (sandbox.folder / "tried.yaml").write_text(config)
    result = sandbox.run([NUMADRAIN, "check", "-c", sandbox.folder / "tried.yaml"], check=False)
    assert result.returncode == 2 and cause in result.stderr


def test_a_rotated_folder_says_where_its_chunk_went(network, sandbox):
    network.collector()
    session = network.sender().trace(*LOSSLESS)
    for _ in range(2):
        emitted = sandbox.emit()
        note = (session.rotate() / "ust/sent-to-collector.txt").read_text()
        network.wait_for_delivery()
        assert network.site.address in note
        check_trace(network.site.output / note.split("\n\n")[1], emitted)


class Pair:
    """Two collectors. Once a sender runs, `ranked` has them in its order."""

    def __init__(self, collectors, sandbox, start_daemon):
        self.sandbox, self._start_daemon = sandbox, start_daemon
        self.networks = [Network(collectors, collectors.enter_context(Sandbox()), None)
                         for _ in range(2)]
        self.site = Site(sandbox)

    def config(self, **keys):
        return self.site.sender_config(to=[each.site.address for each in self.networks], **keys)

    def sender(self):
        return self._start_daemon(config=self.config())

    def ranked(self, engine):
        names = [each["name"] for each in status(engine)["relay"]["collectors"]]
        return sorted(self.networks, key=lambda each: names.index(each.site.address))

    def wait_for_delivery(self):
        wait_until(lambda: not self.site.spooled_bytes(), "the spool to be delivered")


@pytest.fixture
def pair(sandbox, collectors, start_daemon):
    return Pair(collectors, sandbox, start_daemon)


def trace_to(daemon, engine, address, **options):
    """On a busy machine that collector may answer too late for a first session."""
    def attempt():
        session = daemon.trace(*LOSSLESS, **options)
        if any(each["open_chunks"] for each in status(engine)["relay"]["collectors"]
               if each["name"] == address):
            return session
        session.destroy()

    return wait_until(attempt, f"a session that goes to {address}")


def test_hosts_spread_by_their_names_whatever_the_order_of_the_list(pair, start_service):
    def first_choice(name, addresses):
        with start_service(pair.site.sender_config(to=addresses, name=name)) as service:
            (link,) = service.status()["links"]
            assert set(service.status()["relay"]["collectors"][0]) == documented("Of a collector")
            return link["peer"]

    addresses = ["127.0.0.1:1", "127.0.0.2:1"]
    choices = [first_choice(f"web{number}", addresses) for number in range(8)]
    assert set(choices) == set(addresses)
    assert [first_choice(f"web{number}", addresses[::-1]) for number in range(4)] == choices[:4]


def test_a_session_stays_with_its_collector_and_a_new_one_avoids_it_while_it_is_down(
        pair, sandbox, start_service):
    running = {each: each.collector() for each in pair.networks}
    service = start_service(pair.config())
    first, second = pair.ranked(service)
    wait_until(lambda: service.status()["links"][0]["connected"], "a connection")
    daemon = pair.sender()
    early = daemon.trace(*LOSSLESS)
    runs = [sandbox.emit()]
    assert running[second].status()["hosts"] == []

    running[first].kill()
    wait_until(lambda: service.status()["relay"]["collectors"][0]["state"] == "down", "the outage")
    late = trace_to(daemon, service, second.site.address)
    early.rotate()
    runs.append(sandbox.emit())
    early.stop()
    late.stop()
    late.rotate()

    service.kill_engine()
    first.collector()
    start_service(pair.config())
    early.start()
    late.start()
    runs.append(sandbox.emit())
    early.destroy()
    late.destroy()
    pair.wait_for_delivery()
    check_trace(first.site.folder(early), *runs)
    check_trace(second.site.folder(late), *runs[1:])
    assert not second.site.folder(early).exists() and not first.site.folder(late).exists()


def test_a_spool_that_names_no_collector_goes_to_the_first_listed(pair, sandbox, start_daemon,
                                                                  start_service):
    with start_daemon(config=pair.site.sender_config()) as daemon:
        session = daemon.trace(*LOSSLESS)
        emitted = sandbox.emit()
        session.destroy()
    for segment in pair.site.spool.glob("*.spool"):
        segment.rename(segment.with_name(segment.name.rpartition("-")[0] + ".spool"))
    for each in pair.networks:
        each.collector()
    start_service(pair.config())
    pair.wait_for_delivery()
    check_trace(pair.networks[0].site.folder(session), emitted)


@pytest.mark.slow
def test_two_collectors_fill_one_object_store(pair, sandbox):
    """Both sessions have one name, which neither collector can know."""
    runs = []
    with S3Store(sandbox) as store:
        for network in pair.networks:
            with Collector(sandbox, network.site.collector_config(store.config())) as collector:
                with pair.sender() as daemon:
                    session = trace_to(daemon, daemon, network.site.address,
                                       output=sandbox.folder / "nightly")
                    runs.append(sandbox.emit())
                    session.destroy()
                wait_until(lambda: collector.status()["archive"]["uploaded"], "the upload")
        tree = store.download()
    assert len(list(tree.glob(f"{SENDER}/nightly-*-0/ust"))) == 2
    check_trace(tree, *runs)
